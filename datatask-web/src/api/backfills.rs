//! Starts, lists and cancels stored backfills.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use chrono::{DateTime, FixedOffset, NaiveDateTime, Utc};
use datatask_core::{BackfillRequest, BackfillStatus, Engine, Rerun, Schedule};
use serde::{Deserialize, Serialize};

use super::texts::Texts;
use crate::dashboard::App;
use crate::error::{Cause, Result};
use crate::extract::{Acting, Body, Id, IdempotencyKey, Query};
use crate::reads::Document;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Start {
    target: Option<String>,
    schedule_id: Option<String>,
    from: Time,
    to: Time,
    #[serde(default)]
    params: Texts,
    #[serde(default)]
    labels: Texts,
    rerun: Option<Rerun>,
    max_runs: Option<usize>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
enum Time {
    Exact(DateTime<Utc>),
    /// On the clocks of the schedule's zone, whose rules a browser may lack.
    Local(NaiveDateTime),
}

impl TryFrom<String> for Time {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        let local = || NaiveDateTime::parse_from_str(&text, "%Y-%m-%dT%H:%M").map(Self::Local);
        let fix = "write `2027-01-31T06:00:00Z`, or `2027-01-31T06:00` for the schedule's zone";
        text.parse()
            .map(Self::Exact)
            .or_else(|_| local())
            .or(Err(fix))
    }
}

impl Time {
    fn resolve(self, schedule: Option<&Schedule>) -> Result<DateTime<Utc>> {
        match (self, schedule) {
            (Self::Exact(time), _) => Ok(time),
            // The engine refuses a target with no schedule, and says where to add one.
            (Self::Local(wall), None) => Ok(wall.and_utc()),
            (Self::Local(wall), Some(schedule)) => schedule.resolve_local(wall).ok_or_else(|| {
                Cause::BadRequest.because(format!("in the body: {wall} is out of range"))
            }),
        }
    }
}

impl Start {
    async fn into_request(self, engine: &Engine) -> Result<BackfillRequest> {
        let range = |schedule: Option<&Schedule>| -> Result<_> {
            Ok(self.from.resolve(schedule)?..self.to.resolve(schedule)?)
        };
        let mut request = match (self.target, self.schedule_id) {
            (Some(target), None) => {
                let plan = engine.plan(&target).await?;
                BackfillRequest::new(target, range(plan.definition().schedule())?)
            }
            (None, Some(id)) => {
                let stored = engine.schedules().get(&id).await?;
                BackfillRequest::of_schedule(id, range(Some(stored.schedule()))?)
            }
            _ => {
                let message = "in the body: give either `target` or `schedule-id`";
                return Err(Cause::BadRequest.because(message));
            }
        };
        for (name, value) in self.labels {
            request = request.label(name, value);
        }
        if let Some(runs) = self.max_runs {
            request = request.max_runs(runs);
        }
        Ok(request
            .params(self.params)
            .rerun(self.rerun.unwrap_or_default()))
    }
}

#[derive(Serialize)]
struct Preview {
    ticks: Vec<DateTime<FixedOffset>>,
}

pub(super) async fn preview(State(app): State<App>, Body(start): Body<Start>) -> Result<Response> {
    let read = async move {
        let request = start.into_request(&app.engine).await?;
        let ticks = Vec::from_iter(app.engine.backfill(request).await?.ticks());
        Document::new(ticks.len(), || Preview { ticks }).await
    };
    app.catalog_reads.respond("/backfill", read).await
}

pub(super) async fn start(
    Acting(engine): Acting,
    IdempotencyKey(key): IdempotencyKey,
    Body(start): Body<Start>,
) -> Result<Response> {
    let mut request = start.into_request(&engine).await?;
    if let Some(key) = key {
        request = request.key(key);
    }
    let status = engine.backfills().start(request).await?;
    let location = [(header::LOCATION, format!("backfills/{}", status.id))];
    Ok((StatusCode::CREATED, location, Json(status)).into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    target: Option<String>,
}

pub(super) async fn list(
    State(app): State<App>,
    Query(filter): Query<Filter>,
) -> Result<Json<Vec<BackfillStatus>>> {
    let mut backfills = app.engine.backfills().list().await?;
    if let Some(target) = filter.target {
        backfills.retain(|backfill| backfill.target == target);
    }
    Ok(Json(backfills))
}

pub(super) async fn status(State(app): State<App>, Id(id): Id) -> Result<Json<BackfillStatus>> {
    Ok(Json(app.engine.backfills().get(&id).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Cancel {
    #[serde(default)]
    force: bool,
}

pub(super) async fn cancel(
    Acting(engine): Acting,
    Id(id): Id,
    Body(cancel): Body<Cancel>,
) -> Result<Json<BackfillStatus>> {
    let backfills = engine.backfills();
    Ok(Json(if cancel.force {
        backfills.force_cancel(&id).await?
    } else {
        backfills.cancel(&id).await?
    }))
}
