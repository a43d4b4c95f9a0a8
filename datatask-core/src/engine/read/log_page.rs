//! A stretch of one attempt's log.

use serde::Serialize;

use crate::logs::{Frame, frames};
use crate::{AttemptId, Error, LogLine, LogStream, Store};

const PAGE_BYTES: usize = 1 << 20;

/// Some consecutive lines of an attempt's log. It serialises as `lines`, `next` and `total`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LogPage {
    pub(super) lines: Vec<LogLine>,
    pub(super) next: u64,
    total: u64,
}

impl LogPage {
    /// The lines. Where the log was cut, one line of [`LogStream::System`] stands for those missing.
    pub fn lines(&self) -> &[LogLine] {
        &self.lines
    }

    /// The line number that the next page starts from.
    pub fn next(&self) -> u64 {
        self.next
    }

    /// How many lines the attempt has written so far, those that were cut included.
    pub fn total(&self) -> u64 {
        self.total
    }

    pub(in crate::engine) async fn read(
        store: &dyn Store,
        attempt: &AttemptId,
        from: u64,
        limit: usize,
    ) -> Result<Self, Error> {
        let page = Self::read_lines(store, attempt, from, limit).await?;
        Ok(Self {
            total: line_count(store, attempt).await?,
            ..page
        })
    }

    /// Leaves `total` unknown.
    pub(super) async fn read_lines(
        store: &dyn Store,
        attempt: &AttemptId,
        from: u64,
        limit: usize,
    ) -> Result<Self, Error> {
        let (mut lines, mut next) = (Vec::new(), from);
        for chunk in store.logs(attempt, from, PAGE_BYTES).await? {
            let wanted = chunk
                .lines
                .zip(frames(&chunk.data))
                .filter(|(number, _)| *number >= from);
            for (number, frame) in wanted {
                if number > next && lines.len() < limit {
                    let text = format!(
                        "… {} lines were cut here, to keep the log within its limit",
                        number - next
                    );
                    let marker = Frame {
                        stream: LogStream::System,
                        time: frame.time,
                        bytes: text.as_bytes(),
                    };
                    lines.push(marker.into_line(next));
                    next = number;
                }
                if lines.len() == limit {
                    return Ok(Self {
                        lines,
                        next,
                        total: 0,
                    });
                }
                lines.push(frame.into_line(number));
                next = number + 1;
            }
        }
        Ok(Self {
            lines,
            next,
            total: 0,
        })
    }
}

pub(super) async fn line_count(store: &dyn Store, attempt: &AttemptId) -> Result<u64, Error> {
    Ok(store
        .last_log_chunk(attempt)
        .await?
        .map_or(0, |chunk| chunk.lines.end))
}
