//! Pages of one step's log in a very large run, through `serve`.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use datatask_core::{RunId, Shutdown};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::measure::{self, median};
use crate::report::{Figure, Row};
use crate::serve::Server;
use crate::work::{self, LOG_LINES, LOUD_STEP};
use crate::workspace::Workspace;
use crate::{host, http};

/// The API's default.
const PAGE_LINES: usize = 1000;
const LATER_REQUESTS: usize = 101;

#[derive(Deserialize)]
struct Page {
    lines: Vec<IgnoredAny>,
    next: usize,
}

pub fn of_large_run() -> Result<Vec<Row>> {
    let workspace = Workspace::new()?;
    let (_, id) = measure::run(host::command("store-large-run")?.arg(workspace.database()))?;
    let server = Server::start(&workspace)?;
    let first_and_rest = |path: String| -> Result<_> {
        let time = |page| time_page(server.address, &path, page);
        let first = time(0)?;
        let rest: Vec<_> = (1..=LATER_REQUESTS).map(time).collect::<Result<_>>()?;
        Ok((Figure::millis(first), Figure::millis(median(rest))))
    };
    let path = path_of_log(id.trim());
    let (first_named, named) = first_and_rest(format!("{path}&attempt=1"))?;
    let (first_latest, latest) = first_and_rest(path)?;
    Ok(vec![
        Row::new("a named attempt, the first request", first_named).under(10.0),
        Row::new("a named attempt, the rest", named).under(10.0),
        Row::new(
            "the latest attempt, the first request, which replays the run",
            first_latest,
        ),
        Row::new("the latest attempt, the rest", latest).under(10.0),
    ])
}

pub async fn store_run(file: &Path) -> Result<RunId> {
    let engine = work::engine(file).await?.start().await?;
    let id = work::large_run(&engine).await?;
    engine.shutdown(Shutdown::Cancel).await;
    Ok(id)
}

/// It names no attempt, so the server must look up the latest.
pub fn path_of_log(run: &str) -> String {
    format!("/api/runs/{run}/logs?step={LOUD_STEP}")
}

/// The seconds that a full page takes. After the last, `page` counts on from the first.
pub fn time_page(address: SocketAddr, path: &str, page: usize) -> Result<f64> {
    let from = page * PAGE_LINES % LOG_LINES;
    let began = Instant::now();
    let body = http::get(address, &format!("{path}&from={from}"))?;
    let seconds = began.elapsed().as_secs_f64();
    let Page { lines, next } = serde_json::from_str(&body)?;
    ensure!(
        lines.len() == PAGE_LINES && next == from + PAGE_LINES,
        "the page from line {from} has {} lines, up to {next}",
        lines.len()
    );
    Ok(seconds)
}
