//! Copies a program's pipes to its log.

use std::os::fd::AsFd;
use std::time::Duration;

use chrono::Utc;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::LogStream;
use crate::executor::Context;
use crate::logs::{LineBuffer, LogBatch};

/// What a pipe holds by default on Linux.
const PIPE_SIZE: usize = 64 << 10;
/// The most that a program can enlarge it to, without privileges.
const LARGEST_PIPE: usize = 1 << 20;

/// A progress bar that redraws its line adds one line to the log this often.
const PROGRESS_EVERY: Duration = Duration::from_millis(500);

/// Copies until every writer has closed the pipe, or until it is `abandoned` and then emptied.
pub async fn copy(
    pipe: Option<impl AsyncRead + AsFd + Unpin>,
    stream: LogStream,
    context: &Context,
    mut abandoned: watch::Receiver<bool>,
) {
    let Some(mut pipe) = pipe else { return };
    let mut lines = LineBuffer::new(stream);
    let mut bytes = Vec::new();
    let mut progress_due = None;
    loop {
        bytes.clear();
        let is_last = tokio::select! {
            biased;
            _ = abandoned.changed() => {
                // tokio has made the pipe non-blocking, so this takes just what is there.
                bytes.resize(LARGEST_PIPE, 0);
                let length = rustix::io::read(&pipe, &mut bytes[..]).unwrap_or(0);
                bytes.truncate(length);
                true
            }
            () = async { sleep_until(progress_due.unwrap_or_else(Instant::now)).await }, if progress_due.is_some() => false,
            read = pipe.read_buf(&mut bytes) => !matches!(read, Ok(1..)),
        };
        let (mut batch, now) = (LogBatch::new(), Utc::now());
        lines.push(&mut batch, now, &bytes);
        if is_last {
            lines.finish(&mut batch, now);
        }
        if progress_due.take_if(|due| *due <= Instant::now()).is_some() {
            lines.flush_progress(&mut batch, now);
        } else if lines.has_progress() {
            progress_due.get_or_insert_with(|| Instant::now() + PROGRESS_EVERY);
        } else {
            progress_due = None;
        }
        if !batch.is_empty() {
            context.write_logs(batch).await;
        }
        if is_last {
            return;
        }
        // A quiet program costs little memory, and a loud one few reads.
        if bytes.len() == bytes.capacity() && bytes.len() < PIPE_SIZE {
            bytes.reserve(3 * bytes.len());
        }
    }
}
