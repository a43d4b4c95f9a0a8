//! Serves one connection, and reports its [`Activity`].

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::activity::Activity;

/// Also the limit of a request's headers.
const BUFFER_BYTES: usize = 128 << 10;

pub async fn serve(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    activity: Activity,
    streams: Arc<Semaphore>,
) {
    let socket = TokioIo::new(TrackedSocket {
        socket,
        activity: activity.clone(),
    });
    let service = service_fn(move |request| {
        respond(request, router.clone(), activity.clone(), streams.clone())
    });
    let connection = http1::Builder::new()
        .max_buf_size(BUFFER_BYTES)
        .serve_connection(socket, service);
    if let Err(error) = connection.await {
        tracing::debug!(%error, "a connection failed");
    }
}

async fn respond(
    request: Request<Incoming>,
    router: Router,
    activity: Activity,
    streams: Arc<Semaphore>,
) -> Result<Response<TrackedBody<axum::body::Body>>, Infallible> {
    activity.on_request_head();
    if request.body().is_end_stream() {
        activity.on_request_end();
    }
    let request = request.map(|body| TrackedBody {
        body,
        activity: activity.clone(),
        on_drop: Activity::on_request_end,
        _stream_slot: None,
    });
    let mut response = TowerToHyperService::new(router).call(request).await?;
    activity.on_request_end();

    let mut stream_slot = None;
    if response.body().size_hint().upper().is_none() {
        match streams.try_acquire_owned() {
            Ok(slot) => stream_slot = Some(slot),
            Err(_) => response = too_many_streams(),
        }
    }
    Ok(response.map(|body| TrackedBody {
        body,
        activity,
        on_drop: Activity::on_response_end,
        _stream_slot: stream_slot,
    }))
}

/// In the form of the API's errors.
fn too_many_streams() -> Response {
    let message = "too many event streams and log downloads are open; try again later";
    let error = json!({"error": "busy", "message": message});
    (StatusCode::SERVICE_UNAVAILABLE, Json(error)).into_response()
}

/// A body is dropped as soon as its reader is done with it.
struct TrackedBody<B> {
    body: B,
    activity: Activity,
    on_drop: fn(&Activity),
    _stream_slot: Option<OwnedSemaphorePermit>,
}

impl<B> Drop for TrackedBody<B> {
    fn drop(&mut self) {
        (self.on_drop)(&self.activity);
    }
}

impl<B: Body + Unpin> Body for TrackedBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

struct TrackedSocket<S> {
    socket: S,
    activity: Activity,
}

impl<S: AsyncRead + Unpin> AsyncRead for TrackedSocket<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for TrackedSocket<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write_vectored(context, slices);
        match written {
            Poll::Ready(_) => self.activity.on_write(),
            Poll::Pending => self.activity.on_write_blocked(),
        }
        written
    }

    /// Otherwise hyper copies each body, and the copy escapes the dashboard's bound on unsent bytes.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
