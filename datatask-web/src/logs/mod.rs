//! Reads and searches one attempt's log.

mod ansi;
mod style;

use datatask_core::{LogLine, RunHandle};
use regex::{Regex, RegexBuilder};
use serde::Serialize;
use tokio::task::spawn_blocking;

use self::ansi::Span;
use crate::error::{Cause, Result};
use crate::reads::HeavyReads;

/// A search gives up its turn after this many of the store's pages, of about 1 MiB each, or after
/// the first that has a match.
const SEARCHED_PAGES: usize = 16;
const MAX_SEARCH_BYTES: usize = 1000;

#[derive(Serialize)]
pub(crate) struct Page {
    attempt: u32,
    lines: Vec<Line>,
    next: u64,
    total: u64,
}

#[derive(Serialize)]
struct Line {
    #[serde(flatten)]
    line: LogLine,
    #[serde(skip_serializing_if = "Option::is_none")]
    spans: Option<Vec<Span>>,
}

impl Line {
    fn new(line: LogLine) -> Self {
        Self {
            spans: ansi::spans(&line.text()),
            line,
        }
    }

    /// Goes by what a reader sees, so that a colour in mid-word does not hide the word.
    fn holds(&self, pattern: &Regex) -> bool {
        match &self.spans {
            None => pattern.is_match(&self.line.text()),
            Some(spans) => pattern.is_match(&spans.iter().map(Span::text).collect::<String>()),
        }
    }
}

pub(crate) struct Log {
    run: RunHandle,
    step: String,
    attempt: u32,
}

impl Log {
    /// The log of `attempt`, or else of the step's latest. The first read of a step replays its
    /// run, so it is done only when the log has no line to show that the attempt exists.
    pub async fn find(
        reads: &HeavyReads,
        run: RunHandle,
        step: String,
        attempt: Option<u32>,
    ) -> Result<Self> {
        if let Some(attempt) = attempt
            && !step.contains(char::is_control)
            && run.log_page(&step, attempt, u64::MAX, 0).await?.total() > 0
        {
            return Ok(Self { run, step, attempt });
        }
        let id = run.id().clone();
        reads
            .run(id.as_str(), Self::find_in_journal(run, step, attempt))
            .await
    }

    async fn find_in_journal(run: RunHandle, step: String, attempt: Option<u32>) -> Result<Self> {
        let found = run.step(&step).await?;
        let latest = found.attempts().last().map_or(0, |last| last.number());
        match attempt {
            Some(number) if !(1..=latest).contains(&number) => Err(Cause::NotFound.because(
                format!("the step {step:?} has no attempt {number}; it has had {latest}"),
            )),
            _ => Ok(Self {
                run,
                step,
                attempt: attempt.unwrap_or(latest),
            }),
        }
    }

    pub async fn page(&self, from: u64, limit: usize) -> Result<Page> {
        self.read(from, limit, None).await
    }

    /// The lines that hold `text`, whatever their case. `next` is where the search stopped.
    pub async fn search(&self, text: &str, from: u64, limit: usize) -> Result<Page> {
        let too_long = || Cause::BadRequest.because("in the query: `search` is over 1,000 bytes");
        if text.len() > MAX_SEARCH_BYTES {
            return Err(too_long());
        }
        let pattern = RegexBuilder::new(&regex::escape(text))
            .case_insensitive(true)
            .build()
            .map_err(|_| too_long())?;
        let mut found = self.read(from, usize::MAX, Some(pattern.clone())).await?;
        for _ in 1..SEARCHED_PAGES {
            if found.next >= found.total || !found.lines.is_empty() {
                break;
            }
            found = self
                .read(found.next, usize::MAX, Some(pattern.clone()))
                .await?;
        }
        if let Some(first_left_out) = found.lines.get(limit) {
            found.next = first_left_out.line.number();
            found.lines.truncate(limit);
        }
        Ok(found)
    }

    async fn read(&self, from: u64, limit: usize, pattern: Option<Regex>) -> Result<Page> {
        let page = self
            .run
            .log_page(&self.step, self.attempt, from, limit)
            .await?;
        let attempt = self.attempt;
        let convert = move || Page {
            attempt,
            lines: (page.lines().iter().cloned().map(Line::new))
                .filter(|line| pattern.as_ref().is_none_or(|pattern| line.holds(pattern)))
                .collect(),
            next: page.next(),
            total: page.total(),
        };
        Ok(spawn_blocking(convert).await?)
    }
}
