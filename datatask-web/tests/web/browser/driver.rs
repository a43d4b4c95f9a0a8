//! Headless Chromium, through WebDriver.

use std::process::Stdio;
use std::time::Duration;

use axum::http::Method;
use fantoccini::actions::{InputSource, KeyAction, KeyActions, WheelAction, WheelActions};
use fantoccini::elements::Element;
use fantoccini::error::CmdError;
use fantoccini::wd::WebDriverCompatibleCommand;
use fantoccini::{Client, ClientBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep};

use url::Url;

use crate::fixture::DEADLINE;

pub const TAB: &str = "\u{E004}";
pub const ENTER: &str = "\u{E007}";
pub const ESCAPE: &str = "\u{E00C}";
pub const PAGE_DOWN: &str = "\u{E00F}";
pub const END: &str = "\u{E010}";
pub const HOME: &str = "\u{E011}";
pub const LEFT: &str = "\u{E012}";
pub const UP: &str = "\u{E013}";
pub const RIGHT: &str = "\u{E014}";
pub const DOWN: &str = "\u{E015}";

pub struct Browser {
    client: Client,
    /// Chromium talks to it through a pipe, and so ends with it.
    _driver: Child,
    _profile: tempfile::TempDir,
}

#[derive(Clone, Copy)]
pub enum Screen {
    Desktop,
    Phone,
}

/// One of Chromium's own commands, which WebDriver lacks: its path and its body.
#[derive(Debug)]
struct ChromiumCommand(&'static str, Value);

impl WebDriverCompatibleCommand for ChromiumCommand {
    fn endpoint(&self, base: &Url, session: Option<&str>) -> Result<Url, url::ParseError> {
        base.join(&format!("session/{}/{}", session.unwrap(), self.0))
    }

    fn method_and_body(&self, _: &Url) -> (Method, Option<String>) {
        (Method::POST, Some(self.1.to_string()))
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
                break format!("http://127.0.0.1:{}", port.trim_end_matches('.'));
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
        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities(wanted.as_object().unwrap().clone())
            .connect(&url)
            .await
            .unwrap();
        Self {
            client,
            _driver: driver,
            _profile: profile,
        }
    }

    /// A window cannot be as narrow as a phone, so the page alone is.
    pub async fn resize(&self, screen: Screen) {
        let (width, height) = match screen {
            Screen::Desktop => (1400, 900),
            Screen::Phone => (390, 844),
        };
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        let body = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": size});
        let resize = ChromiumCommand("goog/cdp/execute", body);
        self.client.issue_cmd(resize).await.unwrap();
    }

    pub async fn open(&self, url: &str) {
        self.client.goto(url).await.unwrap();
    }

    pub async fn back(&self) {
        self.client.back().await.unwrap();
    }

    async fn try_to_evaluate(&self, expression: &str) -> Result<Value, CmdError> {
        let script = format!(
            "const all = (css) => [...document.querySelectorAll(css)], one = (css) => all(css)[0]; \
             return {expression};"
        );
        self.client.execute(&script, Vec::new()).await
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

    /// Waits for an element that shows `text`, on a page that is sound: one that fits the screen's
    /// width, and has taken no text for markup.
    pub async fn sees(&self, css: &str, text: &str) -> Value {
        let (css, text) = (json!(css), json!(text));
        self.until(&format!(
            "document.documentElement.scrollWidth <= innerWidth && !window.ran && \
             all({css}).find((e) => (e.closest('select') ?? e).checkVisibility() && e.innerText.includes({text}))"
        ))
        .await
    }

    pub async fn click(&self, css: &str, text: &str) {
        let found = self.sees(css, text).await;
        let id = found.as_object().unwrap().values().next().unwrap();
        let id = id.as_str().unwrap().to_owned();
        Element::from_element_id(self.client.clone(), id.into())
            .click()
            .await
            .unwrap();
    }

    /// Presses each key in turn, wherever the focus is.
    pub async fn press(&self, keys: &str) {
        let mut actions = KeyActions::new("keyboard".into());
        for value in keys.chars() {
            actions = actions
                .then(KeyAction::Down { value })
                .then(KeyAction::Up { value });
        }
        self.client.perform_actions(actions).await.unwrap();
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

    pub async fn turn_wheel(&self, css: &str, pixels: i64) {
        self.sees(css, "").await;
        let bounds = self
            .evaluate(&format!("one({}).getBoundingClientRect()", json!(css)))
            .await;
        let inside = |side: &str| bounds[side].as_f64().unwrap() as i64 + 20;
        let turn = WheelAction::Scroll {
            duration: None,
            x: inside("left"),
            y: inside("top"),
            delta_x: 0,
            delta_y: pixels,
        };
        self.client
            .perform_actions(WheelActions::new("wheel".into()).then(turn))
            .await
            .unwrap();
    }

    /// Exceptions and breaches of the content security policy. Refused requests are not faults.
    pub async fn errors(&self) -> Vec<Value> {
        let read = ChromiumCommand("se/log", json!({"type": "browser"}));
        let log = self.client.issue_cmd(read).await.unwrap();
        log.as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["source"] != "network")
            .cloned()
            .collect()
    }

    pub async fn finish(self) {
        assert_eq!(self.errors().await, [] as [Value; 0]);
        self.client.close().await.unwrap();
    }
}
