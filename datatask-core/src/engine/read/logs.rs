//! Streams the logs of a run, of a step or of an attempt.

use std::collections::{HashMap, HashSet, VecDeque};

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::log_page::line_count;
use super::{Follower, LogPage, stream_wrapper};
use crate::run::{Named, Record, Then};
use crate::{AttemptId, Error, LogLine};

/// Which lines [`RunHandle::logs`](crate::RunHandle::logs) gives. By default, all that are stored
/// now, attempt after attempt.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LogQuery {
    step: Option<String>,
    attempt: Option<u32>,
    tail: Option<u64>,
    follow: bool,
}

impl LogQuery {
    /// Every attempt of every step.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only this step's latest attempt. A `for-each` step stands for all its instances.
    pub fn step(mut self, step: impl Into<String>) -> Self {
        self.step = Some(step.into());
        self
    }

    /// Only attempts of this number.
    pub fn attempt(mut self, number: u32) -> Self {
        self.attempt = Some(number);
        self
    }

    /// Of what each attempt has written so far, only the last `lines`.
    pub fn tail(mut self, lines: u64) -> Self {
        self.tail = Some(lines);
        self
    }

    /// Whether to go on with new lines and new attempts, until the step or the run has ended.
    pub fn follow(mut self, follow: bool) -> Self {
        self.follow = follow;
        self
    }
}

/// A stream of log lines, each with its attempt. An error is its last item.
#[must_use = "a stream does nothing until it is read"]
pub struct Logs(BoxStream<'static, Result<(AttemptId, LogLine), Error>>);

stream_wrapper!(Logs, (AttemptId, LogLine));

impl Logs {
    pub(in crate::engine) fn new(follower: Follower, query: LogQuery) -> Self {
        let reader = Reader {
            follower,
            selection: Selection {
                query,
                ..Selection::default()
            },
            begun: false,
            turns: 0,
            behind: false,
        };
        let pages = stream::try_unfold(reader, |mut reader| async move {
            let Some((attempt, lines)) = reader.next_page().await? else {
                return Ok::<_, Error>(None);
            };
            Ok(Some((
                stream::iter(lines).map(move |line| Ok((attempt.clone(), line))),
                reader,
            )))
        });
        Self(pages.try_flatten().fuse().boxed())
    }
}

struct Source {
    node: u32,
    attempt: AttemptId,
    next_line: u64,
}

/// What the journal says of the attempts that a query selects.
#[derive(Default)]
struct Selection {
    query: LogQuery,
    sources: VecDeque<Source>,
    /// The sources that may still grow.
    live: HashSet<(u32, u32)>,
    /// The latest attempt of each selected node, if the query names a step.
    latest: HashMap<u32, u32>,
    step_is_for_each: bool,
    step_is_known: bool,
    ended: bool,
}

impl Selection {
    fn note(&mut self, run: &crate::RunId, record: Record) {
        match record {
            Record::Expanded { step, .. } => self.step_is_for_each |= self.is_the_step(&step),
            Record::Launched { step, n, .. }
                if self.query.step.is_some() && self.selects(&step) =>
            {
                self.step_is_known = true;
                self.latest.insert(step.0, n);
            }
            Record::Logged { step, n }
                if self.selects(&step) && self.query.attempt.is_none_or(|wanted| wanted == n) =>
            {
                self.live.insert((step.0, n));
                self.sources.push_back(Source {
                    node: step.0,
                    attempt: AttemptId::new(run.clone(), step.1, n),
                    next_line: 0,
                });
            }
            Record::Ended(ended) => {
                self.live.remove(&(ended.step.0, ended.n));
                if matches!(ended.then, Then::State(_)) || self.query.attempt == Some(ended.n) {
                    self.note_end_of(&ended.step);
                }
            }
            Record::Settled { step, .. } | Record::Kept { step, .. } => self.note_end_of(&step),
            Record::Finished { .. } => self.ended = true,
            _ => {}
        }
    }

    fn note_end_of(&mut self, step: &Named) {
        if self.is_the_step(step) {
            (self.step_is_known, self.ended) = (true, true);
        }
    }

    fn is_the_step(&self, step: &Named) -> bool {
        self.query.step.as_deref() == Some(&*step.1)
    }

    fn selects(&self, Named(_, name): &Named) -> bool {
        self.query.step.as_ref().is_none_or(|step| {
            let rest = name.strip_prefix(step);
            rest.is_some_and(|rest| {
                rest.is_empty() || (self.step_is_for_each && rest.starts_with('['))
            })
        })
    }
}

struct Reader {
    follower: Follower,
    selection: Selection,
    begun: bool,
    /// How many sources have had their turn since the journal was last read.
    turns: usize,
    /// One of them had lines, and may have more.
    behind: bool,
}

impl Reader {
    async fn next_page(&mut self) -> Result<Option<(AttemptId, Vec<LogLine>)>, Error> {
        if !std::mem::replace(&mut self.begun, true) {
            self.begin().await?;
        }
        let follow = self.selection.query.follow;
        loop {
            while self.turns < self.selection.sources.len()
                && let Some(mut source) = self.selection.sources.pop_front()
            {
                let read = || {
                    LogPage::read_lines(
                        &*self.follower.shared.store,
                        &source.attempt,
                        source.next_line,
                        usize::MAX,
                    )
                };
                let page = if follow {
                    self.follower.patiently(read).await?
                } else {
                    read().await?
                };
                let is_live = follow
                    && self
                        .selection
                        .live
                        .contains(&(source.node, source.attempt.number()));
                let attempt = source.attempt.clone();
                source.next_line = page.next;
                if is_live {
                    // It takes turns, so that one busy step does not hide the others.
                    self.selection.sources.push_back(source);
                    self.turns += 1;
                    self.behind |= !page.lines.is_empty();
                } else if !page.lines.is_empty() {
                    self.selection.sources.push_front(source);
                }
                if !page.lines.is_empty() {
                    return Ok(Some((attempt, page.lines)));
                }
            }
            if !follow || self.selection.ended {
                return Ok(None);
            }
            if !std::mem::take(&mut self.behind) {
                self.follower.changed().await?;
            }
            self.turns = 0;
            self.catch_up().await?;
        }
    }

    async fn catch_up(&mut self) -> Result<(), Error> {
        loop {
            let (records, caught_up) = self.follower.read(self.selection.query.follow).await?;
            records
                .into_iter()
                .for_each(|record| self.selection.note(&self.follower.id, record));
            if caught_up {
                return Ok(());
            }
        }
    }

    async fn begin(&mut self) -> Result<(), Error> {
        self.catch_up().await?;
        self.check_query().await?;
        let Selection {
            query,
            sources,
            latest,
            ..
        } = &mut self.selection;
        if query.step.is_some() && query.attempt.is_none() {
            sources.retain(|source| latest.get(&source.node) == Some(&source.attempt.number()));
        }
        if let Some(tail) = query.tail {
            for source in sources {
                source.next_line = line_count(&*self.follower.shared.store, &source.attempt)
                    .await?
                    .saturating_sub(tail);
            }
        }
        Ok(())
    }

    async fn check_query(&self) -> Result<(), Error> {
        let Selection {
            query,
            latest,
            step_is_known,
            ended,
            ..
        } = &self.selection;
        let Some(step) = &query.step else {
            return Ok(());
        };
        if !step_is_known {
            let shared = &self.follower.shared;
            let model = shared.load(&self.follower.id).await?.model;
            if (0..model.size() as u32).all(|node| **model.name(node) != **step) {
                return Err(Error::NotFound(model.plan.no_such_step(step)));
            }
        }
        let count = latest.values().copied().max().unwrap_or(0);
        match query.attempt {
            Some(number) if number == 0 || (number > count && (*ended || !query.follow)) => {
                Err(Error::NotFound(format!(
                    "the step {step:?} has no attempt {number}; {count} were launched"
                )))
            }
            _ => Ok(()),
        }
    }
}
