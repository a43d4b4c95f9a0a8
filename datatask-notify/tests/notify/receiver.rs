//! An HTTP server on loopback.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

#[derive(Debug)]
pub struct Request {
    pub at: Instant,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: String,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct Receiver {
    pub url: String,
    requests: mpsc::UnboundedReceiver<Request>,
    answers: Arc<Mutex<VecDeque<Response>>>,
}

impl Receiver {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, requests) = mpsc::unbounded_channel();
        let answers = Arc::new(Mutex::new(VecDeque::new()));
        let planned = answers.clone();
        let handle = move |uri, headers, body| async move {
            let at = Instant::now();
            let _ = sender.send(Request {
                at,
                uri,
                headers,
                body,
            });
            let answer = planned.lock().unwrap().pop_front();
            answer.unwrap_or(StatusCode::NO_CONTENT.into_response())
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(handle)).into_future());
        Self {
            url,
            requests,
            answers,
        }
    }

    /// The next request gets this, and not a success.
    pub fn answer(&self, answer: impl IntoResponse) {
        self.answers
            .lock()
            .unwrap()
            .push_back(answer.into_response());
    }

    pub async fn next(&mut self) -> Request {
        let request = timeout(Duration::from_secs(120), self.requests.recv());
        request.await.unwrap().unwrap()
    }

    pub fn take_all(&mut self) -> Vec<Request> {
        std::iter::from_fn(|| self.requests.try_recv().ok()).collect()
    }
}
