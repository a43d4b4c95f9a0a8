//! The wall clock, and the lengths of time that follow from the lease.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio::time::Instant;

use crate::executor::WallClock;
use crate::run::Time;

/// On a simulated clock nothing comes from outside the engine, and polls would be most of the work.
const SIMULATED_POLL: Duration = Duration::from_hours(1);

#[derive(Clone)]
pub(super) struct Clock {
    now: WallClock,
    is_simulated: bool,
}

impl Clock {
    pub fn new(now: impl Fn() -> DateTime<Utc> + Send + Sync + 'static) -> Self {
        Self {
            now: Arc::new(now),
            is_simulated: false,
        }
    }

    /// One that shows `start` now, and follows tokio's.
    pub fn simulated(start: DateTime<Utc>) -> Self {
        let origin = Instant::now();
        Self {
            now: Arc::new(move || start + origin.elapsed()),
            is_simulated: true,
        }
    }

    pub fn now(&self) -> Time {
        (self.now)().into()
    }

    /// How long to pause between two looks for what other engines have done.
    pub fn poll(&self, usual: Duration) -> Duration {
        if self.is_simulated {
            usual.max(SIMULATED_POLL)
        } else {
            usual
        }
    }

    /// What attempts tell the time by. Otherwise they use the system's clock, as backends do.
    pub fn for_attempts(&self) -> Option<WallClock> {
        self.is_simulated.then(|| self.now.clone())
    }

    /// To the microsecond, as stores keep it.
    pub fn utc(&self) -> DateTime<Utc> {
        self.now().to_utc()
    }
}

#[derive(Clone, Copy)]
pub(super) struct LeaseTerm(pub Duration);

impl LeaseTerm {
    pub fn ttl(self) -> Duration {
        self.0
    }

    pub fn renewal_pause(self) -> Duration {
        self.0 / 3
    }

    /// Between two looks for a lease that has run out, and after a renewal that failed.
    pub fn poll(self) -> Duration {
        (self.0 / 15).min(Duration::from_secs(1))
    }

    /// How long a lease is relied on. The rest is the time to stop what must not outlast it.
    pub fn safe(self) -> Duration {
        self.0 - self.0 / 10
    }
}

/// `delay` from now. A longer one than a few decades could overflow the clock.
pub(super) fn deadline(delay: Duration) -> Instant {
    Instant::now() + delay.min(Duration::from_hours(30 * 365 * 24))
}
