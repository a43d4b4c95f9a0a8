//! Slows the guessing of secrets.
//!
//! While someone is guessing, every secret waits before it is checked, the right ones too: a guesser
//! would take a slow answer for a no, and not wait for it. Nobody is ever locked out.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::people::TokenHash;

const ALLOWED: usize = 10;
const WINDOW: Duration = Duration::from_secs(60);
const DELAY: Duration = Duration::from_millis(500);

/// The latest wrong secrets, oldest first. A client that repeats an outdated one makes one guess.
#[derive(Debug, Default)]
pub(super) struct Guesses(Mutex<VecDeque<(Instant, TokenHash)>>);

impl Guesses {
    /// Call it before a secret is checked.
    pub async fn wait(&self) {
        if self.recent().len() >= ALLOWED {
            sleep(DELAY).await;
        }
    }

    pub fn note_wrong(&self, secret: &str) {
        let hash = TokenHash::of(secret);
        let mut recent = self.recent();
        if recent.iter().any(|(_, known)| *known == hash) {
            return;
        }
        recent.push_back((Instant::now(), hash));
        if recent.len() == ALLOWED {
            tracing::warn!(
                "{ALLOWED} wrong tokens came within a minute, so every token is checked slowly"
            );
        } else if recent.len() > ALLOWED {
            recent.pop_front();
        }
    }

    fn recent(&self) -> MutexGuard<'_, VecDeque<(Instant, TokenHash)>> {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        recent.retain(|(time, _)| time.elapsed() < WINDOW);
        recent
    }
}
