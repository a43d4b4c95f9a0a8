//! Says where a run failed and why: its steps, their parts, and the last lines of a log.

use std::collections::HashSet;

use super::Alert;
use super::links;
use crate::engine::read::{LogPage, RunReader};
use crate::report::{Part, PartState};
use crate::store::StoreErrorKind;
use crate::{AttemptId, Error, RunId, RunStatus, StepState, StepStatus};

const MAX_STEPS: usize = 3;
const MAX_PARTS: usize = 5;
const LOG_LINES: u64 = 10;

pub(super) struct Failure<'a> {
    pub reader: &'a RunReader,
}

impl Failure<'_> {
    /// Fails only while the store is unavailable: a run that cannot be read still has its alert.
    pub async fn explain(&self, run: &RunId, alert: &mut Alert) -> Result<(), Error> {
        match self.follow(run, alert).await {
            Err(error) if error.store_kind() != Some(StoreErrorKind::Unavailable) => {
                alert.text.add_detail(&error.to_string());
                Ok(())
            }
            result => result,
        }
    }

    /// Goes down through the children, to the job that failed first.
    async fn follow(&self, run: &RunId, alert: &mut Alert) -> Result<(), Error> {
        let (mut run, mut path) = (run.clone(), String::new());
        loop {
            let status = self.reader.status(&run).await?;
            let failed = failed_steps(&status);
            if let Some(cause) = status.message() {
                alert.text.add_detail(cause);
            }
            let Some((first, others)) = failed.split_first() else {
                return Ok(());
            };
            let describe = |step: &&StepStatus| describe_step(&path, step);
            alert.url = Some(links::step(&run, first.name()));
            if first.child().is_none() {
                alert.text.add_detail(&describe(first));
                self.add_attempt(&run, first, alert).await?;
            }
            alert
                .text
                .add_list(others.iter().map(describe), MAX_STEPS - 1);
            let Some(child) = first.child() else {
                return Ok(());
            };
            path = format!("{path}{} > ", first.name());
            if self.reader.store.run(child).await?.is_none() {
                alert.text.add_detail(&describe_step("", first));
                return Ok(());
            }
            run = child.clone();
        }
    }

    async fn add_attempt(
        &self,
        run: &RunId,
        step: &StepStatus,
        alert: &mut Alert,
    ) -> Result<(), Error> {
        let Some(last) = step.attempts().last() else {
            return Ok(());
        };
        let attempt = AttemptId::new(run.clone(), step.name(), last.number());
        if step
            .parts()
            .is_some_and(|parts| parts.get(PartState::Failed) > 0)
        {
            let mut parts = self.reader.parts(run, step.name(), None).await?;
            parts.retain(|part| part.state() == PartState::Failed);
            alert
                .text
                .add_list(parts.iter().map(describe_part), MAX_PARTS);
        }
        let store = &*self.reader.store;
        if let Some(chunk) = store.last_log_chunk(&attempt).await? {
            let from = chunk.lines.end.saturating_sub(LOG_LINES);
            let page = LogPage::read(store, &attempt, from, LOG_LINES as usize).await?;
            alert
                .text
                .set_log(page.lines().iter().map(|line| line.text()));
            alert.url = Some(links::line(&attempt, chunk.lines.end.saturating_sub(1)));
        }
        Ok(())
    }
}

/// In the order in which they failed. A `for-each` step is there only if none of its instances is.
fn failed_steps(status: &RunStatus) -> Vec<&StepStatus> {
    let has_failed =
        |step: &&StepStatus| step.state() == StepState::Failed && !step.failure_allowed();
    let mut failed = Vec::from_iter(status.steps().iter().filter(has_failed));
    let groups = HashSet::<_>::from_iter(failed.iter().filter_map(|step| step.instance_of()));
    failed.retain(|step| !groups.contains(step.name()));
    failed.sort_by_key(|step| step.attempts().last().and_then(|it| it.finished_at()));
    failed
}

fn describe_step(path: &str, step: &StepStatus) -> String {
    let item = step.item().map(|item| format!(" ({item})"));
    let why = step.explanation().unwrap_or("it failed");
    format!(
        "step {path}{}{}: {why}",
        step.name(),
        item.unwrap_or_default()
    )
}

fn describe_part(part: &Part) -> String {
    let (kind, why) = (
        part.kind().unwrap_or("part"),
        part.message().unwrap_or("it failed"),
    );
    // dbt's ids start with their kind.
    let name = part
        .id()
        .strip_prefix(&format!("{kind}."))
        .unwrap_or(part.id());
    format!("{kind} {name}: {why}")
}
