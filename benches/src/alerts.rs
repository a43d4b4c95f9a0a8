//! How long a failure takes to reach a webhook, through `serve`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::json;

use crate::measure::{median, percentile};
use crate::report::{Figure, Row};
use crate::serve::Server;
use crate::workspace::Workspace;

const SERVERS: usize = 5;

/// A receiver gets this many at once. More would be a flood, and be held back.
const FAILURES: usize = 10;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Alert {
    target: String,
    /// When the run ended.
    time: DateTime<Utc>,
    log: Vec<String>,
}

pub fn to_webhook() -> Result<Vec<Row>> {
    let mut seconds = Vec::new();
    for _ in 0..SERVERS {
        seconds.extend(time_failures()?);
    }
    let row = |which: &str, value| {
        Row::new(
            format!("a failure reaches a webhook, {which}"),
            Figure::millis(value),
        )
    };
    Ok(vec![
        row("median", median(seconds.clone())).under(1000.0),
        row("slowest of 50", percentile(seconds, 100)).under(1000.0),
    ])
}

/// Each run is another process's, so the server learns of it by polling: the slower of its two ways.
fn time_failures() -> Result<Vec<f64>> {
    let (workspace, listener) = (Workspace::new()?, TcpListener::bind("127.0.0.1:0")?);
    let config = json!({"notify": [{"url": format!("http://{}", listener.local_addr()?)}]});
    workspace.add("", "config.yaml", &config)?;
    let target = |index| format!("bench/fail-{index}");
    for index in 0..FAILURES {
        let manifest = json!({"name": "fail", "cmd": ["sh", "-c", "echo oops; exit 1"]});
        workspace.add_task(&target(index), &manifest)?;
    }
    let _server = Server::start_with(&workspace, &["--config", "config.yaml"])?;
    let (sender, received) = mpsc::channel();
    std::thread::spawn(move || {
        (0..FAILURES).try_for_each(|_| sender.send(receive(&listener)).ok())
    });

    let mut seconds = Vec::new();
    for index in 0..FAILURES {
        // Out of step with the server's polls.
        std::thread::sleep(Duration::from_millis(fastrand::u64(..200)));
        let mut command = workspace.cli()?;
        let run = command
            .args(["run", &target(index), "--executor", "process"])
            .output()?;
        ensure!(
            run.status.code() == Some(1),
            "the run ended with {}",
            run.status
        );
        let (alert, at) = received.recv_timeout(PATIENCE).context("no alert came")??;
        ensure!(
            alert.target == target(index) && alert.log == ["oops"],
            "another alert came"
        );
        seconds.push((at - alert.time).as_seconds_f64());
    }
    Ok(seconds)
}

/// One request, and when all of it had come.
fn receive(listener: &TcpListener) -> Result<(Alert, DateTime<Utc>)> {
    let mut stream = BufReader::new(listener.accept()?.0);
    let mut body = Vec::new();
    for line in stream.by_ref().lines() {
        let line = line?;
        if let Some(length) = line.strip_prefix("content-length: ") {
            body.resize(length.parse()?, 0);
        } else if line.is_empty() {
            break;
        }
    }
    stream.read_exact(&mut body)?;
    let at = Utc::now();
    stream
        .get_mut()
        .write_all(b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n")?;
    Ok((serde_json::from_slice(&body)?, at))
}
