//! Datasets as a store keeps them, among its values: a stored format.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Datelike, FixedOffset, NaiveDate};
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::RunId;
use crate::run::{Producer, Publication, Time};

pub(super) const HEADS: &str = "dataset:";
pub(super) const DAYS: &str = "updates:";
pub(super) const CONSUMERS: &str = "consumer:";

/// A day's updates are one value, so only this many are kept: enough for one a minute.
const MAX_UPDATES_A_DAY: usize = 2000;
const MAX_PRODUCERS: usize = 32;

/// Names one dataset of one environment. Neither name can hold a tab.
#[derive(Clone, Copy)]
pub(super) struct Key<'a> {
    pub name: &'a str,
    pub environment: Option<&'a str>,
}

impl<'a> Key<'a> {
    pub fn from_head(key: &'a str) -> Option<Self> {
        let (name, environment) = key.strip_prefix(HEADS)?.split_once('\t')?;
        let environment = Some(environment).filter(|it| !it.is_empty());
        Some(Self { name, environment })
    }

    pub fn head(self) -> String {
        format!("{HEADS}{self}")
    }

    pub fn day(self, day: NaiveDate) -> String {
        format!("{DAYS}{self}\t{day}")
    }
}

impl std::fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}\t{}", self.name, self.environment.unwrap_or_default())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Update {
    #[serde(rename = "at")]
    pub at: Time,
    #[serde(rename = "scheduled")]
    pub scheduled: DateTime<FixedOffset>,
    #[serde(rename = "run")]
    pub run: RunId,
    #[serde(rename = "target")]
    pub target: String,
    #[serde(rename = "step")]
    pub step: String,
    /// The target whose scheduled time it has, if that is another: a parent, or the start of a chain of triggers.
    #[serde(rename = "root", default, skip_serializing_if = "Option::is_none")]
    root: Option<String>,
    #[serde(
        rename = "metrics",
        default,
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub metrics: BTreeMap<String, Number>,
}

impl Update {
    fn of(publication: &Publication) -> Self {
        let root = &publication.producer.target;
        let number =
            |(name, value): (&String, &Value)| Some((name.clone(), value.as_number()?.clone()));
        Self {
            at: publication.at,
            scheduled: publication.scheduled,
            run: publication.run.clone(),
            target: publication.target.clone(),
            step: publication.step.clone(),
            root: (*root != publication.target).then(|| root.clone()),
            metrics: publication
                .report
                .metrics
                .iter()
                .filter_map(number)
                .collect(),
        }
    }

    pub fn producer(&self) -> &str {
        self.root.as_ref().unwrap_or(&self.target)
    }
}

/// What is known of a dataset now.
#[derive(Serialize, Deserialize)]
pub(super) struct Head {
    /// The update with the freshest data.
    #[serde(rename = "latest")]
    pub latest: Update,
    #[serde(rename = "fresh-at")]
    pub fresh_at: Time,
    /// When it was last updated, for any time. The next two fields are from then.
    #[serde(rename = "described-at")]
    described_at: Time,
    #[serde(rename = "from")]
    pub from: Vec<String>,
    #[serde(rename = "max-age-us")]
    pub max_age_us: Option<u64>,
    /// The target that gave it that. Only this one can take it away.
    #[serde(rename = "max-age-by")]
    max_age_by: Option<String>,
    /// The last to update it comes first.
    #[serde(rename = "producers")]
    pub producers: Vec<Producer>,
    /// The first day of each month that has a [`Day`].
    #[serde(rename = "months")]
    pub months: BTreeSet<NaiveDate>,
}

impl Head {
    /// Adding a publication twice, or two in either order, gives the same freshness.
    pub fn with(head: Option<Self>, new: &Publication) -> Self {
        let mut head = head.unwrap_or_else(|| Self {
            latest: Update::of(new),
            fresh_at: new.fresh_at,
            described_at: new.at,
            from: Vec::new(),
            max_age_us: None,
            max_age_by: None,
            producers: Vec::new(),
            months: BTreeSet::new(),
        });
        if (new.fresh_at, new.at) >= (head.fresh_at, head.latest.at) {
            head.latest = Update::of(new);
            head.fresh_at = new.fresh_at;
        }
        if new.at >= head.described_at {
            head.described_at = new.at;
            head.from.clone_from(&new.report.from);
            if new.max_age.is_some() || head.max_age_by.as_ref() == Some(&new.target) {
                head.max_age_us = new.max_age.and_then(|it| it.as_micros().try_into().ok());
                head.max_age_by = Some(new.target.clone());
            }
        }
        head.producers.retain(|it| it.target != new.producer.target);
        head.producers.insert(0, new.producer.clone());
        head.producers.truncate(MAX_PRODUCERS);
        head.months.extend(Day::of(new).with_day(1));
        head
    }
}

/// The updates whose scheduled times lie on one day in UTC, latest first, one for each run.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Day {
    #[serde(rename = "updates")]
    pub updates: Vec<Update>,
}

impl Day {
    pub fn of(publication: &Publication) -> NaiveDate {
        publication.scheduled.naive_utc().date()
    }

    pub fn with(day: Option<Self>, new: &Publication) -> Self {
        let mut updates = day.unwrap_or_default().updates;
        updates.retain(|it| it.run != new.run);
        let place = updates.partition_point(|it| (it.scheduled, it.at) > (new.scheduled, new.at));
        updates.insert(place, Update::of(new));
        updates.truncate(MAX_UPDATES_A_DAY);
        Self { updates }
    }
}

/// An exposure, or one step of a target that only reads.
#[derive(Serialize, Deserialize)]
pub(super) struct Reader {
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "exposure")]
    pub is_exposure: bool,
    #[serde(rename = "environment")]
    pub environment: Option<String>,
    #[serde(rename = "from")]
    pub from: Vec<String>,
}

impl Reader {
    pub fn key(&self, step: &str) -> String {
        let key = Key {
            name: &self.name,
            environment: self.environment.as_deref(),
        };
        // Every instance of a step reads the same.
        let step = step.split('[').next().filter(|_| !self.is_exposure);
        format!("{CONSUMERS}{key}\t{}", step.unwrap_or_default())
    }
}

#[cfg(test)]
crate::golden::pin!("dataset": Head, "updates": Day, "consumer": Reader);
