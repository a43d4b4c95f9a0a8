//! What concerns the whole server.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use datatask_core::health::Health;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::dashboard::App;
use crate::error::Result;
use crate::extract::Body;
use crate::guard::Caller;
use crate::people::Role;

pub(super) const OPENAPI: &str = include_str!("openapi.json");

pub(super) async fn info(State(app): State<App>, caller: Caller) -> Json<Value> {
    let policy = &app.policy;
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "read-only": policy.read_only,
        "token-required": policy.authentication.is_required(),
        "role": if policy.read_only { Role::Viewer } else { caller.role() },
        "user": caller.user,
        "session": caller.has_session,
    }))
}

pub(super) async fn health(State(app): State<App>) -> Json<Health> {
    Json(app.health.next(&app.engine).await)
}

pub(super) async fn openapi() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], OPENAPI)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Prune {
    older_than_seconds: u64,
}

pub(super) async fn prune(State(app): State<App>, Body(prune): Body<Prune>) -> Result<Json<Value>> {
    let age = Duration::from_secs(prune.older_than_seconds);
    Ok(Json(json!({"pruned": app.engine.prune(age).await?})))
}
