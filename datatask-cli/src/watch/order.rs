//! Events and log lines come in two streams. This puts a step's lines between its start and end.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use datatask_core::{AttemptId, Error, Event, EventKind};

/// How long an attempt's end waits for more of its lines.
const PATIENCE: Duration = Duration::from_millis(150);

/// Events that have been read, but not yet shown.
#[derive(Default)]
pub struct HeldEvents {
    queue: VecDeque<(Instant, Event)>,
    taken: usize,
    /// Each step's latest attempt, with the count of events up to its launch.
    launches: HashMap<String, (u32, usize)>,
    last_lines: HashMap<String, Instant>,
}

impl HeldEvents {
    pub fn extend(&mut self, events: Vec<Result<Event, Error>>) -> Result<(), Error> {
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

    pub fn note_line_of(&mut self, attempt: &AttemptId) {
        self.last_lines
            .insert(attempt.step().to_owned(), Instant::now());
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

    /// Up to the first end of an attempt whose lines may still be on their way.
    pub fn take_settled(&mut self) -> impl Iterator<Item = Event> {
        self.last_lines.retain(|_, time| time.elapsed() < PATIENCE);
        let is_settled = |(read, event): &&(Instant, Event)| match event.kind() {
            EventKind::AttemptFinished { step, .. } => {
                read.elapsed() >= PATIENCE && !self.last_lines.contains_key(step)
            }
            _ => true,
        };
        self.take(self.queue.iter().take_while(is_settled).count())
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Event> {
        self.take(self.queue.len())
    }

    fn take(&mut self, count: usize) -> impl Iterator<Item = Event> + use<'_> {
        self.taken += count;
        self.queue.drain(..count).map(|(_, event)| event)
    }
}
