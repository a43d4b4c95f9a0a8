//! Reads runs back from the store, whichever engine owns them.

mod cache;
mod events;
mod feed;
mod follower;
mod log_page;
mod logs;
mod page_size;
mod reader;
mod replay;

pub use events::Events;
pub(super) use feed::Feed;
pub(super) use follower::Follower;
pub use log_page::LogPage;
pub use logs::{LogQuery, Logs};
pub(super) use reader::RunReader;
pub(super) use replay::Loaded;

/// Gives a wrapper of a boxed stream its `Stream`, `next` and `Debug`.
macro_rules! stream_wrapper {
    ($name:ident, $item:ty) => {
        impl $name {
            /// The next item, or `None` at the end. Cancel safe.
            pub async fn next(&mut self) -> Option<Result<$item, $crate::Error>> {
                futures_util::StreamExt::next(self).await
            }
        }

        impl futures_util::Stream for $name {
            type Item = Result<$item, $crate::Error>;

            fn poll_next(
                mut self: std::pin::Pin<&mut Self>,
                task: &mut std::task::Context<'_>,
            ) -> std::task::Poll<Option<Self::Item>> {
                self.0.as_mut().poll_next(task)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
use stream_wrapper;
