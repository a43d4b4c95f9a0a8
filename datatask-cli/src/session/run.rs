//! One run, in the local store or on a server.

use datatask_core::report::Part;
use datatask_core::{
    AttemptId, Decision, Engine, Event, LogLine, LogQuery, RunHandle, RunId, RunStatus, RunSummary,
    StepStatus,
};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use serde::Deserialize;
use serde_json::json;

use super::{Drawn, Format, Shape};
use crate::failure::Result;
use crate::host::local_user;
use crate::remote::{NO_QUERY, RemoteRun};

/// A page from here has a log's length, and none of its lines.
pub const PAST_ANY_LINE: u64 = 1 << 60;

#[derive(Clone)]
pub enum Run {
    Local { engine: Engine, handle: RunHandle },
    Remote(RemoteRun),
}

/// What a [`LogQuery`] holds.
#[derive(Clone, Debug, Default)]
pub struct LogSelection {
    pub step: Option<String>,
    pub attempt: Option<u32>,
    pub tail: Option<u64>,
    pub follow: bool,
}

#[derive(Deserialize)]
pub struct LogPage {
    pub lines: Vec<LogLine>,
    pub next: u64,
    pub total: u64,
}

impl Run {
    pub fn local(engine: &Engine, handle: RunHandle) -> Self {
        let engine = engine.clone();
        Self::Local { engine, handle }
    }

    pub fn id(&self) -> &RunId {
        match self {
            Self::Local { handle, .. } => handle.id(),
            Self::Remote(run) => &run.id,
        }
    }

    /// Another run of the same store, such as its child. It fails if there is none yet.
    pub async fn other(&self, id: &RunId) -> Result<Self> {
        Ok(match self {
            Self::Local { engine, .. } => Self::local(engine, engine.get_run(id).await?),
            Self::Remote(run) => Self::Remote(RemoteRun::find(&run.server, id.as_str()).await?),
        })
    }

    pub async fn summary(&self) -> Result<RunSummary> {
        match self {
            Self::Local { handle, .. } => Ok(handle.summary().await?),
            Self::Remote(run) => run.summary().await,
        }
    }

    pub async fn status(&self) -> Result<RunStatus> {
        match self {
            Self::Local { handle, .. } => Ok(handle.status().await?),
            Self::Remote(run) => run.status().await,
        }
    }

    pub async fn step(&self, name: &str) -> Result<StepStatus> {
        match self {
            Self::Local { handle, .. } => Ok(handle.step(name).await?),
            Self::Remote(run) => run.step(name).await,
        }
    }

    /// Those of one attempt, or else of the latest.
    pub async fn parts(&self, step: &str, attempt: Option<u32>) -> Result<Vec<Part>> {
        match (self, attempt) {
            (Self::Local { handle, .. }, None) => Ok(handle.parts(step).await?),
            (Self::Local { handle, .. }, Some(n)) => Ok(handle.attempt_parts(step, n).await?),
            (Self::Remote(run), _) => {
                let mut query = vec![("step", step.to_owned())];
                query.extend(attempt.map(|n| ("attempt", n.to_string())));
                run.get("parts", &query).await
            }
        }
    }

    pub async fn wait(&self) -> Result<RunStatus> {
        match self {
            Self::Local { handle, .. } => Ok(handle.wait().await?),
            Self::Remote(run) => run.wait().await,
        }
    }

    /// The runs that triggers started for its events.
    pub async fn effects(&self) -> Result<Vec<RunSummary>> {
        match self {
            Self::Local { handle, .. } => Ok(handle.effects().await?),
            Self::Remote(run) => run.get("effects", NO_QUERY).await,
        }
    }

    pub async fn shape(&self) -> Result<Shape> {
        match self {
            Self::Local { handle, .. } => Ok(Shape::of(&handle.plan().await?)),
            Self::Remote(run) => run.get("plan", NO_QUERY).await,
        }
    }

    pub async fn drawing(&self, format: Format) -> Result<Drawn> {
        match self {
            Self::Local { handle, .. } => {
                let (plan, status) = (handle.plan().await?, handle.status().await?);
                Ok(Drawn::of(&plan, Some(&status), format))
            }
            Self::Remote(run) => run.get("diagram", &[("format", format)]).await,
        }
    }

    pub fn events(&self) -> BoxStream<'static, Result<Event>> {
        match self {
            Self::Local { handle, .. } => handle.events().err_into().boxed(),
            Self::Remote(run) => run.events(),
        }
    }

    pub fn logs(
        &self,
        selection: LogSelection,
    ) -> BoxStream<'static, Result<(AttemptId, LogLine)>> {
        match self {
            Self::Local { handle, .. } => handle.logs(selection.into()).err_into().boxed(),
            Self::Remote(run) => run.logs(selection),
        }
    }

    pub async fn log_page(
        &self,
        step: &str,
        attempt: u32,
        from: u64,
        limit: usize,
    ) -> Result<LogPage> {
        match self {
            Self::Local { handle, .. } => {
                let page = handle.log_page(step, attempt, from, limit).await?;
                Ok(LogPage {
                    lines: page.lines().to_vec(),
                    next: page.next(),
                    total: page.total(),
                })
            }
            Self::Remote(run) => run.log_page(&run.attempt(step, attempt), from, limit).await,
        }
    }

    /// How many lines an attempt has written so far.
    pub async fn log_length(&self, step: &str, attempt: u32) -> Result<u64> {
        Ok(self.log_page(step, attempt, PAST_ANY_LINE, 1).await?.total)
    }

    pub async fn cancel(&self, force: bool) -> Result<()> {
        match self {
            Self::Local { handle, .. } if force => Ok(handle.force_cancel().await?),
            Self::Local { handle, .. } => Ok(handle.cancel().await?),
            Self::Remote(run) => {
                let body = json!({ "force": force });
                let _: RunSummary = run.server.post(&run.path("cancel"), &body).await?;
                Ok(())
            }
        }
    }

    /// Gives a warning for each workload that may remain.
    pub async fn abandon(&self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Answer {
            warnings: Vec<String>,
        }
        match self {
            Self::Local { handle, .. } => Ok(handle.abandon().await?),
            Self::Remote(run) => {
                let body = json!({ "abandon": true });
                let answer: Answer = run.server.post(&run.path("cancel"), &body).await?;
                Ok(answer.warnings)
            }
        }
    }

    pub async fn decide(&self, step: &str, is_approved: bool, comment: &str) -> Result<()> {
        match self {
            Self::Local { handle, .. } => {
                let decision = if is_approved {
                    Decision::approve(local_user())
                } else {
                    Decision::reject(local_user())
                };
                Ok(handle.decide(step, decision.comment(comment)).await?)
            }
            Self::Remote(run) => {
                let decision = if is_approved { "approve" } else { "reject" };
                let body = json!({ "step": step, "decision": decision, "comment": comment });
                let _: RunSummary = run.server.post_once(&run.path("decide"), &body).await?;
                Ok(())
            }
        }
    }
}

impl From<LogSelection> for LogQuery {
    fn from(selection: LogSelection) -> Self {
        let mut query = LogQuery::new().follow(selection.follow);
        if let Some(step) = selection.step {
            query = query.step(step);
        }
        if let Some(attempt) = selection.attempt {
            query = query.attempt(attempt);
        }
        if let Some(lines) = selection.tail {
            query = query.tail(lines);
        }
        query
    }
}

impl LogSelection {
    /// A `for-each` step stands for its instances.
    pub fn includes(&self, step: &str, attempt: u32) -> bool {
        let declared = step.rsplit_once('[').map(|(declared, _)| declared);
        let is_the_step = |own: &str| own == step || Some(own) == declared;
        self.step.as_deref().is_none_or(is_the_step) && self.attempt.is_none_or(|it| it == attempt)
    }
}
