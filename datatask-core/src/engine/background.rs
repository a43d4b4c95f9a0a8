//! Runs an engine's background tasks, and restarts one that panics.

use std::any::Any;
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::sleep;

use super::lifecycle::{Lifecycle, Phase};
use super::monitor::Monitor;
use crate::health::{Fault, FaultKind};

const RESTART_DELAY: Duration = Duration::from_secs(1);

/// A panic shows in health until its task has run for this long without another.
const PANIC_SHOWS_FOR: Duration = Duration::from_secs(600);

pub(super) struct Background {
    pub lifecycle: Lifecycle,
    pub monitor: Arc<Monitor>,
}

impl Background {
    /// Keeps `work` going on `worker` until the engine reaches the phase `until`.
    pub fn spawn<W, F>(
        &self,
        name: &'static str,
        until: Phase,
        worker: Arc<W>,
        work: impl Fn(Arc<W>) -> F + Send + 'static,
    ) where
        W: Send + Sync + 'static,
        F: Future<Output = Infallible> + Send,
    {
        let (lifecycle, monitor) = (self.lifecycle.clone(), self.monitor.clone());
        let restarting = async move {
            loop {
                let recover = async {
                    sleep(PANIC_SHOWS_FOR).await;
                    monitor.clear(FaultKind::Task, name);
                    std::future::pending().await
                };
                let Err(panic) = tokio::select! {
                    result = catch_panic(work(worker.clone())) => result,
                    never = recover => never,
                };
                monitor.report(Fault::new(
                    FaultKind::Task,
                    name,
                    format!("it panicked, and was restarted: {panic}"),
                    "mend the store, catalog or executor that panicked, or report it as a bug",
                ));
                sleep(RESTART_DELAY).await;
            }
        };
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = lifecycle.reached(until) => {}
                () = restarting => {}
            }
        });
    }
}

/// The error is the panic's message.
pub(super) fn catch_panic<T>(
    work: impl Future<Output = T>,
) -> impl Future<Output = Result<T, String>> {
    let caught = AssertUnwindSafe(work).catch_unwind();
    caught.map(|result| result.map_err(|panic| panic_message(&*panic).to_owned()))
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<&str>().copied();
    text.or_else(|| panic.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("no message")
}
