//! Lists subscriptions, and gets a stuck one out of the way.

use axum::Json;
use axum::extract::State;
use datatask_core::SubscriptionStatus;

use crate::dashboard::App;
use crate::error::{Cause, Result};
use crate::extract::{Body, Named};

pub(super) async fn list(State(app): State<App>) -> Result<Json<Vec<SubscriptionStatus>>> {
    Ok(Json(app.engine.subscriptions().list().await?))
}

pub(super) async fn skip(State(app): State<App>, Body(which): Body<Named>) -> Result<Json<Named>> {
    app.engine.subscriptions().skip(&which.name).await?;
    Ok(Json(which))
}

pub(super) async fn remove(
    State(app): State<App>,
    Body(which): Body<Named>,
) -> Result<Json<Named>> {
    if !app.engine.subscriptions().remove(&which.name).await? {
        return Err(Cause::NotFound.because(format!("there is no subscription {:?}", which.name)));
    }
    Ok(Json(which))
}
