//! Streams the logs of a run, of a step or of an attempt.

use std::collections::{HashMap, HashSet, VecDeque};

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::follower::OnOutage;
use super::log_page::line_count;
use super::{Follower, LogPage, stream_wrapper};
use crate::run::{AttemptNumber, Named, NodeId, Record, Then};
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
    node: NodeId,
    number: AttemptNumber,
    attempt: AttemptId,
    next_line: u64,
}

/// What the journal says of the attempts that a query selects.
#[derive(Default)]
struct Selection {
    query: LogQuery,
    sources: VecDeque<Source>,
    /// The sources that may still grow.
    live: HashSet<(NodeId, AttemptNumber)>,
    /// The latest attempt of each selected node, if the query names a step.
    latest: HashMap<NodeId, AttemptNumber>,
    step_is_for_each: bool,
    step_is_known: bool,
    ended: bool,
}

impl Selection {
    fn note(&mut self, run: &crate::RunId, record: Record) {
        match record {
            Record::Expanded { step, .. } => self.step_is_for_each |= self.is_the_step(&step),
            Record::Launched { step, number, .. }
                if self.query.step.is_some() && self.selects(&step) =>
            {
                self.step_is_known = true;
                self.latest.insert(step.node(), number);
            }
            Record::Logged { step, number }
                if self.selects(&step)
                    && self
                        .query
                        .attempt
                        .is_none_or(|wanted| wanted == number.get()) =>
            {
                self.live.insert((step.node(), number));
                self.sources.push_back(Source {
                    node: step.node(),
                    number,
                    attempt: AttemptId::new(run.clone(), step.name().clone(), number.get()),
                    next_line: 0,
                });
            }
            Record::Ended(ended) => {
                self.live.remove(&(ended.step.node(), ended.number));
                if matches!(ended.then, Then::State(_))
                    || self.query.attempt == Some(ended.number.get())
                {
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
            self.step_is_known = true;
            self.ended = true;
        }
    }

    fn is_the_step(&self, step: &Named) -> bool {
        self.query.step.as_deref() == Some(step.name())
    }

    fn selects(&self, node: &Named) -> bool {
        self.query.step.as_ref().is_none_or(|step| {
            let rest = node.name().strip_prefix(step);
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
        let (follow, on_outage) = (self.selection.query.follow, self.on_outage());
        loop {
            while self.turns < self.selection.sources.len()
                && let Some(mut source) = self.selection.sources.pop_front()
            {
                let read = || {
                    LogPage::read_lines(
                        &*self.follower.reader.store,
                        &source.attempt,
                        source.next_line,
                        usize::MAX,
                    )
                };
                let page = self.follower.call(on_outage, read).await?;
                let is_live = follow && self.selection.live.contains(&(source.node, source.number));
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

    fn on_outage(&self) -> OnOutage {
        if self.selection.query.follow {
            OnOutage::Wait
        } else {
            OnOutage::Fail
        }
    }

    async fn catch_up(&mut self) -> Result<(), Error> {
        loop {
            let (records, caught_up) = self.follower.read(self.on_outage()).await?;
            for record in records {
                self.selection.note(&self.follower.id, record);
            }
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
            sources.retain(|source| latest.get(&source.node) == Some(&source.number));
        }
        if let Some(tail) = query.tail {
            for source in sources {
                source.next_line = line_count(&*self.follower.reader.store, &source.attempt)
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
            self.follower.reader.step(&self.follower.id, step).await?;
        }
        let count = latest.values().max().map_or(0, |number| number.get());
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
