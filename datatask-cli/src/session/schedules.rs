//! Stored schedules and triggers.

use datatask_core::{DroppedTicks, Engine, Error, ScheduleStatus, TriggerStatus};
use serde::Serialize;
use serde_json::json;

use super::Session;
use crate::failure::Result;
use crate::remote::NO_QUERY;

pub struct Schedules<'a>(pub &'a Session);

/// What starts a target's runs by itself.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Automation {
    Schedule(Box<ScheduleStatus>),
    Triggers(TriggerStatus),
}

impl Schedules<'_> {
    pub async fn list(&self) -> Result<Vec<Automation>> {
        match self.0 {
            Session::Local(host) => Ok(Automation::all_of(&host.engine).await?),
            Session::Remote(server) => Ok(Automation::merge(
                server.get("schedules", NO_QUERY).await?,
                server.get("triggers", NO_QUERY).await?,
            )),
        }
    }

    /// An id has both a schedule and triggers if its file went from one to the other during a pause.
    pub async fn set_paused(&self, id: &str, paused: bool) -> Result<Vec<Automation>> {
        let schedule = match self.edit_schedule(id, paused).await {
            Err(failure) if !failure.is_not_found() => return Err(failure),
            schedule => schedule,
        };
        Ok(match self.edit_triggers(id, paused).await {
            Ok(triggers) => Automation::merge(Vec::from_iter(schedule), vec![triggers]),
            Err(failure) if failure.is_not_found() => vec![Automation::Schedule(schedule?.into())],
            Err(failure) => return Err(failure),
        })
    }

    async fn edit_schedule(&self, id: &str, paused: bool) -> Result<ScheduleStatus> {
        let body = json!({ "id": id });
        match self.0 {
            Session::Local(host) if paused => Ok(host.engine.schedules().pause(id).await?),
            Session::Local(host) => Ok(host.engine.schedules().resume(id).await?),
            Session::Remote(server) if paused => server.post("schedules/pause", &body).await,
            Session::Remote(server) => server.post("schedules/resume", &body).await,
        }
    }

    async fn edit_triggers(&self, id: &str, paused: bool) -> Result<TriggerStatus> {
        let body = json!({ "id": id });
        match self.0 {
            Session::Local(host) if paused => Ok(host.engine.triggers().pause(id).await?),
            Session::Local(host) => Ok(host.engine.triggers().resume(id).await?),
            Session::Remote(server) if paused => server.post("triggers/pause", &body).await,
            Session::Remote(server) => server.post("triggers/resume", &body).await,
        }
    }
}

impl Automation {
    pub async fn all_of(engine: &Engine) -> Result<Vec<Self>, Error> {
        let schedules = engine.schedules().list().await?;
        Ok(Self::merge(schedules, engine.triggers().list().await?))
    }

    fn merge(schedules: Vec<ScheduleStatus>, triggers: Vec<TriggerStatus>) -> Vec<Self> {
        let schedules = schedules.into_iter().map(|it| Self::Schedule(it.into()));
        let triggers = triggers.into_iter().map(Self::Triggers);
        schedules.chain(triggers).collect()
    }

    pub fn id(&self) -> &str {
        match self {
            Self::Schedule(it) => it.id(),
            Self::Triggers(it) => it.id(),
        }
    }

    pub fn follows_a_file(&self) -> bool {
        match self {
            Self::Schedule(it) => it.from_catalog(),
            Self::Triggers(_) => true,
        }
    }

    pub fn fires_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Schedule(one), Self::Schedule(other)) => one.schedule() == other.schedule(),
            (Self::Triggers(one), Self::Triggers(other)) => {
                one.triggers() == other.triggers() && one.overlap() == other.overlap()
            }
            _ => false,
        }
    }

    pub fn dropped(&self) -> &[DroppedTicks] {
        match self {
            Self::Schedule(it) => it.dropped(),
            Self::Triggers(it) => it.dropped(),
        }
    }
}
