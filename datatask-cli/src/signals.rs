//! Ctrl-C and SIGTERM.

use datatask_core::{Engine, Shutdown};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::{Failure, Result};
use crate::ui;

/// From its creation on, neither signal ends the process by itself.
pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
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
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}

/// The first signal cancels the engine's runs, the second kills their steps, and the third leaves.
pub fn cancel_on_signals(engine: &Engine) -> Result<()> {
    let mut signals = Signals::listen()?;
    let engine = engine.clone();
    let stages = [
        (Shutdown::Cancel, "cancelling; Ctrl-C again kills the steps"),
        (
            Shutdown::ForceCancel,
            "killing the steps; Ctrl-C again leaves without waiting",
        ),
    ];
    tokio::spawn(async move {
        for (how, message) in stages {
            signals.next().await;
            let engine = engine.clone();
            tokio::spawn(async move { engine.shutdown(how).await });
            // Not on a worker, since a terminal that is paused would hold it.
            tokio::task::spawn_blocking(move || ui::note(message));
        }
        signals.next().await;
        // The backend or the store may be what hangs, so nothing more is asked of either.
        std::process::exit(Failure::from(datatask_core::Error::ShutDown).report() as i32);
    });
    Ok(())
}
