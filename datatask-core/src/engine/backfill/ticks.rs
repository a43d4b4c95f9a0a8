//! Which ticks a backfill covers, and which runs they have already.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use chrono::{DateTime, Utc};

use crate::definition::template::{self, Place, Variable};
use crate::engine::resources::Resources;
use crate::engine::schedules::Spec;
use crate::run::Header;
use crate::store::StoredRun;
use crate::{Error, Invalid, Plan, RunId, RunQuery, RunState, Schedule, Store};

const MAX_TICKS: usize = 100_000;
const PAGE: usize = 1000;

/// A tick that ran early would find no data, and would never run at its own time.
pub(super) async fn due_ticks(
    schedule: &Schedule,
    range: &Range<DateTime<Utc>>,
    now: DateTime<Utc>,
) -> Result<Vec<DateTime<Utc>>, Invalid> {
    let Range { start, end } = *range;
    if start >= end {
        return Err(Invalid::because(format!(
            "the range from {start} to {end} is empty; its end is excluded"
        )));
    }
    if start > now {
        return Err(Invalid::because(format!(
            "the range starts in the future, at {start}; a backfill runs only ticks that are due"
        )));
    }
    let just_before = start
        .checked_sub_signed(chrono::TimeDelta::nanoseconds(1))
        .unwrap_or(start);
    let ticks = std::iter::successors(schedule.next_after(just_before), |&tick| {
        schedule.next_after(tick)
    });
    let mut within = Vec::new();
    for tick in ticks
        .take_while(|&tick| tick < end && tick <= now)
        .take(MAX_TICKS + 1)
    {
        within.push(tick);
        tokio::task::consume_budget().await;
    }
    if within.len() > MAX_TICKS {
        let message = "over the limit of 100,000 ticks a backfill; shorten the range";
        return Err(Invalid::because(message));
    }
    Ok(within)
}

/// Finds the runs that did the work that a backfill would do.
pub(super) struct History<'a> {
    pub plan: &'a Plan,
    pub spec: &'a Spec,
    pub resources: &'a Resources,
    /// A stored schedule's runs all have its labels, which may be all that tells its tenant.
    pub labels: &'a BTreeMap<String, String>,
    /// The vars that its runs would have.
    pub vars: &'a BTreeMap<String, String>,
}

impl History<'_> {
    /// By scheduled time, the newest such run. `None` where the target has only other runs.
    pub async fn read(
        &self,
        store: &dyn Store,
        range: &Range<DateTime<Utc>>,
    ) -> Result<HashMap<DateTime<Utc>, Option<(RunId, RunState)>>, Error> {
        let mut query = RunQuery::new()
            .target(self.plan.target())
            .scheduled_from(range.start)
            .scheduled_before(range.end)
            .limit(PAGE);
        let mut latest = HashMap::new();
        loop {
            let page = store.runs(&query).await?;
            query.before_position = page.get(PAGE - 1).map(|run| run.position);
            for run in page {
                let known: &mut Option<_> = latest.entry(run.record.scheduled_time).or_default();
                if known.is_none() && self.is_same_work(&run) {
                    *known = Some((run.record.id, run.progress.state));
                }
            }
            if query.before_position.is_none() {
                return Ok(latest);
            }
        }
    }

    fn is_same_work(&self, run: &StoredRun) -> bool {
        let Ok(header) = Header::decode(&run.record) else {
            return false;
        };
        let mut facts = header.facts(run.record.id.clone(), &run.record.target);
        facts.vars.clone_from(self.vars);
        let has_same_value = |(name, default): (&str, Option<&str>)| {
            match (header.params.get(name), self.spec.params.get(name), default) {
                (Some(had), Some(wanted), _) => had == wanted,
                (Some(_), None, Some(default)) if differs_in_each_run(default) => true,
                (Some(had), None, Some(default)) => Place::VALUE
                    .expand(default, |variable| facts.value(variable))
                    .is_ok_and(|default| *had == default),
                // The param was added since.
                (None, wanted, _) => wanted.is_none(),
                (Some(_), None, None) => false,
            }
        };
        let has_label = |(key, value)| run.record.labels.get(key) == Some(value);
        header.only.is_none()
            && header.parent.is_none()
            && self.resources.is_environment_of(&header.needs)
            && header.secret_aliases == self.spec.secret_aliases
            && self.plan.definition().params().iter().all(has_same_value)
            && self.labels.iter().all(has_label)
    }
}

fn differs_in_each_run(text: &str) -> bool {
    let mut used = template::expressions(text).flatten();
    used.any(|it| matches!(it.variable, Variable::RunId | Variable::Url))
}
