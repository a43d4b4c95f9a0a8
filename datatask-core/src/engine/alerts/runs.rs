//! Raises the alerts that events cause: a run's end, and a step that asks for an approval.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::failure::Failure;
use super::links;
use super::mailbox::Mailboxes;
use super::subject::{Origin, Subject};
use super::subjects::{SubjectKey, Subjects};
use super::text::{minute, title};
use super::{Alert, AlertKind};
use crate::engine::read::RunReader;
use crate::engine::standing::data_time;
use crate::run::{Awaited, Header, Parking};
use crate::store::StoredRun;
use crate::{Error, Event, EventKind, RunId, RunState, RunSummary};

/// How the event of a step that asks for an approval begins.
const ASKS: &str = "waiting for approval";

pub(super) struct RunAlerts {
    pub reader: Arc<RunReader>,
    pub subjects: Subjects,
}

/// A run, as the thing that an alert is about.
pub(super) struct AboutRun {
    summary: RunSummary,
    tenant: Option<String>,
}

impl RunAlerts {
    pub async fn on_event(&self, event: &Event) -> Result<(), Error> {
        let raise = || async {
            match event.kind() {
                EventKind::RunFinished { state } => self.on_end(event, *state).await,
                EventKind::AttemptWaiting { step, message, .. } if message.starts_with(ASKS) => {
                    self.on_approval(event, step).await
                }
                _ => Ok(()),
            }
        };
        match self.reader.retry_unavailable(raise).await {
            // The run was pruned, which the subscription shows as a gap.
            Err(Error::NotFound(_)) => Ok(()),
            result => result,
        }
    }

    async fn on_end(&self, event: &Event, state: RunState) -> Result<(), Error> {
        if state == RunState::Cancelled {
            return Ok(());
        }
        let run = AboutRun::new(self.reader.stored_run(event.run()).await?);
        if run.summary.parent().is_some() {
            return Ok(());
        }
        let mailboxes = Mailboxes::read(&*self.reader.store).await?;
        let alert = |kind, what| run.alert(kind, what, event.time());
        let (now, origin) = (self.reader.clock.now(), run.origin());
        // One step by itself has neither failed nor done the work of its time.
        let time = run
            .summary
            .only()
            .is_none()
            .then(|| data_time(&run.summary).into());
        if state == RunState::Failed {
            let mut failed = alert(AlertKind::Failed, "failed");
            let reader = &*self.reader;
            Failure { reader }.explain(event.run(), &mut failed).await?;
            let failed = mailboxes.address(failed);
            let change = |subject: &mut Subject| {
                if let Some(time) = time {
                    subject.note_failure(time, now);
                }
                subject.offer(failed.clone(), origin, now);
            };
            return self
                .subjects
                .update(&run.key(), event.cursor(), change)
                .await;
        }
        let recovered = mailboxes.address(alert(AlertKind::Recovered, "recovered"));
        let succeeded = mailboxes.address(alert(AlertKind::Succeeded, "succeeded"));
        let change = |subject: &mut Subject| {
            if time.is_some_and(|time| subject.note_success(time)) {
                subject.offer(recovered.clone(), origin, now);
            }
            // Most runs succeed, so these are kept only for someone who wants them.
            if !succeeded.to.is_empty() {
                subject.offer(succeeded.clone(), origin, now);
            }
        };
        self.subjects
            .update(&run.key(), event.cursor(), change)
            .await
    }

    /// Each needs an answer of its own, so none is held back. One that has its answer needs no alert.
    async fn on_approval(&self, event: &Event, step: &str) -> Result<(), Error> {
        let (_, parking, _) = self.reader.parked_step(event.run(), step).await?;
        let Some(Parking {
            awaited: Awaited::Approval(question),
            deadline,
        }) = parking
        else {
            return Ok(());
        };
        let run = AboutRun::topmost(&self.reader, event.run()).await?;
        let mut alert = run.alert(AlertKind::Approval, "needs an approval", event.time());
        alert.set_run(event.run());
        alert.url = Some(links::step(event.run(), step));
        let question = question.as_deref().unwrap_or("approve or reject it");
        alert.text.add_detail(&format!("step {step}: {question}"));
        if let Some(deadline) = deadline {
            let deadline = minute(deadline.to_utc().fixed_offset());
            alert
                .text
                .add_detail(&format!("It fails at {deadline} unless someone decides."));
        }
        let entry = Mailboxes::read(&*self.reader.store).await?.address(alert);
        let key = run.key();
        let raise = self
            .subjects
            .update(&key, event.cursor(), |it| it.raised.push(entry.clone()));
        raise.await
    }
}

impl AboutRun {
    pub fn new(run: StoredRun) -> Self {
        let header = Header::decode(&run.record).ok();
        let overlap_key = header.and_then(|header| header.overlap_key);
        let summary = RunSummary::new(run);
        Self {
            // A child's key is only its own.
            tenant: overlap_key.filter(|_| summary.parent().is_none()),
            summary,
        }
    }

    /// The run itself, or the one that it is a descendant of. Receivers choose alerts by that one.
    pub async fn topmost(reader: &RunReader, id: &RunId) -> Result<Self, Error> {
        let mut run = Self::new(reader.stored_run(id).await?);
        while let Some(parent) = run.summary.parent() {
            run = Self::new(reader.stored_run(parent).await?);
        }
        Ok(run)
    }

    pub fn summary(&self) -> &RunSummary {
        &self.summary
    }

    pub fn key(&self) -> SubjectKey {
        let run = &self.summary;
        SubjectKey::target(run.environment(), run.target(), self.tenant.as_deref())
    }

    pub fn alert(&self, kind: AlertKind, what: &str, time: DateTime<Utc>) -> Alert {
        let run = &self.summary;
        let backfill = (self.origin() == Origin::Backfill).then_some("backfill");
        let notes = [run.environment(), self.tenant.as_deref(), backfill];
        let what = format!("{what} for {}", minute(run.scheduled_time()));
        let mut alert = Alert::new(kind, time, &title(run.target(), &notes, &what));
        alert.target = Some(run.target().to_owned());
        alert.environment = run.environment().map(str::to_owned);
        alert.set_run(run.id());
        alert.scheduled_time = Some(run.scheduled_time());
        alert.labels = run.labels().clone();
        alert
    }

    fn origin(&self) -> Origin {
        if self.summary.is_backfill() {
            Origin::Backfill
        } else {
            Origin::Present
        }
    }
}
