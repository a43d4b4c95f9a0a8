//! What is known about a run: the sum of its records.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use super::record::{Ended, Halt, Named, Record, Then, Time};
use crate::{Error, Outputs, Plan, Reason, RunState, StepState};

/// Nodes are the plan's steps, in order, and then the instances of `for-each` steps.
pub(crate) struct Model {
    pub plan: Plan,
    pub state: RunState,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
    pub(super) halt: Option<Halt>,
    /// The first reason to halt, which names the run's end.
    pub(super) cause: Option<(Halt, String)>,
    pub(super) warnings: Vec<String>,
    pub(super) nodes: Vec<Node>,
    pub(super) instances: Vec<Instance>,
    pub(super) groups: HashMap<u32, Group>,
    pub(super) attempts: Vec<AttemptFacts>,
    pub(super) outputs: HashMap<u32, Outputs>,
    pub(super) messages: HashMap<u32, String>,
    pub(super) failed: Vec<u32>,
    /// Some step failed that was not allowed to.
    pub(super) has_failure: bool,
    pub(super) unfinished_steps: usize,
    pub(super) unreleased: usize,
    /// Nodes that may need a decision, since all that they wait for has ended.
    pub(super) decidable: VecDeque<u32>,
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub state: StepState,
    pub kept: bool,
    /// This node has been launched, here or in the run that it is kept from.
    pub launched: bool,
    pub upstream: Upstream,
    pub unfinished_parents: u32,
    pub last_attempt: Option<u32>,
}

/// What happened anywhere upstream of a step, and among its direct dependencies.
#[derive(Clone, Copy, Default)]
pub(super) struct Upstream {
    pub failed: bool,
    pub cancelled: bool,
    pub launched: bool,
    pub a_parent_was_not_skipped: bool,
}

pub(super) struct Instance {
    pub step: u32,
    pub name: Arc<str>,
    pub item: Value,
}

pub(super) struct Group {
    pub nodes: Range<u32>,
    pub unfinished: u32,
}

#[derive(Default)]
pub(super) struct AttemptFacts {
    pub number: u32,
    pub previous: Option<u32>,
    /// Of this attempt and those before it.
    pub interruptions: u32,
    pub launched_at: Option<Time>,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
    pub reason: Option<Reason>,
    pub exit_code: Option<i32>,
    pub released: bool,
    pub logged: bool,
    pub detail: Option<Box<Detail>>,
}

/// Apart, because most attempts of a large run have none of it.
#[derive(Default)]
pub(super) struct Detail {
    pub handle: Option<String>,
    pub waiting: Option<String>,
    pub message: Option<String>,
    pub retry_at: Option<Time>,
}

impl Node {
    fn pending(parents: usize) -> Self {
        Self {
            state: StepState::Pending,
            kept: false,
            launched: false,
            upstream: Upstream::default(),
            unfinished_parents: parents as u32,
            last_attempt: None,
        }
    }
}

impl Model {
    /// A queued run, before any record.
    pub fn new(plan: Plan) -> Self {
        let parents = |step| plan.graph().parents(step).len();
        let steps = 0..plan.len() as u32;
        Self {
            state: RunState::Queued,
            started_at: None,
            finished_at: None,
            halt: None,
            cause: None,
            warnings: Vec::new(),
            nodes: steps
                .clone()
                .map(|step| Node::pending(parents(step)))
                .collect(),
            instances: Vec::new(),
            groups: HashMap::new(),
            attempts: Vec::with_capacity(plan.len()),
            outputs: HashMap::new(),
            messages: HashMap::new(),
            failed: Vec::new(),
            has_failure: false,
            unfinished_steps: plan.len(),
            unreleased: 0,
            decidable: steps.filter(|&step| parents(step) == 0).collect(),
            plan,
        }
    }

    /// Applies a stored journal entry.
    pub fn replay(&mut self, entry: &[u8]) -> Result<(), Error> {
        for record in Record::decode(entry)? {
            if self.apply(&record).is_none() {
                return Err(Error::corrupt(
                    "a run's journal",
                    format_args!("{record:?} does not fit the run"),
                ));
            }
        }
        Ok(())
    }

    /// `None` if the record does not fit the run, which only damage can cause.
    pub(super) fn apply(&mut self, record: &Record) -> Option<()> {
        match record {
            Record::Created { .. } => {}
            Record::Warned { message, .. } => self.warnings.push(message.clone()),
            Record::Begun { at } => (self.state, self.started_at) = (RunState::Running, Some(*at)),
            Record::Expanded { step, items, .. } => self.expand(step, items)?,
            Record::Launched { at, step, n } => {
                self.add_attempt(step.0, *n)?.launched_at = Some(*at);
                self.nodes[step.0 as usize].launched = true;
                self.unreleased += 1;
            }
            Record::Checkpointed { node, handle } => {
                self.detail_mut(*node)?.handle = Some(handle.clone())
            }
            Record::Waiting { step, reason, .. } => {
                self.detail_mut(step.0)?.waiting.clone_from(reason)
            }
            Record::Started { at, step, .. } => {
                let attempt = self.attempt_mut(step.0)?;
                attempt.started_at = Some(*at);
                attempt
                    .detail
                    .iter_mut()
                    .for_each(|detail| detail.waiting = None);
            }
            Record::Logged { step, .. } => self.attempt_mut(step.0)?.logged = true,
            Record::Ended(ended) => self.end_attempt(ended)?,
            Record::Released(node) => {
                self.attempt_mut(*node)?.released = true;
                self.unreleased = self.unreleased.checked_sub(1)?;
            }
            Record::Settled {
                step,
                state,
                message,
                ..
            } => {
                self.messages
                    .extend(message.clone().map(|message| (step.0, message)));
                self.settle(step.0, *state)?;
            }
            Record::Kept { step, outputs, .. } => {
                let node = self.nodes.get_mut(step.0 as usize)?;
                (node.kept, node.launched) = (true, true);
                self.outputs.insert(step.0, outputs.clone());
                self.settle(step.0, StepState::Succeeded)?;
            }
            Record::Halted { halt, message, .. } => {
                self.halt = Some(*halt);
                self.cause.get_or_insert_with(|| (*halt, message.clone()));
            }
            Record::Finished { at, state } => (self.state, self.finished_at) = (*state, Some(*at)),
        }
        Some(())
    }

    fn expand(&mut self, Named(step, name): &Named, items: &[Value]) -> Option<()> {
        let first = self.nodes.len() as u32;
        self.nodes[..self.plan.len()].get_mut(*step as usize)?.state = StepState::Running;
        for (position, item) in items.iter().enumerate() {
            let name = format!("{name}[{position}]").into();
            self.instances.push(Instance {
                step: *step,
                name,
                item: item.clone(),
            });
            self.nodes.push(Node::pending(0));
        }
        let nodes = first..self.nodes.len() as u32;
        self.decidable.extend(nodes.clone());
        self.decidable.extend(items.is_empty().then_some(*step));
        self.groups.insert(
            *step,
            Group {
                nodes,
                unfinished: items.len() as u32,
            },
        );
        Some(())
    }

    fn add_attempt(&mut self, node: u32, number: u32) -> Option<&mut AttemptFacts> {
        let node = self
            .nodes
            .get_mut(node as usize)
            .filter(|node| !node.state.is_final())?;
        node.state = StepState::Running;
        let previous = node.last_attempt.replace(self.attempts.len() as u32);
        let interruptions =
            previous.map_or(0, |previous| self.attempts[previous as usize].interruptions);
        self.attempts.push(AttemptFacts {
            number,
            previous,
            interruptions,
            ..AttemptFacts::default()
        });
        self.attempts.last_mut()
    }

    fn end_attempt(&mut self, ended: &Ended) -> Option<()> {
        let node = ended.step.0;
        if self
            .attempt_mut(node)
            .is_none_or(|attempt| attempt.number != ended.n)
        {
            self.add_attempt(node, ended.n)?.released = true;
        }
        let attempt = self.attempt_mut(node)?;
        attempt.started_at = attempt.started_at.or(ended.started);
        attempt.finished_at = Some(ended.at);
        (attempt.reason, attempt.exit_code) = (ended.reason, ended.code);
        attempt.interruptions += u32::from(ended.reason == Some(Reason::Interrupted));
        let retry_at = match ended.then {
            Then::RetryAt(time) => Some(time),
            Then::State(_) => None,
        };
        attempt.detail = (ended.message.is_some() || retry_at.is_some()).then(|| {
            Box::new(Detail {
                message: ended.message.clone(),
                retry_at,
                ..Detail::default()
            })
        });
        if !ended.outputs.is_empty() {
            self.outputs.insert(node, ended.outputs.clone());
        } else if ended.n > 1 {
            self.outputs.remove(&node);
        }
        match ended.then {
            Then::State(state) => self.settle(node, state),
            Then::RetryAt(_) => Some(()),
        }
    }

    fn settle(&mut self, node: u32, state: StepState) -> Option<()> {
        let facts = self
            .nodes
            .get_mut(node as usize)
            .filter(|node| !node.state.is_final())?;
        facts.state = state;
        let Node {
            launched, upstream, ..
        } = *facts;
        let step = self.step_of(node);
        let failed = state == StepState::Failed && !self.plan.step(step).allows_failure();
        self.has_failure |= failed;
        if state == StepState::Failed && !self.groups.contains_key(&node) {
            self.failed.push(node);
        }
        if step != node {
            self.nodes[step as usize].launched |= launched;
            let group = self.groups.get_mut(&step)?;
            group.unfinished -= 1;
            self.decidable
                .extend((group.unfinished == 0).then_some(step));
            return Some(());
        }
        self.unfinished_steps -= 1;
        for &child in self.plan.graph().children(step) {
            let waiter = &mut self.nodes[child as usize];
            waiter.upstream.failed |= upstream.failed || failed;
            waiter.upstream.cancelled |= upstream.cancelled || state == StepState::Cancelled;
            waiter.upstream.launched |= upstream.launched || launched;
            waiter.upstream.a_parent_was_not_skipped |= state != StepState::Skipped;
            waiter.unfinished_parents -= 1;
            if waiter.unfinished_parents == 0 {
                self.decidable.push_back(child);
            }
        }
        Some(())
    }

    pub(super) fn instance(&self, node: u32) -> Option<&Instance> {
        self.instances
            .get((node as usize).checked_sub(self.plan.len())?)
    }

    /// The plan's step that a node is, or is an instance of.
    pub fn step_of(&self, node: u32) -> u32 {
        self.instance(node).map_or(node, |instance| instance.step)
    }

    pub fn name(&self, node: u32) -> &Arc<str> {
        match self.instance(node) {
            Some(instance) => &instance.name,
            None => self.plan.step(node).shared_name(),
        }
    }

    pub fn state_of(&self, node: u32) -> StepState {
        self.nodes[node as usize].state
    }

    /// Whether it has ended, and left nothing to clean up.
    pub fn is_closed(&self) -> bool {
        self.state.is_final() && self.unreleased == 0
    }

    pub(super) fn named(&self, node: u32) -> Named {
        Named(node, self.name(node).clone())
    }

    /// The node's latest attempt.
    pub(super) fn attempt(&self, node: u32) -> Option<&AttemptFacts> {
        self.attempts
            .get(self.nodes.get(node as usize)?.last_attempt? as usize)
    }

    fn attempt_mut(&mut self, node: u32) -> Option<&mut AttemptFacts> {
        self.attempts
            .get_mut(self.nodes.get(node as usize)?.last_attempt? as usize)
    }

    pub(super) fn detail(&self, node: u32) -> Option<&Detail> {
        self.attempt(node)?.detail.as_deref()
    }

    fn detail_mut(&mut self, node: u32) -> Option<&mut Detail> {
        Some(self.attempt_mut(node)?.detail.get_or_insert_default())
    }
}
