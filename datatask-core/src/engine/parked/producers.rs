//! Ends the waits for other runs and for datasets. It looks at a period when a step begins to wait
//! for it, and again whenever a run of its producer ends, or its dataset is updated.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::lot::Lot;
use crate::engine::datasets::Search;
use crate::engine::monitor::Monitor;
use crate::engine::periods::{Newest, Periods};
use crate::engine::read::{Feed, RunReader};
use crate::health::{Fault, FaultKind};
use crate::run::{Period, Source};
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
            while !self.lot.awaits_data() {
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
                            "cannot tell whether the data that steps wait for is there: {error}"
                        ),
                        "mend the store, or end those steps by hand: datatask approve RUN STEP",
                    ));
                    sleep(RETRY_DELAY).await;
                }
            }
        }
    }

    /// Returns once no step waits for data.
    async fn watch(&self) -> Result<(), Error> {
        let reader = &self.reader;
        let head = EventCursor::after_entry(reader.store.feed(0, 0).await?.head);
        let mut feed = Feed::of(&["\"finished\"", "\"updated\""], reader.clone(), head);
        feed.report_all_pruning();
        let mut marked = BTreeSet::new();
        self.lot.look_again(None);
        while self.lot.awaits_data() {
            let committed = reader.registry.next_commit();
            let changed = self.changed_sources(&mut feed).await?;
            if !changed.is_empty() {
                self.lot.look_again(Some(&changed));
            }
            for period in self.lot.take_periods_to_look_at() {
                if let Source::Runs(target) = &period.source
                    && marked.insert(target.clone())
                {
                    Periods(&*reader.store).mark_awaited(target).await?;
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

    async fn changed_sources(&self, feed: &mut Feed) -> Result<BTreeSet<Source>, Error> {
        let mut sources = BTreeSet::new();
        while let Some(event) = feed.try_next().await? {
            match event.kind() {
                EventKind::RunFinished { .. } => {
                    let run = self.reader.store.run(event.run()).await?;
                    sources.insert(Source::Runs(run.ok_or(Error::Lagged)?.record.target));
                }
                EventKind::DatasetsUpdated { datasets, .. } => {
                    sources.extend(datasets.iter().cloned().map(Source::Dataset));
                }
                _ => {}
            }
        }
        Ok(sources)
    }

    async fn look_at(&self, period: &Period) -> Result<(), Error> {
        let looked = match &period.source {
            Source::Runs(target) => self.look_at_runs(target, period).await,
            Source::Dataset(name) => self.look_at_dataset(name, period).await,
        };
        match looked {
            // Damage to one period's result must not hold up the others.
            Err(error) if error.store_kind() != Some(StoreErrorKind::Unavailable) => {
                self.lot.remark(period, &error.to_string());
                Ok(())
            }
            looked => looked,
        }
    }

    async fn look_at_runs(&self, target: &str, period: &Period) -> Result<(), Error> {
        let Some(Newest { run, state, .. }) =
            Periods(&*self.reader.store).newest(target, period).await?
        else {
            return Ok(());
        };
        match state {
            RunState::Succeeded => self.lot.release(period),
            RunState::Failed => self.lot.remark(period, &format!("run {run} failed")),
            RunState::Cancelled => self.lot.remark(period, &format!("run {run} was cancelled")),
            RunState::Queued | RunState::Running => {}
        }
        Ok(())
    }

    async fn look_at_dataset(&self, name: &str, period: &Period) -> Result<(), Error> {
        match Search::of(&*self.reader.store, name, period).await? {
            Search::Found => self.lot.release(period),
            Search::Missing(None) => self.lot.remark(period, "no run has updated it yet"),
            Search::Missing(Some(time)) => {
                let remark = format!("its latest update is for {}", time.to_text());
                self.lot.remark(period, &remark);
            }
        }
        Ok(())
    }
}
