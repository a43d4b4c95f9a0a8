//! An HTTP server on loopback that notes each request.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::IntoResponse;
use serde::Serialize;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Answer {
    Take,
    Fail,
    SlowDown,
    Stall,
}

#[derive(Clone, Debug, Serialize)]
pub struct Request {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub answer: Answer,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct Receiver {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    _runtime: Runtime,
}

impl Receiver {
    /// `answer` is given each request's path.
    pub fn start(answer: impl FnMut(&str) -> Answer + Send + 'static) -> Self {
        let (runtime, requests) = (Runtime::new().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (noted, answer) = (requests.clone(), Arc::new(Mutex::new(answer)));
        let handle = move |uri: Uri, headers: HeaderMap, body: String| async move {
            let answer = answer.lock().unwrap()(uri.path());
            let headers = headers.iter();
            let headers = headers.map(|(name, it)| (name.to_string(), it.to_str().unwrap().into()));
            noted.lock().unwrap().push(Request {
                path: uri.path().to_owned(),
                headers: headers.collect(),
                body,
                answer,
            });
            match answer {
                Answer::Take => StatusCode::OK.into_response(),
                // As some servers do, it repeats what it was asked for.
                Answer::Fail => (StatusCode::BAD_GATEWAY, uri.to_string()).into_response(),
                Answer::SlowDown => {
                    (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response()
                }
                Answer::Stall => std::future::pending().await,
            }
        };
        runtime.spawn(axum::serve(listener, Router::new().fallback(handle)).into_future());
        Self {
            url,
            requests,
            _runtime: runtime,
        }
    }

    pub fn requests(&self, path: &str) -> Vec<Request> {
        let requests = self.requests.lock().unwrap();
        requests
            .iter()
            .filter(|it| it.path == path)
            .cloned()
            .collect()
    }
}
