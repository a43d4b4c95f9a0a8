//! What goes in a run's next write beside its records, and what waits for that write.

use std::collections::HashSet;

use tokio::sync::oneshot;

use super::attempt::AttemptTask;
use crate::Stop;
use crate::engine::inbox::LogRoom;
use crate::executor::Checkpoint;
use crate::run::NodeId;
use crate::store::{LogChunk, LogCut};

/// Consecutive batches of a log are stored together up to this size.
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Unsaved {
    pub logs: Vec<LogChunk>,
    pub log_room: Option<LogRoom>,
    pub actions: Vec<Action>,
}

pub(super) enum Action {
    Start(Box<AttemptTask>),
    Stop(NodeId, Stop),
    Release(NodeId),
    Park(NodeId),
    Unpark(NodeId),
    Confirm(Checkpoint, oneshot::Sender<()>),
}

impl Unsaved {
    pub fn add_logs(&mut self, chunk: LogChunk, room: LogRoom) {
        match &mut self.log_room {
            Some(taken) => taken.merge(room),
            None => self.log_room = Some(room),
        }
        if chunk.lines.is_empty() {
            return;
        }
        let mut recent = self.logs.iter_mut().rev().take(64);
        match recent.find(|earlier| earlier.attempt == chunk.attempt) {
            Some(earlier) if earlier.data.len() + chunk.data.len() <= CHUNK_BYTES => {
                earlier.data.extend(chunk.data);
                earlier.lines.end = chunk.lines.end;
                earlier.cursor = chunk.cursor;
            }
            _ => self.logs.push(chunk),
        }
    }
}

/// Keeps the first and the last half of the cap, and always the last chunk, which has the cursor.
pub(super) fn cuts(chunks: &[LogChunk], cap: u64) -> Vec<LogCut> {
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
