//! A run's events from a server, each once however often the connection is lost.

use std::time::Duration;

use datatask_core::{Event, EventKind};
use eventsource_stream::{EventStreamError, Eventsource};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::StatusCode;
use tokio::time::sleep;

use super::Server;
use super::error::{Refusal, RequestError};
use crate::failure::Result;

const RECONNECT_PAUSE: Duration = Duration::from_millis(500);

type Messages =
    BoxStream<'static, Result<eventsource_stream::Event, EventStreamError<reqwest::Error>>>;

pub fn events(server: Server, path: String) -> BoxStream<'static, Result<Event>> {
    let reader = Reader {
        server,
        path,
        last_id: String::new(),
        connection: Connection::Closed,
    };
    let next =
        |mut reader: Reader| async move { Ok(reader.next().await?.map(|event| (event, reader))) };
    stream::try_unfold(reader, next).fuse().boxed()
}

struct Reader {
    server: Server,
    path: String,
    last_id: String,
    connection: Connection,
}

enum Connection {
    Closed,
    Open(Messages),
    RunEnded,
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Event>> {
        loop {
            let message = match &mut self.connection {
                Connection::RunEnded => return Ok(None),
                Connection::Open(messages) => messages.try_next().await.ok().flatten(),
                Connection::Closed => {
                    self.connection = connect(&self.server, &self.path, &self.last_id).await?;
                    continue;
                }
            };
            let Some(message) = message else {
                self.connection = Connection::Closed;
                sleep(RECONNECT_PAUSE).await;
                continue;
            };
            if message.event == "end" {
                check_end(&self.server, &message.data)?;
            }
            if message.event != "message" {
                continue;
            }
            self.last_id = message.id;
            // A newer server has types of event that this release does not know.
            if let Ok(event) = serde_json::from_str::<Event>(&message.data) {
                if matches!(event.kind(), EventKind::RunFinished { .. }) {
                    self.connection = Connection::RunEnded;
                }
                return Ok(Some(event));
            }
        }
    }
}

async fn connect(server: &Server, path: &str, last_id: &str) -> Result<Connection> {
    let request = || {
        let request = server.client.get(server.route(path));
        server.send(request.header("last-event-id", last_id))
    };
    let response = server.retry(request).await?;
    Ok(match response.status() {
        StatusCode::NO_CONTENT => Connection::RunEnded,
        _ => Connection::Open(response.bytes_stream().eventsource().boxed()),
    })
}

/// Fails if the server closed the stream for a reason that another connection would meet too.
fn check_end(server: &Server, data: &str) -> Result<()> {
    let error = match serde_json::from_str::<Refusal>(data) {
        Ok(refusal) => refusal.into_error(StatusCode::INTERNAL_SERVER_ERROR),
        Err(error) => RequestError::foreign(server.url(), error),
    };
    if error.is_transient() {
        return Ok(());
    }
    Err(error.into())
}
