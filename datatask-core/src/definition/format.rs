//! The lowest stored format that can hold a definition.
//!
//! Format 1 is what release 0.1.0 reads with the same meaning. Definitions are written in the old
//! spellings, so only a key that 0.1.0 lacks needs format 2.

use super::{Definition, EnvVar, Manifest, Pipeline, Schedule, Step, Task};

fn format(is_new: bool) -> u32 {
    if is_new { 2 } else { 1 }
}

impl Definition {
    pub(crate) fn format(&self) -> u32 {
        match self {
            Self::Manifest(manifest) => manifest.format(),
            Self::Pipeline(pipeline) => pipeline.format(),
        }
    }
}

impl Manifest {
    pub(crate) fn format(&self) -> u32 {
        let is_new = self.features().next().is_some()
            || self.priority().is_some()
            || self.resume()
            || !self.datasets().is_empty()
            || self.limits().no_retry_exit_codes.is_some()
            || self.env().iter().any(EnvVar::is_unmasked_secret);
        format(is_new || !self.timing().is_known_to_first_release())
    }
}

impl Pipeline {
    /// Covers the manifests that are written in its steps, but not those that they name.
    pub(crate) fn format(&self) -> u32 {
        let is_new = !self.labels().is_empty()
            || !self.defaults().is_empty()
            || self.priority().is_some()
            || self.outputs().len() > 0;
        let own = format(is_new || !self.timing().is_known_to_first_release());
        self.steps().iter().map(Step::format).fold(own, u32::max)
    }
}

impl Step {
    fn format(&self) -> u32 {
        let is_new = self.get_limits().no_retry_exit_codes.is_some()
            || self.get_poll().is_some()
            || !self.get_datasets().is_empty()
            || self.get_env().iter().any(EnvVar::is_unmasked_secret);
        match self.task() {
            Task::Inline(manifest) => format(is_new).max(manifest.format()),
            Task::Reference(_) => format(is_new),
            Task::Pipeline(_) | Task::Wait(_) | Task::Approval(_) => 2,
        }
    }
}

impl Schedule {
    pub(crate) fn format(&self) -> u32 {
        format(!self.is_known_to_first_release())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_of(json: &str) -> u32 {
        Definition::from_json(json).expect(json).format()
    }

    #[test]
    fn only_a_key_that_the_first_release_lacks_needs_format_2() {
        let secret = r#""name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}"#;
        let (masked, unmasked) = (
            format!(r#""env": [{{{secret}, "mask": true}}]"#),
            format!(r#""env": [{{{secret}, "mask": false}}]"#),
        );
        let shared = [
            (r#""retries": 1"#, 1),
            (&masked, 1),
            (&unmasked, 2),
            (r#""no-retry-exit-codes": []"#, 2),
            (r#""produces": ["a"]"#, 2),
            (r#""consumes": ["a"]"#, 2),
        ];
        let of_a_task = [
            (r#""init": false"#, 1),
            (r#""image": "i", "script": "ls", "env": {"A": "b"}"#, 1),
            (r#""schedule": "0 0 31 * *""#, 1),
            (r#""schedule": "0 0 L * *""#, 2),
            (r#""init": true"#, 2),
            (r#""resume": true"#, 2),
            (r#""triggers": [{"run": "a"}]"#, 2),
            (r#""schedule": "@daily", "deadline": "1h""#, 2),
            (r#""user": 0"#, 2),
            (r#""priority": 0"#, 2),
            (r#""working-dir": "/""#, 2),
            (r#""shm-size": "1Gi""#, 2),
        ];
        assert_eq!(
            "@daily".parse().map(|schedule: Schedule| schedule.format()),
            Ok(1)
        );
        assert_eq!(
            "0 0 1,L * *"
                .parse()
                .map(|schedule: Schedule| schedule.format()),
            Ok(2)
        );
        let with_step =
            |keys: &str| format!(r#"{{"name": "p", "tasks": [{{"name": "a", {keys}}}]}}"#);
        for (keys, expected) in shared.into_iter().chain(of_a_task) {
            let manifest = format!(r#"{{"name": "m", {keys}}}"#);
            assert_eq!(format_of(&manifest), expected, "{keys}");
            let inline = with_step(&format!(r#""manifest": {manifest}"#));
            assert_eq!(format_of(&inline), expected, "{keys}");
        }
        for (keys, expected) in [
            (r#""labels": {}, "defaults": {}"#, 1),
            (r#""labels": {"a": "b"}"#, 2),
            (r#""priority": 0"#, 2),
            (r#""defaults": {"retries": 0}"#, 2),
        ] {
            let pipeline =
                format!(r#"{{"name": "p", {keys}, "tasks": [{{"name": "a", "task": "t"}}]}}"#);
            assert_eq!(format_of(&pipeline), expected, "{keys}");
        }
        for (keys, expected) in shared {
            let pipeline = with_step(&format!(r#""namespacetask": "t", {keys}"#));
            assert_eq!(format_of(&pipeline), expected, "{keys}");
        }
    }
}
