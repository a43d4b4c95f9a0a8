//! Finds a schedule's last results by scheduled time, among the stored runs and the pruned ones.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{LastRun, Watched, data_time};
use crate::engine::shared_state;
use crate::run::Time;
use crate::store::{StoreErrorKind, ValueWrite};
use crate::{Error, RunQuery, RunState, RunSummary, Store};

const PREFIX: &str = "last-results:";
const FIRST_PAGE: usize = 4;
const LARGEST_PAGE: usize = 1024;

/// A stored format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Last {
    #[serde(rename = "target")]
    target: String,
    #[serde(rename = "result")]
    pub result: Option<Ranked>,
    #[serde(rename = "success")]
    pub success: Option<Ranked>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Ranked {
    #[serde(rename = "time")]
    time: Time,
    #[serde(rename = "position")]
    position: u64,
    #[serde(flatten)]
    pub result: LastRun,
}

pub(super) struct Results<'a> {
    store: &'a dyn Store,
    environment: Option<&'a str>,
    /// What was written down for each schedule, and its version.
    kept: HashMap<String, (u64, Last)>,
}

impl Last {
    /// Whether there is a success for `tick`, or for a later time.
    pub fn covers(&self, tick: DateTime<Utc>) -> bool {
        self.success
            .as_ref()
            .is_some_and(|it| it.time >= tick.into())
    }
}

impl<'a> Results<'a> {
    pub async fn read(store: &'a dyn Store, environment: Option<&'a str>) -> Result<Self, Error> {
        let mut kept = HashMap::new();
        if store.keeps_values() {
            for stored in store.values_with_prefix(PREFIX).await? {
                // One that cannot be read is replaced by what the runs say.
                let last = shared_state::decode(&stored).unwrap_or_default();
                kept.insert(
                    stored.key[PREFIX.len()..].to_owned(),
                    (stored.version, last),
                );
            }
        }
        Ok(Self {
            store,
            environment,
            kept,
        })
    }

    pub fn kept(&self, watched: &Watched) -> Last {
        match self.kept.get(&watched.id) {
            Some((_, last)) if last.target == watched.target => last.clone(),
            _ => Last {
                target: watched.target.clone(),
                ..Last::default()
            },
        }
    }

    pub async fn latest(&self, watched: &Watched) -> Result<Last, Error> {
        let mut last = self.kept(watched);
        let successes = RunQuery::new().state(RunState::Succeeded);
        let results = successes.clone().state(RunState::Failed);
        last.result = self.search(watched, results, last.result).await?;
        last.success = match &last.result {
            Some(it) if it.result.state == RunState::Failed => {
                self.search(watched, successes, last.success).await?
            }
            result => result.clone(),
        };
        Ok(last)
    }

    /// If another engine was quicker, it has written down as much.
    pub async fn keep(&self, watched: &Watched, last: &Last) -> Result<(), Error> {
        if *last != self.kept(watched) {
            let version = self
                .kept
                .get(&watched.id)
                .map_or(0, |(version, _)| *version);
            let write = shared_state::put(format!("{PREFIX}{}", watched.id), version, last);
            match self.store.write_values(&[write]).await {
                // A store that was opened in format 1 has no place for it, and may still be pruned.
                Err(error) if error.kind() != StoreErrorKind::Misconfigured => {
                    return Err(error.into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Deletes what was written down before `before` for schedules that are gone.
    pub async fn forget_others(
        &self,
        ids: &HashSet<&str>,
        before: DateTime<Utc>,
    ) -> Result<(), Error> {
        for (id, (version, last)) in &self.kept {
            let is_old = last
                .result
                .as_ref()
                .is_none_or(|it| it.result.finished_at < before);
            if is_old && !ids.contains(id.as_str()) {
                let write = ValueWrite::new(format!("{PREFIX}{id}"), *version, None);
                self.store.write_values(&[write]).await?;
            }
        }
        Ok(())
    }

    /// Stores list by creation, and no run is for a later time than its creation. So the search ends at
    /// the first run that was created before the best time so far.
    async fn search(
        &self,
        watched: &Watched,
        query: RunQuery,
        mut best: Option<Ranked>,
    ) -> Result<Option<Ranked>, Error> {
        let mut query = query.target(&watched.target).limit(FIRST_PAGE);
        query.labels.clone_from(&watched.labels);
        loop {
            query.scheduled_from = best.as_ref().map(|it| it.time.to_utc());
            let page = self.store.runs(&query).await?;
            let last = page.get(query.limit - 1);
            let last = last.map(|run| (run.position, Time::from(run.record.created_at)));
            let counted = page
                .into_iter()
                .filter_map(|run| self.rank(watched, &RunSummary::new(run)));
            best = counted.chain(best).max_by_key(|it| (it.time, it.position));
            match last {
                Some((position, created)) if best.as_ref().is_none_or(|it| it.time < created) => {
                    query.before_position = Some(position);
                    query.limit = LARGEST_PAGE.min(query.limit * 8);
                }
                _ => return Ok(best),
            }
        }
    }

    fn rank(&self, watched: &Watched, run: &RunSummary) -> Option<Ranked> {
        let has_param = |(name, value)| run.params().get(name) == Some(value);
        let environments = self.environment.zip(run.environment());
        let counts = run.parent().is_none()
            && run.only().is_none()
            && watched.params.iter().all(has_param)
            && environments.is_none_or(|(ours, its)| ours == its);
        Some(Ranked {
            time: data_time(run).into(),
            position: run.position(),
            result: LastRun {
                run: run.id().clone(),
                state: run.state(),
                scheduled_time: run.scheduled_time(),
                finished_at: run.finished_at().filter(|_| counts)?,
            },
        })
    }
}

#[cfg(test)]
crate::golden::pin!("last-results": Last);
