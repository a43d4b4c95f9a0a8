//! Drives a run from its beginning to its end, and cuts it short.

use std::collections::{HashMap, VecDeque};

use super::record::{Halt, Record, Time};
use super::{Header, Model, Reuse};
use crate::executor::RunFacts;
use crate::store::CancelRequest;
use crate::{Pipeline, RunId, RunState, StepState, Stop};

/// Makes a run's decisions. Its driver stores [`records`](Self::records) and acts on
/// [`effects`](Self::effects).
pub(crate) struct Machine {
    pub model: Model,
    pub header: Header,
    pub records: Vec<Record>,
    pub effects: Vec<Effect>,
    pub(super) facts: RunFacts,
    pub(super) random: fastrand::Rng,
    /// By `for-each` step, for those with a `max-parallel`.
    gates: HashMap<u32, Gate>,
}

/// Something for the driver to do about a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Call [`Machine::launch`] when there is room.
    Ready(u32),
    /// Call [`Machine::retry_is_due`] at this time.
    RetryAt(u32, Time),
    /// Follow an attempt that an earlier owner launched.
    Attach(u32),
    /// Once the records so far are stored, ask its attempt to stop.
    Stop(u32, Stop),
    /// Once the records so far are stored, release its attempt and call [`Machine::released`].
    Release(u32),
}

#[derive(Default)]
struct Gate {
    admitted: u32,
    queue: VecDeque<u32>,
}

impl Machine {
    /// The id seeds the jitter of retries. Nothing is decided yet: call [`create`](Self::create) or [`resume`](Self::resume).
    pub fn new(id: RunId, header: Header, model: Model) -> Self {
        let seed = id
            .as_str()
            .bytes()
            .fold(0u64, |seed, byte| seed.rotate_left(5) ^ u64::from(byte));
        Self {
            facts: header.facts(id),
            model,
            header,
            records: Vec::new(),
            effects: Vec::new(),
            random: fastrand::Rng::with_seed(seed),
            gates: HashMap::new(),
        }
    }

    pub fn create(&mut self, at: Time, warnings: impl IntoIterator<Item = String>) {
        let target = self.model.plan.target().to_owned();
        self.record(Record::Created { at, target });
        warnings
            .into_iter()
            .for_each(|message| self.record(Record::Warned { at, message }));
    }

    /// Leaves the queue. All that is kept from an earlier run has only kept steps upstream, so it
    /// is decided here, and `reuse` need not be stored.
    pub fn begin(&mut self, at: Time, reuse: &mut Reuse) {
        if self.model.state == RunState::Queued {
            self.record(Record::Begun { at });
            self.advance_reusing(at, reuse);
        }
    }

    /// Picks up a model that was read from its journal.
    pub fn resume(&mut self, at: Time) {
        for node in 0..self.model.nodes.len() as u32 {
            match self.model.attempt(node) {
                Some(attempt) if attempt.finished_at.is_none() => {
                    self.gate(node)
                        .into_iter()
                        .for_each(|(gate, _)| gate.admitted += 1);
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
        if self.model.state == RunState::Running {
            self.advance(at);
        }
    }

    pub fn cancel(&mut self, at: Time, request: CancelRequest) {
        let (halt, message) = match request {
            CancelRequest::Force => (Halt::Force, "the run was cancelled by force"),
            CancelRequest::Cancel => (Halt::Cancel, "the run was cancelled"),
            CancelRequest::Supersede if self.model.state == RunState::Queued => {
                (Halt::Cancel, "a newer tick took its place in the queue")
            }
            CancelRequest::Supersede => return,
        };
        self.halt(at, halt, message.to_owned());
    }

    /// Cuts the run short, unless it already is for as strong a reason.
    pub fn halt(&mut self, at: Time, halt: Halt, message: String) {
        if self.record_halt(at, halt, message) {
            self.advance(at);
        }
    }

    /// This is the one scan of the graph, and happens at most three times in a run.
    fn record_halt(&mut self, at: Time, halt: Halt, message: String) -> bool {
        let escalates = self
            .model
            .halt
            .is_none_or(|present| halt > present && halt >= Halt::Cancel);
        if !escalates || self.model.state.is_final() {
            return false;
        }
        self.record(Record::Halted { at, halt, message });
        for node in 0..self.model.nodes.len() as u32 {
            let facts = self.model.nodes[node as usize];
            if facts.state.is_final() || facts.unfinished_parents > 0 || self.outlives_halt(node) {
                continue;
            }
            match self.model.attempt(node) {
                None => self.model.decidable.push_back(node),
                Some(attempt) if attempt.finished_at.is_none() => self.stop_if_halted(node),
                Some(_) => self.settle(at, node, self.state_when_stopped(), None),
            }
        }
        true
    }

    fn stop_if_halted(&mut self, node: u32) {
        if !self.outlives_halt(node) {
            let forced = self.model.halt == Some(Halt::Force);
            self.effects.push(Effect::Stop(
                node,
                if forced { Stop::Kill } else { Stop::Graceful },
            ));
        }
    }

    pub(super) fn state_when_stopped(&self) -> StepState {
        match self.model.halt {
            None | Some(Halt::Timeout) => StepState::Failed,
            Some(_) => StepState::Cancelled,
        }
    }

    pub(super) fn advance(&mut self, at: Time) {
        self.advance_reusing(at, &mut Reuse::None);
    }

    fn advance_reusing(&mut self, at: Time, reuse: &mut Reuse) {
        loop {
            if self.model.has_failure
                && self.model.halt.is_none()
                && self.model.plan.pipeline().is_some_and(Pipeline::fail_fast)
            {
                self.record_halt(
                    at,
                    Halt::FailFast,
                    "a step failed, and `fail-fast` is set".to_owned(),
                );
            }
            match self.model.decidable.pop_front() {
                Some(node) => self.decide(at, node, reuse),
                None => break,
            }
        }
        if self.model.unfinished_steps == 0 && !self.model.state.is_final() {
            let state = match &self.model.cause {
                Some((Halt::Cancel | Halt::Force, _)) => RunState::Cancelled,
                None if !self.model.has_failure => RunState::Succeeded,
                _ => RunState::Failed,
            };
            self.record(Record::Finished { at, state });
        }
    }

    pub(super) fn record(&mut self, record: Record) {
        let applied = self.model.apply(&record);
        debug_assert!(applied.is_some(), "{record:?} does not fit the run");
        self.records.push(record);
    }

    pub(super) fn settle(
        &mut self,
        at: Time,
        node: u32,
        state: StepState,
        message: Option<String>,
    ) {
        self.record(Record::Settled {
            at,
            step: self.model.named(node),
            state,
            message,
        });
    }

    /// The gate that an instance must pass, and how many it admits.
    fn gate(&mut self, node: u32) -> Option<(&mut Gate, u32)> {
        let step = self.model.instance(node)?.step;
        let limit = self.model.plan.step(step).get_max_parallel()?;
        Some((self.gates.entry(step).or_default(), limit))
    }

    pub(super) fn make_ready(&mut self, node: u32) {
        match self.gate(node) {
            Some((gate, limit)) if gate.admitted >= limit => return gate.queue.push_back(node),
            Some((gate, _)) => gate.admitted += 1,
            None => {}
        }
        self.effects.push(Effect::Ready(node));
    }

    /// Hands the place of an instance whose attempt has ended to the next.
    pub(super) fn leave_gate(&mut self, node: u32) {
        if let Some((gate, _)) = self.gate(node) {
            match gate.queue.pop_front() {
                Some(next) => self.effects.push(Effect::Ready(next)),
                None => gate.admitted -= 1,
            }
        }
    }
}
