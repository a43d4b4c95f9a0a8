//! Turns the events that a target follows into its runs, each in the transaction that consumes it.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, FixedOffset};

use super::occurrence::{Next, Occurrence, Occurrences};
use super::store::TriggerStore;
use super::stored::{Stored, record_id};
use crate::engine::admission::Admission;
use crate::engine::clock::LeaseTerm;
use crate::engine::overlap::{ActiveRun, EventPlace, Line, Placement};
use crate::engine::read::RunReader;
use crate::engine::schedules::encode;
use crate::engine::submission::Submission;
use crate::load::MAX_CHAIN;
use crate::run::{Header, Machine, Producer};
use crate::store::{StoreErrorKind, Tick};
use crate::{Error, EventCursor, On, Overlap, Plan, RunId, Trigger};

/// The label by which a run's effects are found.
pub(in crate::engine) const CAUSE_LABEL: &str = "triggered-by";

/// A cursor that has passed only other targets' events is stored no more often than this.
const SAVE_PAUSE: Duration = Duration::from_mins(5);

pub(in crate::engine) struct Launcher {
    pub triggers: Arc<TriggerStore>,
    pub admission: Arc<Admission>,
    pub reader: Arc<RunReader>,
    pub term: LeaseTerm,
}

/// Says that nothing fits `triggers` between their stored cursor and `from`.
pub(super) struct Hint {
    pub triggers: Arc<[On]>,
    pub from: EventCursor,
}

/// A decision on its way to the store.
struct Decision {
    stored: Stored,
    tick: Tick,
    machine: Option<Machine>,
    dropped_because: Option<String>,
}

impl Launcher {
    /// Deals with every event so far, and returns where the stored cursor then stands.
    pub(super) async fn fire(
        &self,
        target: &str,
        hint: &Hint,
    ) -> Result<Option<EventCursor>, Error> {
        loop {
            let stored = self.triggers.get(target).await?;
            let Some(mut stored) = stored.filter(|it| it.spec.is_active()) else {
                return Ok(None);
            };
            let (cursor, gap) = (stored.progress.cursor, stored.progress.gap);
            if stored.spec.triggers[..] == hint.triggers[..] {
                stored.progress.cursor = cursor.max(hint.from);
            }
            let occurrence = self.next_occurrence(&mut stored).await?;
            let (progress, now) = (&mut stored.progress, self.reader.clock.now());
            let is_worth_saving = progress.gap != gap
                || (progress.cursor != cursor && now.since(progress.moved_at) >= SAVE_PAUSE);
            if occurrence.is_none() && !is_worth_saving {
                return Ok(Some(cursor));
            }
            progress.moved_at = now;
            let mut decision = Decision {
                tick: Tick::new(record_id(target), stored.version, Vec::new()),
                stored,
                machine: None,
                dropped_because: None,
            };
            if let Some(occurrence) = occurrence {
                self.decide(&mut decision, &occurrence).await?;
            }
            // If another engine was quicker, the next turn starts from its cursor.
            self.commit(decision).await?;
        }
    }

    /// Moves the cursor past it, or to the feed's end.
    async fn next_occurrence(&self, stored: &mut Stored) -> Result<Option<Box<Occurrence>>, Error> {
        let mut occurrences = Occurrences::after(self.reader.clone(), stored.progress.cursor);
        loop {
            let next = occurrences.next().await?;
            stored.progress.cursor = occurrences.position();
            match next {
                Next::Occurrence(it) if self.fitting(stored, &it).is_empty() => {}
                Next::Occurrence(it) => return Ok(Some(it)),
                Next::Gap => stored.progress.gap = Some(self.reader.clock.now()),
                Next::End => return Ok(None),
            }
        }
    }

    fn fitting<'a>(&self, stored: &'a Stored, occurrence: &Occurrence) -> Vec<&'a On> {
        let is_ours = self
            .admission
            .resources
            .is_environment_of(&occurrence.header.needs);
        let is_new = |on: &On| stored.progress.since.get(&on.source()) < Some(&occurrence.cursor);
        let triggers = stored.spec.triggers.iter();
        triggers
            .filter(|on| is_ours && occurrence.fits(on) && is_new(on))
            .collect()
    }

    /// An error leaves the event where it is, to be tried again.
    async fn decide(&self, decision: &mut Decision, occurrence: &Occurrence) -> Result<(), Error> {
        let fitting = self.fitting(&decision.stored, occurrence);
        let coalesces = fitting.iter().all(|on| on.coalesces());
        let cause = occurrence.cause(&fitting);
        let time = occurrence.header.scheduled_time;
        let chain = occurrence.chain();
        if chain.contains(&decision.stored.target) || chain.len() >= MAX_CHAIN {
            let reason = format!(
                "a chain of triggers stops at {MAX_CHAIN} runs, and where it comes back to a target: {}",
                chain.join(" → ")
            );
            decision.drop_event(occurrence, reason);
            return Ok(());
        }
        let placement = match self.place(decision, occurrence, coalesces).await? {
            EventPlace::Run(placement) => placement,
            EventPlace::Folded => return Ok(()),
            EventPlace::Dropped(reason) => {
                decision.drop_event(occurrence, reason.to_owned());
                return Ok(());
            }
            EventPlace::Full => {
                let message = "1,000 of its runs are queued, so further events wait";
                return Err(Error::Conflict(message.to_owned()));
            }
        };
        let plan = Plan::load(&*self.admission.catalog, &decision.stored.target).await?;
        // What is wrong for any time is the file's fault, and must cost no event.
        self.admission
            .validate(sample(plan.clone(), &self.admission))
            .await?;
        let mut submission = submission(plan, &occurrence.header, cause.run.as_str());
        submission.queued = placement.queued;
        submission.header.origin = self.origin(&cause.run, &occurrence.header).await?;
        submission.header.cause = Some(cause);
        submission.header.chain = chain;
        submission.header.coalesces = coalesces;
        match self.admission.prepare(submission).await {
            Ok((run, machine)) => {
                decision.tick.runs.push(run);
                decision.tick.cancels = placement.cancels;
                decision.machine = Some(machine);
                decision.stored.progress.last_fired = Some(time);
            }
            Err(Error::Invalid(invalid)) => decision.drop_event(occurrence, invalid.to_string()),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Whose scheduled time a cause has. `None` if its plan is gone or damaged, which must cost no event.
    async fn origin(&self, cause: &RunId, header: &Header) -> Result<Option<Producer>, Error> {
        match self.reader.plan(cause).await {
            Ok(plan) => Ok(Some(header.producer(&plan))),
            Err(error) if error.store_kind() == Some(StoreErrorKind::Unavailable) => Err(error),
            Err(_) => Ok(None),
        }
    }

    async fn place(
        &self,
        decision: &mut Decision,
        occurrence: &Occurrence,
        coalesces: bool,
    ) -> Result<EventPlace, Error> {
        let Stored { target, spec, .. } = &decision.stored;
        if spec.overlap == Overlap::Allow {
            return Ok(EventPlace::Run(Placement::default()));
        }
        let store = &*self.reader.store;
        let active = ActiveRun::list(store, Some(target)).await?;
        decision.tick.active = Some(active.iter().map(|run| run.id.clone()).collect());
        let line = Line::of(&active, None);
        let doomed = if line.0.is_empty() {
            Vec::new()
        } else {
            store.cancel_requests().await?
        };
        let doomed = doomed.into_iter().map(|(run, _)| run).collect();
        let time = occurrence.header.scheduled_time.to_utc();
        if occurrence.header.stems_from_backfill() {
            return Ok(line.place_backfills_event(time, &doomed));
        }
        Ok(line.place_event(spec.overlap, time, coalesces, &doomed))
    }

    async fn commit(&self, decision: Decision) -> Result<(), Error> {
        let Decision {
            stored,
            mut tick,
            machine,
            dropped_because,
        } = decision;
        tick.progress = encode(&stored.progress);
        if !self
            .reader
            .store
            .commit_tick(&tick, self.term.ttl())
            .await?
        {
            return Ok(());
        }
        if let Some(reason) = dropped_because {
            tracing::warn!(trigger = stored.target, reason, "dropped an event");
        }
        if let Some((run, machine)) = tick.runs.pop().zip(machine) {
            self.reader.registry.adopt_new(run, machine);
        }
        Ok(())
    }
}

impl Decision {
    fn drop_event(&mut self, occurrence: &Occurrence, reason: String) {
        self.stored
            .progress
            .drop_event(occurrence.header.scheduled_time, &reason);
        self.dropped_because = Some(reason);
    }
}

/// The run for an event at the present time, by which a definition is judged.
pub(in crate::engine) fn sample(plan: Plan, admission: &Admission) -> Submission {
    let now = admission.clock.utc().fixed_offset();
    submission(plan, &Header::new(Trigger::Manual, now), "")
}

/// A run for the time of `cause`: in its own zone if it names one, and otherwise in the cause's.
fn submission(plan: Plan, cause: &Header, cause_id: &str) -> Submission {
    let mut header = Header::new(Trigger::Event, cause.scheduled_time);
    header.timezone.clone_from(&cause.timezone);
    header.previous_scheduled_time = cause.previous_scheduled_time;
    if let Some(zone) = plan.definition().zone() {
        let local =
            |time: DateTime<FixedOffset>| time.with_timezone(&zone.offset_at(time.to_utc()));
        header.previous_scheduled_time = cause.previous_scheduled_time.map(local);
        header.scheduled_time = local(cause.scheduled_time);
        header.timezone = Some(zone.name().to_owned()).filter(|name| name != "UTC");
    }
    header.of_backfill = cause.stems_from_backfill();
    let mut submission = Submission::with_header(plan, header);
    submission
        .labels
        .insert(CAUSE_LABEL.to_owned(), cause_id.to_owned());
    submission
}
