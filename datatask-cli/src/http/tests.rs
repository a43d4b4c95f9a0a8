//! Over pipes in memory, on a paused clock.

use std::convert::Infallible;

use axum::body::Body;
use axum::routing::{get, post};
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::*;

const MAX_CONNECTIONS: usize = 8;
const PIPE_BYTES: usize = 1024;
const LARGE_BYTES: usize = 16 * PIPE_BYTES;
const LONG: Duration = Duration::from_secs(600);
const JUST_TOO_LONG: Duration = CLIENT_TIMEOUT.saturating_add(Duration::from_secs(2));

/// Each of these leaves the server waiting, if its client does no more.
const STALLS: [&str; 6] = [
    "",
    "GET /ok HTTP/1.1\r\nHo",
    "POST /echo HTTP/1.1\r\nContent-Length: 99\r\n\r\nhalf",
    "GET /ok HTTP/1.1\r\n\r\n",
    "GET /large HTTP/1.1\r\n\r\n",
    "GET /flood HTTP/1.1\r\n\r\n",
];

struct Pipes(UnboundedReceiver<DuplexStream>);

impl Listener for Pipes {
    type Io = DuplexStream;
    type Addr = ();

    async fn accept(&mut self) -> (DuplexStream, ()) {
        match self.0.recv().await {
            Some(pipe) => (pipe, ()),
            None => std::future::pending().await,
        }
    }

    fn local_addr(&self) -> std::io::Result<()> {
        Ok(())
    }
}

struct Server(UnboundedSender<DuplexStream>);

impl Server {
    fn start() -> Self {
        let events = || stream::repeat(Ok::<_, Infallible>("event\n"));
        let rarely = move || {
            events().then(async |event| {
                sleep(LONG).await;
                event
            })
        };
        let slow = async |body: String| {
            sleep(LONG).await;
            body
        };
        let router = Router::new()
            .route("/ok", get("fine"))
            .route("/echo", post(slow))
            .route("/large", get("x".repeat(LARGE_BYTES)))
            .route(
                "/flood",
                get(move || async move { Body::from_stream(events()) }),
            )
            .route(
                "/events",
                get(move || async move { Body::from_stream(rarely()) }),
            );
        let (sender, receiver) = unbounded_channel();
        tokio::spawn(serve(Pipes(receiver), router, MAX_CONNECTIONS));
        Self(sender)
    }

    async fn send(&self, request: &str) -> DuplexStream {
        let (mut client, server) = duplex(PIPE_BYTES);
        client.write_all(request.as_bytes()).await.unwrap();
        self.0.send(server).unwrap();
        client
    }
}

async fn is_open(client: &mut DuplexStream) -> bool {
    client.write(b"").await.is_ok()
}

/// What has come so far, once there is anything.
async fn read(client: &mut DuplexStream) -> String {
    let mut buffer = [0; PIPE_BYTES];
    let count = client.read(&mut buffer).await.unwrap();
    String::from_utf8_lossy(&buffer[..count]).into_owned()
}

#[tokio::test(start_paused = true)]
async fn a_client_that_stalls_at_any_point_times_out() {
    for request in STALLS {
        let mut client = Server::start().send(request).await;
        sleep(CLIENT_TIMEOUT / 2).await;
        assert!(is_open(&mut client).await, "{request:?}");
        sleep(JUST_TOO_LONG - CLIENT_TIMEOUT / 2).await;
        assert!(!is_open(&mut client).await, "{request:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_trickles_in_times_out() {
    for request in &STALLS[1..=2] {
        let mut client = Server::start().send(request).await;
        for _ in 0..8 {
            let _ = client.write(b"x").await;
            sleep(JUST_TOO_LONG / 8).await;
        }
        assert!(!is_open(&mut client).await, "{request:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_handler_and_a_slow_reader_do_not_time_out() {
    let server = Server::start();
    let mut client = server
        .send("POST /echo HTTP/1.1\r\nContent-Length: 5\r\n\r\nwhole")
        .await;
    assert!(read(&mut client).await.ends_with("whole"));

    let mut client = server.send("GET /large HTTP/1.0\r\n\r\n").await;
    let mut response = String::new();
    for _ in 0..=LARGE_BYTES / PIPE_BYTES {
        sleep(CLIENT_TIMEOUT / 2).await;
        response += &read(&mut client).await;
    }
    assert!(response.ends_with(&"x".repeat(LARGE_BYTES)));
}

#[tokio::test(start_paused = true)]
async fn stalled_clients_make_way_for_a_request_and_a_quiet_stream_survives() {
    for request in STALLS {
        let server = Server::start();
        let mut events = server.send("GET /events HTTP/1.1\r\n\r\n").await;
        assert!(read(&mut events).await.contains("200 OK"));
        let mut stalled = Vec::new();
        for _ in 0..5 * MAX_CONNECTIONS {
            stalled.push(server.send(request).await);
        }
        let mut client = server.send("GET /ok HTTP/1.1\r\n\r\n").await;
        let response = tokio::time::timeout(CLIENT_TIMEOUT / 2, read(&mut client)).await;
        assert!(response.unwrap().ends_with("fine"), "{request:?}");

        let mut open = 0;
        for client in &mut stalled {
            open += usize::from(is_open(client).await);
        }
        assert_eq!(open, MAX_CONNECTIONS - 2, "{request:?}");
        assert!(read(&mut events).await.contains("event"), "{request:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn streams_leave_room_for_requests() {
    let server = Server::start();
    let mut streams = Vec::new();
    for number in 0..MAX_CONNECTIONS {
        let mut client = server.send("GET /events HTTP/1.1\r\n\r\n").await;
        let expected = if number < MAX_CONNECTIONS / 2 {
            "200 OK"
        } else {
            r#""error":"busy""#
        };
        assert!(read(&mut client).await.contains(expected), "{number}");
        streams.push(client);
    }
    let mut client = server.send("GET /ok HTTP/1.1\r\n\r\n").await;
    assert!(read(&mut client).await.ends_with("fine"));

    streams.clear();
    sleep(GRACE).await;
    let mut client = server.send("GET /events HTTP/1.1\r\n\r\n").await;
    assert!(read(&mut client).await.contains("200 OK"));
}
