//! Which alerts a subscriber wants.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Alert, AlertKind};
use crate::Invalid;
use crate::definition::Problem;

/// Which alerts a subscriber wants. Every condition that is set must hold.
///
/// ```
/// use datatask_core::alert::{AlertKind, Filter};
///
/// let filter = Filter::new().kind(AlertKind::Failed).kind(AlertKind::Late).target("finance/*");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct Filter {
    #[serde(rename = "alerts")]
    kinds: BTreeSet<AlertKind>,
    #[serde(rename = "targets")]
    targets: BTreeSet<String>,
    #[serde(rename = "labels")]
    labels: BTreeMap<String, String>,
}

impl Filter {
    /// Every alert but [`Succeeded`](AlertKind::Succeeded).
    pub fn new() -> Self {
        Self::default()
    }

    /// Only alerts of this kind. Call it again to admit another.
    pub fn kind(mut self, kind: AlertKind) -> Self {
        self.kinds.insert(kind);
        self
    }

    /// Only alerts about this target or, if it ends in `*`, about those that start so. Call it again
    /// to admit another.
    pub fn target(mut self, target: impl Into<String>) -> Self {
        self.targets.insert(target.into());
        self
    }

    /// Only alerts with this [label](Alert::labels).
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Finds what could never match, as [`subscribe`](super::Alerts::subscribe) does.
    pub fn check(&self) -> Result<(), Invalid> {
        let mut problems = Vec::new();
        for target in &self.targets {
            if target.is_empty() || target.strip_suffix('*').unwrap_or(target).contains('*') {
                let message =
                    format!("{target:?} matches nothing; give a target, or its start and a `*`");
                problems.push(Problem::new("targets", message));
            }
        }
        if self.kinds.contains(&AlertKind::Folded) {
            let message = "`folded` stands for other alerts; name those";
            problems.push(Problem::new("alerts", message));
        }
        Invalid::unless_empty(problems)
    }

    pub(super) fn admits(&self, alert: &Alert) -> bool {
        let has_label = |(key, value)| alert.labels().get(key) == Some(value);
        alert.kind() == AlertKind::Test
            || self.admits_kind(alert.kind())
                && self.admits_target(alert.target().unwrap_or_default())
                && self.labels.iter().all(has_label)
    }

    fn admits_kind(&self, kind: AlertKind) -> bool {
        self.kinds.contains(&kind) || self.kinds.is_empty() && kind != AlertKind::Succeeded
    }

    fn admits_target(&self, target: &str) -> bool {
        let matches = |pattern: &String| match pattern.strip_suffix('*') {
            Some(start) => target.starts_with(start),
            None => target == pattern,
        };
        self.targets.is_empty() || self.targets.iter().any(matches)
    }
}
