//! Headless Chromium, through WebDriver.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use fantoccini::{Client, ClientBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Map, json};
use tokio::time::{sleep, timeout};

use crate::measure;

/// Gives the time since the navigation began, in the first frame that has the element.
const WAIT_FOR_ELEMENT: &str = "const [css, done] = arguments; \
    const look = () => (document.querySelector(css) ? done(performance.now()) : requestAnimationFrame(look)); \
    look();";

pub struct Browser {
    client: Client,
    _driver: Driver,
}

/// Killed when dropped. Chromium talks to it through a pipe, and so ends with it.
struct Driver(Child);

impl Browser {
    pub fn require() -> Result<()> {
        measure::require(
            "chromedriver",
            Command::new("chromedriver").arg("--version"),
        )?;
        Ok(())
    }

    pub async fn start() -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={}", address.port()));
        let driver = Driver(command.stdout(Stdio::null()).spawn()?);
        let listening = async {
            while TcpStream::connect(address).is_err() {
                sleep(Duration::from_millis(50)).await;
            }
        };
        timeout(Duration::from_secs(60), listening)
            .await
            .context("chromedriver did not start")?;
        let arguments = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--remote-debugging-pipe",
            "--window-size=1400,1000",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wanted =
            Map::from_iter([("goog:chromeOptions".to_owned(), json!({"args": arguments}))]);
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let client = builder
            .capabilities(wanted)
            .connect(&format!("http://{address}"))
            .await?;
        Ok(Self {
            client,
            _driver: driver,
        })
    }

    /// The seconds from asking for `url` in an empty tab until the page has an element that `css` selects.
    pub async fn time_page(&self, url: &str, css: &str) -> Result<f64> {
        self.client.goto("about:blank").await?;
        self.client.goto(url).await?;
        let millis = self
            .client
            .execute_async(WAIT_FOR_ELEMENT, vec![json!(css)])
            .await;
        let millis = millis.with_context(|| format!("{url} never showed {css}"))?;
        Ok(millis.as_f64().context("the page gave no time")? / 1000.0)
    }

    pub async fn close(self) -> Result<()> {
        Ok(self.client.close().await?)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        // It may have ended by itself.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
