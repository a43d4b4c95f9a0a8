//! Starts, cancels, abandons and retries runs, and decides their steps.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use chrono::{DateTime, Utc};
use datatask_core::definition::Task;
use datatask_core::{Decision, RetryRequest, RunHandle, RunRequest, RunSummary, StepPreview};
use serde::{Deserialize, Serialize};

use super::runs::status_of;
use super::texts::Texts;
use crate::dashboard::App;
use crate::error::{Cause, Result};
use crate::extract::{Acting, Body, IdempotencyKey, Run};
use crate::guard::Caller;
use crate::people::Role;
use crate::reads::Document;

/// It has no place for a definition: `target` is only ever looked up in the catalog.
/// Nor has it one for a pool, which is the host's limit on its callers.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Start {
    target: String,
    #[serde(default)]
    params: Texts,
    #[serde(default)]
    labels: Texts,
    scheduled_time: Option<DateTime<Utc>>,
    only: Option<String>,
    priority: Option<i8>,
}

impl From<Start> for RunRequest {
    fn from(start: Start) -> Self {
        let mut request = RunRequest::new(start.target).params(start.params);
        for (name, value) in start.labels {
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
        request
    }
}

pub(super) async fn start(
    Acting(engine): Acting,
    IdempotencyKey(key): IdempotencyKey,
    Body(start): Body<Start>,
) -> Result<Response> {
    let mut request = RunRequest::from(start);
    if let Some(key) = key {
        request = request.key(key);
    }
    created(&engine.run(request).await?, "runs").await
}

#[derive(Serialize)]
struct Preview {
    steps: Vec<StepPreview>,
}

pub(super) async fn preview(State(app): State<App>, Body(start): Body<Start>) -> Result<Response> {
    let subject = start.target.clone();
    let read = async move {
        let steps = app.engine.dry_run().preview(start).await?;
        Document::new(steps.len(), || Preview { steps }).await
    };
    app.catalog_reads.respond(&subject, read).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Retry {
    from: Option<String>,
    executor: Option<String>,
    #[serde(default)]
    params: Texts,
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
    for (name, value) in retry.params {
        request = request.param(name, value);
    }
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
    let replayed = (!run.was_created()).then_some([("idempotent-replayed", "true")]);
    Ok((
        StatusCode::CREATED,
        location,
        replayed,
        status_of(run).await?,
    )
        .into_response())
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
pub(super) async fn cancel(
    caller: Caller,
    Run(run): Run,
    Body(cancel): Body<Cancel>,
) -> Result<Response> {
    if cancel.abandon && cancel.force {
        return Err(Cause::BadRequest.because(
            "in the body: give `force` for a run that has an engine, or `abandon` for one that has none",
        ));
    }
    if cancel.abandon {
        caller.require(Role::Admin)?;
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

/// For a caller whom the server knows by no name. One that they chose would prove nothing.
const NAMELESS: &str = "api";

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

pub(super) async fn decide(
    caller: Caller,
    Run(run): Run,
    Body(decide): Body<Decide>,
) -> Result<Response> {
    if caller.role() < Role::Admin {
        check_groups(&caller, &run, &decide.step).await?;
    }
    let by = caller.name().unwrap_or(NAMELESS);
    let decision = match decide.decision {
        Verdict::Approve => Decision::approve(by),
        Verdict::Reject => Decision::reject(by),
    };
    let decision = decision.comment(decide.comment.unwrap_or_default());
    run.decide(&decide.step, decision).await?;
    Ok((StatusCode::ACCEPTED, Json(run.summary().await?)).into_response())
}

/// The groups are those of the run's own plan, whatever its file says now.
async fn check_groups(caller: &Caller, run: &RunHandle, step: &str) -> Result<()> {
    let (status, plan) = (run.step(step).await?, run.plan().await?);
    let declared = status.instance_of().unwrap_or(status.name());
    let planned = plan.steps().find(|it| it.name() == declared);
    match planned.map(|it| it.task()) {
        Some(Task::Approval(approval)) if !caller.may_decide(approval.groups()) => {
            Err(Cause::Forbidden.because(format!(
                "the step `{step}` is decided by an admin, or by a member of: {}",
                approval.groups().join(", ")
            )))
        }
        _ => Ok(()),
    }
}
