//! Reads runs.

use axum::Json;
use axum::extract::State;
use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use chrono::{DateTime, Utc};
use datatask_core::{RunHandle, RunQuery, RunSummary, StepStatus};
use serde::Deserialize;

use super::next_page;
use crate::dashboard::App;
use crate::error::{Cause, Result};
use crate::extract::{Query, Run, limit};
use crate::reads::Document;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Filter {
    target: Option<String>,
    state: Option<String>,
    #[serde(default)]
    label: Vec<String>,
    id_prefix: Option<String>,
    created_from: Option<Time>,
    created_before: Option<Time>,
    scheduled_from: Option<Time>,
    scheduled_before: Option<Time>,
    before_position: Option<u64>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Time(DateTime<Utc>);

impl TryFrom<String> for Time {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        let fix = "write a time such as `2027-01-31T06:00:00Z`, with any `+` as `%2B`";
        text.parse().map(Self).or(Err(fix))
    }
}

impl Filter {
    fn into_query(self) -> Result<RunQuery> {
        let refuse = |why: String| Cause::BadRequest.because(format!("in the query: {why}"));
        let mut texts = self.target.iter().chain(&self.label).chain(&self.id_prefix);
        if texts.any(|text| text.contains(char::is_control)) {
            return Err(refuse(
                "no target, label or id holds a control character".into(),
            ));
        }
        let mut query = RunQuery::new().limit(limit(self.limit, 100, 1000)?);
        for state in self.state.iter().flat_map(|states| states.split(',')) {
            query = query.state(state.parse().map_err(|error| refuse(format!("{error}")))?);
        }
        for label in &self.label {
            let pair = label.split_once('=');
            let (key, value) = pair.ok_or_else(|| refuse("write `label` as KEY=VALUE".into()))?;
            query = query.label(key, value);
        }
        query.target = self.target;
        query.id_prefix = self.id_prefix;
        query.created_from = self.created_from.map(|time| time.0);
        query.created_before = self.created_before.map(|time| time.0);
        query.scheduled_from = self.scheduled_from.map(|time| time.0);
        query.scheduled_before = self.scheduled_before.map(|time| time.0);
        query.before_position = self.before_position;
        Ok(query)
    }
}

pub(super) async fn list(
    State(app): State<App>,
    uri: Uri,
    Query(filter): Query<Filter>,
) -> Result<Response> {
    let query = filter.into_query()?;
    let size = query.limit;
    let mut runs = app.engine.runs(&query.limit(size + 1)).await?;
    let has_more = runs.len() > size;
    runs.truncate(size);
    let next = runs
        .last()
        .filter(|_| has_more)
        .map(|run| run.position().to_string());
    Ok((next_page(&uri, "before-position", next), Json(runs)).into_response())
}

pub(super) async fn status(State(app): State<App>, Run(run): Run) -> Result<Response> {
    let id = run.id().clone();
    let read = async move { status_of(&run).await };
    app.run_reads.respond(id.as_str(), read).await
}

pub(super) async fn summary(Run(run): Run) -> Result<Json<RunSummary>> {
    Ok(Json(run.summary().await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WhichStep {
    name: String,
}

pub(super) async fn step(
    State(app): State<App>,
    Run(run): Run,
    Query(WhichStep { name }): Query<WhichStep>,
) -> Result<Json<StepStatus>> {
    let id = run.id().clone();
    let read = async move { Ok(Json(run.step(&name).await?)) };
    app.step_reads.run(id.as_str(), read).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Latest {
    limit: Option<usize>,
}

pub(super) async fn effects(
    Run(run): Run,
    Query(latest): Query<Latest>,
) -> Result<Json<Vec<RunSummary>>> {
    let mut effects = run.effects().await?;
    let surplus = latest
        .limit
        .map_or(0, |limit| effects.len().saturating_sub(limit));
    Ok(Json(effects.split_off(surplus)))
}

pub(super) async fn status_of(run: &RunHandle) -> Result<Document> {
    let status = run.status().await?;
    Document::new(status.steps().len(), || status).await
}
