//! Renews the leases of an engine's runs, and notices when it has not.

use std::convert::Infallible;
use std::sync::Arc;

use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::clock::LeaseTerm;
use super::inbox::Message;
use super::monitor::Monitor;
use super::registry::Registry;
use crate::Store;

pub(super) struct LeaseKeeper {
    pub store: Arc<dyn Store>,
    pub registry: Arc<Registry>,
    pub monitor: Arc<Monitor>,
    pub term: LeaseTerm,
}

impl LeaseKeeper {
    pub async fn keep_renewing(self: Arc<Self>) -> Infallible {
        let mut pause = self.term.renewal_pause();
        loop {
            self.registry.holds_any().await;
            sleep(pause).await;
            pause = if self.renew().await {
                self.term.renewal_pause()
            } else {
                self.term.poll()
            };
        }
    }

    /// Says whether it did. An engine that cannot commit lets its runs go to one that can.
    async fn renew(&self) -> bool {
        let ttl = self.term.ttl();
        if self.monitor.is_stalled(ttl) {
            return false;
        }
        let mut runs = self.registry.all();
        // Roughly the store's own order, in which it reads each of its pages once.
        runs.sort_unstable_by_key(|held| held.id);
        let leases: Vec<_> = runs.iter().map(|held| held.lease.clone()).collect();
        if leases.is_empty() {
            return true;
        }
        // Soon enough that a call which hangs leaves time for another.
        let patience = self.term.renewal_pause();
        let asked_at = Instant::now();
        let Ok(Ok(verdicts)) = timeout(patience, self.store.renew(&leases, ttl)).await else {
            tracing::debug!("could not renew leases");
            return false;
        };
        for (held, is_ours) in runs.iter().zip(verdicts) {
            if is_ours {
                held.lease_extended(asked_at + self.term.safe());
            } else {
                self.registry.inbox.send(Message::Lost(held.id));
            }
        }
        true
    }

    /// Tells the driver of each lease that is about to run out. It asks nothing of the store.
    pub async fn keep_watch(self: Arc<Self>) -> Infallible {
        loop {
            self.registry.holds_any().await;
            let now = Instant::now();
            let mut next_look = now + self.term.renewal_pause();
            for held in self.registry.all() {
                if held.take_lapse(now) {
                    self.registry.inbox.send(Message::LeaseLapsed(held.id));
                } else if let Some(until) = held.safe_until() {
                    next_look = next_look.min(until);
                }
            }
            sleep_until(next_look).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::MemoryStore;
    use crate::engine::admission::tests::prepared;
    use crate::engine::inbox::Inbox;

    #[tokio::test(start_paused = true)]
    async fn a_lease_is_renewed_only_while_commits_are_answered() {
        let term = LeaseTerm(Duration::from_secs(15));
        let (inbox, _messages) = Inbox::new();
        let keeper = LeaseKeeper {
            store: Arc::new(MemoryStore::new()),
            registry: Arc::new(Registry::new(inbox)),
            monitor: Arc::default(),
            term,
        };
        let (run, machine) = prepared().await;
        keeper.store.create_run(&run, term.ttl()).await.unwrap();
        keeper.registry.adopt_new(run, machine);
        keeper.monitor.commit_began(Instant::now());
        sleep(term.ttl() * 2).await;

        keeper.renew().await;
        assert_eq!(keeper.store.orphans().await.unwrap().len(), 1);
        keeper.monitor.commit_answered();
        keeper.renew().await;
        assert!(keeper.store.orphans().await.unwrap().is_empty());
    }
}
