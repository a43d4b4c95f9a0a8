//! Server-sent events.

use std::str::FromStr;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use datatask_core::{Error, Event, EventCursor};
use futures_util::future::ready;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use tokio::time::timeout;

use crate::dashboard::App;
use crate::error::{ApiError, Cause, Result};
use crate::extract::{Query, Run};

/// How long the headers wait for a stream's first item, in case it is an error.
const FIRST_ITEM_WAIT: Duration = Duration::from_millis(500);

/// An event with its id, or why there is none.
type Item = std::result::Result<(Option<String>, Event), Error>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Start {
    after: Option<EventCursor>,
}

/// The events of all runs. An event's id is its cursor.
pub(super) async fn of_store(
    State(app): State<App>,
    headers: HeaderMap,
    Query(start): Query<Start>,
) -> Result<Response> {
    let with_id = |event: Event| (event.cursor().map(|cursor| cursor.to_string()), event);
    match last_event_id(&headers)?.or(start.after) {
        Some(cursor) => respond_or_refuse(app.engine.events_after(cursor).map_ok(with_id)).await,
        None => Ok(respond(app.engine.events().await?.map_ok(with_id))),
    }
}

/// The events of one run, from its creation to its end. An event's id is its number, from 1.
pub(super) async fn of_run(Run(run): Run, headers: HeaderMap) -> Result<Response> {
    let seen: u64 = last_event_id(&headers)?.unwrap_or(0);
    let has_ended = run.summary().await?.state().is_final();
    let unseen = stream::iter(1..)
        .zip(run.events())
        .filter(move |(number, event)| ready(*number > seen || event.is_err()))
        .map(|(number, event)| event.map(|event| (Some(number.to_string()), event)));
    let mut unseen = Box::pin(unseen.peekable());
    // Only this status stops an `EventSource` from connecting again.
    if has_ended && unseen.as_mut().peek().await.is_none() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    respond_or_refuse(unseen).await
}

fn last_event_id<T: FromStr>(headers: &HeaderMap) -> Result<Option<T>> {
    let Some(id) = headers.get("last-event-id").filter(|id| !id.is_empty()) else {
        return Ok(None);
    };
    match id.to_str().ok().and_then(|id| id.parse().ok()) {
        Some(id) => Ok(Some(id)),
        None => Err(Cause::BadRequest.because("Last-Event-ID is not an id that this stream gave")),
    }
}

/// An `EventSource` connects again whenever a stream ends, and would meet the same error for ever.
/// A refusal stops it.
async fn respond_or_refuse(items: impl Stream<Item = Item> + Send + 'static) -> Result<Response> {
    let mut items = items.fuse().boxed();
    match timeout(FIRST_ITEM_WAIT, items.next()).await.ok().flatten() {
        Some(Err(error)) if !matches!(error, Error::Lagged | Error::ShutDown) => Err(error.into()),
        first => Ok(respond(stream::iter(first).chain(items))),
    }
}

fn message(item: Item) -> std::result::Result<sse::Event, axum::Error> {
    let mut message = sse::Event::default();
    match item {
        Ok((id, event)) => {
            if let Some(id) = id {
                message = message.id(id);
            }
            message.json_data(event)
        }
        Err(Error::Lagged) => Ok(message.event("lagged").data("{}")),
        Err(error) => message.event("end").json_data(ApiError::from(error)),
    }
}

fn respond(items: impl Stream<Item = Item> + Send + 'static) -> Response {
    // Some proxies and browsers hold the headers back until there is a body.
    let greeting = sse::Event::default().retry(Duration::from_secs(2));
    let messages = stream::once(ready(Ok(greeting))).chain(items.map(message));
    let unbuffered = [("x-accel-buffering", "no")];
    (unbuffered, Sse::new(messages).keep_alive(KeepAlive::new())).into_response()
}
