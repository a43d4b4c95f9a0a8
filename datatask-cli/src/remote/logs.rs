//! A run's logs from a server. They are read by line number, so a lost connection costs no line.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use datatask_core::{AttemptId, AttemptStatus, Event, EventKind, LogLine, RunStatus, StepStatus};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio::time::{Instant, timeout_at};

use super::RemoteRun;
use crate::failure::{Failure, Result};
use crate::session::{LogSelection, PAST_ANY_LINE};

/// The most that the API gives at once.
const PAGE_LINES: usize = 10_000;
/// For each attempt that is under way, between two rounds that found nothing new.
const PAUSE_EACH: Duration = Duration::from_millis(20);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);

pub fn logs(
    run: RemoteRun,
    selection: LogSelection,
) -> BoxStream<'static, Result<(AttemptId, LogLine)>> {
    let next = |mut reader: Reader| async move {
        let Some((attempt, lines)) = reader.next_page().await? else {
            return Ok::<_, Failure>(None);
        };
        let lines = stream::iter(lines).map(move |line| Ok((attempt.clone(), line)));
        Ok(Some((lines, reader)))
    };
    stream::once(Reader::begin(run, selection))
        .map_ok(move |reader| stream::try_unfold(reader, next).try_flatten())
        .try_flatten()
        .fuse()
        .boxed()
}

struct Source {
    attempt: AttemptId,
    next_line: u64,
}

struct Reader {
    run: RemoteRun,
    selection: LogSelection,
    /// Those still to be read in this round.
    due: VecDeque<Source>,
    /// Those for the next round.
    later: VecDeque<Source>,
    /// The attempts that may still write.
    live: HashSet<AttemptId>,
    /// Each step's latest attempt at the beginning. The events tell of those again.
    launched_before: HashMap<String, u32>,
    /// Until the step or the run has ended, if it is followed.
    events: Option<BoxStream<'static, Result<Event>>>,
    is_behind: bool,
}

impl Reader {
    async fn begin(run: RemoteRun, selection: LogSelection) -> Result<Self> {
        let status = run.status().await?;
        let has_ended = match &selection.step {
            Some(name) => check_step(&run, &status, name, &selection).await?,
            None => status.state().is_final(),
        };
        let mut reader = Self {
            events: (selection.follow && !has_ended).then(|| run.events()),
            run,
            selection,
            due: VecDeque::new(),
            later: VecDeque::new(),
            live: HashSet::new(),
            launched_before: HashMap::new(),
            is_behind: false,
        };
        reader.add_launched(&status);
        if let Some(tail) = reader.selection.tail {
            for source in &mut reader.due {
                let end = reader
                    .run
                    .log_page(&source.attempt, PAST_ANY_LINE, 1)
                    .await?;
                source.next_line = end.total.saturating_sub(tail);
            }
        }
        Ok(reader)
    }

    fn add_launched(&mut self, status: &RunStatus) {
        let only_latest = self.selection.step.is_some() && self.selection.attempt.is_none();
        let mut wanted = Vec::new();
        for step in status.steps() {
            let latest = latest_launch(step);
            self.launched_before.insert(step.name().to_owned(), latest);
            for attempt in launched(step) {
                if !only_latest || attempt.number() == latest {
                    wanted.push((step.name(), attempt));
                }
            }
        }
        wanted.sort_by_key(|(_, attempt)| attempt.launched_at());
        for (step, attempt) in wanted {
            self.add(step, attempt.number(), attempt.finished_at().is_none());
        }
    }

    fn add(&mut self, step: &str, number: u32, is_live: bool) {
        if !self.selection.includes(step, number) {
            return;
        }
        let attempt = self.run.attempt(step, number);
        if is_live && self.events.is_some() {
            self.live.insert(attempt.clone());
        }
        self.due.push_back(Source {
            attempt,
            next_line: 0,
        });
    }

    async fn next_page(&mut self) -> Result<Option<(AttemptId, Vec<LogLine>)>> {
        loop {
            while let Some(mut source) = self.due.pop_front() {
                let attempt = source.attempt.clone();
                let page = self.run.log_page(&attempt, source.next_line, PAGE_LINES);
                let page = page.await?;
                let has_more = !page.lines.is_empty() && page.next < page.total;
                source.next_line = page.next;
                if self.live.contains(&attempt) {
                    // It takes turns, so that one busy step does not hide the others.
                    self.later.push_back(source);
                    self.is_behind |= has_more;
                } else if has_more {
                    self.due.push_front(source);
                }
                if !page.lines.is_empty() {
                    return Ok(Some((attempt, page.lines)));
                }
            }
            if self.events.is_none() {
                return Ok(None);
            }
            std::mem::swap(&mut self.due, &mut self.later);
            self.read_events().await?;
        }
    }

    /// Until the next round is due.
    async fn read_events(&mut self) -> Result<()> {
        let mut deadline = Instant::now();
        if !std::mem::take(&mut self.is_behind) {
            deadline += SHORTEST_PAUSE.max(PAUSE_EACH * self.live.len() as u32);
        }
        while let Some(events) = &mut self.events
            && let Ok(event) = timeout_at(deadline, events.try_next()).await
        {
            match event? {
                Some(event) => self.note(event.kind()),
                None => self.end(),
            }
        }
        Ok(())
    }

    fn note(&mut self, event: &EventKind) {
        let LogSelection {
            step: own,
            attempt: number,
            ..
        } = &self.selection;
        match event {
            EventKind::AttemptLaunched { step, attempt, .. }
                if self.launched_before.get(step) < Some(attempt) =>
            {
                self.add(step, *attempt, true)
            }
            EventKind::AttemptFinished { step, attempt, .. } => {
                self.live.remove(&self.run.attempt(step, *attempt));
                if own.as_ref() == Some(step) && *number == Some(*attempt) {
                    self.end();
                }
            }
            EventKind::StepFinished { step, .. } if own.as_ref() == Some(step) => self.end(),
            _ => {}
        }
    }

    fn end(&mut self) {
        self.events = None;
        self.live.clear();
    }
}

fn launched(step: &StepStatus) -> impl Iterator<Item = &AttemptStatus> {
    let attempts = step.attempts().iter();
    attempts.filter(|attempt| attempt.launched_at().is_some())
}

fn latest_launch(step: &StepStatus) -> u32 {
    launched(step).last().map_or(0, AttemptStatus::number)
}

/// Refuses a step or an attempt that does not exist, and says whether the step has ended.
async fn check_step(
    run: &RemoteRun,
    status: &RunStatus,
    name: &str,
    selection: &LogSelection,
) -> Result<bool> {
    let has_ended = match status.step(name) {
        Some(step) => step.state().is_final(),
        // The server words the refusal.
        None => run.step(name).await.map(|_| false)?,
    };
    let own = |step: &&StepStatus| step.name() == name || step.instance_of() == Some(name);
    let steps = status.steps().iter().filter(own);
    let count = steps.map(latest_launch).max().unwrap_or(0);
    match selection.attempt {
        Some(number) if number > count && (has_ended || !selection.follow) => {
            Err(Failure::not_found(format!(
                "the step {name:?} has no attempt {number}; {count} were launched"
            )))
        }
        _ => Ok(has_ended),
    }
}
