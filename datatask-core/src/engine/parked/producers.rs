//! Ends the waits for other runs. It looks at a period when a step begins to wait for it, and again
//! whenever a run of its producer ends.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::lot::Lot;
use crate::engine::monitor::Monitor;
use crate::engine::periods::Periods;
use crate::engine::read::{Feed, RunReader};
use crate::health::{Fault, FaultKind};
use crate::run::Period;
use crate::store::StoreErrorKind;
use crate::{Error, EventCursor, EventKind, RunState};

const RETRY_DELAY: Duration = Duration::from_secs(1);
const TASK: &str = "waits for runs";

pub(in crate::engine) struct Producers {
    pub lot: Arc<Lot>,
    pub reader: Arc<RunReader>,
    pub monitor: Arc<Monitor>,
}

impl Producers {
    pub async fn keep_watching(self: Arc<Self>) -> Infallible {
        loop {
            while !self.lot.awaits_runs() {
                self.monitor.clear(FaultKind::Task, TASK);
                self.lot.period_added.notified().await;
            }
            match self.watch().await {
                // It looks at every period afresh, so no end is missed.
                Ok(()) | Err(Error::Lagged) => {}
                Err(error) => {
                    self.monitor.report(Fault::new(
                        FaultKind::Task,
                        TASK,
                        format!(
                            "cannot tell whether the runs that steps wait for have ended: {error}"
                        ),
                        "mend the store, or end those steps by hand: datatask approve RUN STEP",
                    ));
                    sleep(RETRY_DELAY).await;
                }
            }
        }
    }

    /// Returns once no step waits for a run.
    async fn watch(&self) -> Result<(), Error> {
        let reader = &self.reader;
        let head = EventCursor::after_entry(reader.store.feed(0, 0).await?.head);
        let mut feed = Feed::of_run_ends(reader.clone(), head);
        feed.report_all_pruning();
        let mut marked = BTreeSet::new();
        self.lot.look_again(None);
        while self.lot.awaits_runs() {
            let committed = reader.registry.next_commit();
            for target in self.ended_targets(&mut feed).await? {
                self.lot.look_again(Some(&target));
            }
            for period in self.lot.take_periods_to_look_at() {
                if marked.insert(period.target.clone()) {
                    Periods(&*reader.store).mark_awaited(&period.target).await?;
                }
                self.look_at(&period).await?;
            }
            self.monitor.clear(FaultKind::Task, TASK);
            tokio::select! {
                () = reader.pause_for_events(committed) => {}
                () = self.lot.period_added.notified() => {}
            }
        }
        Ok(())
    }

    async fn ended_targets(&self, feed: &mut Feed) -> Result<BTreeSet<String>, Error> {
        let mut targets = BTreeSet::new();
        while let Some(event) = feed.try_next().await? {
            if let EventKind::RunFinished { .. } = event.kind() {
                let run = self.reader.store.run(event.run()).await?;
                targets.insert(run.ok_or(Error::Lagged)?.record.target);
            }
        }
        Ok(targets)
    }

    async fn look_at(&self, period: &Period) -> Result<(), Error> {
        match Periods(&*self.reader.store).newest(period).await {
            Ok(Some(newest)) => match newest.state {
                RunState::Succeeded => self.lot.release(period),
                RunState::Failed => self
                    .lot
                    .remark(period, &format!("run {} failed", newest.run)),
                RunState::Cancelled => self
                    .lot
                    .remark(period, &format!("run {} was cancelled", newest.run)),
                RunState::Queued | RunState::Running => {}
            },
            Ok(None) => {}
            // Damage to one period's result must not hold up the others.
            Err(error) if error.store_kind() != Some(StoreErrorKind::Unavailable) => {
                self.lot.remark(period, &error.to_string());
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
