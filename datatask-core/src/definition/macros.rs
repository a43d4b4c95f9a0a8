//! What several types of this module would otherwise each spell out.

/// `TryFrom` for the string types, `Read` and serde's traits, from `FromStr` and `Display`.
macro_rules! written_as_text {
    ($type:ty) => {
        try_from_text!($type);

        impl $crate::definition::json::Read for $type {
            fn read(
                node: $crate::definition::json::Node<'_>,
                at: &$crate::definition::problem::At<'_>,
                reader: &mut $crate::definition::json::Reader,
            ) -> Option<Self> {
                reader.parse(node, at)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = String::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

/// Lets builders take a `&str` or a `String` wherever they take the parsed type.
macro_rules! try_from_text {
    ($type:ty) => {
        try_from_text!($type: &str, String, &String);
    };
    ($type:ty: $($text:ty),+) => {$(
        impl TryFrom<$text> for $type {
            type Error = $crate::definition::Invalid;

            fn try_from(text: $text) -> Result<Self, Self::Error> {
                text.parse()
            }
        }
    )+};
}

/// An enum that files write as one of a few words.
macro_rules! keyword_enum {
    (
        $(#[$meta:meta])*
        $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)+ }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_meta])* $variant,)+
        }

        impl $name {
            pub(crate) const WORDS: &[&str] = &[$($word),+];

            /// The word that files use.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::definition::Invalid;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $(if text.trim().eq_ignore_ascii_case($word) {
                    return Ok(Self::$variant);
                })+
                Err($crate::definition::Invalid::because(format!(
                    "{} is not one of {}",
                    $crate::definition::problem::quoted(text),
                    Self::WORDS.join(", "),
                )))
            }
        }

        written_as_text!($name);
    };
}

/// Builder methods for the keys that a manifest and a step share. Needs `limits_mut` and `env_mut`.
macro_rules! attempt_setters {
    () => {
        /// Sets a variable of `env`, replacing an earlier one of that name.
        pub fn env(self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.env_var($crate::definition::EnvVar::new(name, value))
        }

        /// Sets a variable of `env` to one key of a secret.
        pub fn env_secret(
            self,
            name: impl Into<String>,
            secret: impl Into<String>,
            key: impl Into<String>,
        ) -> Self {
            self.env_var($crate::definition::EnvVar::secret(name, secret, key))
        }

        /// Sets a variable of `env`, of either kind.
        pub fn env_var(mut self, variable: $crate::definition::EnvVar) -> Self {
            let env = self.env_mut();
            env.retain(|earlier| earlier.name() != variable.name());
            env.push(variable);
            self
        }

        /// Sets `timeout`: how long an attempt may run once started.
        pub fn timeout(mut self, timeout: std::time::Duration) -> Self {
            self.limits_mut().timeout = Some(timeout);
            self
        }

        /// Sets `start-timeout`: how long an attempt may take to start.
        pub fn start_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.limits_mut().start_timeout = Some(timeout);
            self
        }

        /// Sets `retries`: how many more attempts follow a failed one.
        pub fn retries(mut self, retries: u32) -> Self {
            self.limits_mut().retries = Some(retries);
            self
        }

        /// Sets `retry-delay`: the wait before the first retry. It doubles for each later one.
        pub fn retry_delay(mut self, delay: std::time::Duration) -> Self {
            self.limits_mut().retry_delay = Some(delay);
            self
        }

        /// Sets `retry-max-delay`: the longest wait before a retry.
        pub fn retry_max_delay(mut self, delay: std::time::Duration) -> Self {
            self.limits_mut().retry_max_delay = Some(delay);
            self
        }

        /// Sets `interruption-retries`, which interrupted attempts spend before `retries`.
        pub fn interruption_retries(mut self, retries: u32) -> Self {
            self.limits_mut().interruption_retries = Some(retries);
            self
        }

        /// Sets `no-retry-exit-codes`: the codes that fail the step at once, whatever `retries` is.
        pub fn no_retry_exit_codes(mut self, codes: impl IntoIterator<Item = u8>) -> Self {
            self.limits_mut().no_retry_exit_codes = Some(codes.into_iter().collect());
            self
        }
    };
}

/// Builder methods for the datasets of a manifest or a step. Needs `datasets_mut`.
macro_rules! dataset_setters {
    () => {
        /// Adds to `produces`: the datasets that it updates, as names or [`Produces`](crate::definition::Produces).
        pub fn produces(
            mut self,
            datasets: impl IntoIterator<Item = impl Into<$crate::definition::Produces>>,
        ) -> Self {
            let datasets = datasets.into_iter().map(Into::into);
            self.datasets_mut().produces.extend(datasets);
            self
        }

        /// Adds to `consumes`: the datasets that it reads. They only draw lineage.
        pub fn consumes(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
            let names = names.into_iter().map(Into::into);
            self.datasets_mut().consumes.extend(names);
            self
        }
    };
}

/// Builder methods for the keys that a manifest and a pipeline share.
/// Needs `problems` and `fields.{timing, params, priority, notes}`.
macro_rules! target_setters {
    () => {
        /// Sets `description`.
        pub fn description(mut self, description: impl Into<String>) -> Self {
            self.fields.notes.describe(description.into());
            self
        }

        /// Sets a key of the host's own, which must start with `x-`.
        pub fn extension(mut self, key: impl Into<String>, value: serde_json::Value) -> Self {
            self.fields.notes.extend(key.into(), value);
            self
        }

        /// Declares a param with its default.
        pub fn param(mut self, name: impl Into<String>, default: impl Into<String>) -> Self {
            self.fields
                .params
                .declare(name.into(), Some(default.into()));
            self
        }

        /// Declares a param that every run must be given.
        pub fn required_param(mut self, name: impl Into<String>) -> Self {
            self.fields.params.declare(name.into(), None);
            self
        }

        /// Sets `priority`, from -100 to 100: higher goes first for a slot.
        pub fn priority(mut self, priority: i8) -> Self {
            self.fields.priority = Some(priority);
            self
        }

        /// Sets `schedule`, from a crontab or a [`Schedule`](crate::definition::Schedule).
        pub fn schedule(
            mut self,
            schedule: impl TryInto<
                $crate::definition::Schedule,
                Error: Into<$crate::definition::Invalid>,
            >,
        ) -> Self {
            if let Some(schedule) = self.problems.accept("schedule", schedule.try_into()) {
                self.fields.timing.set_schedule(schedule);
            }
            self
        }

        /// Sets `timezone`, by its IANA name.
        pub fn timezone(mut self, name: &str) -> Self {
            if let Some(zone) = self.problems.accept("timezone", name.parse()) {
                self.fields.timing.set_zone(zone);
            }
            self
        }

        /// Sets `overlap`.
        pub fn overlap(mut self, overlap: $crate::definition::Overlap) -> Self {
            self.fields.timing.set_overlap(overlap);
            self
        }

        /// Sets `catch-up`.
        pub fn catch_up(mut self, catch_up: $crate::definition::CatchUp) -> Self {
            self.fields.timing.set_catch_up(catch_up);
            self
        }

        /// Sets `deadline`: how long after each tick of its schedule it is late, unless it has succeeded.
        pub fn deadline(mut self, deadline: std::time::Duration) -> Self {
            self.fields.timing.deadline = Some(deadline);
            self
        }

        /// Adds to `triggers`. They act once the definition is in the catalog of an engine that
        /// [fires schedules](crate::EngineBuilder::fire_schedules).
        pub fn trigger(mut self, on: $crate::definition::On) -> Self {
            self.fields.timing.triggers.push(on);
            self
        }
    };
}
