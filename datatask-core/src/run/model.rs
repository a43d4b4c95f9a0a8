//! What is known about a run: the sum of its records.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use serde_json::Value;

use super::datasets::Updated;
use super::group::Group;
use super::record::{Ended, Halt, Named, Record, Then, Time};
use super::reported::{AttemptParts, RunParts};
use super::resume::Resumes;
use super::{AttemptNumber, Header, NodeId, Parking, items};
use crate::attempt::Outputs;
use crate::definition::ForEach;
use crate::format::Unreadable;
use crate::id::RunId;
use crate::plan::{Plan, StepId};
use crate::records::RunProgress;
use crate::state::{Reason, RunState, StepState};

pub(crate) struct Model {
    pub plan: Plan,
    /// The pool of the whole run.
    pool: Option<String>,
    pub(super) environment: Option<String>,
    pub state: RunState,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
    pub(super) halt: Option<Halt>,
    /// The first reason to halt, which names the run's end.
    pub(super) cause: Option<(Halt, String)>,
    pub(super) warnings: Vec<String>,
    nodes: Vec<Node>,
    instances: Vec<Instance>,
    pub(super) item_bytes: usize,
    groups: HashMap<StepId, Group>,
    attempts: Vec<AttemptFacts>,
    produced: HashMap<NodeId, Produced>,
    /// Kept when the wait has ended, for the id of its child.
    parkings: HashMap<NodeId, Parking>,
    retried_children: HashMap<NodeId, RunId>,
    polls: HashMap<NodeId, Polls>,
    pub(super) updated: Updated,
    pub(super) salt: Option<RunId>,
    pub(super) parts: RunParts,
    pub(super) resumes: Resumes,
    pub(super) messages: HashMap<NodeId, String>,
    /// In the order of their declaration.
    pub(super) failed: BTreeSet<(StepId, NodeId)>,
    /// Some step failed that was not allowed to.
    pub(super) has_failure: bool,
    pub(super) unfinished_steps: usize,
    unreleased: usize,
    /// Nodes that may need a decision, since all that they wait for has ended.
    pub(super) decidable: VecDeque<NodeId>,
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub state: StepState,
    pub kept: bool,
    /// This node has been launched, here or in the run that it is kept from.
    launched: bool,
    pub upstream: Upstream,
    pub unfinished_parents: u32,
    last_attempt: Option<AttemptIndex>,
}

pub(super) enum Role<'a> {
    /// A step that does its work itself.
    Single,
    /// A step whose instances do its work.
    Group(&'a ForEach),
    Instance(&'a Instance),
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
    pub step: StepId,
    name: Arc<str>,
    pub item: Value,
}

#[derive(Clone, Default)]
pub(super) struct Produced {
    pub outputs: Outputs,
    /// By key, the secret that was masked in its value.
    pub masked: BTreeMap<String, String>,
}

/// The attempts of a node that said "not yet".
#[derive(Clone, Copy)]
pub(super) struct Polls {
    pub count: u32,
    pub last: AttemptNumber,
    pub deadline: Time,
}

/// A place in [`Model::attempts`].
#[derive(Clone, Copy)]
struct AttemptIndex(u32);

pub(super) struct AttemptFacts {
    pub number: AttemptNumber,
    previous: Option<AttemptIndex>,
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
    pub fn new(plan: Plan, header: &Header) -> Self {
        let parents = |step| plan.parents(step).len();
        let roots = plan.step_ids().filter(|&step| parents(step) == 0);
        Self {
            pool: header.pool.clone(),
            environment: header.needs.environment.clone(),
            state: RunState::Queued,
            started_at: None,
            finished_at: None,
            halt: None,
            cause: None,
            warnings: Vec::new(),
            nodes: plan.step_ids().map(parents).map(Node::pending).collect(),
            instances: Vec::new(),
            item_bytes: 0,
            groups: HashMap::new(),
            attempts: Vec::with_capacity(plan.len()),
            produced: HashMap::new(),
            parkings: HashMap::new(),
            retried_children: HashMap::new(),
            polls: HashMap::new(),
            updated: Updated::default(),
            salt: None,
            parts: RunParts::default(),
            resumes: Resumes::default(),
            messages: HashMap::new(),
            failed: BTreeSet::new(),
            has_failure: false,
            unfinished_steps: plan.len(),
            unreleased: 0,
            decidable: roots.map(NodeId::from).collect(),
            plan,
        }
    }

    /// Applies a stored journal entry.
    pub fn replay(&mut self, entry: &[u8]) -> Result<(), Unreadable> {
        for record in Record::decode(entry)? {
            if self.apply(&record).is_none() {
                let record: String = format!("{record:?}").chars().take(200).collect();
                let cause = format!("{record} does not fit the run");
                return Err(Unreadable::damaged("a run's journal", cause));
            }
        }
        Ok(())
    }

    /// `None` if the record does not fit the run, which only damage can cause.
    pub(super) fn apply(&mut self, record: &Record) -> Option<()> {
        match record {
            Record::Created { salt, .. } => self.salt.clone_from(salt),
            Record::Produced { .. } => {}
            Record::Warned { message, .. } => self.warnings.push(message.clone()),
            Record::Begun { at } => {
                self.state = RunState::Running;
                self.started_at = Some(*at);
            }
            Record::Expanded { step, items, .. } => self.expand(step, items)?,
            Record::Launched {
                at,
                step,
                number,
                inputs,
            } => {
                self.add_attempt(step.node(), *number)?.launched_at = Some(*at);
                self.nodes[step.node().index()].launched = true;
                self.unreleased += 1;
                if let Some(inputs) = inputs.clone() {
                    self.resumes.inputs.insert((step.node(), *number), inputs);
                }
            }
            Record::Inherited { node, handover } => {
                self.resumes.inherited.insert(*node, handover.clone());
            }
            Record::Parked { at, step, parking } => self.park(*at, step.node(), parking)?,
            Record::RetriesChild { node, child } => {
                self.retried_children.insert(*node, child.clone());
            }
            Record::Polled { node, deadline } => {
                let polls = Polls {
                    count: self.polls(*node).map_or(0, |polls| polls.count) + 1,
                    last: self.attempt(*node)?.number,
                    deadline: *deadline,
                };
                self.polls.insert(*node, polls);
            }
            Record::Checkpointed {
                reported: Some(reported),
                ..
            } => {
                self.attempt(reported.step.node())?;
                self.parts.add(reported);
            }
            Record::Checkpointed { node, handle, .. } => {
                self.detail_mut(*node)?.handle = Some(handle.clone())
            }
            Record::Waiting { step, reason, .. } => {
                self.detail_mut(step.node())?.waiting.clone_from(reason)
            }
            Record::Started { at, step, .. } => {
                let attempt = self.attempt_mut(step.node())?;
                attempt.started_at = Some(*at);
                if let Some(detail) = &mut attempt.detail {
                    detail.waiting = None;
                }
            }
            Record::Logged { step, .. } => self.attempt_mut(step.node())?.logged = true,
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
                if let Some(message) = message {
                    self.messages.insert(step.node(), message.clone());
                }
                self.settle(step.node(), *state)?;
            }
            Record::Kept {
                step,
                outputs,
                masked,
                ..
            } => {
                let node = self.nodes.get_mut(step.node().index())?;
                node.kept = true;
                node.launched = true;
                self.set_outputs(step.node(), outputs, masked);
                self.settle(step.node(), StepState::Succeeded)?;
            }
            Record::Updated { step, datasets, .. } => {
                let node = step.node();
                self.nodes.get(node.index())?;
                let attempt = self.attempt(node).map(|it| it.number);
                self.updated
                    .add(self.step_of(node), node, attempt, datasets);
            }
            Record::Halted { halt, message, .. } => {
                self.halt = Some(*halt);
                self.cause.get_or_insert_with(|| (*halt, message.clone()));
            }
            Record::Finished { at, state } => {
                self.state = *state;
                self.finished_at = Some(*at);
            }
        }
        Some(())
    }

    fn expand(&mut self, named: &Named, items: &[Value]) -> Option<()> {
        let node = named.node();
        let step = self.plan.step_at(node.index())?;
        let first = self.nodes.len();
        self.nodes[node.index()].state = StepState::Running;
        for (position, item) in items.iter().enumerate() {
            self.item_bytes += items::size(item);
            self.instances.push(Instance {
                step,
                name: format!("{}[{position}]", named.name()).into(),
                item: item.clone(),
            });
            self.nodes.push(Node::pending(0));
        }
        let group = Group::new(first..self.nodes.len());
        self.decidable.extend(group.nodes());
        if items.is_empty() {
            self.decidable.push_back(node);
        }
        self.groups.insert(step, group);
        Some(())
    }

    fn park(&mut self, at: Time, node: NodeId, parking: &Parking) -> Option<()> {
        let attempt = self.add_attempt(node, AttemptNumber::FIRST)?;
        attempt.started_at = Some(at);
        attempt.released = true;
        // Only a child can leave anything for a clean-up step to tidy.
        self.nodes[node.index()].launched = parking.child().is_some();
        self.parkings.insert(node, parking.clone());
        Some(())
    }

    fn add_attempt(&mut self, node: NodeId, number: AttemptNumber) -> Option<&mut AttemptFacts> {
        let interruptions = self.attempt(node).map_or(0, |last| last.interruptions);
        let index = AttemptIndex(self.attempts.len() as u32);
        let node = self.unfinished_mut(node)?;
        node.state = StepState::Running;
        let previous = node.last_attempt.replace(index);
        self.attempts.push(AttemptFacts {
            number,
            previous,
            interruptions,
            launched_at: None,
            started_at: None,
            finished_at: None,
            reason: None,
            exit_code: None,
            released: false,
            logged: false,
            detail: None,
        });
        self.attempts.last_mut()
    }

    fn end_attempt(&mut self, ended: &Ended) -> Option<()> {
        let node = ended.step.node();
        let was_launched = self
            .attempt(node)
            .is_some_and(|attempt| attempt.number == ended.number);
        if !was_launched {
            self.add_attempt(node, ended.number)?.released = true;
        }
        let attempt = self.attempt_mut(node)?;
        attempt.started_at = attempt.started_at.or(ended.started);
        attempt.finished_at = Some(ended.at);
        attempt.reason = ended.reason;
        attempt.exit_code = ended.code;
        attempt.interruptions += u32::from(ended.reason == Some(Reason::Interrupted));
        let retry_at = ended.then.retry_at();
        attempt.detail = (ended.message.is_some() || retry_at.is_some()).then(|| {
            Box::new(Detail {
                message: ended.message.clone(),
                retry_at,
                ..Detail::default()
            })
        });
        if ended.number > AttemptNumber::FIRST {
            self.produced.remove(&node);
        }
        self.set_outputs(node, &ended.outputs, &ended.masked);
        match ended.then {
            Then::State(state) => self.settle(node, state),
            Then::RetryAt(_) => Some(()),
        }
    }

    fn set_outputs(&mut self, node: NodeId, outputs: &Outputs, masked: &BTreeMap<String, String>) {
        if !outputs.is_empty() {
            let produced = Produced {
                outputs: outputs.clone(),
                masked: masked.clone(),
            };
            self.produced.insert(node, produced);
        }
    }

    fn settle(&mut self, node: NodeId, state: StepState) -> Option<()> {
        let facts = self.unfinished_mut(node)?;
        facts.state = state;
        let Node {
            launched, upstream, ..
        } = *facts;
        let step = self.step_of(node);
        let is_instance = self.instance(node).is_some();
        let failed = state == StepState::Failed && !self.plan.step(step).allows_failure();
        self.has_failure |= failed;
        if state == StepState::Failed && (is_instance || self.group(step).is_none()) {
            self.failed.insert((step, node));
        }
        if is_instance {
            self.nodes[step.index()].launched |= launched;
            let group = self.groups.get_mut(&step)?;
            group.unfinished = group.unfinished.checked_sub(1)?;
            if group.unfinished == 0 {
                self.decidable.push_back(step.into());
            }
            return Some(());
        }
        self.unfinished_steps = self.unfinished_steps.checked_sub(1)?;
        for child in self.plan.children(step) {
            let waiter = &mut self.nodes[child.index()];
            waiter.upstream.failed |= upstream.failed || failed;
            waiter.upstream.cancelled |= upstream.cancelled || state == StepState::Cancelled;
            waiter.upstream.launched |= upstream.launched || launched;
            waiter.upstream.a_parent_was_not_skipped |= state != StepState::Skipped;
            waiter.unfinished_parents = waiter.unfinished_parents.checked_sub(1)?;
            if waiter.unfinished_parents == 0 {
                self.decidable.push_back(child.into());
            }
        }
        Some(())
    }

    fn unfinished_mut(&mut self, node: NodeId) -> Option<&mut Node> {
        let node = self.nodes.get_mut(node.index())?;
        (!node.state.is_final()).then_some(node)
    }

    fn attempt_mut(&mut self, node: NodeId) -> Option<&mut AttemptFacts> {
        let index = self.nodes.get(node.index())?.last_attempt?;
        self.attempts.get_mut(index.0 as usize)
    }

    fn detail_mut(&mut self, node: NodeId) -> Option<&mut Detail> {
        Some(self.attempt_mut(node)?.detail.get_or_insert_default())
    }

    /// Steps and instances together.
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    /// What it costs to read back: its [size](Self::size), and its reports.
    pub fn weight(&self) -> usize {
        self.size() + self.parts.reports()
    }

    /// What the node's latest attempt has reported.
    pub fn reported(&self, node: NodeId) -> Option<&AttemptParts> {
        self.parts.get(node, self.attempt(node)?.number)
    }

    pub(super) fn node_ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.size()).map(NodeId::at)
    }

    pub(super) fn node(&self, node: impl Into<NodeId>) -> &Node {
        &self.nodes[node.into().index()]
    }

    pub fn state_of(&self, node: impl Into<NodeId>) -> StepState {
        self.node(node).state
    }

    pub(super) fn role(&self, node: NodeId) -> Role<'_> {
        if let Some(instance) = self.instance(node) {
            return Role::Instance(instance);
        }
        let for_each = self.plan.step(self.step_of(node)).get_for_each();
        for_each.map_or(Role::Single, Role::Group)
    }

    pub(super) fn instance(&self, node: NodeId) -> Option<&Instance> {
        self.instances
            .get(node.index().checked_sub(self.plan.len())?)
    }

    /// The instances of a `for-each` step, once its items are known.
    pub(super) fn group(&self, step: StepId) -> Option<&Group> {
        self.groups.get(&step)
    }

    /// The plan's step that a node is, or is an instance of.
    pub fn step_of(&self, node: NodeId) -> StepId {
        match self.plan.step_at(node.index()) {
            Some(step) => step,
            None => self.instances[node.index() - self.plan.len()].step,
        }
    }

    pub fn name(&self, node: NodeId) -> &Arc<str> {
        match self.instance(node) {
            Some(instance) => &instance.name,
            None => self.plan.step(self.step_of(node)).shared_name(),
        }
    }

    pub(super) fn named(&self, node: NodeId) -> Named {
        Named::new(node, self.name(node).clone())
    }

    /// The step or instance of this name.
    pub fn find(&self, name: &str) -> Option<NodeId> {
        let step = self.plan.find_step(name).map(NodeId::from);
        step.or_else(|| self.find_instance(name))
    }

    pub(super) fn find_instance(&self, name: &str) -> Option<NodeId> {
        let (step, position) = name.strip_suffix(']')?.rsplit_once('[')?;
        let group = self.group(self.plan.find_step(step)?)?;
        let node = group.node(position.parse().ok()?)?;
        (&**self.name(node) == name).then_some(node)
    }

    pub(super) fn produced(&self, node: NodeId) -> Option<&Produced> {
        self.produced.get(&node)
    }

    /// What the node waits for, while it is parked.
    pub fn parking(&self, node: NodeId) -> Option<&Parking> {
        self.parkings
            .get(&node)
            .filter(|_| !self.state_of(node).is_final())
    }

    pub(super) fn child(&self, node: NodeId) -> Option<&RunId> {
        self.parkings.get(&node)?.child()
    }

    /// The children that its steps still wait for.
    pub fn live_children(&self) -> Vec<RunId> {
        let parked = self.parkings.keys().filter_map(|node| self.parking(*node));
        parked.filter_map(Parking::child).cloned().collect()
    }

    pub(super) fn retried_child(&self, node: NodeId) -> Option<&RunId> {
        self.retried_children.get(&node)
    }

    pub(super) fn polls(&self, node: NodeId) -> Option<Polls> {
        self.polls.get(&node).copied()
    }

    pub(super) fn has_masked_outputs(&self) -> bool {
        self.produced.values().any(|each| !each.masked.is_empty())
    }

    /// The node's latest attempt.
    pub(super) fn attempt(&self, node: NodeId) -> Option<&AttemptFacts> {
        let index = self.nodes.get(node.index())?.last_attempt?;
        self.attempts.get(index.0 as usize)
    }

    /// The node's attempts, newest first.
    pub(super) fn attempts(&self, node: NodeId) -> impl Iterator<Item = &AttemptFacts> {
        std::iter::successors(self.attempt(node), |attempt| {
            self.attempts.get(attempt.previous?.0 as usize)
        })
    }

    pub(super) fn detail(&self, node: NodeId) -> Option<&Detail> {
        self.attempt(node)?.detail.as_deref()
    }

    /// The state that it would end in, if it ended now.
    pub(super) fn result(&self) -> RunState {
        match &self.cause {
            Some((Halt::Cancel | Halt::Force, _)) => RunState::Cancelled,
            None if !self.has_failure => RunState::Succeeded,
            _ => RunState::Failed,
        }
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub fn halt(&self) -> Option<Halt> {
        self.halt
    }

    /// The pools in which the step takes a slot: its run's, and its own.
    pub(super) fn pools_of(&self, step: StepId) -> impl Iterator<Item = &str> {
        let of_run = self.pool.as_deref();
        let own = self.plan.pool(step).filter(|pool| Some(*pool) != of_run);
        of_run.into_iter().chain(own)
    }

    /// The nodes whose last attempt may have left a workload.
    pub fn unreleased_nodes(&self) -> impl Iterator<Item = NodeId> {
        let is_unreleased = |node: &NodeId| self.attempt(*node).is_some_and(|it| !it.released);
        self.node_ids().filter(is_unreleased).take(self.unreleased)
    }

    /// Whether `halt` would cut the run shorter than it is already.
    pub fn can_halt(&self, halt: Halt) -> bool {
        let escalates = |present| halt > present && halt >= Halt::Cancel;
        self.halt.is_none_or(escalates) && !self.state.is_final()
    }

    /// Whether it has ended, and left nothing to clean up.
    pub fn is_closed(&self) -> bool {
        self.state.is_final() && self.unreleased == 0
    }

    pub fn progress(&self) -> RunProgress {
        RunProgress {
            state: self.state,
            started_at: self.started_at.map(Time::to_utc),
            finished_at: self.finished_at.map(Time::to_utc),
            open: !self.is_closed(),
        }
    }
}
