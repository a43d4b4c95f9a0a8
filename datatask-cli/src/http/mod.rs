//! An HTTP server whose clients cannot use up the process's file descriptors.
//!
//! One rule covers idle connections, slow requests and readers that stall: a connection that keeps
//! the server waiting is closed after a timeout, or sooner if a new one needs its place.

mod activity;
mod connection;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};
use tokio::time::{MissedTickBehavior, interval, sleep};

use activity::Activity;

const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// Even in a flood of connections, each has this long to send its request.
const GRACE: Duration = Duration::from_millis(250);

/// Serves until it is dropped. At most half of the connections may be streams, which never end by
/// themselves, so that the other half is always there for requests.
pub async fn serve(mut listener: impl Listener, router: Router, max_connections: usize) {
    let streams = Arc::new(Semaphore::new(max_connections / 2));
    let mut connections = Connections::default();
    let mut checks = interval(CHECK_EVERY);
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            (socket, _) = listener.accept() => {
                connections.make_room(max_connections).await;
                let activity = Activity::new();
                let work = connection::serve(socket, router.clone(), activity.clone(), streams.clone());
                connections.add(activity, work);
            }
            _ = checks.tick() => connections.close_timed_out(),
        }
    }
}

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    open: HashMap<Id, (Activity, AbortHandle)>,
}

impl Connections {
    fn add(&mut self, activity: Activity, work: impl Future<Output = ()> + Send + 'static) {
        let task = self.tasks.spawn(work);
        self.open.insert(task.id(), (activity, task));
    }

    fn forget(&mut self, ended: Result<(Id, ()), JoinError>) {
        let id = match ended {
            Ok((id, ())) => id,
            Err(error) => error.id(),
        };
        self.open.remove(&id);
    }

    fn forget_closed(&mut self) {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.forget(ended);
        }
    }

    fn close_timed_out(&mut self) {
        self.forget_closed();
        for (activity, task) in self.open.values() {
            if activity.waited() >= CLIENT_TIMEOUT {
                task.abort();
            }
        }
    }

    /// Returns once fewer than `max` are open, closing the one that has been waited for longest.
    async fn make_room(&mut self, max: usize) {
        self.forget_closed();
        while self.open.len() >= max {
            let slowest = self
                .open
                .values()
                .max_by_key(|(activity, _)| activity.waited());
            if let Some((activity, task)) = slowest
                && activity.waited() >= GRACE
            {
                task.abort();
            }
            tokio::select! {
                Some(ended) = self.tasks.join_next_with_id() => {
                    self.forget(ended);
                }
                () = sleep(GRACE) => {}
            }
        }
    }
}
