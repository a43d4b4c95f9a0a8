//! Headless Chromium, through WebDriver.

use std::process::Stdio;
use std::time::Duration;

use axum::body::Body;
use axum::http::Request;
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep};

use crate::fixture::DEADLINE;

pub const TAB: &str = "\u{E004}";
pub const ENTER: &str = "\u{E007}";
pub const ESCAPE: &str = "\u{E00C}";
pub const PAGE_DOWN: &str = "\u{E00F}";
pub const END: &str = "\u{E010}";
pub const HOME: &str = "\u{E011}";
pub const LEFT: &str = "\u{E012}";
pub const RIGHT: &str = "\u{E014}";

pub struct Browser {
    session: String,
    /// Chromium talks to it through a pipe, and so ends with it.
    _driver: Child,
    _profile: tempfile::TempDir,
}

async fn call(url: &str, body: Value) -> Result<Value, Value> {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let request = Request::post(url)
        .body(Body::from(body.to_string()))
        .unwrap();
    let (head, body) = client.request(request).await.unwrap().into_parts();
    let mut reply: Value =
        serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap();
    let value = reply["value"].take();
    if head.status.is_success() {
        Ok(value)
    } else {
        Err(value["message"].clone())
    }
}

impl Browser {
    pub async fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut driver = Command::new("chromedriver")
            .arg("--port=0")
            .env("TMPDIR", profile.path())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .expect("chromedriver, from Debian's chromium-driver");
        let mut output = BufReader::new(driver.stdout.as_mut().unwrap()).lines();
        let url = loop {
            let line = output.next_line().await.unwrap().unwrap();
            if let Some((_, port)) = line.split_once("successfully on port ") {
                break format!("http://127.0.0.1:{}/session", port.trim_end_matches('.'));
            }
        };
        let arguments = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--remote-debugging-pipe",
            "--window-size=1400,1000",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wanted = json!({"goog:chromeOptions": {"args": arguments}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let session = call(&url, json!({"capabilities": {"alwaysMatch": wanted}}))
            .await
            .unwrap();
        Self {
            session: format!("{url}/{}", session["sessionId"].as_str().unwrap()),
            _driver: driver,
            _profile: profile,
        }
    }

    async fn command(&self, path: &str, body: Value) -> Result<Value, Value> {
        call(&format!("{}/{path}", self.session), body).await
    }

    pub async fn open(&self, url: &str) {
        self.command("url", json!({"url": url})).await.unwrap();
    }

    pub async fn back(&self) {
        self.command("back", json!({})).await.unwrap();
    }

    async fn try_to_evaluate(&self, expression: &str) -> Result<Value, Value> {
        let script = format!(
            "const all = (css) => [...document.querySelectorAll(css)], one = (css) => all(css)[0]; \
             return {expression};"
        );
        self.command("execute/sync", json!({"script": script, "args": []}))
            .await
    }

    /// `one(css)` and `all(css)` find elements.
    pub async fn evaluate(&self, expression: &str) -> Value {
        self.try_to_evaluate(expression).await.unwrap()
    }

    /// Waits for an expression to be truthy, and gives its value.
    pub async fn until(&self, expression: &str) -> Value {
        let deadline = Instant::now() + DEADLINE;
        loop {
            match self
                .try_to_evaluate(&format!("({expression}) || null"))
                .await
            {
                Ok(value) if !value.is_null() => return value,
                last if Instant::now() > deadline => {
                    let page = self
                        .evaluate("location + '\\n' + document.body.innerText")
                        .await;
                    let errors = self.errors().await;
                    panic!(
                        "never true: {expression}\n{last:?}\n{errors:?}\n{}",
                        page.as_str().unwrap()
                    );
                }
                _ => sleep(Duration::from_millis(100)).await,
            }
        }
    }

    /// Waits for an element that shows `text`.
    pub async fn sees(&self, css: &str, text: &str) -> Value {
        self.until(&format!(
            "all({}).find((e) => e.innerText.includes({}))",
            json!(css),
            json!(text)
        ))
        .await
    }

    pub async fn click(&self, css: &str, text: &str) {
        let element = self.sees(css, text).await;
        let id = element
            .as_object()
            .unwrap()
            .values()
            .next()
            .unwrap()
            .as_str()
            .unwrap();
        self.command(&format!("element/{id}/click"), json!({}))
            .await
            .unwrap();
    }

    /// Presses each key in turn, wherever the focus is.
    pub async fn press(&self, keys: &str) {
        let press =
            |key: char| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let actions: Value = keys.chars().flat_map(press).collect();
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": actions});
        self.command("actions", json!({"actions": [keyboard]}))
            .await
            .unwrap();
    }

    pub async fn tab_to(&self, css: &str) {
        self.sees(css, "").await;
        for _ in 0..60 {
            if self
                .evaluate(&format!("document.activeElement.matches({})", json!(css)))
                .await
                == true
            {
                return;
            }
            self.press(TAB).await;
        }
        panic!("the Tab key never reaches {css}");
    }

    pub async fn turn_wheel(&self, css: &str, pixels: i32) {
        let over = self.sees(css, "").await;
        let turn = json!({"type": "scroll", "origin": over, "x": 0, "y": 0, "deltaX": 0, "deltaY": pixels});
        let wheel = json!({"type": "wheel", "id": "wheel", "actions": [turn]});
        self.command("actions", json!({"actions": [wheel]}))
            .await
            .unwrap();
    }

    /// Exceptions and breaches of the content security policy. Refused requests are not faults.
    pub async fn errors(&self) -> Vec<Value> {
        let log = self
            .command("se/log", json!({"type": "browser"}))
            .await
            .unwrap();
        log.as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["source"] != "network")
            .cloned()
            .collect()
    }

    pub async fn finish(self) {
        assert_eq!(self.errors().await, [] as [Value; 0]);
    }
}
