//! Lists tasks and pipelines, with their latest runs.

use axum::Json;
use axum::extract::State;
use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use datatask_core::definition::{Outline, Problem};
use datatask_core::{Catalog, Engine, Error, Plan, Reference, RunSummary};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::next_page;
use crate::dashboard::App;
use crate::error::Result;
use crate::extract::{Query, limit};

const RECENT_RUNS: usize = 10;
const READ_AT_ONCE: usize = 4;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    search: Option<String>,
    after: Option<String>,
    limit: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Entry {
    target: Reference,
    #[serde(flatten)]
    outline: Option<Outline>,
    problems: Vec<Problem>,
    recent_runs: Vec<RunSummary>,
}

pub(super) async fn list(
    State(app): State<App>,
    uri: Uri,
    Query(filter): Query<Filter>,
) -> Result<Response> {
    let size = limit(filter.limit, 100, 1000)?;
    let snapshot = app.engine.catalog().snapshot().await.map_err(Error::from)?;
    let catalog = snapshot.as_deref().unwrap_or(app.engine.catalog());
    let search = filter.search.unwrap_or_default().to_lowercase();
    let mut references = catalog.list().await.map_err(Error::from)?;
    references.retain(|reference| {
        let text = reference.as_str();
        filter.after.as_deref().is_none_or(|after| text > after)
            && text.to_lowercase().contains(&search)
    });
    let has_more = references.len() > size;
    references.truncate(size);
    let next = references
        .last()
        .filter(|_| has_more)
        .map(Reference::to_string);
    let entries: Vec<_> = stream::iter(references)
        .map(|reference| entry(&app.engine, catalog, reference))
        .buffered(READ_AT_ONCE)
        .try_collect()
        .await?;
    let entries: Vec<_> = entries.into_iter().flatten().collect();
    Ok((next_page(&uri, "after", next), Json(entries)).into_response())
}

/// `None` if it has gone since it was listed.
async fn entry(engine: &Engine, catalog: &dyn Catalog, target: Reference) -> Result<Option<Entry>> {
    let (outline, problems) = match Plan::load(catalog, &target).await {
        Ok(plan) => (Some(Outline::of(plan.definition())), Vec::new()),
        Err(Error::Invalid(invalid)) => (None, invalid.problems().to_vec()),
        Err(Error::NotFound(_)) => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    Ok(Some(Entry {
        recent_runs: engine.latest_runs(target.as_str(), RECENT_RUNS).await?,
        target,
        outline,
        problems,
    }))
}
