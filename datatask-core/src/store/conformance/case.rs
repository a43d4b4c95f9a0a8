//! The store under one check, and records to feed it.

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::{Checked, Handles};
use crate::store::{
    Lease, LogChunk, NewRun, RunProgress, RunQuery, RunRecord, RunWrite, ScheduleRecord, Store,
    StoreError, StoredRun, StoredValue, Tick, ValueWrite,
};
use crate::{AttemptId, RunId, RunState};

/// A lease that outlasts any check.
pub(super) const LONG: Duration = Duration::from_secs(3600);
/// A lease that has run out at once.
pub(super) const ZERO: Duration = Duration::ZERO;

/// Texts that a careless store would cut, confuse, or read as a pattern or a query.
pub(super) fn awkward_texts() -> Vec<String> {
    let short = [
        "",
        "a",
        "A",
        "a ",
        "a\0",
        "a\0b",
        "a\x01\x01",
        "\\u0000",
        "%",
        "_",
        "1",
        "01",
        "null",
        "'; --",
        "\"}]",
        "é",
        "e\u{301}",
        "日本🦀",
        "a\r\nb",
    ];
    short.map(String::from).into()
}

/// Text that does not compress.
pub(super) fn noise(length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    (0..length).map(|_| random.alphanumeric()).collect()
}

pub(super) fn every_byte(length: usize) -> Vec<u8> {
    (0..=u8::MAX).cycle().take(length).collect()
}

pub(super) fn id(text: &str) -> RunId {
    text.parse().unwrap_or_else(|error| panic!("{error}"))
}

/// A time in the past, so that no store can mistake it for its own clock.
pub(super) fn time(seconds: i64) -> DateTime<Utc> {
    DateTime::UNIX_EPOCH + TimeDelta::seconds(1_000_000_000 + seconds)
}

/// A running run of the target `job`, whose first entry is its id.
pub(super) fn new_run(run: &str) -> NewRun {
    let record = RunRecord::new(id(run), "job", time(0));
    let mut new = NewRun::new(record, RunProgress::new(RunState::Running));
    new.entry = run.into();
    new
}

pub(super) fn keyed(run: &str, key: &str) -> NewRun {
    let mut new = new_run(run);
    new.key = Some(key.into());
    new
}

pub(super) fn lease(run: &str, epoch: u64) -> Lease {
    Lease::new(id(run), epoch)
}

/// A write at epoch 1 that changes nothing.
pub(super) fn write(run: &str, sequence: u64) -> RunWrite {
    RunWrite::new(lease(run, 1), sequence)
}

pub(super) fn append(run: &str, sequence: u64, entry: &str) -> RunWrite {
    let mut write = write(run, sequence);
    write.entry = Some(entry.into());
    write
}

/// A write that makes the run succeed at `time(finished)`, and leaves it open or closes it.
pub(super) fn end(run: &str, sequence: u64, finished: i64, open: bool) -> RunWrite {
    let mut progress = RunProgress::new(RunState::Succeeded);
    progress.finished_at = Some(time(finished));
    progress.open = open;
    let mut write = append(run, sequence, "end");
    write.progress = Some(progress);
    write
}

pub(super) fn attempt(run: &str) -> AttemptId {
    AttemptId::new(id(run), "step", 1)
}

/// A chunk of a log in which every line takes ten bytes.
pub(super) fn chunk(attempt: &AttemptId, lines: Range<u64>) -> LogChunk {
    let data: String = lines.clone().map(|line| format!("{line:9}\n")).collect();
    let offset = lines.start * 10;
    LogChunk::new(attempt.clone(), lines, offset, data.into())
}

pub(super) fn put_value(key: &str, version: u64, data: &str) -> ValueWrite {
    ValueWrite::new(key, version, Some(data.into()))
}

pub(super) fn delete_value(key: &str, version: u64) -> ValueWrite {
    ValueWrite::new(key, version, None)
}

pub(super) fn ids(runs: &[StoredRun]) -> Vec<String> {
    runs.iter().map(|run| run.record.id.to_string()).collect()
}

#[track_caller]
pub(super) fn found<T>(value: Option<T>) -> T {
    let Some(value) = value else {
        panic!("what was stored cannot be found");
    };
    value
}

/// Derefs to the store's first handle.
pub(super) struct Case(Handles);

impl Deref for Case {
    type Target = dyn Store;

    fn deref(&self) -> &dyn Store {
        &*self.0[0]
    }
}

impl Case {
    pub fn new(handles: Handles) -> Self {
        assert!(!handles.is_empty(), "the suite was given no store");
        Self(handles)
    }

    /// Runs `count` tasks at once, spread over the handles, and gives their results in order.
    pub async fn race<T, F>(
        &self,
        count: usize,
        task: impl Fn(usize, Arc<dyn Store>) -> F,
    ) -> Result<Vec<T>, StoreError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, StoreError>> + Send + 'static,
    {
        let handles = self.0.iter().cycle().take(count).enumerate();
        let spawn = |(number, store)| tokio::spawn(task(number, Arc::clone(store)));
        let tasks: Vec<_> = handles.map(spawn).collect();
        let mut results = Vec::new();
        for task in tasks {
            let joined = task.await;
            results.push(joined.unwrap_or_else(|it| std::panic::resume_unwind(it.into_panic()))?);
        }
        Ok(results)
    }

    /// Creates runs with long leases.
    pub async fn create(&self, runs: &[&str]) -> Checked {
        for run in runs {
            assert_eq!(self.create_run(&new_run(run), LONG).await?, id(run));
        }
        Ok(())
    }

    pub async fn accepts(&self, write: RunWrite) -> Result<bool, StoreError> {
        let verdicts = self.commit(&[write], LONG).await?;
        assert_eq!(verdicts.len(), 1, "one verdict for each write");
        Ok(verdicts[0])
    }

    pub async fn apply(&self, write: RunWrite) -> Checked {
        assert!(self.accepts(write).await?, "a valid write was refused");
        Ok(())
    }

    pub async fn get(&self, run: &str) -> Result<StoredRun, StoreError> {
        Ok(found(self.run(&id(run)).await?))
    }

    pub async fn list(&self, query: RunQuery) -> Result<Vec<String>, StoreError> {
        Ok(ids(&self.runs(&query).await?))
    }

    pub async fn entries(&self, run: &str) -> Result<Vec<String>, StoreError> {
        let entries = self.journal(&id(run), 0, usize::MAX).await?;
        let text = |entry: &Vec<u8>| String::from_utf8_lossy(entry).into_owned();
        Ok(entries.iter().map(text).collect())
    }

    pub async fn whole_log(&self, attempt: &AttemptId) -> Result<Vec<LogChunk>, StoreError> {
        self.logs(attempt, 0, usize::MAX).await
    }

    /// Stores a schedule of the target `job`, and gives it as stored.
    pub async fn add_schedule(&self, id: &str) -> Result<ScheduleRecord, StoreError> {
        assert!(self.put_schedule(&ScheduleRecord::new(id, "job")).await?);
        Ok(found(self.schedule(id).await?))
    }

    /// A tick of the schedule as it now is, which stores the progress `fired`.
    pub async fn tick(&self, schedule: &str) -> Result<Tick, StoreError> {
        let version = found(self.schedule(schedule).await?).version;
        Ok(Tick::new(schedule, version, "fired".into()))
    }

    /// Makes writes that must be accepted, and gives their version.
    pub async fn apply_values(&self, writes: &[ValueWrite]) -> Result<u64, StoreError> {
        let Some(version) = self.write_values(writes).await? else {
            panic!("a valid write of values was refused");
        };
        assert!(version > 0, "version 0 means that there is no value");
        Ok(version)
    }

    /// The values of these keys, ordered by key.
    pub async fn get_values(&self, keys: &[&str]) -> Result<Vec<StoredValue>, StoreError> {
        let keys: Vec<_> = keys.iter().copied().map(String::from).collect();
        let mut values = self.values(&keys).await?;
        values.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(values)
    }
}
