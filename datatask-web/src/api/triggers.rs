//! Lists, pauses and resumes triggers.

use axum::Json;
use axum::extract::State;
use datatask_core::TriggerStatus;

use super::schedules::{Filter, Which};
use crate::dashboard::App;
use crate::error::Result;
use crate::extract::{Acting, Body, Query};

pub(super) async fn list(
    State(app): State<App>,
    Query(filter): Query<Filter>,
) -> Result<Json<Vec<TriggerStatus>>> {
    let mut triggers = app.engine.triggers().list().await?;
    if let Some(target) = filter.target {
        triggers.retain(|trigger| trigger.target() == target);
    }
    Ok(Json(triggers))
}

pub(super) async fn pause(
    Acting(engine): Acting,
    Body(which): Body<Which>,
) -> Result<Json<TriggerStatus>> {
    Ok(Json(engine.triggers().pause(&which.id).await?))
}

pub(super) async fn resume(
    Acting(engine): Acting,
    Body(which): Body<Which>,
) -> Result<Json<TriggerStatus>> {
    Ok(Json(engine.triggers().resume(&which.id).await?))
}
