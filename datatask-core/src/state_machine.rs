//! The run's rules, for a scheduler of the host's own.

use std::collections::{HashMap, VecDeque};
use std::fmt;

use chrono::DateTime;

use crate::plan::{Source, Sources};
use crate::run::{Effect, Header, Machine, Model, NodeId, Time};
use crate::store::CancelRequest;
use crate::{
    Error, Invalid, Manifest, Outcome, Pipeline, Plan, RunId, RunState, Step, StepState, Trigger,
};

/// Says which steps of a graph are ready, and is told how each ended. It needs no runtime.
///
/// These are the engine's own rules: a failure blocks all that is downstream of it, and leaves other
/// branches running.
///
/// ```
/// use datatask_core::{Outcome, RunState, StateMachine, StepState};
///
/// let mut run = StateMachine::new(["test", "build"], [("test", "build")])?;
/// while let Some(step) = run.start_next() {
///     run.finish(&step, Outcome::exited(1))?;
/// }
/// assert_eq!(run.step_state("build"), Some(StepState::Blocked));
/// assert_eq!(run.state(), RunState::Failed);
/// # Ok::<(), datatask_core::Error>(())
/// ```
pub struct StateMachine {
    machine: Machine,
    ready: VecDeque<NodeId>,
}

impl StateMachine {
    /// A run of `steps`. In each edge `(from, to)`, `to` waits for `from`.
    ///
    /// # Errors
    /// There is no step, a name is repeated or unknown, or the edges form a cycle.
    pub fn new(
        steps: impl IntoIterator<Item = impl AsRef<str>>,
        edges: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, Invalid> {
        let mut parents: HashMap<String, Vec<_>> = HashMap::new();
        for (from, to) in edges {
            parents
                .entry(to.as_ref().to_owned())
                .or_default()
                .push(from);
        }
        let task = Manifest::builder("step").build()?;
        let steps = steps.into_iter().map(|name| {
            let dependencies = parents.remove(name.as_ref()).unwrap_or_default();
            Step::new(name, &task).after(dependencies)
        });
        let pipeline = Pipeline::builder("graph").steps(steps).build()?;
        if let Some(unknown) = parents.keys().min() {
            return Err(Invalid::because(format!(
                "an edge leads to {unknown:?}, which is not a step"
            )));
        }
        let plan = Plan::assemble(Sources::of(Source::of(pipeline.into())), Vec::new())?;
        let header = Header::new(Trigger::Manual, DateTime::UNIX_EPOCH.fixed_offset());
        let model = Model::new(plan, &header);
        let mut machine = Machine::new(RunId::random(), header, model);
        machine.begin(Time::default(), None);
        Ok(Self {
            machine,
            ready: VecDeque::new(),
        })
    }

    /// Takes a step whose dependencies have all succeeded, which is then running. `None` if no
    /// step is ready now.
    pub fn start_next(&mut self) -> Option<String> {
        self.machine.records.clear();
        self.ready.extend(
            self.machine
                .effects
                .drain(..)
                .filter_map(|effect| match effect {
                    Effect::Ready(step) => Some(step),
                    _ => None,
                }),
        );
        let mut ready = std::iter::from_fn(|| self.ready.pop_front());
        let attempt = ready.find_map(|step| self.machine.launch(Time::default(), step))?;
        Some(attempt.id().step().to_owned())
    }

    /// Reports how a running step ended.
    ///
    /// # Errors
    /// There is no such step, or it is not running.
    pub fn finish(&mut self, step: &str, outcome: Outcome) -> Result<(), Error> {
        let model = &self.machine.model;
        let node = model
            .find(step)
            .ok_or_else(|| Error::NotFound(model.plan.no_such_step(step)))?;
        match model.state_of(node) {
            StepState::Running => {}
            state => {
                return Err(Error::Conflict(format!(
                    "the step {step:?} is {state}, not running"
                )));
            }
        }
        self.machine.ended(Time::default(), node, None, outcome);
        Ok(())
    }

    /// Cancels every step that has not started. Stop those that have, and report each as
    /// [`Outcome::stopped`].
    pub fn cancel(&mut self) {
        self.machine.cancel(Time::default(), CancelRequest::Cancel);
    }

    /// Where the run stands.
    pub fn state(&self) -> RunState {
        self.machine.model.state
    }

    /// Where a step stands, if there is one of that name.
    pub fn step_state(&self, step: &str) -> Option<StepState> {
        let model = &self.machine.model;
        model.find(step).map(|step| model.state_of(step))
    }
}

impl fmt::Debug for StateMachine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StateMachine")
            .field("state", &self.state())
            .finish_non_exhaustive()
    }
}
