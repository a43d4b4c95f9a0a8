//! Lists tasks, pipelines and services.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use datatask_core::catalog::CatalogError;
use datatask_core::definition::{Outline, Problem};
use datatask_core::service::ServiceStatus;
use datatask_core::{Catalog, Definition, Engine, Error, Plan, Reference, RunSummary};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::next_page;
use super::plan::Which;
use crate::dashboard::App;
use crate::error::Result;
use crate::extract::{Query, limit};
use crate::index::Use;

const RECENT_RUNS: usize = 10;
const READ_AT_ONCE: usize = 4;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    search: Option<String>,
    folder: Option<String>,
    runs: Option<bool>,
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
    let mut references = if search.is_empty() {
        catalog.list().await.map_err(Error::from)?
    } else {
        let all = app.index.read(app.engine.catalog()).await?;
        let found = all.iter().filter(|it| it.text.contains(&search));
        found.map(|it| it.reference.clone()).collect()
    };
    let folder = filter.folder.filter(|name| !name.is_empty());
    references.retain(|reference| {
        let text = reference.as_str();
        filter.after.as_deref().is_none_or(|after| text > after)
            && folder
                .as_deref()
                .is_none_or(|wanted| folders_of(text).any(|it| it == wanted))
    });
    let has_more = references.len() > size;
    references.truncate(size);
    let next = references
        .last()
        .filter(|_| has_more)
        .map(Reference::to_string);
    let with_runs = filter.runs.unwrap_or(true).then_some(&app.engine);
    let entries: Vec<_> = stream::iter(references)
        .map(|reference| entry(with_runs, catalog, reference))
        .buffered(READ_AT_ONCE)
        .try_collect()
        .await?;
    let entries: Vec<_> = entries.into_iter().flatten().collect();
    Ok((next_page(&uri, "after", next), Json(entries)).into_response())
}

/// `None` if it has gone since it was listed. With no `engine`, it has no runs.
async fn entry(
    engine: Option<&Engine>,
    catalog: &dyn Catalog,
    target: Reference,
) -> Result<Option<Entry>> {
    let (outline, problems) = match Plan::load(catalog, &target).await {
        Ok(plan) => (Some(Outline::of(plan.definition())), Vec::new()),
        Err(Error::Invalid(invalid)) => (None, invalid.problems().to_vec()),
        Err(Error::NotFound(_)) => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    let recent_runs = match engine {
        Some(engine) => engine.latest_runs(target.as_str(), RECENT_RUNS).await?,
        None => Vec::new(),
    };
    Ok(Some(Entry {
        recent_runs,
        target,
        outline,
        problems,
    }))
}

#[derive(Serialize)]
pub(super) struct Folder {
    name: String,
    entries: usize,
}

pub(super) async fn folders(State(app): State<App>) -> Result<Json<Vec<Folder>>> {
    let references = app.engine.catalog().list().await.map_err(Error::from)?;
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for folder in references.iter().flat_map(|it| folders_of(it.as_str())) {
        *counts.entry(folder).or_default() += 1;
    }
    let folder = |(name, entries): (&str, usize)| Folder {
        name: name.to_owned(),
        entries,
    };
    Ok(Json(counts.into_iter().map(folder).collect()))
}

/// `a` and `a/b`, for `a/b/c`.
fn folders_of(reference: &str) -> impl Iterator<Item = &str> {
    reference
        .match_indices('/')
        .map(|(end, _)| &reference[..end])
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WhichTask {
    task: Option<String>,
}

pub(super) async fn uses(
    State(app): State<App>,
    Query(WhichTask { task }): Query<WhichTask>,
) -> Result<Json<Vec<Use>>> {
    let all = app.index.read(app.engine.catalog()).await?;
    let is_wanted = |it: &&Use| task.as_deref().is_none_or(|task| task == it.task.as_str());
    let uses = all.iter().flat_map(|it| &it.uses).filter(is_wanted);
    Ok(Json(uses.cloned().collect()))
}

#[derive(Serialize)]
pub(super) struct Service {
    status: Option<ServiceStatus>,
}

/// A service outlives its manifest, so one that is missing or invalid is looked for all the same.
pub(super) async fn service(
    State(app): State<App>,
    Query(Which { target }): Query<Which>,
) -> Result<Json<Service>> {
    let reference: Reference = target.parse().map_err(Error::Invalid)?;
    let entry = match app.engine.catalog().get(&reference).await {
        Ok(entry) => Some(entry),
        Err(CatalogError::Invalid(_) | CatalogError::NotFound { .. }) => None,
        Err(error) => return Err(Error::from(error).into()),
    };
    let executor = match entry.as_ref().map(|it| it.definition()) {
        Some(Definition::Manifest(manifest)) => manifest.executor(),
        _ => None,
    };
    let status = app.services.status(reference.as_str(), executor).await?;
    Ok(Json(Service { status }))
}
