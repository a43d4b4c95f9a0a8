//! What signals do to `serve`.

use std::time::Duration;

use datatask_core::{Engine, Error};

use crate::failure::Failure;
use crate::signals::Signals;

/// Waits for a signal, and then for the drain or another signal. One more after that exits.
pub async fn until_time_to_detach(engine: &Engine, mut signals: Signals, drain: Duration) {
    signals.next().await;
    if !drain.is_zero() {
        let limit = humantime::format_duration(drain);
        tracing::info!("draining: process steps have {limit} to end; another signal detaches now");
        tokio::select! {
            () = engine.drain_local(drain) => {}
            () = signals.next() => {}
        }
    }
    tracing::info!("detaching: containers and pods go on, for the next engine");
    // A store that is unavailable would hold the detach up.
    tokio::spawn(async move {
        signals.next().await;
        std::process::exit(Failure::from(Error::ShutDown).report() as i32);
    });
}
