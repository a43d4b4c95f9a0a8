//! What a host asks for when it starts or retries a run.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Deserializer};

use crate::Target;

/// A run to start, for [`Engine::run`](crate::Engine::run).
///
/// ```
/// use datatask_core::RunRequest;
///
/// let request = RunRequest::new("analytics/sessions")
///     .param("date", "2027-01-31")
///     .label("customer", "acme")
///     .key("invoice-4711");
/// ```
///
/// It deserialises from an object with the reference as `target`, and any of `params`, `labels`,
/// `scheduled-time`, `key`, `only` and `priority`. A definition, a secret's alias or a pool cannot
/// come that way, since they choose what runs, what it can read and which limits it has.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
#[must_use]
pub struct RunRequest {
    #[serde(deserialize_with = "reference")]
    pub(super) target: Target,
    #[serde(default)]
    pub(super) params: BTreeMap<String, String>,
    #[serde(default)]
    pub(super) labels: BTreeMap<String, String>,
    #[serde(skip)]
    pub(super) secret_aliases: BTreeMap<String, String>,
    pub(super) scheduled_time: Option<DateTime<Utc>>,
    pub(super) key: Option<String>,
    pub(super) only: Option<String>,
    #[serde(skip)]
    pub(super) pool: Option<String>,
    pub(super) priority: Option<i8>,
}

fn reference<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Target, D::Error> {
    String::deserialize(deserializer).map(Target::from)
}

/// The builder methods of a request that has `params` and `labels`.
macro_rules! params_and_labels {
    () => {
        /// Sets a param. Its value is literal: a `${{ }}` in it stays as it is.
        pub fn param(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.params.insert(name.into(), value.into());
            self
        }

        /// Sets several params.
        pub fn params(
            mut self,
            params: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
        ) -> Self {
            for (name, value) in params {
                self = self.param(name, value);
            }
            self
        }

        /// Sets a label, by which runs can be [queried](crate::RunQuery::label).
        pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
            self.labels.insert(key.into(), value.into());
            self
        }
    };
}
pub(super) use params_and_labels;

impl RunRequest {
    /// A run of `target`, with its default params.
    pub fn new(target: impl Into<Target>) -> Self {
        Self {
            target: target.into(),
            params: BTreeMap::new(),
            labels: BTreeMap::new(),
            secret_aliases: BTreeMap::new(),
            scheduled_time: None,
            key: None,
            only: None,
            pool: None,
            priority: None,
        }
    }

    params_and_labels!();

    /// Reads the secret `actual`, such as a tenant's own, wherever `env`, `svc-account-secret` or
    /// `image-pull-secrets` names the secret `name`. A retry keeps the alias.
    ///
    /// The executor's restrictions judge `actual`. It chooses what the run can read, so never take
    /// it from a caller whom you do not trust.
    pub fn secret_alias(mut self, name: impl Into<String>, actual: impl Into<String>) -> Self {
        self.secret_aliases.insert(name.into(), actual.into());
        self
    }

    /// Has each step take a slot in this [shared pool](crate::Pools), beside any pool of its own.
    /// A retry keeps it.
    pub fn pool(mut self, name: impl Into<String>) -> Self {
        self.pool = Some(name.into());
        self
    }

    /// From -100 to 100: higher goes first for a slot, though no attempt is stopped for it. It wins
    /// over the `priority` of the run's definitions. A retry keeps it.
    pub fn priority(mut self, priority: i8) -> Self {
        self.priority = Some(priority);
        self
    }

    /// The time that the run is for. The default is now. It does not delay the run.
    pub fn scheduled_time(mut self, time: impl Into<DateTime<Utc>>) -> Self {
        self.scheduled_time = Some(time.into());
        self
    }

    /// An idempotency key of up to 512 bytes. While a run with this key is stored, the request
    /// returns that run and starts nothing. Its status has a warning if its target or params differ.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Runs this step alone, with its overrides, and without its dependencies, `run-if` or `when`.
    pub fn only(mut self, step: impl Into<String>) -> Self {
        self.only = Some(step.into());
        self
    }
}

impl<T: Into<Target>> From<T> for RunRequest {
    fn from(target: T) -> Self {
        Self::new(target)
    }
}

/// The options of [`RunHandle::retry_with`](crate::RunHandle::retry_with).
///
/// ```
/// use datatask_core::{Engine, Manifest, Outcome, RetryRequest, from_fn};
///
/// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
/// let executor = from_fn(|attempt, _| async move {
///     Outcome::exited(i32::from(attempt.var("SOURCE") != Some("replica")))
/// });
/// let engine = Engine::builder(executor).start().await?;
/// let load = Manifest::builder("load").param("source", "primary");
/// let run = engine.run(load.env("SOURCE", "${{ params.source }}").build()?).await?;
/// assert!(!run.wait().await?.is_success());
///
/// let retry = run.retry_with(RetryRequest::new().param("source", "replica")).await?;
/// assert!(retry.wait().await?.is_success());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RetryRequest {
    pub(super) from: Option<String>,
    pub(super) target: Option<Target>,
    pub(super) executor: Option<String>,
    pub(super) params: BTreeMap<String, String>,
    pub(super) key: Option<String>,
}

impl RetryRequest {
    /// A plain retry.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also runs this step or instance again, and everything downstream of it.
    pub fn from_step(mut self, step: impl Into<String>) -> Self {
        self.from = Some(step.into());
        self
    }

    /// Runs a mended definition, for a run that did not come from the catalog. Steps match by name.
    pub fn target(mut self, target: impl Into<Target>) -> Self {
        self.target = Some(target.into());
        self
    }

    /// Changes a param. The steps that use it run again, with everything downstream of them.
    pub fn param(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.params.insert(name.into(), value.into());
        self
    }

    /// Moves the tasks that name no executor to this one. Otherwise they use the one that they used.
    pub fn executor(mut self, name: impl Into<String>) -> Self {
        self.executor = Some(name.into());
        self
    }

    /// An idempotency key, as in [`RunRequest::key`].
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }
}
