//! What commands work on: an engine in this process, or a server. Commands do not tell them apart.

mod alerts;
mod backfills;
mod datasets;
mod definitions;
mod pools;
mod run;
mod schedules;
mod shape;
mod subscriptions;

use std::time::Duration;

use datatask_core::{RunId, RunQuery, RunSummary};
use serde::Deserialize;
use serde_json::json;

use crate::args::Global;
use crate::failure::{Failure, Result};
use crate::host::{Host, State, local_user};
use crate::remote::{NO_QUERY, RemoteRun, Server};
pub use alerts::Alerts;
pub use backfills::Backfills;
pub use datasets::Datasets;
pub use definitions::{Definitions, Listed};
pub use pools::Pools;
pub use run::{LogPage, LogSelection, PAST_ANY_LINE, Run};
pub use schedules::{Automation, Schedules};
pub use shape::{Drawn, Format, Shape, StepShape};
pub use subscriptions::Subscriptions;

pub enum Session {
    Local(Host),
    Remote(Server),
}

impl Session {
    /// The server that the options name, or else an engine that only reads and edits what is stored.
    pub async fn read(global: &Global) -> Result<Self> {
        Self::open(global, async |_| State::read(global).await).await
    }

    /// The server that the options name, or else the engine that `start` makes on the store.
    pub async fn open(
        global: &Global,
        start: impl AsyncFnOnce(State) -> Result<Host>,
    ) -> Result<Self> {
        Ok(match Server::locate(global)? {
            Some(server) => Self::Remote(server),
            None => Self::Local(start(State::locate(global)?).await?),
        })
    }

    /// Does `work`, and then closes the store, however it went.
    pub async fn with<T>(self, work: impl AsyncFnOnce(&Self) -> Result<T>) -> Result<T> {
        let result = work(&self).await;
        if let Self::Local(host) = self {
            host.close().await;
        }
        result
    }

    /// The run that a RUN means.
    pub async fn find(&self, run: &str) -> Result<Run> {
        Ok(match self {
            Self::Local(host) => Run::local(&host.engine, host.find(run).await?),
            Self::Remote(_) if run == "last" => {
                self.run(last_run(async |query| self.runs(query).await).await?)
                    .await?
            }
            Self::Remote(server) => Run::Remote(RemoteRun::find(server, run).await?),
        })
    }

    pub async fn run(&self, id: RunId) -> Result<Run> {
        Ok(match self {
            Self::Local(host) => Run::local(&host.engine, host.engine.get_run(&id).await?),
            Self::Remote(server) => Run::Remote(server.run(id)),
        })
    }

    pub async fn runs(&self, query: RunQuery) -> Result<Vec<RunSummary>> {
        match self {
            Self::Local(host) => Ok(host.engine.runs(&query).await?),
            Self::Remote(server) => server.runs(query).await,
        }
    }

    pub async fn prune(&self, older_than: Duration) -> Result<u64> {
        #[derive(Deserialize)]
        struct Answer {
            pruned: u64,
        }
        match self {
            Self::Local(host) => Ok(host.engine.prune(older_than).await?),
            Self::Remote(server) => {
                let seconds = older_than.as_secs_f64().ceil() as u64;
                let body = json!({ "older-than-seconds": seconds });
                Ok(server.post::<Answer>("prune", &body).await?.pruned)
            }
        }
    }

    /// The name under which changes are recorded. A server that is open to all knows none.
    pub async fn user(&self) -> Result<Option<String>> {
        match self {
            Self::Local(_) => Ok(Some(local_user())),
            Self::Remote(server) => {
                let info: serde_json::Value = server.get("info", NO_QUERY).await?;
                Ok(info["user"]["name"].as_str().map(str::to_owned))
            }
        }
    }
}

/// The newest run that is not another's child. A child is newer than the run that was asked for.
pub async fn last_run(runs: impl AsyncFn(RunQuery) -> Result<Vec<RunSummary>>) -> Result<RunId> {
    let mut query = RunQuery::new().limit(1);
    let mut message = "there is no last run: the store holds no runs";
    loop {
        let page = runs(query).await?;
        if let Some(last) = page.iter().find(|run| run.parent().is_none()) {
            return Ok(last.id().clone());
        }
        let oldest = page.last().ok_or_else(|| Failure::invalid(message))?;
        query = RunQuery::new().before_position(oldest.position());
        message = "there is no last run: the store holds only child runs";
    }
}
