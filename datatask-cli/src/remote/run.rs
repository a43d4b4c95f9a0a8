//! One run on a server.

use datatask_core::{AttemptId, Event, LogLine, RunId, RunStatus, RunSummary, StepStatus};
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{NO_QUERY, Server, events, logs};
use crate::failure::{Failure, Result};
use crate::session::{LogPage, LogSelection};

#[derive(Clone)]
pub struct RemoteRun {
    pub server: Server,
    pub id: RunId,
}

impl RemoteRun {
    /// By its id or a unique prefix.
    pub async fn find(server: &Server, text: &str) -> Result<Self> {
        // Only an id's characters may go into a path.
        let prefix = text.parse().map_err(Failure::not_found)?;
        let summary = server.run(prefix).summary().await?;
        Ok(server.run(summary.id().clone()))
    }

    /// The path of one of its routes, such as `plan`.
    pub fn path(&self, route: &str) -> String {
        format!("runs/{}/{route}", self.id)
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        route: &str,
        query: &(impl Serialize + ?Sized),
    ) -> Result<T> {
        self.server.get(&self.path(route), query).await
    }

    pub async fn summary(&self) -> Result<RunSummary> {
        self.get("summary", NO_QUERY).await
    }

    pub async fn status(&self) -> Result<RunStatus> {
        let path = format!("runs/{}", self.id);
        self.server.get(&path, NO_QUERY).await
    }

    pub async fn step(&self, name: &str) -> Result<StepStatus> {
        self.get("step", &[("name", name)]).await
    }

    pub async fn wait(&self) -> Result<RunStatus> {
        if !self.summary().await?.state().is_final() {
            self.events().try_for_each(async |_| Ok(())).await?;
        }
        self.status().await
    }

    pub fn events(&self) -> BoxStream<'static, Result<Event>> {
        events::events(self.server.clone(), self.path("events"))
    }

    pub fn logs(
        &self,
        selection: LogSelection,
    ) -> BoxStream<'static, Result<(AttemptId, LogLine)>> {
        logs::logs(self.clone(), selection)
    }

    pub fn attempt(&self, step: &str, number: u32) -> AttemptId {
        AttemptId::new(self.id.clone(), step, number)
    }

    pub async fn log_page(&self, attempt: &AttemptId, from: u64, limit: usize) -> Result<LogPage> {
        let query = [
            ("step", attempt.step().to_owned()),
            ("attempt", attempt.number().to_string()),
            ("from", from.to_string()),
            ("limit", limit.to_string()),
        ];
        self.get("logs", &query).await
    }
}
