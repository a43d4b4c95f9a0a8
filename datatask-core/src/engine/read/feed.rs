//! Reads the events of all a store's runs, from a cursor on.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::time::{sleep, timeout};

use super::RunReader;
use super::follower::{GATHER, POLL};
use super::page_size::PageSize;
use crate::engine::lifecycle::Phase;
use crate::format::Unreadable;
use crate::run::{Header, Record};
use crate::store::{FeedEntry, FeedPage};
use crate::{Error, Event, EventCursor};

pub(super) struct Feed {
    reader: Arc<RunReader>,
    /// Just after the last entry that was decoded.
    cursor: EventCursor,
    /// Pruning up to this position has been reported. `None` until a reader from the start has begun.
    known_pruned: Option<u64>,
    page_size: PageSize,
    entries: VecDeque<FeedEntry>,
    events: VecDeque<Event>,
}

impl Feed {
    pub fn new(reader: Arc<RunReader>, cursor: EventCursor) -> Self {
        Self {
            reader,
            cursor,
            known_pruned: (cursor != EventCursor::START).then_some(cursor.entry),
            page_size: PageSize::new(),
            entries: VecDeque::new(),
            events: VecDeque::new(),
        }
    }

    pub async fn next(&mut self) -> Result<Event, Error> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Ok(event);
            }
            match self.entries.pop_front() {
                Some(entry) => self.decode(entry).await?,
                None => self.read_page().await?,
            }
        }
    }

    /// Waits a while if there is nothing new.
    async fn read_page(&mut self) -> Result<(), Error> {
        let reader = self.reader.clone();
        let committed = reader.registry.next_commit();
        let (after, limit) = (self.cursor.entry, self.page_size.get());
        let read = || async { Ok(reader.store.feed(after, limit).await?) };
        let page = reader.retry_unavailable(read).await?;
        self.check_cursor(&page)?;
        self.page_size
            .note(page.entries.iter().map(|it| it.entry.len()));
        self.entries = page.entries.into();
        let known_pruned = self.known_pruned.replace(page.pruned_through);
        if known_pruned.is_some_and(|known| page.pruned_through > known.max(after)) {
            return Err(Error::Lagged);
        }
        if self.entries.is_empty() {
            reader.lifecycle.refuse_from(Phase::Stopped)?;
            // Other engines' commits are not announced.
            let _ = timeout(POLL, committed).await;
            sleep(GATHER).await;
        }
        Ok(())
    }

    fn check_cursor(&self, page: &FeedPage) -> Result<(), Error> {
        let last_read = self
            .cursor
            .entry
            .saturating_add((self.cursor.events > 0).into());
        if last_read <= page.head {
            return Ok(());
        }
        Err(Error::Conflict(format!(
            "the cursor {} is ahead of the store, whose events end at {}: the store was replaced or restored, or the cursor is another store's; go on from there, or from {}",
            self.cursor,
            EventCursor::after_entry(page.head),
            EventCursor::START,
        )))
    }

    async fn decode(&mut self, entry: FeedEntry) -> Result<(), Error> {
        let before = entry.position.saturating_sub(1);
        let after = EventCursor::after_entry(entry.position);
        let records = match Record::decode(&entry.entry) {
            Ok(records) => records,
            Err(error) => return Err(self.unreadable(&entry, after, error).await),
        };
        let events = Event::from_records(&entry.run, records);
        let count = events.len();
        // A cursor may point into the entry that follows it.
        let already_read = if self.cursor.entry == before {
            self.cursor.events
        } else {
            0
        };
        for (read, mut event) in (1..).zip(events).skip(already_read) {
            let within = EventCursor {
                entry: before,
                events: read,
            };
            event.cursor = Some(if read == count { after } else { within });
            self.events.push_back(event);
        }
        self.cursor = after;
        Ok(())
    }

    async fn unreadable(&self, entry: &FeedEntry, after: EventCursor, error: Unreadable) -> Error {
        let what = format!(
            "an event of run {} (to pass over it, go on from the cursor {after})",
            entry.run
        );
        let run = self.reader.stored_run(&entry.run).await.ok();
        let header = run.map(|run| Header::decode(&run.record));
        match (header, error) {
            (Some(Err(Unreadable::Newer(_))), _) | (_, Unreadable::Newer(_)) => {
                Unreadable::Newer(what)
            }
            (_, Unreadable::Damaged { cause, .. }) => Unreadable::Damaged { what, cause },
        }
        .into()
    }
}
