//! Reads a stream ahead, in a task of its own.

use futures_util::{Stream, StreamExt};
use tokio::sync::mpsc::{Receiver, channel};

const CHUNK_BYTES: usize = 256 << 10;
/// About what an item takes besides its text.
const ITEM_BYTES: usize = 128;

/// The items of `stream`, as many at a time as have come. Dropping the receiver ends the task.
///
/// A chunk is bounded by its bytes rather than its items, since one log line may be a MiB long.
pub fn chunks<T: Send + 'static>(
    mut stream: impl Stream<Item = T> + Send + Unpin + 'static,
    text_bytes: fn(&T) -> usize,
) -> Receiver<Vec<T>> {
    let (sender, receiver) = channel(1);
    tokio::spawn(async move {
        let mut chunk = Vec::new();
        let mut bytes = 0;
        let mut has_more = true;
        while has_more || !chunk.is_empty() {
            tokio::select! {
                biased;
                item = stream.next(), if has_more && bytes < CHUNK_BYTES => match item {
                    Some(item) => {
                        bytes += ITEM_BYTES + text_bytes(&item);
                        chunk.push(item);
                    }
                    None => has_more = false,
                },
                Ok(room) = sender.reserve(), if !chunk.is_empty() => {
                    room.send(std::mem::take(&mut chunk));
                    bytes = 0;
                }
                () = sender.closed() => return,
            }
        }
    });
    receiver
}
