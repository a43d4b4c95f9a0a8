//! Starts, cancels, abandons and retries runs, and decides their steps.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use chrono::{DateTime, Utc};
use datatask_core::{Decision, RetryRequest, RunHandle, RunRequest, RunSummary};
use serde::{Deserialize, Serialize};

use super::runs::status_of;
use crate::dashboard::App;
use crate::error::{Cause, Result};
use crate::extract::{Body, IdempotencyKey, Run};

/// It has no place for a definition: `target` is only ever looked up in the catalog.
/// Nor has it one for a pool, which is the host's limit on its callers.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Start {
    target: String,
    params: Option<BTreeMap<String, Text>>,
    labels: Option<BTreeMap<String, Text>>,
    scheduled_time: Option<DateTime<Utc>>,
    only: Option<String>,
    priority: Option<i8>,
}

/// As in a definition, a number or a boolean stands for its text, exactly as it was written.
#[derive(Deserialize)]
#[serde(try_from = "Box<serde_json::value::RawValue>")]
struct Text(String);

impl TryFrom<Box<serde_json::value::RawValue>> for Text {
    type Error = String;

    fn try_from(value: Box<serde_json::value::RawValue>) -> std::result::Result<Self, String> {
        let json = value.get();
        match json.as_bytes() {
            [b'"', ..] => serde_json::from_str(json)
                .map(Self)
                .map_err(|error| error.to_string()),
            [b'{' | b'[' | b'n', ..] => Err("expected text, a number or a boolean".into()),
            _ => Ok(Self(json.to_owned())),
        }
    }
}

pub(super) async fn start(
    State(app): State<App>,
    IdempotencyKey(key): IdempotencyKey,
    Body(start): Body<Start>,
) -> Result<Response> {
    let mut request = RunRequest::new(start.target);
    for (name, Text(value)) in start.params.unwrap_or_default() {
        request = request.param(name, value);
    }
    for (name, Text(value)) in start.labels.unwrap_or_default() {
        request = request.label(name, value);
    }
    if let Some(time) = start.scheduled_time {
        request = request.scheduled_time(time);
    }
    if let Some(step) = start.only {
        request = request.only(step);
    }
    if let Some(priority) = start.priority {
        request = request.priority(priority);
    }
    if let Some(key) = key {
        request = request.key(key);
    }
    created(&app.engine.run(request).await?, "runs").await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Retry {
    from: Option<String>,
    executor: Option<String>,
}

pub(super) async fn retry(
    Run(run): Run,
    IdempotencyKey(key): IdempotencyKey,
    Body(retry): Body<Retry>,
) -> Result<Response> {
    // The engine would run its stored definition, which nobody has offered to the API's users.
    if run.plan().await?.reference().is_none() {
        return Err(Cause::NotInCatalog.because(format!(
            "run {} did not come from the catalog, so only the program that started it can retry it",
            run.id()
        )));
    }
    let mut request = RetryRequest::new();
    if let Some(step) = retry.from {
        request = request.from_step(step);
    }
    if let Some(name) = retry.executor {
        request = request.executor(name);
    }
    if let Some(key) = key {
        request = request.key(key);
    }
    created(&run.retry_with(request).await?, "..").await
}

/// `runs` is the way from the request's URL to the list of runs. The run has started by now, so
/// this read takes no turn, for which it might be refused.
async fn created(run: &RunHandle, runs: &str) -> Result<Response> {
    let location = [(header::LOCATION, format!("{runs}/{}", run.id()))];
    Ok((StatusCode::CREATED, location, status_of(run).await?).into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Cancel {
    #[serde(default)]
    force: bool,
    #[serde(default)]
    abandon: bool,
}

#[derive(Serialize)]
struct Abandoned {
    run: RunSummary,
    warnings: Vec<String>,
}

/// It reads only the run's summary, which a damaged run still has.
pub(super) async fn cancel(Run(run): Run, Body(cancel): Body<Cancel>) -> Result<Response> {
    if cancel.abandon && cancel.force {
        return Err(Cause::BadRequest.because(
            "in the body: give `force` for a run that has an engine, or `abandon` for one that has none",
        ));
    }
    if cancel.abandon {
        let warnings = run.abandon().await?;
        let run = run.summary().await?;
        return Ok(Json(Abandoned { run, warnings }).into_response());
    }
    if cancel.force {
        run.force_cancel().await?;
    } else {
        run.cancel().await?;
    }
    Ok((StatusCode::ACCEPTED, Json(run.summary().await?)).into_response())
}

/// The API knows no users, and a name that the caller chose would prove nothing.
const DECIDED_BY: &str = "api";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Decide {
    step: String,
    decision: Verdict,
    comment: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Verdict {
    Approve,
    Reject,
}

pub(super) async fn decide(Run(run): Run, Body(decide): Body<Decide>) -> Result<Response> {
    let decision = match decide.decision {
        Verdict::Approve => Decision::approve(DECIDED_BY),
        Verdict::Reject => Decision::reject(DECIDED_BY),
    };
    let decision = decision.comment(decide.comment.unwrap_or_default());
    run.decide(&decide.step, decision).await?;
    Ok((StatusCode::ACCEPTED, Json(run.summary().await?)).into_response())
}
