//! Stored backfills, which a server carries on.

use std::collections::VecDeque;
use std::time::Duration;

use chrono::{DateTime, FixedOffset};
use datatask_core::{BackfillState, BackfillStatus, RunQuery, RunSummary, Trigger};
use futures_util::{Stream, stream};
use serde_json::json;
use tokio::time::sleep;

use super::Session;
use crate::failure::{Failure, Result};
use crate::remote::NO_QUERY;
use crate::ui;

const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct Backfills<'a>(pub &'a Session);

impl<'a> Backfills<'a> {
    pub async fn list(self) -> Result<Vec<BackfillStatus>> {
        match self.0 {
            Session::Local(host) => Ok(host.engine.backfills().list().await?),
            Session::Remote(server) => server.get("backfills", NO_QUERY).await,
        }
    }

    pub async fn get(self, id: &str) -> Result<BackfillStatus> {
        match self.0 {
            Session::Local(host) => Ok(host.engine.backfills().get(id).await?),
            Session::Remote(server) => server.get(&path(id)?, NO_QUERY).await,
        }
    }

    pub async fn cancel(self, id: &str, force: bool) -> Result<BackfillStatus> {
        match self.0 {
            Session::Local(host) if force => Ok(host.engine.backfills().force_cancel(id).await?),
            Session::Local(host) => Ok(host.engine.backfills().cancel(id).await?),
            Session::Remote(server) => {
                let path = format!("{}/cancel", path(id)?);
                server.post(&path, &json!({ "force": force })).await
            }
        }
    }

    /// Its runs as they are created, oldest first, until it has ended.
    pub fn runs(self, id: &'a str) -> impl Stream<Item = Result<RunSummary>> {
        let follower = Follower {
            backfills: self,
            id,
            found: VecDeque::new(),
            latest: None,
            has_ended: false,
        };
        stream::try_unfold(follower, async |mut follower| {
            Ok(follower.next().await?.map(|run| (run, follower)))
        })
    }
}

fn path(id: &str) -> Result<String> {
    if id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Err(Failure::not_found(format!("there is no backfill {id:?}")));
    }
    Ok(format!("backfills/{id}"))
}

struct Follower<'a> {
    backfills: Backfills<'a>,
    id: &'a str,
    found: VecDeque<RunSummary>,
    /// The tick of the last run that was found.
    latest: Option<DateTime<FixedOffset>>,
    has_ended: bool,
}

impl Follower<'_> {
    async fn next(&mut self) -> Result<Option<RunSummary>> {
        while self.found.is_empty() && !self.has_ended {
            // Read first, so that the last listing has every run.
            let status = self.backfills.get(self.id).await?;
            self.has_ended = status.state != BackfillState::Running;
            self.find_new_runs().await?;
            if let Some(reason) = status.problem.or(status.waiting) {
                ui::warning(format_args!("backfill {}: {reason}", self.id));
            }
            if self.found.is_empty() && !self.has_ended {
                sleep(PAUSE).await;
            }
        }
        Ok(self.found.pop_front())
    }

    async fn find_new_runs(&mut self) -> Result<()> {
        let mut query = RunQuery::new().label("backfill", self.id);
        query.limit = i32::MAX as usize;
        query.scheduled_from = self.latest.map(|tick| tick.to_utc());
        let mut runs = self.backfills.0.runs(query).await?;
        // A retry has the label too.
        runs.retain(|run| {
            run.trigger() == Trigger::Backfill && Some(run.scheduled_time()) > self.latest
        });
        runs.sort_by_key(RunSummary::scheduled_time);
        self.latest = runs.last().map(RunSummary::scheduled_time).or(self.latest);
        self.found.extend(runs);
        Ok(())
    }
}
