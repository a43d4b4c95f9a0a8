//! Lists, pauses and resumes schedules. An id is any text, so it travels in the body.

use axum::Json;
use axum::extract::State;
use datatask_core::ScheduleStatus;
use serde::Deserialize;

use crate::dashboard::App;
use crate::error::Result;
use crate::extract::{Acting, Body, Query};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    pub target: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Which {
    pub id: String,
}

pub(super) async fn list(
    State(app): State<App>,
    Query(filter): Query<Filter>,
) -> Result<Json<Vec<ScheduleStatus>>> {
    let mut schedules = app.engine.schedules().list().await?;
    if let Some(target) = filter.target {
        schedules.retain(|schedule| schedule.target() == target);
    }
    Ok(Json(schedules))
}

pub(super) async fn pause(
    Acting(engine): Acting,
    Body(which): Body<Which>,
) -> Result<Json<ScheduleStatus>> {
    Ok(Json(engine.schedules().pause(&which.id).await?))
}

pub(super) async fn resume(
    Acting(engine): Acting,
    Body(which): Body<Which>,
) -> Result<Json<ScheduleStatus>> {
    Ok(Json(engine.schedules().resume(&which.id).await?))
}
