//! The result of a producer's period: that of its newest run. It outlives the pruning of that run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};

use super::shared_state;
use crate::run::{Header, Period, Time};
use crate::store::StoredRun;
use crate::{Error, RunId, RunQuery, RunState, Store};

/// Marks a target that a step has waited for. Only those have their results kept.
const AWAITED: &str = "awaited:";
const PAGE: usize = 200;

/// A stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Newest {
    #[serde(rename = "run")]
    pub run: RunId,
    #[serde(rename = "state")]
    pub state: RunState,
    #[serde(rename = "position")]
    position: u64,
    #[serde(rename = "scheduled")]
    scheduled: Time,
    #[serde(
        rename = "environment",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    environment: Option<String>,
}

/// The pruned runs of one target whose scheduled times lie on one day in UTC.
#[derive(Default, Serialize, Deserialize)]
struct Day {
    #[serde(rename = "runs")]
    runs: Vec<Newest>,
}

#[derive(Serialize)]
struct Mark {}

pub(super) struct Periods<'a>(pub &'a dyn Store);

impl Periods<'_> {
    pub async fn newest(&self, target: &str, period: &Period) -> Result<Option<Newest>, Error> {
        let (from, before) = (period.from.to_utc(), period.before.to_utc());
        let query = RunQuery::new().target(target);
        let mut query = query
            .scheduled_from(from)
            .scheduled_before(before)
            .limit(PAGE);
        let mut found = loop {
            let page = self.0.runs(&query).await?;
            let newest = page
                .iter()
                .filter_map(Newest::of)
                .find(|it| it.is_in(period));
            query.before_position = page.get(PAGE - 1).map(|run| run.position);
            if newest.is_some() || query.before_position.is_none() {
                break Vec::from_iter(newest);
            }
        };
        // After the runs, since a result is written before its run is pruned.
        let days = from.date_naive().iter_days();
        let days = days.take_while(|day| *day <= before.date_naive());
        let keys = Vec::from_iter(days.map(|day| key(target, day)));
        for stored in self.0.values(&keys).await? {
            let day: Day = shared_state::decode(&stored)?;
            found.extend(day.runs.into_iter().filter(|it| it.is_in(period)));
        }
        Ok(found.into_iter().max_by_key(|newest| newest.position))
    }

    pub async fn mark_awaited(&self, target: &str) -> Result<(), Error> {
        let mark = shared_state::put(format!("{AWAITED}{target}"), 0, &Mark {});
        self.0.write_values(&[mark]).await?;
        Ok(())
    }

    /// Writes down the results of the runs that pruning up to `before` would delete.
    pub async fn keep_results(&self, before: DateTime<Utc>) -> Result<(), Error> {
        if !self.0.keeps_values() {
            return Ok(());
        }
        for mark in self.0.values_with_prefix(AWAITED).await? {
            let target = &mark.key[AWAITED.len()..];
            let mut query = RunQuery::new()
                .target(target)
                .created_before(before)
                .limit(PAGE);
            loop {
                let page = self.0.runs(&query).await?;
                let mut days: BTreeMap<_, Vec<_>> = BTreeMap::new();
                for run in page
                    .iter()
                    .filter(|run| run.progress.finished_at.is_some_and(|it| it < before))
                {
                    let day = run.record.scheduled_time.date_naive();
                    days.entry(day).or_default().extend(Newest::of(run));
                }
                for (day, results) in days {
                    self.add(&key(target, day), &results).await?;
                }
                query.before_position = page.get(PAGE - 1).map(|run| run.position);
                if query.before_position.is_none() {
                    break;
                }
            }
        }
        Ok(())
    }

    async fn add(&self, key: &str, results: &[Newest]) -> Result<(), Error> {
        while !results.is_empty() {
            let stored = shared_state::read(self.0, key).await?;
            let day = stored.as_ref().map(shared_state::decode).transpose()?;
            let mut day: Day = day.unwrap_or_default();
            day.runs.extend_from_slice(results);
            day.runs.sort_by_key(|it| Reverse(it.position));
            let mut seen = BTreeSet::new();
            day.runs
                .retain(|it| seen.insert((it.scheduled, it.environment.clone())));
            let write = shared_state::put(key, stored.map_or(0, |it| it.version), &day);
            if self.0.write_values(&[write]).await?.is_some() {
                break;
            }
        }
        Ok(())
    }
}

impl Newest {
    /// `None` for a child, and for one step by itself: neither has done a period's work.
    fn of(run: &StoredRun) -> Option<Self> {
        let header = Header::decode(&run.record).ok();
        (!header.as_ref().is_some_and(Header::is_partial)).then(|| Self {
            run: run.record.id.clone(),
            // One that cannot be read may have been either, so it is no success.
            state: if header.is_some() {
                run.progress.state
            } else {
                RunState::Failed
            },
            position: run.position,
            scheduled: run.record.scheduled_time.into(),
            environment: header.and_then(|header| header.needs.environment),
        })
    }

    /// A run that was started in no environment belongs to every one.
    fn is_in(&self, period: &Period) -> bool {
        (period.from..period.before).contains(&self.scheduled)
            && (self.environment.is_none() || self.environment == period.environment)
    }
}

fn key(target: &str, day: NaiveDate) -> String {
    format!("results:{day}:{target}")
}

#[cfg(test)]
crate::golden::pin!("periods": Day);
