//! Turns the engine's events into OpenLineage's.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use datatask_core::definition::Task;
use datatask_core::{
    Engine, Error, Event, EventKind, RunHandle, RunId, RunState, RunStatus, RunSummary, StepState,
};
use tokio::sync::Mutex;

use super::event::{RunEvent, Transition};
use super::namespace::{JobRun, Namespace};

/// Runs whose end went to another engine would otherwise be remembered for ever.
const MAX_REMEMBERED: usize = 2000;

pub(super) struct Translator {
    engine: Engine,
    jobs: Namespace,
    datasets: String,
    runs: Mutex<HashMap<RunId, Arc<Run>>>,
}

/// What all the events of a run share.
struct Run {
    handle: RunHandle,
    summary: RunSummary,
    jobs: Namespace,
    /// The step whose child it is.
    parent: Option<JobRun>,
    root: JobRun,
    /// The steps that run no job, and so start by waiting.
    parked: HashSet<String>,
}

impl Translator {
    pub fn new(engine: Engine, jobs: Namespace, datasets: String) -> Self {
        Self {
            engine,
            jobs,
            datasets,
            runs: Mutex::default(),
        }
    }

    /// A run of another environment than the engine's has no events.
    pub async fn translate(&self, event: &Event) -> Result<Vec<RunEvent>, Error> {
        let mut events = self.events_of(event).await?;
        if let Some(ours) = self.engine.environment().filter(|_| !events.is_empty()) {
            let run = self.run(event.run()).await?;
            if run.summary.environment().is_some_and(|its| its != ours) {
                events.clear();
            }
        }
        if let EventKind::RunFinished { .. } = event.kind() {
            self.runs.lock().await.remove(event.run());
        }
        Ok(events)
    }

    async fn events_of(&self, event: &Event) -> Result<Vec<RunEvent>, Error> {
        let (run, time) = (|| self.run(event.run()), event.time());
        Ok(match event.kind() {
            EventKind::RunStarted { .. } => vec![run().await?.event(Transition::Start, time)],
            EventKind::RunFinished { .. } => run().await?.end(time).await?,
            EventKind::AttemptLaunched {
                step, attempt: 1, ..
            }
            | EventKind::StepExpanded {
                step,
                instances: 1..,
                ..
            } => {
                vec![run().await?.step_event(step, Transition::Start, time)]
            }
            EventKind::AttemptWaiting { step, .. } => {
                let run = run().await?;
                let is_parked = run.parked.contains(for_each_of(step).unwrap_or(step));
                Vec::from_iter(is_parked.then(|| run.step_event(step, Transition::Start, time)))
            }
            EventKind::StepFinished {
                step,
                state,
                kept: false,
                ..
            } => match transition(*state) {
                Some(end) => {
                    run()
                        .await?
                        .end_step(step, end, time, &self.datasets)
                        .await?
                }
                None => Vec::new(),
            },
            _ => Vec::new(),
        })
    }

    async fn run(&self, id: &RunId) -> Result<Arc<Run>, Error> {
        let mut runs = self.runs.lock().await;
        if let Some(run) = runs.get(id) {
            return Ok(run.clone());
        }
        if runs.len() >= MAX_REMEMBERED {
            runs.clear();
        }
        let run = Arc::new(self.read(id).await?);
        runs.insert(id.clone(), run.clone());
        Ok(run)
    }

    async fn read(&self, id: &RunId) -> Result<Run, Error> {
        let handle = self.engine.get_run(id).await?;
        let summary = handle.summary().await?;
        let (mut top, mut parent) = (summary.clone(), None);
        while let (Some(above), Some(step)) = (top.parent(), top.parent_step()) {
            let above = self.engine.get_run(above).await?.summary().await?;
            parent.get_or_insert_with(|| self.jobs.step(above.id(), above.target(), step));
            top = above;
        }
        let plan = handle.plan().await?;
        let runs_job = |task: &Task| matches!(task, Task::Reference(_) | Task::Inline(_));
        let parked = plan.steps().filter(|step| !runs_job(step.task()));
        Ok(Run {
            parked: parked.map(|step| step.name().to_owned()).collect(),
            root: self.jobs.run(top.id(), top.target()),
            jobs: self.jobs.clone(),
            handle,
            summary,
            parent,
        })
    }
}

impl Run {
    fn own(&self) -> JobRun {
        self.jobs.run(self.summary.id(), self.summary.target())
    }

    fn step(&self, name: &str) -> JobRun {
        self.jobs
            .step(self.summary.id(), self.summary.target(), name)
    }

    fn event(&self, transition: Transition, time: DateTime<Utc>) -> RunEvent {
        let event = RunEvent::new(transition, time, &self.own(), &self.summary).job_type("DAG");
        match &self.parent {
            Some(parent) => event.parent(parent, &self.root),
            None => event,
        }
    }

    fn step_event(&self, name: &str, transition: Transition, time: DateTime<Utc>) -> RunEvent {
        let parent = for_each_of(name).map_or_else(|| self.own(), |step| self.step(step));
        let event = RunEvent::new(transition, time, &self.step(name), &self.summary);
        event.job_type("TASK").parent(&parent, &self.root)
    }

    /// A run that never left the queue has no events.
    async fn end(&self, time: DateTime<Utc>) -> Result<Vec<RunEvent>, Error> {
        let summary = self.handle.summary().await?;
        let event = match summary.state() {
            _ if summary.started_at().is_none() => return Ok(Vec::new()),
            RunState::Succeeded => self.event(Transition::Complete, time),
            RunState::Cancelled => self.event(Transition::Abort, time),
            _ => {
                let why = why_it_failed(&self.handle.status().await?);
                self.event(Transition::Fail, time).error(&why)
            }
        };
        Ok(vec![event])
    }

    /// A step can fail with no attempt launched, as for a missing value. It then starts as it ends.
    async fn end_step(
        &self,
        name: &str,
        end: Transition,
        time: DateTime<Utc>,
        datasets: &str,
    ) -> Result<Vec<RunEvent>, Error> {
        let step = self.handle.step(name).await?;
        let has_started = match step.attempts().first() {
            Some(attempt) => attempt.launched_at().or(attempt.started_at()).is_some(),
            None => self.has_instances(name).await?,
        };
        let mut events = Vec::new();
        if !has_started {
            if end == Transition::Abort {
                return Ok(events);
            }
            events.push(self.step_event(name, Transition::Start, time));
        }
        let mut event = self.step_event(name, end, time);
        if end == Transition::Fail {
            event = event.error(step.explanation().unwrap_or("it failed"));
        }
        if step.instance_of().is_none() {
            event = event.datasets(&self.handle.lineage(name).await?, datasets);
        }
        events.push(event);
        Ok(events)
    }

    async fn has_instances(&self, step: &str) -> Result<bool, Error> {
        match self.handle.step(&format!("{step}[0]")).await {
            Err(Error::NotFound(_)) => Ok(false),
            found => found.map(|_| true),
        }
    }
}

/// `None` for a step that did not run.
fn transition(state: StepState) -> Option<Transition> {
    match state {
        StepState::Succeeded => Some(Transition::Complete),
        StepState::Failed => Some(Transition::Fail),
        StepState::Cancelled => Some(Transition::Abort),
        _ => None,
    }
}

fn for_each_of(instance: &str) -> Option<&str> {
    instance.split_once('[').map(|(step, _)| step)
}

fn why_it_failed(status: &RunStatus) -> String {
    let mut steps = status.steps().iter();
    let failed = steps.find(|it| it.state() == StepState::Failed && !it.failure_allowed());
    match (status.message(), failed) {
        (Some(message), _) => message.to_owned(),
        (None, Some(step)) => {
            let why = step.explanation().unwrap_or("it failed");
            format!("step {}: {why}", step.name())
        }
        (None, None) => "it failed".to_owned(),
    }
}
