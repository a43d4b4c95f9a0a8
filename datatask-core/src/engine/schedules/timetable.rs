//! Wakes for the schedules that are due.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures_util::{StreamExt, stream};
use tokio::time::timeout;

use super::stored::Stored;
use super::unless_it_panics;
use crate::Error;
use crate::engine::shared::Shared;

/// The wall clock is read at least this often, since it can jump and the machine can sleep.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// Schedules that are fired at once.
const CONCURRENCY: usize = 8;

#[derive(Default)]
struct Timetable {
    revision: Option<u64>,
    entries: HashMap<String, Entry>,
    earliest: Option<DateTime<Utc>>,
    last_now: DateTime<Utc>,
}

#[derive(Clone, Copy)]
struct Entry {
    version: u64,
    due: Option<DateTime<Utc>>,
}

impl Shared {
    pub(in crate::engine) async fn keep_firing(self: Arc<Self>) {
        let (since, mut timetable, mut is_failing) =
            (self.now().to_utc(), Timetable::default(), false);
        loop {
            let result = timetable.turn(&self, since).await;
            if let (Err(error), false) = (&result, is_failing) {
                tracing::warn!(%error, "cannot fire schedules; trying again every second");
            }
            is_failing = result.is_err();
            let next = timetable.earliest.filter(|_| !is_failing);
            let pause = next.map_or(LONGEST_SLEEP, |next| {
                (next - self.now().to_utc()).to_std().unwrap_or_default()
            });
            let _ = timeout(
                pause.clamp(Duration::from_millis(1), LONGEST_SLEEP),
                self.schedules_edited.notified(),
            )
            .await;
        }
    }
}

impl Timetable {
    async fn turn(&mut self, shared: &Arc<Shared>, since: DateTime<Utc>) -> Result<(), Error> {
        let now = shared.now().to_utc();
        if now < std::mem::replace(&mut self.last_now, now) {
            *self = Self {
                last_now: now,
                ..Self::default()
            };
        }
        let revision = Some(shared.store.schedules_revision().await?);
        if revision != self.revision {
            self.reload(shared, now).await?;
            self.revision = revision;
        }
        if self.earliest.is_none_or(|earliest| earliest > now) {
            return Ok(());
        }
        let is_due = |(_, entry): &(&String, &Entry)| entry.due.is_some_and(|due| due <= now);
        let due: Vec<String> = self
            .entries
            .iter()
            .filter(is_due)
            .map(|(id, _)| id.clone())
            .collect();
        let fire =
            |id: String| async move { (unless_it_panics(shared.fire(&id, now, since)).await, id) };
        let mut results = stream::iter(due).map(fire).buffer_unordered(CONCURRENCY);
        let mut failure = Ok(());
        while let Some((result, id)) = results.next().await {
            match (result, self.entries.get_mut(&id)) {
                (Ok(next), Some(entry)) => entry.due = next,
                (result, _) => failure = failure.and(result.map(drop)),
            }
        }
        self.find_earliest();
        failure
    }

    async fn reload(&mut self, shared: &Shared, now: DateTime<Utc>) -> Result<(), Error> {
        let records = shared.store.schedules().await?;
        let known = std::mem::take(&mut self.entries);
        for record in records {
            let (id, version) = (record.id.clone(), record.version);
            let entry = known
                .get(&id)
                .copied()
                .filter(|entry| entry.version == version)
                .unwrap_or_else(|| {
                    let stored = Stored::decode(record)
                        .inspect_err(|error| tracing::warn!(%error, "ignoring a schedule"));
                    let active = stored.ok().filter(|stored| !stored.spec.paused);
                    Entry {
                        version,
                        due: active
                            .and_then(|stored| stored.progress.next(&stored.spec.schedule, now)),
                    }
                });
            self.entries.insert(id, entry);
            tokio::task::consume_budget().await;
        }
        self.find_earliest();
        Ok(())
    }

    fn find_earliest(&mut self) {
        self.earliest = self.entries.values().filter_map(|entry| entry.due).min();
    }
}
