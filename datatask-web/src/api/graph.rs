//! The drawing of a definition or of a run.

use axum::Json;
use axum::extract::State;

use super::plan::Which;
use crate::dashboard::App;
use crate::error::Result;
use crate::extract::{Query, Run};
use crate::graph::{Drawing, draw};

pub(super) async fn of_target(
    State(app): State<App>,
    Query(Which { target }): Query<Which>,
) -> Result<Json<Drawing>> {
    let subject = target.clone();
    let read = async move { draw(app.engine.plan(target).await?).await };
    app.catalog_reads.run(&subject, read).await.map(Json)
}

pub(super) async fn of_run(State(app): State<App>, Run(run): Run) -> Result<Json<Drawing>> {
    let id = run.id().clone();
    let read = async move { draw(run.plan().await?).await };
    app.run_reads.run(id.as_str(), read).await.map(Json)
}
