//! Stores what runs have decided, and only then acts on it.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use backon::Retryable;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::run::Action;
use super::{Driver, Run, patient_backoff};
use crate::RunState;
use crate::engine::metrics;
use crate::engine::shared::{End, Shared};
use crate::run::{Record, Time};
use crate::store::{LogChunk, LogCut, RunWrite};

/// How long log lines and progress may wait for a commit.
const LAZY_DELAY: Duration = Duration::from_millis(25);

pub(super) type Commit = BoxFuture<'static, Vec<Part>>;

/// One run's part of a commit.
pub(super) struct Part {
    key: u64,
    actions: Vec<Action>,
    /// The run had ended and tried every release, as of this write.
    is_over: bool,
    closes: bool,
    finishes: bool,
    accepted: bool,
}

/// Waits for the commit in flight, for ever if there is none. Cancel safe.
pub(super) async fn finished(commit: &mut Option<Commit>) -> Vec<Part> {
    let parts = match commit {
        Some(commit) => commit.await,
        None => std::future::pending().await,
    };
    *commit = None;
    parts
}

impl Driver {
    pub(super) fn begin_commit(&mut self) -> Option<Commit> {
        if !std::mem::take(&mut self.urgent) || self.dirty.is_empty() {
            if !self.dirty.is_empty() {
                self.alarms.commit_within(LAZY_DELAY);
            }
            return None;
        }
        self.unsaved_log_bytes = 0;
        let mut writes = Vec::with_capacity(self.dirty.len());
        let mut parts = Vec::with_capacity(self.dirty.len());
        let mut log_room = Vec::new();
        for key in self.dirty.drain(..) {
            let Some(run) = self.runs.get_mut(&key) else {
                continue;
            };
            run.is_dirty = false;
            let was_final = run
                .progress
                .as_ref()
                .is_some_and(|progress| progress.state.is_final());
            let write = next_write(run, self.shared.settings.max_log_bytes);
            let is_idle =
                write.entry.is_none() && write.logs.is_empty() && run.unsaved.actions.is_empty();
            if is_idle && !run.is_over() {
                continue;
            }
            writes.push(write);
            log_room.extend(run.unsaved.log_room.take());
            parts.push(Part {
                key,
                actions: std::mem::take(&mut run.unsaved.actions),
                is_over: run.is_over(),
                closes: run.machine.model.is_closed(),
                finishes: !was_final && run.machine.model.state.is_final(),
                accepted: false,
            });
        }
        let shared = self.shared.clone();
        (!writes.is_empty()).then(|| {
            async move {
                let verdicts = store(&shared, &writes).await;
                parts
                    .iter_mut()
                    .zip(verdicts)
                    .for_each(|(part, accepted)| part.accepted = accepted);
                drop(log_room);
                parts
            }
            .boxed()
        })
    }

    pub(super) fn act_on(&mut self, parts: Vec<Part>) {
        for part in parts {
            match part.accepted {
                true => self.act_on_part(part),
                false => self.lose(part.key),
            }
        }
        self.shared.committed.notify_waiters();
    }

    fn act_on_part(&mut self, part: Part) {
        let Some(run) = self.runs.get_mut(&part.key) else {
            return;
        };
        run.held.queued.store(
            run.machine.model.state == RunState::Queued,
            Ordering::Relaxed,
        );
        run.held.commits.fetch_add(1, Ordering::Release);
        run.held.changed.notify_waiters();
        if part.finishes {
            let model = &run.machine.model;
            let since = model
                .started_at
                .unwrap_or_else(|| Time::from(run.held.record.created_at));
            metrics::run_finished(model.state, model.finished_at.unwrap_or(since).since(since));
            tracing::info!(run = %run.held.record.id, target = run.held.record.target, state = %model.state, "run ended");
            self.shared.queue_moved.notify_one();
        }
        if part.is_over && !part.closes {
            run.held.end(End::AskTheStore);
        }
        for action in part.actions {
            self.act(part.key, action);
        }
        if part.closes
            && let Some(run) = self.remove(part.key)
        {
            run.held.end(End::Closed(Arc::new(run.machine.model)));
        }
    }

    fn act(&mut self, key: u64, action: Action) {
        let Some(run) = self.runs.get_mut(&key) else {
            return;
        };
        match action {
            Action::Start(job) => {
                if let Some(live) = run.live.get_mut(&job.node()) {
                    live.task = Some(tokio::spawn(job.run()));
                }
            }
            Action::Stop(node, stop) => run
                .live
                .get(&node)
                .into_iter()
                .for_each(|live| live.context.request_stop(stop)),
            Action::Confirm(checkpoint, _storing) => checkpoint.confirm(),
            Action::Release(node) => self.release(key, node),
        }
    }
}

fn next_write(run: &mut Run, max_log_bytes: u64) -> RunWrite {
    let mut write = RunWrite::new(run.held.lease.clone(), run.sequence);
    let progress = run.machine.model.progress();
    if run.progress.as_ref() != Some(&progress) {
        write.progress = Some(progress.clone());
        run.progress = Some(progress);
    }
    if write.progress.is_some() || !run.machine.records.is_empty() {
        write.entry = Some(Record::encode(&run.machine.records));
        run.machine.records.clear();
        run.sequence += 1;
    }
    write.logs = std::mem::take(&mut run.unsaved.logs);
    write.cuts = cuts(&write.logs, max_log_bytes);
    write
}

/// Keeps the first and the last half of the cap, and always the last chunk, which has the cursor.
fn cuts(chunks: &[LogChunk], cap: u64) -> Vec<LogCut> {
    let end = |chunk: &LogChunk| chunk.offset + chunk.data.len() as u64;
    let mut seen = HashSet::new();
    let last_of_each = chunks
        .iter()
        .rev()
        .filter(|chunk| end(chunk) > cap && seen.insert(&chunk.attempt));
    let cut = |chunk: &LogChunk| {
        LogCut::new(
            chunk.attempt.clone(),
            cap / 2..chunk.offset.min(end(chunk) - cap / 2),
        )
    };
    last_of_each
        .map(cut)
        .filter(|cut| !cut.offsets.is_empty())
        .collect()
}

/// Repeats the commit until the store answers. Nothing else can be done for these runs meanwhile.
async fn store(shared: &Shared, writes: &[RunWrite]) -> Vec<bool> {
    let commit = || shared.store.commit(writes, shared.settings.lease);
    let mut result = commit().await;
    loop {
        match result {
            Ok(verdicts) => return verdicts,
            Err(error) => {
                tracing::warn!(%error, "the store is away; launches are paused until it is back")
            }
        }
        result = Box::pin(commit.retry(patient_backoff())).await;
        tracing::info!("the store is back");
    }
}
