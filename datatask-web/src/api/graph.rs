//! The drawing of a definition or of a run.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;

use super::plan::Which;
use crate::dashboard::App;
use crate::error::Result;
use crate::extract::{Query, Run};
use crate::graph::Drawing;

pub(super) async fn of_target(
    State(app): State<App>,
    Query(which): Query<Which>,
) -> Result<Json<Arc<Drawing>>> {
    let plan = app.engine.plan(which.target).await?;
    app.drawings.of(plan).await.map(Json)
}

pub(super) async fn of_run(State(app): State<App>, Run(run): Run) -> Result<Json<Arc<Drawing>>> {
    app.drawings.of(run.plan().await?).await.map(Json)
}
