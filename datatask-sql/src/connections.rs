//! Connections that are reused only after a call has succeeded on them.
//!
//! One whose call failed or was dropped is closed, which rolls back whatever it had begun. sqlx's
//! pool would keep it, at the price of a task and a round trip after every call, and it reports a
//! server that refuses connections only as a timeout.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::JoinSet;

/// Makes a call in a task of its own, which ends if this future is dropped. A caller that merely
/// stops polling, as `select!` and `FuturesUnordered` do, then keeps no connection from the others.
pub(crate) async fn in_task<T: Send + 'static>(
    call: impl Future<Output = sqlx::Result<T>> + Send + 'static,
) -> sqlx::Result<T> {
    let ended = JoinSet::from_iter([call]).join_next().await;
    ended
        .and_then(Result::ok)
        .unwrap_or(Err(sqlx::Error::WorkerCrashed))
}

pub(crate) struct Connections<C> {
    permits: Semaphore,
    idle: Mutex<Vec<C>>,
}

/// The right to use one connection.
pub(crate) struct Turn<'a, C> {
    connections: &'a Connections<C>,
    _permit: SemaphorePermit<'a>,
}

impl<C> Connections<C> {
    pub fn new(limit: usize, idle: impl IntoIterator<Item = C>) -> Self {
        Self {
            permits: Semaphore::new(limit),
            idle: Mutex::new(idle.into_iter().collect()),
        }
    }

    /// Waits in line, then hands out the connection that was used last, if any is idle.
    pub async fn take(&self) -> sqlx::Result<(Turn<'_, C>, Option<C>)> {
        let permit = self.permits.acquire().await;
        let turn = Turn {
            connections: self,
            _permit: permit.map_err(|_| sqlx::Error::PoolClosed)?,
        };
        Ok((turn, self.idle().pop()))
    }

    pub fn take_idle(&self) -> Vec<C> {
        std::mem::take(&mut self.idle())
    }

    fn idle(&self) -> MutexGuard<'_, Vec<C>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<C> Turn<'_, C> {
    pub fn give_back(self, connection: C) {
        self.connections.idle().push(connection);
    }
}
