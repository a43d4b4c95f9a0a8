//! Ctrl-C and SIGTERM.

use datatask_core::{Engine, Error, Shutdown};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::{Failure, Result};
use crate::ui;

/// From its creation on, neither signal ends the process by itself.
pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    /// One has come, and is yet to be acted on.
    is_pending: bool,
}

impl Signals {
    pub fn listen() -> Result<Self> {
        let listen = |kind| {
            signal(kind)
                .map_err(|error| Failure::unavailable(format!("cannot handle signals: {error}")))
        };
        Ok(Self {
            interrupt: listen(SignalKind::interrupt())?,
            terminate: listen(SignalKind::terminate())?,
            is_pending: false,
        })
    }

    /// Keeps a first signal for later, since only a request's answer says what there is to cancel.
    pub async fn hold_during<T>(&mut self, request: impl Future<Output = Result<T>>) -> Result<T> {
        let mut request = std::pin::pin!(request);
        tokio::select! {
            answer = &mut request => return answer,
            () = self.next() => ui::note("waiting for the server's answer; Ctrl-C again leaves"),
        }
        let answer = tokio::select! {
            answer = request => answer,
            () = self.next() => Err(Failure::failed("interrupted; the server may have started the work")),
        };
        self.is_pending = true;
        answer
    }

    /// Ends the process at the next one, and leaves the server's work alone.
    pub fn leave_on_next(mut self) {
        tokio::spawn(async move {
            self.next().await;
            std::process::exit(Failure::failed("interrupted; the run goes on").report() as i32);
        });
    }

    pub async fn next(&mut self) {
        if std::mem::take(&mut self.is_pending) {
            return;
        }
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}

/// The first signal cancels the engine's runs, the second kills their steps, and the third leaves.
pub fn cancel_on_signals(engine: &Engine) -> Result<()> {
    let engine = engine.clone();
    let cancel = move |force| {
        let engine = engine.clone();
        async move {
            let how = if force {
                Shutdown::ForceCancel
            } else {
                Shutdown::Cancel
            };
            engine.shutdown(how).await;
            Ok(())
        }
    };
    escalate(Signals::listen()?, cancel, Error::ShutDown.into());
    Ok(())
}

/// The same for work on a server, which `cancel` asks to stop, with force or without.
pub fn cancel_remotely_on_signals<F>(signals: Signals, cancel: impl Fn(bool) -> F + Send + 'static)
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    escalate(
        signals,
        cancel,
        Failure::failed("interrupted before the server had ended the work"),
    )
}

fn escalate<F>(
    mut signals: Signals,
    cancel: impl Fn(bool) -> F + Send + 'static,
    on_leaving: Failure,
) where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let stages = [
        (false, "cancelling; Ctrl-C again kills the steps"),
        (
            true,
            "killing the steps; Ctrl-C again leaves without waiting",
        ),
    ];
    tokio::spawn(async move {
        for (force, message) in stages {
            signals.next().await;
            let cancelled = cancel(force);
            tokio::spawn(async move {
                if let Err(failure) = cancelled.await {
                    ui::warning(format_args!("could not cancel: {}", failure.message()));
                }
            });
            // Not on a worker, since a terminal that is paused would hold it.
            tokio::task::spawn_blocking(move || ui::note(message));
        }
        signals.next().await;
        // The backend or the store may be what hangs, so nothing more is asked of either.
        std::process::exit(on_leaving.report() as i32);
    });
}
