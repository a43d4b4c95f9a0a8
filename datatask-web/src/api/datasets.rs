//! Lists datasets and their updates, and forgets one. A name may hold a `/`, so it is never in the path.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use datatask_core::{DatasetUpdate, Error};
use serde::Deserialize;

use crate::dashboard::App;
use crate::error::{Cause, Result};
use crate::extract::{Body, Named, Query, limit};
use crate::reads::Document;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    pub name: Option<String>,
}

pub(super) async fn list(State(app): State<App>, Query(filter): Query<Filter>) -> Result<Response> {
    let datasets = app.engine.datasets();
    let read = async move {
        let found = match filter.name {
            Some(name) => vec![datasets.get(&name).await?],
            None => datasets.list().await?,
        };
        Document::new(found.len(), || found).await
    };
    app.surveys.respond("datasets", read).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Latest {
    name: String,
    limit: Option<usize>,
}

/// A source has a place in lineage, and no update.
pub(super) async fn history(
    State(app): State<App>,
    Query(latest): Query<Latest>,
) -> Result<Json<Vec<DatasetUpdate>>> {
    let size = limit(latest.limit, 100, 1000)?;
    match app.engine.datasets().history(&latest.name, size).await {
        Err(Error::NotFound(_)) => Ok(Json(Vec::new())),
        updates => Ok(Json(updates?)),
    }
}

pub(super) async fn remove(
    State(app): State<App>,
    Body(which): Body<Named>,
) -> Result<Json<Named>> {
    if !app.engine.datasets().remove(&which.name).await? {
        return Err(Cause::NotFound.because(format!("there is no dataset {:?}", which.name)));
    }
    Ok(Json(which))
}
