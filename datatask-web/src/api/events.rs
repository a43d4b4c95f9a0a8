//! Server-sent events.

use std::str::FromStr;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use datatask_core::{Error, Event, EventCursor};
use futures_util::future::ready;
use futures_util::{Stream, StreamExt, stream};
use serde::Deserialize;

use crate::dashboard::App;
use crate::error::{ApiError, Cause, Result};
use crate::extract::{Query, Run};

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
    let events = match last_event_id(&headers)?.or(start.after) {
        Some(cursor) => app.engine.events_after(cursor),
        None => app.engine.events().await?,
    };
    Ok(respond(events.map(|event| {
        let cursor = event.as_ref().ok().and_then(Event::cursor);
        message(cursor.map(|cursor| cursor.to_string()), event)
    })))
}

/// The events of one run, from its creation to its end. An event's id is its number, from 1.
pub(super) async fn of_run(Run(run): Run, headers: HeaderMap) -> Result<Response> {
    let seen: u64 = last_event_id(&headers)?.unwrap_or(0);
    let has_ended = run.summary().await?.state().is_final();
    let unseen = stream::iter(1..)
        .zip(run.events())
        .filter(move |(number, event)| ready(*number > seen || event.is_err()))
        .map(|(number, event)| message(Some(number.to_string()), event));
    let mut unseen = Box::pin(unseen.peekable());
    // Only this status stops an `EventSource` from connecting again.
    if has_ended && unseen.as_mut().peek().await.is_none() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    Ok(respond(unseen))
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

type Message = std::result::Result<sse::Event, axum::Error>;

fn message(id: Option<String>, event: std::result::Result<Event, Error>) -> Message {
    let mut message = sse::Event::default();
    match event {
        Ok(event) => {
            if let Some(id) = id {
                message = message.id(id);
            }
            message.json_data(event)
        }
        Err(Error::Lagged) => Ok(message.event("lagged").data("{}")),
        Err(error) => message.event("end").json_data(ApiError::from(error)),
    }
}

fn respond(messages: impl Stream<Item = Message> + Send + 'static) -> Response {
    // Some proxies and browsers hold the headers back until there is a body.
    let greeting = sse::Event::default().retry(std::time::Duration::from_secs(2));
    let messages = stream::once(ready(Ok(greeting))).chain(messages);
    let unbuffered = [("x-accel-buffering", "no")];
    (unbuffered, Sse::new(messages).keep_alive(KeepAlive::new())).into_response()
}
