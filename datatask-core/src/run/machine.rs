//! Drives a run from its beginning to its end, and cuts it short.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::datasets::{self, MAX_DATASETS, Publication};
use super::gates::Gates;
use super::record::{Ended, Halt, Record, Then, Time};
use super::reported::{LogPlace, Reported};
use super::resume::Resumption;
use super::reuse::Progress;
use super::rules::{self, Verdict};
use super::values::{Values, masked_output};
use super::{
    AttemptNumber, Child, Header, Model, NodeId, Parking, Remaining, Reuse, images, retry,
};
use crate::attempt::{Attempt, BadInput, Outcome, RunFacts, RunInfo, Stop};
use crate::definition::Pipeline;
use crate::id::{AttemptId, RunId};
use crate::plan::{TaskId, Work};
use crate::records::CancelRequest;
use crate::report::{DatasetReport, PartCounts, TimedReport};
use crate::state::{Reason, RunState, StepState};

/// A run with this many warnings gets no more of those that every step may cause.
const MAX_WARNINGS: usize = 100;

/// How many unsaved records are searched for one that reports can join.
const RECENT_RECORDS: usize = 256;

/// Makes a run's decisions. Its driver stores [`records`](Self::records) and acts on
/// [`effects`](Self::effects).
pub(crate) struct Machine {
    pub model: Model,
    pub header: Header,
    pub records: Vec<Record>,
    pub effects: Vec<Effect>,
    /// To be stored before the records so far.
    pub publications: Vec<Publication>,
    facts: RunFacts,
    random: fastrand::Rng,
    gates: Gates,
    /// Nodes that run no job, and whose turn has come.
    to_park: VecDeque<NodeId>,
    /// It still records how attempts end, but leaves what follows to the next owner.
    is_detaching: bool,
}

/// Something for the driver to do about a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Call [`Machine::launch`] when there is room.
    Ready(NodeId),
    /// Call [`Machine::retry_is_due`] at this time.
    RetryAt(NodeId, Time),
    /// Follow an attempt that an earlier owner launched.
    Attach(NodeId),
    /// Once the records so far are stored, ask its attempt to stop.
    Stop(NodeId, Stop),
    /// Once the records so far are stored, release its attempt and call [`Machine::released`].
    Release(NodeId),
    /// Once the records so far are stored, watch for what it waits for, and call [`Machine::unparked`].
    Park(NodeId),
    /// Once the records so far are stored, stop watching.
    Unpark(NodeId),
}

/// An attempt that is under way, as a new owner finds it.
pub(crate) struct Attachment {
    pub attempt: Attempt,
    pub handle: Option<String>,
    pub started_at: Option<Time>,
}

impl Machine {
    /// The id seeds the jitter of retries. Nothing is decided yet: call [`create`](Self::create),
    /// [`resume`](Self::resume) or [`abandon`](Self::abandon).
    pub fn new(id: RunId, header: Header, model: Model) -> Self {
        let seed = id
            .as_str()
            .bytes()
            .fold(0u64, |seed, byte| seed.rotate_left(5) ^ u64::from(byte));
        Self {
            facts: header.facts(id, model.plan.target()),
            model,
            header,
            records: Vec::new(),
            effects: Vec::new(),
            publications: Vec::new(),
            random: fastrand::Rng::with_seed(seed),
            gates: Gates::default(),
            to_park: VecDeque::new(),
            is_detaching: false,
        }
    }

    /// Lets its attempts know the run's target, trigger and labels.
    pub fn with_labels(mut self, labels: BTreeMap<String, String>) -> Self {
        self.facts.info = Some(Arc::new(RunInfo {
            target: self.model.plan.target().to_owned(),
            trigger: self.header.trigger,
            labels,
        }));
        self
    }

    pub fn create(&mut self, at: Time, warnings: impl IntoIterator<Item = String>) {
        let target = self.model.plan.target().to_owned();
        let salt = Some(RunId::random());
        self.record(Record::Created { at, target, salt });
        for message in warnings {
            self.record(Record::Warned { at, message });
        }
    }

    /// Leaves the queue. All that is kept from an earlier run has nothing upstream that runs, so it
    /// is decided here, and `reuse` need not be stored.
    pub fn begin(&mut self, at: Time, reuse: Option<Reuse>) {
        if self.model.state == RunState::Queued && !self.is_detaching {
            self.record(Record::Begun { at });
            self.decide_all(at, reuse);
            self.finish_if_done(at);
        }
    }

    /// Picks up a model that was read from its journal. A `halt` comes before any other decision.
    pub fn resume(&mut self, at: Time, halt: Option<(Halt, String)>) {
        if let Some((halt, message)) = halt {
            self.record_halt(at, halt, message);
        }
        // The attempts to stop are found again below, once each is attached to.
        self.effects.clear();
        for node in self.model.node_ids() {
            match self.model.attempt(node) {
                Some(_) if self.model.parking(node).is_some() => {
                    self.gates.count(&self.model, node);
                    self.effects.push(Effect::Park(node));
                }
                Some(attempt) if attempt.finished_at.is_none() => {
                    self.gates.count(&self.model, node);
                    // If the reason still holds, the new owner's executor gives it again.
                    self.waiting(at, node, None);
                    self.effects.push(Effect::Attach(node));
                    self.stop_if_halted(node);
                }
                Some(attempt) if !attempt.released => self.effects.push(Effect::Release(node)),
                Some(_) => self.await_retry(node),
                None => {}
            }
        }
        if self.model.state == RunState::Running || self.model.halt.is_some() {
            self.advance(at);
        }
    }

    /// Ends a model that was read from its journal in `state`, at once. Its attempts are released
    /// without being heard from.
    pub fn abandon(&mut self, at: Time, state: RunState, message: String) {
        self.record_halt(at, Halt::Force, message.clone());
        self.record(Record::Warned { at, message });
        self.effects.clear();
        let then = Then::State(if state == RunState::Cancelled {
            StepState::Cancelled
        } else {
            StepState::Failed
        });
        let outcome = || Outcome::failed(Reason::Interrupted, "its run was abandoned");
        for node in self.model.node_ids() {
            if self.model.parking(node).is_some() {
                self.record_end(at, node, self.number(node), None, outcome(), then);
            }
            let Some(attempt) = self.model.attempt(node).filter(|attempt| !attempt.released) else {
                continue;
            };
            if attempt.finished_at.is_none() {
                self.record_end(at, node, attempt.number, None, outcome(), then);
            }
            self.effects.push(Effect::Release(node));
        }
        if !self.model.state.is_final() {
            self.decide_all(at, None);
            self.record(Record::Finished { at, state });
        }
    }

    pub fn detach(&mut self) {
        self.is_detaching = true;
    }

    /// What an engine must have for the work that is left.
    pub fn remaining(&self) -> Remaining {
        let (model, needs) = (&self.model, &self.header.needs);
        let mut remaining = Remaining::default();
        for node in model.node_ids() {
            let step = model.step_of(node);
            if let Work::Parked = model.plan.work(step) {
                self.add_needs_of_parked(node, &mut remaining);
                continue;
            }
            let executor = needs.executor_of(&model.plan.task(step).manifest);
            if model.attempt(node).is_some_and(|attempt| !attempt.released) {
                remaining.live.copy_executor(needs, executor);
            }
            if !model.state_of(node).is_final() && rules::may_outlive_halt(model, node) {
                remaining.ahead.copy_executor(needs, executor);
                for pool in model.pools_of(step) {
                    remaining.ahead.copy_pool(needs, pool);
                }
            }
        }
        remaining.is_cancelled = model.halt >= Some(Halt::Cancel);
        remaining
    }

    /// A child that is yet to be created may need all that its parent was admitted with.
    fn add_needs_of_parked(&self, node: NodeId, remaining: &mut Remaining) {
        let (model, needs) = (&self.model, &self.header.needs);
        if model.state_of(node).is_final() {
            return;
        }
        remaining.live.parks |= model.parking(node).is_some();
        if rules::may_outlive_halt(model, node) {
            remaining.ahead.parks = true;
            remaining.ahead.environment.clone_from(&needs.environment);
            if model.plan.child(model.step_of(node)).is_some() {
                remaining.ahead.add(needs);
            }
        }
    }

    /// Higher goes first for a slot.
    pub fn priority(&self, node: NodeId) -> i8 {
        let of_plan = || self.model.plan.priority(self.model.step_of(node));
        let default = match &self.header.parent {
            Some(parent) => parent.priority,
            None if self.header.is_backfill() => -1,
            None => 0,
        };
        self.header.priority.or_else(of_plan).unwrap_or(default)
    }

    pub fn cancel(&mut self, at: Time, request: CancelRequest) {
        if let Some((halt, message)) = self.halt_for(request) {
            self.halt(at, halt, message);
        }
    }

    pub fn halt_for(&self, request: CancelRequest) -> Option<(Halt, String)> {
        let (halt, message) = match request {
            CancelRequest::Force => (Halt::Force, "the run was cancelled by force"),
            CancelRequest::Cancel => (Halt::Cancel, "the run was cancelled"),
            CancelRequest::Supersede if self.model.state == RunState::Queued => {
                (Halt::Cancel, "a newer tick took its place in the queue")
            }
            CancelRequest::Supersede => return None,
        };
        Some((halt, message.to_owned()))
    }

    /// Cuts the run short, unless it already is for as strong a reason.
    pub fn halt(&mut self, at: Time, halt: Halt, message: String) {
        if self.record_halt(at, halt, message) {
            self.advance(at);
        }
    }

    /// Records the intent to launch a ready node. `None` if it has ended meanwhile, or ends now
    /// for want of a value.
    pub fn launch(&mut self, at: Time, node: NodeId) -> Option<Attempt> {
        if self.model.state_of(node).is_final() {
            return None;
        }
        let number = self.next_number(node);
        match self.values(node).attempt(number) {
            Ok(attempt) => {
                let step = self.model.named(node);
                let (needs, manifest) = (&self.header.needs, attempt.manifest());
                let executor = || needs.executors.get_key_value(needs.executor_of(manifest));
                let inputs = manifest.resume().then(|| attempt.inputs_digest(executor()));
                self.record(Record::Launched {
                    at,
                    step,
                    number,
                    inputs,
                });
                Some(attempt)
            }
            Err(error) => {
                self.leave_gate(node);
                self.refuse(at, node, error.to_string());
                self.advance(at);
                None
            }
        }
    }

    pub fn attachment(&self, node: NodeId) -> Result<Attachment, BadInput> {
        let model = &self.model;
        Ok(Attachment {
            attempt: self.values(node).attempt(self.number(node))?,
            handle: model.detail(node).and_then(|detail| detail.handle.clone()),
            started_at: model.attempt(node).and_then(|attempt| attempt.started_at),
        })
    }

    pub fn later_images(&self) -> Vec<(TaskId, String)> {
        images::of_later_steps(&self.model, &self.facts, &self.header.params)
    }

    /// What the node's latest attempt may build on.
    pub fn resumption(&self, node: NodeId) -> Option<Resumption> {
        let retried = self.header.retry_of.as_ref();
        Resumption::of(&self.model, node, &self.facts.id, retried)
    }

    /// What to make the child of a parked `pipeline` step from.
    pub fn child(&self, node: NodeId) -> Result<Child, String> {
        Child::new(self.values(node), &self.header, self.priority(node))
    }

    /// The id of the node's latest attempt.
    pub fn attempt_id(&self, node: NodeId) -> AttemptId {
        let name = self.model.name(node).clone();
        AttemptId::new(self.facts.id.clone(), name, self.number(node).get())
    }

    pub fn checkpointed(&mut self, node: NodeId, handle: String) {
        self.record(Record::Checkpointed {
            node,
            handle,
            reported: None,
        });
    }

    /// Reports join those of their attempt that are not stored yet, and so make no event of their own.
    pub fn parts_reported(
        &mut self,
        at: Time,
        node: NodeId,
        parts: Vec<TimedReport>,
        log: LogPlace,
    ) {
        let mut new = Reported {
            at,
            step: self.model.named(node),
            number: self.number(node),
            parts,
            counts: PartCounts::default(),
            log,
        };
        new.counts = self.model.parts.add(&new).counts().clone();
        for record in self.records.iter_mut().rev().take(RECENT_RECORDS) {
            if let Record::Checkpointed {
                reported: Some(unsaved),
                ..
            } = record
                && unsaved.is_of_same_attempt(&new)
            {
                return unsaved.append(new);
            }
        }
        let handle = self.model.detail(node).and_then(|it| it.handle.clone());
        self.records.push(Record::Checkpointed {
            node,
            handle: handle.unwrap_or_default(),
            reported: Some(Box::new(new)),
        });
    }

    pub fn report_refused(&mut self, at: Time, node: NodeId, why: &str) {
        let step = self.model.plan.step(self.model.step_of(node)).name();
        let message =
            format!("a report of the step `{step}` was refused, and stays in its log: {why}");
        self.warn_once(at, message);
    }

    pub fn waiting(&mut self, at: Time, node: NodeId, reason: Option<String>) {
        let detail = self.model.detail(node);
        if detail.and_then(|detail| detail.waiting.as_ref()) != reason.as_ref() {
            self.record(Record::Waiting {
                at,
                step: self.model.named(node),
                number: self.number(node),
                reason,
            });
        }
    }

    pub fn started(&mut self, at: Time, node: NodeId, since: Time) {
        if self.has_started(node) {
            return self.waiting(at, node, None);
        }
        self.record(Record::Started {
            at: since,
            step: self.model.named(node),
            number: self.number(node),
        });
    }

    pub fn logged(&mut self, node: NodeId) {
        if let Some(attempt) = self.model.attempt(node)
            && !attempt.logged
        {
            let (step, number) = (self.model.named(node), attempt.number);
            self.record(Record::Logged { step, number });
        }
    }

    /// Returns why the attempt failed, now that the reason for any stop is known.
    pub fn ended(
        &mut self,
        at: Time,
        node: NodeId,
        started: Option<Time>,
        mut outcome: Outcome,
    ) -> Option<Reason> {
        let then = match outcome.reason {
            None => Then::State(StepState::Succeeded),
            Some(Reason::Cancelled) => self.after_stop(&mut outcome),
            Some(_) => match self.after_poll(at, node, &mut outcome) {
                Some(then) => then,
                None => self.after_failure(at, node, &outcome),
            },
        };
        let reason = outcome.reason;
        self.warn_of_masked_outputs(at, node, &outcome);
        let started = started.filter(|_| !self.has_started(node));
        self.record_end(at, node, self.number(node), started, outcome, then);
        self.effects.push(Effect::Release(node));
        self.leave_gate(node);
        self.advance(at);
        reason
    }

    /// Takes reports that the step admits. A repeat changes nothing.
    pub fn datasets_reported(&mut self, at: Time, node: NodeId, reports: Vec<DatasetReport>) {
        let (updated, step) = (&self.model.updated, self.model.step_of(node));
        let mut reports = datasets::without_repeats(&self.model, step, reports);
        let room = MAX_DATASETS.saturating_sub(updated.count(step));
        if reports.len() > room {
            reports.truncate(room);
            let step = self.model.plan.step(step).name();
            self.warn_once(
                at,
                format!("the step `{step}` reported over 20,000 datasets; the rest do not count"),
            );
        }
        self.record_updates(at, node, reports);
    }

    fn record_updates(&mut self, at: Time, node: NodeId, datasets: Vec<DatasetReport>) {
        if datasets.is_empty() {
            return;
        }
        let run = (&self.facts.id, &self.header, &self.model);
        let publish = |report: &DatasetReport| Publication::new(run, node, at, report.clone());
        self.publications.extend(datasets.iter().map(publish));
        let step = self.model.named(node);
        self.record(Record::Updated { at, step, datasets });
    }

    /// Call it whenever the node may have ended.
    fn record_produced(&mut self, at: Time, node: NodeId) {
        let model = &self.model;
        if !model.plan.has_datasets()
            || !model.state_of(node).is_final()
            || model.instance(node).is_some()
        {
            return;
        }
        let step = model.step_of(node);
        self.record_updates(at, node, datasets::declared(model, step));
        let datasets = datasets::produced(&self.model, step);
        if !datasets.is_empty() {
            let step = self.model.named(node);
            self.record(Record::Produced { at, step, datasets });
        }
    }

    /// So that a child which is pruned later is not taken for one that is yet to be created.
    pub fn child_created(&mut self, node: NodeId) {
        if let Some(child) = self.model.parking(node).and_then(Parking::child) {
            self.checkpointed(node, child.to_string());
        }
    }

    /// Adds to what a parked node is said to wait for.
    pub fn remark(&mut self, at: Time, node: NodeId, remark: &str) {
        if let Some(parking) = self.model.parking(node) {
            self.waiting(at, node, Some(format!("{}; {remark}", parking.describe())));
        }
    }

    /// Ends a parked node, unless it has ended meanwhile.
    pub fn unparked(&mut self, at: Time, node: NodeId, outcome: Outcome) {
        if self.model.parking(node).is_some() {
            self.end_wait(at, node, outcome);
            self.leave_gate(node);
            self.advance(at);
        }
    }

    /// `failure` is why the attempt's workload can never be removed, which forbids a retry.
    pub fn released(&mut self, at: Time, node: NodeId, failure: Option<String>) {
        self.record(Record::Released(node));
        let Some(failure) = failure else {
            return self.await_retry(node);
        };
        let message = format!(
            "could not clean up after the step `{}`: {failure}",
            self.model.name(node)
        );
        self.record(Record::Warned { at, message });
        if !self.model.state_of(node).is_final() {
            let message = "not retried, because its last attempt could not be removed".to_owned();
            self.settle(at, node, StepState::Failed, Some(message));
            self.advance(at);
        }
    }

    pub fn retry_is_due(&mut self, node: NodeId) {
        if !self.model.state_of(node).is_final() {
            self.make_ready(node);
        }
    }

    fn advance(&mut self, at: Time) {
        if !self.is_detaching {
            self.decide_all(at, None);
            self.finish_if_done(at);
        }
    }

    fn decide_all(&mut self, at: Time, mut reuse: Option<Reuse>) {
        loop {
            if self.model.has_failure
                && self.model.halt.is_none()
                && self.model.plan.pipeline().is_some_and(Pipeline::fail_fast)
            {
                let message = "a step failed, and `fail-fast` is set".to_owned();
                self.record_halt(at, Halt::FailFast, message);
            }
            let Some(node) = self.model.decidable.pop_front() else {
                // Only now, since a halt may have ended them.
                match self.to_park.pop_front() {
                    Some(node) => self.park(at, node),
                    None => return,
                }
                continue;
            };
            match self.model.state_of(node) {
                StepState::Pending => self.decide(at, node, reuse.as_mut()),
                StepState::Running => self.settle_group(at, node),
                _ => {}
            }
        }
    }

    fn decide(&mut self, at: Time, node: NodeId, mut reuse: Option<&mut Reuse>) {
        if let Some(kept) = reuse
            .as_mut()
            .and_then(|reuse| reuse.take(&self.model, node))
        {
            return self.record(Record::Kept {
                at,
                step: self.model.named(node),
                outputs: kept.outputs,
                masked: kept.masked,
            });
        }
        match reuse.and_then(|reuse| reuse.take_progress(&self.model, node)) {
            Some(Progress::Child(child)) => self.record(Record::RetriesChild { node, child }),
            Some(Progress::Parts(handover)) => self.record(Record::Inherited { node, handover }),
            None => {}
        }
        match rules::judge(self.values(node)) {
            Verdict::End(state, why) => self.settle(at, node, state, why),
            Verdict::BadInput(message) => self.refuse(at, node, message),
            Verdict::Expand(items) => {
                let step = self.model.named(node);
                self.record(Record::Expanded { at, step, items });
            }
            Verdict::Launch => self.make_ready(node),
        }
    }

    fn park(&mut self, at: Time, node: NodeId) {
        if self.model.state_of(node).is_final() {
            return;
        }
        match Parking::new(self.values(node), at) {
            Ok(parking) => {
                let step = self.model.named(node);
                self.record(Record::Parked { at, step, parking });
                self.effects.push(Effect::Park(node));
            }
            Err(message) => {
                self.leave_gate(node);
                self.refuse(at, node, message);
            }
        }
    }

    fn end_wait(&mut self, at: Time, node: NodeId, mut outcome: Outcome) {
        let then = match outcome.reason {
            None => Then::State(StepState::Succeeded),
            Some(Reason::Cancelled) => self.after_stop(&mut outcome),
            Some(_) => Then::State(StepState::Failed),
        };
        self.record_end(at, node, self.number(node), None, outcome, then);
        self.effects.push(Effect::Unpark(node));
    }

    fn settle_group(&mut self, at: Time, node: NodeId) {
        if self.model.instance(node).is_none()
            && let Some(group) = self.model.group(self.model.step_of(node))
            && group.unfinished == 0
        {
            let (state, message) = rules::judge_group(&self.model, group);
            self.settle(at, node, state, message);
        }
    }

    fn finish_if_done(&mut self, at: Time) {
        if self.model.unfinished_steps == 0 && !self.model.state.is_final() {
            let state = self.model.result();
            self.record(Record::Finished { at, state });
        }
    }

    /// This is the one scan of the graph, and happens at most three times in a run.
    fn record_halt(&mut self, at: Time, halt: Halt, message: String) -> bool {
        if !self.model.can_halt(halt) {
            return false;
        }
        self.record(Record::Halted { at, halt, message });
        for node in self.model.node_ids() {
            let facts = self.model.node(node);
            if facts.state.is_final()
                || facts.unfinished_parents > 0
                || rules::outlives_halt(&self.model, node)
            {
                continue;
            }
            match self.model.attempt(node) {
                None => self.model.decidable.push_back(node),
                Some(_)
                    if self
                        .model
                        .parking(node)
                        .is_some_and(|it| it.child().is_none()) =>
                {
                    self.end_wait(at, node, Outcome::stopped());
                }
                Some(attempt) if attempt.finished_at.is_none() => self.stop_if_halted(node),
                Some(_) => self.settle(at, node, self.state_when_stopped(), None),
            }
        }
        true
    }

    fn stop_if_halted(&mut self, node: NodeId) {
        if let Some(stop) = self.stop_for(node) {
            self.effects.push(Effect::Stop(node, stop));
        }
    }

    /// How the node's attempt is to be stopped, now that the run has been cut short.
    pub fn stop_for(&self, node: NodeId) -> Option<Stop> {
        let forced = self.model.halt == Some(Halt::Force);
        let stop = if forced { Stop::Kill } else { Stop::Graceful };
        (!rules::outlives_halt(&self.model, node)).then_some(stop)
    }

    /// Says in `outcome` why the attempt was stopped.
    fn after_stop(&self, outcome: &mut Outcome) -> Then {
        if let Some((_, cause)) = &self.model.cause {
            outcome.message = Some(format!("stopped: {cause}"));
        }
        if self.model.halt == Some(Halt::Timeout) {
            outcome.reason = Some(Reason::Timeout);
        }
        Then::State(self.state_when_stopped())
    }

    /// `None` unless the attempt is a poll that said "not yet".
    fn after_poll(&mut self, at: Time, node: NodeId, outcome: &mut Outcome) -> Option<Then> {
        let (model, step) = (&self.model, self.model.step_of(node));
        let poll = model.plan.step(step).get_poll()?;
        let code = outcome.exit_code.and_then(|code| u32::try_from(code).ok());
        if outcome.reason != Some(Reason::ExitCode) || code != Some(poll.exit_code) {
            return None;
        }
        if !rules::outlives_halt(model, node) {
            return Some(Then::State(self.state_when_stopped()));
        }
        let deadline = match model.polls(node) {
            Some(polls) => polls.deadline,
            None => model
                .attempts(node)
                .last()?
                .launched_at?
                .after(model.plan.patience(step)?),
        };
        if at >= deadline {
            outcome.reason = Some(Reason::Timeout);
            outcome.message = Some(format!(
                "timed out at {}, still polling",
                deadline.to_text()
            ));
            return Some(Then::State(StepState::Failed));
        }
        let next = at.after(poll.every).min(deadline);
        outcome.message = Some("not yet".to_owned());
        self.record(Record::Polled { node, deadline });
        Some(Then::RetryAt(next))
    }

    fn state_when_stopped(&self) -> StepState {
        match self.model.halt {
            None | Some(Halt::Timeout) => StepState::Failed,
            Some(_) => StepState::Cancelled,
        }
    }

    fn after_failure(&mut self, at: Time, node: NodeId, outcome: &Outcome) -> Then {
        let limits = self.model.plan.limits(self.model.step_of(node));
        let polls = self.model.polls(node).map_or(0, |polls| polls.count);
        if rules::outlives_halt(&self.model, node)
            && let Some(attempt) = self.model.attempt(node)
            && let Some(delay) = retry::delay(&limits, attempt, polls, outcome, &mut self.random)
        {
            return Then::RetryAt(at.after(delay));
        }
        Then::State(StepState::Failed)
    }

    fn await_retry(&mut self, node: NodeId) {
        if !self.model.state_of(node).is_final()
            && let Some(time) = self.model.detail(node).and_then(|detail| detail.retry_at)
        {
            self.effects.push(Effect::RetryAt(node, time));
        }
    }

    fn warn_of_masked_outputs(&mut self, at: Time, node: NodeId, outcome: &Outcome) {
        for (key, secret) in &outcome.masked {
            let step = self.model.plan.step(self.model.step_of(node));
            self.warn_once(at, masked_output(step.name(), key, secret));
        }
    }

    fn warn_once(&mut self, at: Time, message: String) {
        let warnings = &self.model.warnings;
        if warnings.len() < MAX_WARNINGS && !warnings.contains(&message) {
            self.record(Record::Warned { at, message });
        }
    }

    /// Fails a node without launching it. Trying again would not help.
    fn refuse(&mut self, at: Time, node: NodeId, message: String) {
        let outcome = Outcome::failed(Reason::BadInput, message);
        let then = Then::State(StepState::Failed);
        self.record_end(at, node, self.next_number(node), None, outcome, then);
    }

    fn record_end(
        &mut self,
        at: Time,
        node: NodeId,
        number: AttemptNumber,
        started: Option<Time>,
        outcome: Outcome,
        then: Then,
    ) {
        self.record(Record::Ended(Ended {
            at: outcome.finished_at.map_or(at, Time::from),
            step: self.model.named(node),
            number,
            started,
            reason: outcome.reason,
            code: outcome.exit_code,
            message: outcome.message,
            outputs: outcome.outputs,
            masked: outcome.masked,
            then,
        }));
        self.record_produced(at, node);
    }

    fn settle(&mut self, at: Time, node: NodeId, state: StepState, message: Option<String>) {
        self.record(Record::Settled {
            at,
            step: self.model.named(node),
            state,
            message,
        });
        self.record_produced(at, node);
    }

    fn record(&mut self, record: Record) {
        let applied = self.model.apply(&record);
        debug_assert!(applied.is_some(), "{record:?} does not fit the run");
        self.records.push(record);
    }

    fn make_ready(&mut self, node: NodeId) {
        if self.gates.enter(&self.model, node) {
            self.proceed(node);
        }
    }

    fn proceed(&mut self, node: NodeId) {
        match self.model.plan.work(self.model.step_of(node)) {
            Work::Task(_) => self.effects.push(Effect::Ready(node)),
            Work::Parked => self.to_park.push_back(node),
        }
    }

    fn leave_gate(&mut self, node: NodeId) {
        if let Some(next) = self.gates.leave(&self.model, node) {
            self.proceed(next);
        }
    }

    fn values(&self, node: NodeId) -> Values<'_> {
        Values {
            model: &self.model,
            facts: &self.facts,
            params: &self.header.params,
            node,
            is_preview: false,
        }
    }

    fn has_started(&self, node: NodeId) -> bool {
        let attempt = self.model.attempt(node);
        attempt.is_some_and(|attempt| attempt.started_at.is_some())
    }

    /// Of the latest attempt of a node that has one.
    fn number(&self, node: NodeId) -> AttemptNumber {
        let attempt = self.model.attempt(node);
        attempt.map_or(AttemptNumber::FIRST, |attempt| attempt.number)
    }

    fn next_number(&self, node: NodeId) -> AttemptNumber {
        let attempt = self.model.attempt(node);
        attempt.map_or(AttemptNumber::FIRST, |attempt| attempt.number.next())
    }
}
