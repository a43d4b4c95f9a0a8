//! Lists alerts, and raises a test.

use axum::Json;
use axum::extract::State;
use datatask_core::alert::{Alert, AlertStatus};
use serde::Deserialize;

use crate::dashboard::App;
use crate::error::Result;
use crate::extract::{Query, limit};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Page {
    before: Option<u64>,
    limit: Option<usize>,
}

pub(super) async fn list(
    State(app): State<App>,
    Query(page): Query<Page>,
) -> Result<Json<Vec<AlertStatus>>> {
    let size = limit(page.limit, 100, 1000)?;
    Ok(Json(app.engine.alerts().list(page.before, size).await?))
}

pub(super) async fn test(State(app): State<App>) -> Result<Json<Alert>> {
    Ok(Json(app.engine.alerts().raise_test().await?))
}
