//! A backend whose workloads outlive engines, like a container runtime's, and that notes all it does.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use chrono::Utc;
use datatask_core::executor::{LogBatch, Scope};
use datatask_core::{
    Attempt, AttemptId, Context, Executor, ExecutorError, LogStream, Outcome, Reason,
};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Life, variable};

const CALL: Duration = Duration::from_millis(7);

/// What a workload does once started. Its log is `line 0`, `line 1` and so on, evenly over its time.
#[derive(Clone)]
pub struct Job {
    pub time: Duration,
    pub lines: u32,
    /// Printed before those, each `@` as its report prefix.
    pub prints: Vec<String>,
    pub outcome: Outcome,
    /// Why it can never start.
    pub stuck: Option<String>,
}

impl Job {
    /// Words such as `5s`, `hang`, `fail`, `interrupt`, `stuck`, `lines:3` and `key=value`.
    pub fn parse(script: &str) -> Self {
        let mut job = Self {
            time: Duration::from_secs(1),
            lines: 0,
            prints: Vec::new(),
            outcome: Outcome::exited(0),
            stuck: None,
        };
        for word in script.split_whitespace() {
            match (word, word.split_once('='), word.strip_prefix("lines:")) {
                (_, Some((key, value)), _) => job.outcome = job.outcome.with_output(key, value),
                (_, _, Some(lines)) => job.lines = lines.parse().unwrap(),
                ("ok", ..) => {}
                ("later", ..) => job.outcome = Outcome::exited(75),
                ("fail", ..) => job.outcome = Outcome::exited(1),
                ("interrupt", ..) => job.outcome = Outcome::failed(Reason::Interrupted, "evicted"),
                ("hang", ..) => job.time = Duration::from_hours(1000),
                ("stuck", ..) => job.stuck = Some("quota exceeded".to_owned()),
                _ => job.time = humantime::parse_duration(word).unwrap(),
            }
        }
        job
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Happening {
    Created,
    Started,
    Removed,
}

struct Workload {
    job: Job,
    started: Option<Instant>,
    stopped: Option<Instant>,
}

#[derive(Default)]
pub struct State {
    workloads: BTreeMap<AttemptId, Workload>,
    pub history: Vec<(AttemptId, Happening, Instant)>,
    /// When each workload that was started and removed had ceased to run.
    pub ends: BTreeMap<AttemptId, Instant>,
    /// Each call of `run`.
    pub asked: Vec<AttemptId>,
    pub is_away: bool,
}

type Script = dyn Fn(&Attempt) -> Job + Send + Sync;

#[derive(Clone)]
pub struct Backend {
    script: Arc<Script>,
    state: Arc<Mutex<State>>,
    pub scope: &'static str,
}

impl Backend {
    pub fn new(script: impl Fn(&Attempt) -> Job + Send + Sync + 'static) -> Self {
        Self {
            script: Arc::new(script),
            state: Arc::default(),
            scope: "here",
        }
    }

    pub fn executor(&self, life: Life) -> impl Executor {
        Client {
            backend: self.clone(),
            life,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn is_clean(&self) -> bool {
        self.state().workloads.is_empty()
    }

    pub fn starts(&self) -> Vec<(AttemptId, Instant)> {
        let state = self.state();
        let starts = state
            .history
            .iter()
            .filter(|(_, what, _)| *what == Happening::Started);
        starts.map(|(id, _, time)| (id.clone(), *time)).collect()
    }

    /// The steps that were started, in order.
    pub fn started(&self) -> Vec<String> {
        self.starts()
            .iter()
            .map(|(id, _)| id.step().to_owned())
            .collect()
    }

    /// The most of the chosen workloads that ever ran at once.
    pub fn peak(&self, chosen: impl Fn(&AttemptId) -> bool) -> usize {
        let starts: Vec<_> = self
            .starts()
            .into_iter()
            .filter(|(id, _)| chosen(id))
            .collect();
        let state = self.state();
        let running_at = |time| {
            starts
                .iter()
                .filter(|(id, start)| (*start..state.ends[id]).contains(time))
                .count()
        };
        starts
            .iter()
            .map(|(_, time)| running_at(time))
            .max()
            .unwrap_or(0)
    }
}

struct Client {
    backend: Backend,
    life: Life,
}

impl Client {
    async fn call<T>(&self, call: impl FnOnce(&mut State) -> T) -> Result<T, ExecutorError> {
        sleep(CALL).await;
        self.life.alive().await;
        let mut state = self.backend.state();
        match state.is_away {
            true => Err(ExecutorError::transient("the backend is away")),
            false => Ok(call(&mut state)),
        }
    }

    async fn launch(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        let (id, mut job) = (attempt.id(), (self.backend.script)(&attempt));
        for line in &mut job.prints {
            *line = line.replace('@', &variable(&attempt, "DATATASK_REPORT_PREFIX").unwrap());
        }
        self.call(|state| {
            state
                .history
                .push((id.clone(), Happening::Created, Instant::now()));
            state.workloads.entry(id.clone()).or_insert(Workload {
                job,
                started: None,
                stopped: None,
            });
        })
        .await?;
        context.checkpoint(id.workload_name()).await?;
        self.follow(id, &context).await
    }

    async fn follow(&self, id: &AttemptId, context: &Context) -> Result<Outcome, ExecutorError> {
        let look = self.call(|state| {
            let workload = state.workloads.get_mut(id)?;
            if workload.started.is_none()
                && workload.job.stuck.is_none()
                && context.stop().is_none()
            {
                workload.started = Some(Instant::now());
                state
                    .history
                    .push((id.clone(), Happening::Started, Instant::now()));
            }
            Some((workload.job.clone(), workload.started, workload.stopped))
        });
        let Some((job, started, stopped)) = look.await? else {
            return Ok(Outcome::failed(
                Reason::Interrupted,
                "the workload has gone",
            ));
        };
        let (Some(started), None) = (started, stopped) else {
            job.stuck.into_iter().for_each(|why| context.waiting(why));
            context.stop_requested().await;
            return Ok(Outcome::stopped());
        };
        context.started();
        let written = context
            .log_cursor()
            .map_or(0, |cursor| cursor.parse().unwrap());
        let lines = job.prints.len() as u32 + job.lines;
        for line in written..=lines {
            let due = started + job.time * (line + 1) / (lines + 1);
            tokio::select! {
                biased;
                () = sleep_until(due) => self.call(|_| ()).await?,
                _ = context.stop_requested(), if Instant::now() < due => {
                    self.call(|state| state.workloads.get_mut(id).map(|workload| workload.stopped.insert(Instant::now())).map(drop)).await?;
                    return Ok(Outcome::stopped());
                }
            }
            if line < lines {
                let printed = job.prints.get(line as usize).cloned();
                let text = printed.unwrap_or_else(|| format!("line {line}"));
                let mut batch = LogBatch::new();
                batch.push(LogStream::Stdout, Utc::now(), text.as_bytes());
                batch.set_cursor((line + 1).to_string());
                context.write_logs(batch).await;
            }
        }
        Ok(job.outcome)
    }
}

#[async_trait]
impl Executor for Client {
    async fn run(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        self.backend.state().asked.push(attempt.id().clone());
        self.launch(attempt, context).await
    }

    async fn attach(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        match context.handle() {
            Some(_) => self.follow(attempt.id(), &context).await,
            None => {
                // Like a careless backend, it would start one again if the engine lost its checkpoint.
                self.call(|state| state.workloads.remove(attempt.id()))
                    .await?;
                self.launch(attempt, context).await
            }
        }
    }

    async fn release(&self, id: &AttemptId) -> Result<(), ExecutorError> {
        self.call(|state| {
            if let Some(Workload {
                job,
                started,
                stopped,
            }) = state.workloads.remove(id)
            {
                let end = started
                    .map(|started| stopped.unwrap_or(Instant::now()).min(started + job.time));
                state.ends.extend(end.map(|end| (id.clone(), end)));
                state
                    .history
                    .push((id.clone(), Happening::Removed, Instant::now()));
            }
        })
        .await
    }

    async fn probe(&self) -> Result<(), ExecutorError> {
        self.call(|_| ()).await
    }

    fn scope(&self) -> Scope {
        Scope::new(self.backend.scope)
    }
}
