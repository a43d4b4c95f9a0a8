//! Hands alerts to one subscriber: each by itself, or as one when they come too fast.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::Alert;
use super::log::Log;
use crate::engine::lifecycle::Phase;
use crate::engine::subscriptions::{Consumer, Delivery, Handler, Progress};
use crate::{Error, EventCursor};

/// A subscriber gets this many messages at once, and then one for each `PAUSE`.
const BURST: u32 = 10;
const PAUSE: Duration = Duration::from_secs(30);

const MAX_FOLDED: u64 = 250;

/// Between two looks for the alerts that another engine has raised.
const POLL: Duration = Duration::from_millis(200);

pub(super) struct Subscriber {
    pub name: String,
    pub handler: Handler<Alert>,
    pub log: Arc<Log>,
    /// Where the dashboard is.
    pub url: Option<String>,
    /// Closed once this engine raises no more.
    pub raising: watch::Sender<()>,
}

/// What follows a subscriber's cursor.
enum Next {
    Nothing,
    /// Nothing for it, up to this position.
    Others(u64),
    /// The alerts up to this position are gone.
    Pruned(u64),
    Unreadable(u64, String),
    /// A message that was settled on earlier, and ends at this position.
    Settled(Vec<Alert>, u64),
    Waiting {
        alerts: Vec<(u64, Alert)>,
        /// Whether more follow than one message could hold.
        has_more: bool,
    },
}

#[async_trait]
impl Consumer for Subscriber {
    async fn consume(&self, delivery: &Delivery<'_>) {
        let reader = delivery.reader;
        let mut pace = Pace::new();
        loop {
            let appended = self.log.appended.notified();
            let has_stopped = reader.lifecycle.has_reached(Phase::Stopped);
            let is_last_look = has_stopped && self.raising.is_closed();
            let progress = delivery.progress();
            let next = reader.retry_unavailable(|| self.next(&progress)).await;
            let goes_on = match next {
                Ok(Next::Nothing) => {
                    delivery.pass(progress.cursor);
                    let finished = async {
                        reader.lifecycle.reached(Phase::Stopped).await;
                        self.raising.closed().await;
                    };
                    tokio::select! {
                        () = appended => {}
                        () = sleep(reader.clock.poll(POLL)) => {}
                        () = finished => {}
                    }
                    !is_last_look
                }
                Ok(Next::Others(end)) => {
                    delivery.pass(cursor(end));
                    true
                }
                Ok(Next::Pruned(end)) => {
                    delivery.note_gap();
                    delivery.pass(cursor(end));
                    true
                }
                Ok(Next::Waiting { .. }) if pace.allowance() == 0 && !has_stopped => {
                    delivery.pause(pace.time_to_next()).await;
                    true
                }
                Ok(Next::Waiting {
                    mut alerts,
                    has_more,
                }) => {
                    if alerts.len() <= pace.allowance() {
                        alerts.truncate(1);
                    }
                    if alerts.len() == 1 || !has_more {
                        pace.spend();
                    }
                    let end = alerts.last().map_or(0, |(position, _)| *position);
                    delivery.store(|progress| settle(progress, end)).await;
                    true
                }
                Ok(Next::Settled(alerts, end)) => self.send(alerts, end, delivery).await,
                Ok(Next::Unreadable(position, why)) => {
                    delivery.wait_at_unreadable(why, cursor(position)).await
                }
                Err(error) => {
                    delivery
                        .wait_at_unreadable(error.to_string(), progress.cursor)
                        .await
                }
            };
            if !goes_on {
                return;
            }
        }
    }
}

impl Subscriber {
    async fn next(&self, progress: &Progress) -> Result<Next, Error> {
        let (after, head) = (progress.cursor.entry, self.log.head().await?);
        if head.pruned > after {
            return Ok(Next::Pruned(head.pruned));
        }
        if head.last <= after {
            return Ok(Next::Nothing);
        }
        let sending = progress.alerts.as_ref().map(|it| it.sending);
        let settled = sending.filter(|sending| *sending > after);
        let mut end = settled.unwrap_or(head.last.min(after + MAX_FOLDED));
        let mut alerts = Vec::new();
        for (position, entry) in self.log.read(after + 1..=end).await? {
            match entry {
                Ok(entry) if entry.to.contains(&self.name) => alerts.push((position, entry.alert)),
                Ok(_) => {}
                Err(error) if alerts.is_empty() => {
                    return Ok(Next::Unreadable(position, error.to_string()));
                }
                Err(_) => {
                    end = position - 1;
                    break;
                }
            }
        }
        Ok(if alerts.is_empty() {
            Next::Others(end)
        } else if settled.is_some() {
            Next::Settled(alerts.into_iter().map(|(_, alert)| alert).collect(), end)
        } else {
            let has_more = end < head.last;
            Next::Waiting { alerts, has_more }
        })
    }

    async fn send(&self, alerts: Vec<Alert>, end: u64, delivery: &Delivery<'_>) -> bool {
        let alert = match <[Alert; 1]>::try_from(alerts) {
            Ok([alert]) => alert,
            Err(alerts) => Alert::digest(alerts),
        };
        let alert = alert.linked_to(self.url.as_deref());
        let what = || format!("the alert {}", alert.id());
        let call = || (self.handler)(alert.clone());
        delivery.deliver(what, cursor(end), call).await
    }
}

fn cursor(position: u64) -> EventCursor {
    EventCursor::after_entry(position)
}

fn settle(progress: &mut Progress, end: u64) {
    if let Some(mailbox) = &mut progress.alerts {
        mailbox.sending = end;
    }
}

/// A token bucket, as the time at which it is full again.
struct Pace(Instant);

impl Pace {
    fn new() -> Self {
        Self(Instant::now())
    }

    /// How many messages may go now.
    fn allowance(&self) -> usize {
        let room = (PAUSE * BURST).saturating_sub(self.debt());
        (room.as_millis() / PAUSE.as_millis()) as usize
    }

    fn time_to_next(&self) -> Duration {
        self.debt().saturating_sub(PAUSE * (BURST - 1))
    }

    fn spend(&mut self) {
        self.0 = self.0.max(Instant::now()) + PAUSE;
    }

    fn debt(&self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }
}
