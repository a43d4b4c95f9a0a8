//! Reads the events of all a store's runs, from a cursor on.

use std::collections::VecDeque;
use std::sync::Arc;

use memchr::memmem;

use super::RunReader;

use super::page_size::PageSize;
use crate::engine::lifecycle::Phase;
use crate::format::Unreadable;
use crate::run::{Header, Record, Time};
use crate::store::{FeedEntry, FeedPage, StoreError};
use crate::{Error, Event, EventCursor, Store};

pub(in crate::engine) struct Feed {
    reader: Arc<RunReader>,
    /// Just after the last entry that was decoded.
    cursor: EventCursor,
    /// Pruning up to this position has been reported. `None` until a reader from the start has begun.
    known_pruned: Option<u64>,
    page_size: PageSize,
    /// Unless it is empty, an entry with none of these is passed over.
    needles: &'static [&'static str],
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
            needles: &[],
            entries: VecDeque::new(),
            events: VecDeque::new(),
        }
    }

    /// One that passes over most entries in which no run ends, without decoding them.
    pub fn of_run_ends(reader: Arc<RunReader>, cursor: EventCursor) -> Self {
        Self::of(&["\"finished\""], reader, cursor)
    }

    /// The same for other kinds of record, which are named as they are stored.
    pub fn of(
        needles: &'static [&'static str],
        reader: Arc<RunReader>,
        cursor: EventCursor,
    ) -> Self {
        Self {
            needles,
            ..Self::new(reader, cursor)
        }
    }

    /// When the first event after `cursor` happened.
    pub async fn time_after(
        store: &dyn Store,
        cursor: EventCursor,
    ) -> Result<Option<Time>, StoreError> {
        // Any number of entries in a row may hold no event, such as those of a clean-up.
        let mut after = cursor.entry;
        loop {
            let page = store.feed(after, 16).await?;
            let mut events = page.entries.iter().flat_map(|it| {
                Event::from_records(&it.run, Record::decode(&it.entry).unwrap_or_default())
            });
            if let Some(event) = events.next() {
                return Ok(Some(event.time().into()));
            }
            match page.entries.last() {
                Some(last) => after = last.position,
                None => return Ok(None),
            }
        }
    }

    /// For a reader that was there from the start, and so has missed whatever was pruned since.
    pub fn report_all_pruning(&mut self) {
        self.known_pruned = Some(self.cursor.entry);
    }

    /// Just after all that it has read. Events that it has not handed over yet lie before that.
    pub fn cursor(&self) -> EventCursor {
        self.cursor
    }

    pub async fn next(&mut self) -> Result<Event, Error> {
        let reader = self.reader.clone();
        loop {
            let committed = reader.registry.next_commit();
            if let Some(event) = self.try_next().await? {
                return Ok(event);
            }
            reader.lifecycle.refuse_from(Phase::Stopped)?;
            reader.pause_for_events(committed).await;
        }
    }

    /// `None` if the store has no more for now.
    pub async fn try_next(&mut self) -> Result<Option<Event>, Error> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Ok(Some(event));
            }
            if let Some(entry) = self.entries.pop_front() {
                self.decode(entry).await?;
                continue;
            }
            // A store in memory answers at once, and a long feed would hold the thread.
            tokio::task::consume_budget().await;
            self.read_page().await?;
            if self.entries.is_empty() {
                return Ok(None);
            }
        }
    }

    async fn read_page(&mut self) -> Result<(), Error> {
        let reader = &self.reader;
        let (after, limit) = (self.cursor.entry, self.page_size.get());
        let read = || async { Ok(reader.store.feed(after, limit).await?) };
        let page = reader.retry_unavailable(read).await?;
        self.check_cursor(&page)?;
        self.page_size
            .note(page.entries.iter().map(|it| it.entry.len()));
        self.entries = page.entries.into();
        // Or a reader that goes on from this cursor would be told of the same pruning again.
        if self.entries.is_empty() {
            self.cursor = self
                .cursor
                .max(EventCursor::after_entry(page.pruned_through));
        }
        let known_pruned = self.known_pruned.replace(page.pruned_through);
        if known_pruned.is_some_and(|known| page.pruned_through > known.max(after)) {
            return Err(Error::Lagged);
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
        let cursor = std::mem::replace(&mut self.cursor, after);
        let lacks = |text: &&str| memmem::find(&entry.entry, text.as_bytes()).is_none();
        if !self.needles.is_empty() && self.needles.iter().all(lacks) {
            return Ok(());
        }
        let records = match Record::decode(&entry.entry) {
            Ok(records) => records,
            Err(error) => return Err(self.unreadable(&entry, after, error).await),
        };
        let events = Event::from_records(&entry.run, records);
        let count = events.len();
        // A cursor may point into the entry that follows it.
        let already_read = if cursor.entry == before {
            cursor.events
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
