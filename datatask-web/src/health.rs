//! Checks the engine's health for any number of clients.

use datatask_core::Engine;
use datatask_core::health::Health;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// A check probes every backend and may replay runs, so one runs at a time, and those who wait
/// share the next. It holds the last result, with when that check began.
#[derive(Default)]
pub(crate) struct HealthChecks(Mutex<Option<(Instant, Health)>>);

impl HealthChecks {
    /// The result of a check that began after this call.
    pub async fn next(&self, engine: &Engine) -> Health {
        let asked = Instant::now();
        let mut last = self.0.lock().await;
        if let Some((began, health)) = &*last
            && *began > asked
        {
            return health.clone();
        }
        let began = Instant::now();
        let health = engine.health().await;
        *last = Some((began, health.clone()));
        health
    }
}
