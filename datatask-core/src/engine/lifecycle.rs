//! How far an engine has got with shutting down.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use tokio::sync::watch;

use crate::Error;
use crate::store::StoreErrorKind;

/// What [`Engine::shutdown`](crate::Engine::shutdown) does with the engine's runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shutdown {
    /// Leaves containers and pods running, and hands the runs to the next engine that recovers.
    /// Processes and functions cannot be left: they end, and are `interrupted`.
    Detach,
    /// Cancels the runs, and waits for their clean-up steps.
    Cancel,
    /// Kills every step at once.
    ForceCancel,
}

/// Which attempts a drain waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DrainScope {
    All,
    /// Those that would end with the engine.
    Local,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    #[default]
    Serving,
    /// No new work is taken.
    Closing,
    /// Leases are being given up.
    Leaving,
    /// The driver has gone.
    Stopped,
}

#[derive(Clone, Default)]
pub(super) struct Lifecycle(watch::Sender<Phase>);

impl Lifecycle {
    pub fn enter(&self, phase: Phase) {
        self.0.send_modify(|present| *present = phase.max(*present));
    }

    pub fn has_reached(&self, phase: Phase) -> bool {
        *self.0.borrow() >= phase
    }

    pub async fn reached(&self, phase: Phase) {
        let mut phases = self.0.subscribe();
        // The sender is ours, so this cannot fail.
        let _ = phases.wait_for(|present| *present >= phase).await;
    }

    /// An error once the engine has reached `phase`.
    pub fn refuse_from(&self, phase: Phase) -> Result<(), Error> {
        if self.has_reached(phase) {
            return Err(Error::ShutDown);
        }
        Ok(())
    }

    /// Repeats a call for as long as the store is unavailable and the engine has not stopped.
    pub async fn retry_unavailable<T, F: Future<Output = Result<T, Error>>>(
        &self,
        call: impl FnMut() -> F,
    ) -> Result<T, Error> {
        let may_pass = |error: &Error| {
            error.store_kind() == Some(StoreErrorKind::Unavailable)
                && !self.has_reached(Phase::Stopped)
        };
        call.retry(outage_backoff()).when(may_pass).await
    }
}

/// For a backend or a store that is unavailable, however long.
pub(super) fn outage_backoff() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_secs(2))
        .with_jitter()
        .without_max_times()
}
