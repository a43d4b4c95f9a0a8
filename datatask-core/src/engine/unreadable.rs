//! Ends a run whose header, plan or journal is damaged.

use std::time::Duration;

use crate::run::{Halt, Record, Time};
use crate::store::{Lease, RunProgress, RunWrite, StoreErrorKind};
use crate::{Error, RunState, Store};

const PAGE: usize = 64;

/// How many entries may be missing from the end of a journal.
const MAX_MISSING: u64 = 1000;

/// The lease need only outlast the next write.
const TTL: Duration = Duration::from_secs(15);

/// Why a run can never be read here, or else the error itself, which may pass.
pub(super) fn reason(error: Error) -> Result<String, Error> {
    match (&error, error.store_kind()) {
        (Error::NotFound(_), _) | (_, Some(StoreErrorKind::Corrupt | StoreErrorKind::Newer)) => {
            Ok(error.to_string())
        }
        _ => Err(error),
    }
}

/// Closes the run that could not be loaded for `error`, and returns the warning that it stored.
pub(super) async fn end(
    store: &dyn Store,
    lease: &Lease,
    at: Time,
    state: RunState,
    error: Error,
) -> Result<String, Error> {
    let id = &lease.run;
    // It is whole, and a newer engine can still take it.
    if error.store_kind() == Some(StoreErrorKind::Newer) {
        return Err(error);
    }
    let warning = format!(
        "run {id} was abandoned unread ({}), so any of its containers, pods and processes may remain; remove them by hand",
        reason(error)?
    );
    let stored = store.run(id).await?.ok_or_else(|| Error::no_run(id))?;
    let mut progress = RunProgress {
        open: false,
        ..stored.progress
    };
    let message = warning.clone();
    let mut records = vec![Record::Warned { at, message }];
    if !progress.state.is_final() {
        let (halt, message) = (Halt::Force, "the run was abandoned".to_owned());
        records.push(Record::Halted { at, halt, message });
        records.push(Record::Finished { at, state });
        progress.state = state;
        progress.finished_at = Some(at.to_utc());
    }
    let mut write = RunWrite::new(lease.clone(), journal_length(store, lease).await?);
    write.entry = Some(Record::encode(&records));
    write.progress = Some(progress);
    if store.commit(&[write], TTL).await? != [true] {
        return Err(lost(lease));
    }
    Ok(warning)
}

/// Entries may be missing, so the length is the one that the store accepts an empty write at.
async fn journal_length(store: &dyn Store, lease: &Lease) -> Result<u64, Error> {
    let mut read = 0;
    loop {
        match store.journal(&lease.run, read, PAGE).await?.len() {
            0 => break,
            count => read += count as u64,
        }
    }
    for length in read..read + MAX_MISSING {
        let nothing = RunWrite::new(lease.clone(), length);
        if store.commit(&[nothing], TTL).await? == [true] {
            return Ok(length);
        }
    }
    Err(lost(lease))
}

fn lost(lease: &Lease) -> Error {
    Error::Conflict(format!("another engine has taken run {}", lease.run))
}
