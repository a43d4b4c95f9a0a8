//! Batches of records as params.
//!
//! A batch is a JSON list, and its opaque bytes lie end to end in a blob beside it. So a batch of any
//! size is one prepared statement, and one trip to the database.

use datatask_core::store::{Lease, NewRun, RunProgress, RunWrite, Tick, ValueWrite};
use datatask_core::{AttemptId, RunId};
use serde::Serialize;

use super::columns::{Param, escape, index_key, int, label_key};

/// The start, counted from 1, and length of some bytes in a [`Blob`].
type Span = (usize, usize);

/// About the most that SQLite takes in a value, and PostgreSQL in a message.
const MAX_WRITE_BYTES: usize = 1_000_000_000;

/// Refuses a write that is too large. PostgreSQL would only hang up, which looks like an outage.
pub(crate) fn check_size(bytes: usize) -> sqlx::Result<()> {
    if bytes > MAX_WRITE_BYTES {
        let why = format!("it has {bytes} bytes, and the limit is {MAX_WRITE_BYTES}");
        return Err(sqlx::Error::Encode(why.into()));
    }
    Ok(())
}

struct Blob(Vec<u8>);

impl Blob {
    fn with_capacity(bytes: usize) -> sqlx::Result<Self> {
        check_size(bytes)?;
        let mut blob = Vec::with_capacity(bytes + 1);
        // To SQLite, any part of an empty blob is NULL.
        blob.push(0);
        Ok(Self(blob))
    }

    fn push(&mut self, bytes: &[u8]) -> Span {
        let start = self.0.len() + 1;
        self.0.extend_from_slice(bytes);
        (start, bytes.len())
    }
}

pub(super) fn json(value: &impl Serialize) -> sqlx::Result<String> {
    serde_json::to_string(value).map_err(|cause| sqlx::Error::Encode(cause.into()))
}

#[derive(Serialize)]
struct Progress {
    state: &'static str,
    open: bool,
    started_at: Option<i64>,
    finished_at: Option<i64>,
}

impl From<&RunProgress> for Progress {
    fn from(progress: &RunProgress) -> Self {
        Self {
            state: progress.state.as_str(),
            open: progress.open,
            started_at: progress.started_at.map(|time| time.timestamp_micros()),
            finished_at: progress.finished_at.map(|time| time.timestamp_micros()),
        }
    }
}

#[derive(Serialize)]
struct Run<'a> {
    id: &'a RunId,
    #[serde(flatten)]
    progress: Progress,
    created_at: i64,
    scheduled_time: i64,
    request_key: Option<String>,
    target_key: String,
    target: String,
    labels: String,
    label_keys: Vec<String>,
    header: Span,
    entry: Span,
    plan: Span,
}

/// A child has no key, so the column names its parent, for pruning to read.
fn request_key(run: &NewRun) -> Option<String> {
    let of_child = |parent| format!("parent:{parent}:{}", run.record.id);
    run.key
        .as_deref()
        .map(index_key)
        .or_else(|| run.parent.as_ref().map(of_child))
}

/// The runs, their headers and entries, and their plans.
pub(super) fn new_runs<'a>(
    runs: impl Iterator<Item = &'a NewRun> + Clone,
) -> sqlx::Result<[Param; 3]> {
    let small_bytes = |run: &NewRun| run.record.header.len() + run.entry.len();
    let mut small = Blob::with_capacity(runs.clone().map(small_bytes).sum())?;
    let mut plans = Blob::with_capacity(runs.clone().map(|run| run.plan.len()).sum())?;
    let mut list = Vec::new();
    for run in runs {
        let record = &run.record;
        list.push(Run {
            id: &record.id,
            progress: (&run.progress).into(),
            created_at: record.created_at.timestamp_micros(),
            scheduled_time: record.scheduled_time.timestamp_micros(),
            request_key: request_key(run),
            target_key: index_key(&record.target),
            target: escape(&record.target),
            labels: json(&record.labels)?,
            label_keys: record.labels.iter().map(label_key).collect(),
            header: small.push(&record.header),
            entry: small.push(&run.entry),
            plan: plans.push(&run.plan),
        });
    }
    let list = json(&list)?.into();
    Ok([list, Param::Bytes(small.0), Param::Bytes(plans.0)])
}

#[derive(Serialize)]
struct Firing {
    schedule: String,
    version: i64,
    progress: Span,
    /// It depends on which runs of its target are active.
    guarded: bool,
}

/// The ticks, their progress, and the active runs that any of them knows of.
pub(super) fn ticks(ticks: &[Tick]) -> sqlx::Result<[Param; 3]> {
    let mut progress = Blob::with_capacity(ticks.iter().map(|tick| tick.progress.len()).sum())?;
    let list = Vec::from_iter(ticks.iter().map(|tick| Firing {
        schedule: escape(&tick.schedule),
        version: int(tick.version),
        progress: progress.push(&tick.progress),
        guarded: tick.active.is_some(),
    }));
    let known = Vec::from_iter(ticks.iter().flat_map(|tick| &tick.active).flatten());
    let (list, known) = (json(&list)?.into(), json(&known)?.into());
    Ok([list, Param::Bytes(progress.0), known])
}

#[derive(Serialize)]
struct Held<'a> {
    id: &'a RunId,
    epoch: i64,
}

impl<'a> From<&'a Lease> for Held<'a> {
    fn from(lease: &'a Lease) -> Self {
        Self {
            id: &lease.run,
            epoch: int(lease.epoch),
        }
    }
}

pub(super) fn leases(leases: &[Lease]) -> sqlx::Result<Param> {
    Ok(json(&leases.iter().map(Held::from).collect::<Vec<_>>())?.into())
}

/// A part of a write, with what decides whether the write is accepted.
#[derive(Serialize)]
struct Guarded<'a, T> {
    #[serde(flatten)]
    lease: Held<'a>,
    sequence: i64,
    #[serde(flatten)]
    change: T,
}

fn guarded<T>(write: &RunWrite, change: T) -> Guarded<'_, T> {
    Guarded {
        lease: (&write.lease).into(),
        sequence: int(write.sequence),
        change,
    }
}

#[derive(Serialize)]
struct Append {
    next_sequence: i64,
    entry: Option<Span>,
    #[serde(flatten)]
    progress: Option<Progress>,
}

/// The writes without their logs, and their entries.
pub(super) fn entries(writes: &[RunWrite]) -> sqlx::Result<[Param; 2]> {
    let all = writes.iter().flat_map(|write| &write.entry);
    let mut entries = Blob::with_capacity(all.map(Vec::len).sum())?;
    let mut list = Vec::new();
    for write in writes {
        let append = Append {
            next_sequence: int(write.sequence).saturating_add(write.entry.is_some().into()),
            entry: write.entry.as_deref().map(|entry| entries.push(entry)),
            progress: write.progress.as_ref().map(Progress::from),
        };
        list.push(guarded(write, append));
    }
    Ok([json(&list)?.into(), Param::Bytes(entries.0)])
}

#[derive(Serialize)]
struct Log {
    step_key: String,
    attempt: u32,
}

impl From<&AttemptId> for Log {
    fn from(attempt: &AttemptId) -> Self {
        Self {
            step_key: index_key(attempt.step()),
            attempt: attempt.number(),
        }
    }
}

#[derive(Serialize)]
struct Chunk {
    #[serde(flatten)]
    log: Log,
    first_line: i64,
    end_line: i64,
    byte_offset: i64,
    resume_cursor: Option<String>,
    data: Span,
}

#[derive(Serialize)]
struct Cut {
    #[serde(flatten)]
    log: Log,
    from_offset: i64,
    end_offset: i64,
}

/// The writes' chunks, the chunks' data, and the cuts.
pub(super) fn logs(writes: &[RunWrite]) -> sqlx::Result<[Param; 3]> {
    let all = writes.iter().flat_map(|write| &write.logs);
    let mut data = Blob::with_capacity(all.map(|chunk| chunk.data.len()).sum())?;
    let (mut chunks, mut cuts) = (Vec::new(), Vec::new());
    for write in writes {
        for chunk in &write.logs {
            let chunk = Chunk {
                log: (&chunk.attempt).into(),
                first_line: int(chunk.lines.start),
                end_line: int(chunk.lines.end),
                byte_offset: int(chunk.offset),
                resume_cursor: chunk.cursor.as_deref().map(escape),
                data: data.push(&chunk.data),
            };
            chunks.push(guarded(write, chunk));
        }
        for cut in &write.cuts {
            let cut = Cut {
                log: (&cut.attempt).into(),
                from_offset: int(cut.offsets.start),
                end_offset: int(cut.offsets.end),
            };
            cuts.push(guarded(write, cut));
        }
    }
    let (chunks, cuts) = (json(&chunks)?.into(), json(&cuts)?.into());
    Ok([chunks, Param::Bytes(data.0), cuts])
}

#[derive(Serialize)]
struct Value<'a> {
    key: &'a str,
    version: i64,
    data: Option<Span>,
}

/// The writes, and their data.
pub(super) fn values(writes: &[ValueWrite]) -> sqlx::Result<[Param; 2]> {
    let all = writes.iter().flat_map(|write| &write.data);
    let mut data = Blob::with_capacity(all.map(Vec::len).sum())?;
    let mut list = Vec::new();
    for write in writes {
        list.push(Value {
            key: &write.key,
            version: int(write.version),
            data: write.data.as_deref().map(|bytes| data.push(bytes)),
        });
    }
    Ok([json(&list)?.into(), Param::Bytes(data.0)])
}
