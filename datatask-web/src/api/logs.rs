//! Serves an attempt's log: a page at a time, or whole.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use datatask_core::{Error, LogQuery};
use futures_util::{StreamExt, stream};
use serde::Deserialize;

use crate::dashboard::App;
use crate::error::Result;
use crate::extract::{Query, Run, limit};
use crate::logs::{Log, Page};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Stretch {
    step: String,
    attempt: Option<u32>,
    from: Option<u64>,
    limit: Option<usize>,
    search: Option<String>,
}

pub(super) async fn page(
    State(app): State<App>,
    Run(run): Run,
    Query(stretch): Query<Stretch>,
) -> Result<Json<Page>> {
    let from = stretch.from.unwrap_or(0);
    let size = limit(stretch.limit, 1000, 10_000)?;
    let log = Log::find(&app.step_reads, run, stretch.step, stretch.attempt).await?;
    Ok(Json(match stretch.search.filter(|text| !text.is_empty()) {
        Some(text) => log.search(&text, from, size).await?,
        None => log.page(from, size).await?,
    }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Whole {
    step: String,
    attempt: Option<u32>,
    #[serde(default)]
    follow: bool,
}

pub(super) async fn download(Run(run): Run, Query(whole): Query<Whole>) -> Result<Response> {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
    let step: String = whole.step.chars().take(80).map(plain).collect();
    let file = format!(
        "attachment; filename=\"{}-{}.log\"",
        run.id(),
        step.trim_matches('-')
    );
    let mut query = LogQuery::new().step(whole.step);
    if let Some(attempt) = whole.attempt {
        query = query.attempt(attempt);
    }
    // A step that does not exist must be an error now, while there is still a status to say so.
    run.logs(query.clone().tail(0)).next().await.transpose()?;
    let chunks = run
        .logs(query.follow(whole.follow))
        .ready_chunks(64)
        .flat_map(|lines| {
            let mut bytes = Vec::new();
            let mut failure: Option<Error> = None;
            for line in lines {
                match line {
                    Ok((_, line)) => bytes.extend(line.bytes().iter().chain(b"\n")),
                    Err(error) => failure = Some(error),
                }
            }
            stream::iter(std::iter::once(Ok(bytes)).chain(failure.map(Err)))
        });
    let headers = [
        (header::CONTENT_TYPE, "text/plain; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, file),
    ];
    Ok((headers, axum::body::Body::from_stream(chunks)).into_response())
}
