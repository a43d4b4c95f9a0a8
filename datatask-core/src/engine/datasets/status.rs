//! Datasets as hosts see them.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, FixedOffset, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::stored::{Head, Key, Update};
use crate::RunId;
use crate::run::Time;

/// One run's update of a dataset. It serialises with a kebab-case key for each field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct DatasetUpdate {
    /// When it happened.
    pub updated_at: DateTime<Utc>,
    /// The time that the data is for: its run's.
    pub scheduled_time: DateTime<FixedOffset>,
    /// That run, which may have been pruned since.
    pub run: RunId,
    /// The run's target.
    pub target: String,
    /// The step or instance.
    pub step: String,
    /// What the job reported, such as `rows`.
    pub metrics: BTreeMap<String, Number>,
}

impl From<Update> for DatasetUpdate {
    fn from(update: Update) -> Self {
        Self {
            updated_at: update.at.to_utc(),
            scheduled_time: update.scheduled,
            run: update.run,
            target: update.target,
            step: update.step,
            metrics: update.metrics,
        }
    }
}

/// A dataset in one environment. It serialises with a kebab-case key for each field, and those of
/// `latest` among them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct DatasetStatus {
    /// Its name.
    pub name: String,
    /// The [environment](crate::EngineBuilder::environment) of the runs that update it.
    pub environment: Option<String>,
    /// The update with the freshest data. A backfill does not displace it.
    #[serde(flatten)]
    pub latest: DatasetUpdate,
    /// The datasets that it was last made from.
    pub from: Vec<String>,
    /// Whether `stale_at` has passed.
    pub stale: bool,
    /// When its data is `max-age` old, if it has that.
    pub stale_at: Option<DateTime<Utc>>,
}

impl DatasetStatus {
    pub(super) fn new(key: Key<'_>, head: Head, now: Time) -> Self {
        let max_age = head.max_age_us.map(Duration::from_micros);
        let stale_at = max_age.map(|age| head.fresh_at.after(age));
        Self {
            name: key.name.to_owned(),
            environment: key.environment.map(str::to_owned),
            latest: head.latest.into(),
            from: head.from,
            stale: stale_at.is_some_and(|time| time <= now),
            stale_at: stale_at.map(Time::to_utc),
        }
    }
}

/// Where lineage ends: something that reads datasets and updates none. It serialises with a key for
/// each field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DatasetConsumer {
    /// An exposure's name, or a target.
    pub name: String,
    /// Whether a job reported it, as dbt does a dashboard. Otherwise it has a step with `consumes`.
    pub exposure: bool,
    /// The environment of the run that told of it.
    pub environment: Option<String>,
    /// The datasets that it reads.
    pub from: Vec<String>,
}
