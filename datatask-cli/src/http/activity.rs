//! Whether a connection is waiting for its client, and for how long it has.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

#[derive(Clone)]
pub struct Activity(Arc<Mutex<State>>);

struct State {
    phase: Phase,
    is_write_blocked: bool,
    /// When the wait began. Bytes that arrive do not move it, so a request cannot trickle in for ever.
    since: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    AwaitingHead,
    AwaitingBody,
    Responding,
}

impl Activity {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(State {
            phase: Phase::AwaitingHead,
            is_write_blocked: false,
            since: Instant::now(),
        })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Zero while the next move is the server's, as in a stream that has nothing to send.
    pub fn waited(&self) -> Duration {
        let state = self.state();
        if state.phase == Phase::Responding && !state.is_write_blocked {
            return Duration::ZERO;
        }
        state.since.elapsed()
    }

    pub fn on_request_head(&self) {
        let mut state = self.state();
        state.phase = Phase::AwaitingBody;
        state.since = Instant::now();
    }

    /// The body has been read, or is not wanted.
    pub fn on_request_end(&self) {
        let mut state = self.state();
        if state.phase == Phase::AwaitingBody {
            state.phase = Phase::Responding;
        }
    }

    /// The whole response is buffered, though it may not all be sent yet.
    pub fn on_response_end(&self) {
        let mut state = self.state();
        state.phase = Phase::AwaitingHead;
        state.since = Instant::now();
    }

    pub fn on_write(&self) {
        let mut state = self.state();
        state.is_write_blocked = false;
        state.since = Instant::now();
    }

    pub fn on_write_blocked(&self) {
        let mut state = self.state();
        if !state.is_write_blocked {
            state.is_write_blocked = true;
            state.since = Instant::now();
        }
    }
}
