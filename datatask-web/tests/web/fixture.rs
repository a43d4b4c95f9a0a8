//! An engine over a folder of definitions, and a client of its router.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::{HeaderMap, Request, Response};
use datatask_core::{Attempt, Context, Directory, Engine, EngineBuilder, Outcome, from_fn};
use datatask_web::Dashboard;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tempfile::TempDir;
use tower::ServiceExt;

pub const DEADLINE: Duration = Duration::from_secs(120);

pub struct Fixture {
    pub engine: Engine,
    pub workspace: TempDir,
}

/// Logs `$SAY` and `$LINES` numbered lines, waits to be stopped if `$HANG`, and exits with `$EXIT`.
async fn act(attempt: Attempt, context: Context) -> Outcome {
    let number = |name| {
        attempt
            .var(name)
            .map_or(0, |text| text.parse::<u32>().unwrap())
    };
    if let Some(text) = attempt.var("SAY") {
        context.log(text).await;
    }
    let lines = number("LINES");
    for first in (0..lines).step_by(1000) {
        let batch = (first..lines.min(first + 1000)).map(|line| format!("line {line}.\n"));
        context.log(batch.collect::<String>()).await;
    }
    if attempt.var("HANG").is_some() {
        for beat in 0.. {
            context.log(format!("beat {beat}")).await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    Outcome::exited(number("EXIT") as i32).with_output("said", "it")
}

pub fn env(variables: &[(&str, &str)]) -> Value {
    variables
        .iter()
        .map(|(name, value)| json!({"name": name, "value": value}))
        .collect()
}

pub async fn eventually(holds: impl AsyncFn() -> bool) {
    let poll = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(DEADLINE, poll).await.unwrap();
}

impl Fixture {
    pub async fn new() -> Self {
        Self::with(|builder| builder).await
    }

    pub async fn with(configure: impl FnOnce(EngineBuilder) -> EngineBuilder) -> Self {
        let workspace = tempfile::tempdir().unwrap();
        let builder = Engine::builder(from_fn(act)).catalog(Directory::new(workspace.path()));
        let engine = configure(builder).start().await.unwrap();
        let fixture = Self { engine, workspace };
        let variables = [
            ("SAY", "${{ params.say }}"),
            ("EXIT", "${{ params.exit }}"),
            ("LINES", "${{ params.lines }}"),
        ];
        let params = json!({"say": "hello", "exit": "0", "lines": "0"});
        fixture.write(
            "a/say",
            json!({"name": "say", "params": params, "env": env(&variables)}),
        );
        fixture.write(
            "a/hang",
            json!({"name": "hang", "env": env(&[("HANG", "1")])}),
        );
        fixture.write(
            "a/nightly",
            json!({"name": "nightly", "schedule": "0 3 1 1 *"}),
        );
        fixture.write(
            "a/check",
            json!({"name": "check", "env": env(&[("EXIT", "1")])}),
        );
        let steps = json!([
            {"name": "load", "namespacetask": "a/say", "for-each": ["x", "y"]},
            {"name": "test", "namespacetask": "a/check", "dependance": ["load"]},
            {"name": "build", "namespacetask": "a/say", "dependance": ["test"]},
        ]);
        fixture.write("a/sessions", json!({"name": "sessions", "tasks": steps}));
        fixture
    }

    pub fn write(&self, reference: &str, definition: Value) {
        let folder = self.workspace.path().join(reference);
        let file = if definition["tasks"].is_null() {
            "manifest.json"
        } else {
            "pipeline.json"
        };
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join(file), definition.to_string()).unwrap();
    }

    pub fn dashboard(&self) -> Dashboard {
        Dashboard::new(self.engine.clone())
    }

    pub fn client(&self) -> Client {
        Client(self.dashboard().into_router())
    }

    /// Runs to the end, and gives the id.
    pub async fn ran(&self, request: impl Into<datatask_core::RunRequest>) -> String {
        let run = self.engine.run(request).await.unwrap();
        run.wait().await.unwrap().id().to_string()
    }

    pub async fn ended(&self, id: &Value) -> datatask_core::RunStatus {
        let run = self.engine.find_run(id.as_str().unwrap()).await.unwrap();
        run.wait().await.unwrap()
    }

    pub async fn run_count(&self) -> usize {
        self.engine.runs(&Default::default()).await.unwrap().len()
    }
}

pub struct Client(pub Router);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Client {
    /// `line` is as in `GET /api/runs`. A body is sent as JSON unless `headers` say otherwise.
    pub async fn open(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Response<Body> {
        let (method, uri) = line.split_once(' ').unwrap();
        let mut request = Request::builder()
            .method(method)
            .uri(uri)
            .body(Body::from(body.to_owned()))
            .unwrap();
        for (name, value) in [
            ("host", "localhost:8080"),
            ("content-type", "application/json"),
        ]
        .iter()
        .chain(headers)
        {
            request.headers_mut().insert(
                name.parse::<axum::http::HeaderName>().unwrap(),
                value.parse().unwrap(),
            );
        }
        self.0.clone().oneshot(request).await.unwrap()
    }

    pub async fn send(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        Reply::read(self.open(line, headers, body).await).await
    }

    pub async fn get(&self, uri: &str) -> Reply {
        self.send(&format!("GET {uri}"), &[], "").await
    }

    pub async fn post(&self, uri: &str, body: Value) -> Reply {
        self.send(&format!("POST {uri}"), &[], &body.to_string())
            .await
    }
}

impl Reply {
    pub async fn read(response: Response<Body>) -> Self {
        let (parts, body) = response.into_parts();
        let body = tokio::time::timeout(DEADLINE, body.collect())
            .await
            .unwrap()
            .unwrap();
        Self {
            status: parts.status.as_u16(),
            headers: parts.headers,
            text: String::from_utf8(body.to_bytes().into()).unwrap(),
        }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    /// The value at `key` in each item of a list.
    #[track_caller]
    pub fn each(&self, key: &str) -> Value {
        each(&self.json(), key)
    }

    #[track_caller]
    pub fn assert_error(&self, status: u16, cause: &str, words: &str) {
        let body = self.json();
        assert_eq!(
            (self.status, &body["error"]),
            (status, &json!(cause)),
            "{body}"
        );
        assert!(body["message"].as_str().unwrap().contains(words), "{body}");
    }
}

#[track_caller]
pub fn each(list: &Value, key: &str) -> Value {
    let items = list
        .as_array()
        .unwrap_or_else(|| panic!("not a list: {list}"));
    items.iter().map(|item| item[key].clone()).collect()
}
