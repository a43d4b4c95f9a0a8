//! Events and log lines come in two streams. This puts a step's lines between its start and end.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use datatask_core::{AttemptId, Event, EventKind};

use crate::failure::Result;
use crate::session::Run;

/// How many attempts' logs are measured at a time, which bounds the cost to a run of quick steps.
const MEASURES_AT_ONCE: usize = 8;

/// Past that bound, how long an attempt's end waits for lines that it may not have.
const MAX_WAIT: Duration = Duration::from_millis(500);

/// Events that have been read, but not yet shown.
#[derive(Default)]
pub struct HeldEvents {
    queue: VecDeque<(Instant, Event)>,
    taken: usize,
    /// Each step's latest attempt, with the count of events up to its launch.
    launches: HashMap<String, (u32, usize)>,
    /// The attempt and the number of each step's last line that was shown.
    shown: HashMap<String, (u32, u64)>,
}

impl HeldEvents {
    pub fn extend(&mut self, events: Vec<Result<Event>>) -> Result<()> {
        let now = Instant::now();
        for event in events {
            let event = event?;
            if let EventKind::AttemptLaunched { step, attempt, .. } = event.kind() {
                let count = self.taken + self.queue.len() + 1;
                self.launches.insert(step.clone(), (*attempt, count));
            }
            self.queue.push_back((now, event));
        }
        Ok(())
    }

    pub fn has_seen_launch(&self, attempt: &AttemptId) -> bool {
        let latest = self.launches.get(attempt.step());
        latest.is_some_and(|(number, _)| *number >= attempt.number())
    }

    pub fn note_shown(&mut self, attempt: &AttemptId, line: u64) {
        self.shown
            .insert(attempt.step().to_owned(), (attempt.number(), line));
    }

    /// What came before the launch of `attempt`, and the launch.
    pub fn take_until_launch(&mut self, attempt: &AttemptId) -> impl Iterator<Item = Event> {
        let is_launch = |(_, event): &(Instant, Event)| {
            matches!(event.kind(), EventKind::AttemptLaunched { step, attempt: number, .. }
                if step == attempt.step() && *number == attempt.number())
        };
        let (_, latest) = self
            .launches
            .get(attempt.step())
            .copied()
            .unwrap_or_default();
        let mut candidates = self.queue.iter().take(latest.saturating_sub(self.taken));
        let count = candidates.position(is_launch).map_or(0, |index| index + 1);
        self.take(count)
    }

    /// Up to the first end of an attempt whose lines are still on their way.
    pub async fn take_settled(&mut self, run: &Run) -> impl Iterator<Item = Event> + use<'_> {
        let mut count = 0;
        let mut measures = 0;
        for (read, event) in &self.queue {
            if let EventKind::AttemptFinished { step, attempt, .. } = event.kind() {
                measures += 1;
                let is_settled = if measures <= MEASURES_AT_ONCE {
                    self.is_all_shown(run, step, *attempt).await
                } else {
                    read.elapsed() >= MAX_WAIT
                };
                if !is_settled {
                    break;
                }
            }
            count += 1;
        }
        self.take(count)
    }

    /// False while the store is unavailable.
    async fn is_all_shown(&self, run: &Run, step: &str, attempt: u32) -> bool {
        let length = run.log_length(step, attempt).await;
        length.is_ok_and(|length| {
            let last = length.checked_sub(1).map(|line| (attempt, line));
            self.shown.get(step).copied() >= last
        })
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Event> {
        self.take(self.queue.len())
    }

    fn take(&mut self, count: usize) -> impl Iterator<Item = Event> + use<'_> {
        self.taken += count;
        self.queue.drain(..count).map(|(_, event)| event)
    }
}
