//! Lists, sizes and removes shared pools. A name may hold a `/`, so it travels in the body.

use axum::Json;
use axum::extract::State;
use datatask_core::PoolStatus;
use serde::{Deserialize, Serialize};

use crate::dashboard::App;
use crate::error::{Cause, Result};
use crate::extract::{Body, Named};

pub(super) async fn list(State(app): State<App>) -> Result<Json<Vec<PoolStatus>>> {
    Ok(Json(app.engine.pools().list().await?))
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Size {
    name: String,
    slots: usize,
}

pub(super) async fn set(State(app): State<App>, Body(size): Body<Size>) -> Result<Json<Size>> {
    app.engine.pools().set(&size.name, size.slots).await?;
    Ok(Json(size))
}

pub(super) async fn remove(
    State(app): State<App>,
    Body(which): Body<Named>,
) -> Result<Json<Named>> {
    if !app.engine.pools().remove(&which.name).await? {
        return Err(Cause::NotFound.because(format!("there is no shared pool {:?}", which.name)));
    }
    Ok(Json(which))
}
