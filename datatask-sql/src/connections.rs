//! Connections that are reused only if a call gives them back.
//!
//! One whose call broke off or was dropped is closed, which rolls back whatever it had begun. sqlx's
//! pool would keep it, at the price of a task and a round trip after every call, and it reports a
//! server that refuses connections only as a timeout.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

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

pub(crate) async fn within<T>(
    limit: Duration,
    call: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let timed = tokio::time::timeout(limit, call).await;
    timed.unwrap_or_else(|_| Err(no_answer(limit)))
}

pub(crate) fn no_answer(limit: Duration) -> sqlx::Error {
    let why = format!("no answer within {} s", limit.as_secs());
    io::Error::new(io::ErrorKind::TimedOut, why).into()
}

pub(crate) struct Connections<C> {
    permits: Semaphore,
    idle: Mutex<Vec<C>>,
}

/// The right to use one connection.
pub(crate) struct Permit<'a, C> {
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
    pub async fn take(&self) -> sqlx::Result<(Permit<'_, C>, Option<C>)> {
        let permit = self.permits.acquire().await;
        let permit = Permit {
            connections: self,
            _permit: permit.map_err(|_| sqlx::Error::PoolClosed)?,
        };
        Ok((permit, self.idle().pop()))
    }

    pub fn take_idle(&self) -> Vec<C> {
        std::mem::take(&mut self.idle())
    }

    fn idle(&self) -> MutexGuard<'_, Vec<C>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<C> Permit<'_, C> {
    pub fn give_back(self, connection: C) {
        self.connections.idle().push(connection);
    }
}
