//! Stored schedules.

use datatask_core::ScheduleStatus;
use serde_json::json;

use super::Session;
use crate::failure::Result;
use crate::remote::NO_QUERY;

pub struct Schedules<'a>(pub &'a Session);

impl Schedules<'_> {
    pub async fn list(&self) -> Result<Vec<ScheduleStatus>> {
        match self.0 {
            Session::Local(host) => Ok(host.engine.schedules().list().await?),
            Session::Remote(server) => server.get("schedules", NO_QUERY).await,
        }
    }

    pub async fn pause(&self, id: &str) -> Result<ScheduleStatus> {
        match self.0 {
            Session::Local(host) => Ok(host.engine.schedules().pause(id).await?),
            Session::Remote(server) => server.post("schedules/pause", &json!({ "id": id })).await,
        }
    }

    pub async fn resume(&self, id: &str) -> Result<ScheduleStatus> {
        match self.0 {
            Session::Local(host) => Ok(host.engine.schedules().resume(id).await?),
            Session::Remote(server) => server.post("schedules/resume", &json!({ "id": id })).await,
        }
    }
}
