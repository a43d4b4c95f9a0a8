//! Tells from the daemon's recent events whether it has restarted in a container's life.

use bollard::Docker;
use bollard::models::EventMessage;
use bollard::query_parameters::EventsOptionsBuilder;
use chrono::{DateTime, Utc};
use futures_util::TryStreamExt;
use tokio::time::timeout;

/// A history of this length may have lost its beginning.
const EVENTS_KEPT: usize = 256;
const MOST_REREADINGS: usize = 2;

/// Whether the daemon that runs now saw neither the container's creation nor its end.
pub(super) async fn predates_daemon(client: &Docker, container: &str) -> bool {
    restarted_since(client, container, None).await
}

/// `false` whenever the daemon cannot tell.
pub(super) async fn restarted_since(
    client: &Docker,
    container: &str,
    end: Option<DateTime<Utc>>,
) -> bool {
    let end = end.and_then(|end| end.timestamp_nanos_opt());
    let shows_it_was_up = |event: &EventMessage| {
        let actor = event.actor.as_ref().and_then(|actor| actor.id.as_deref());
        let action = event.action.as_deref();
        event.time_nano <= end
            || (actor == Some(container) && matches!(action, Some("create" | "die")))
    };
    let Some(mut earlier) = events_until_now(client).await else {
        return false;
    };
    // A reading leaves out what happened while it was asked for, so even a full history can look
    // short. It is whole only if the next reading is short too, and begins with the same event.
    for _ in 0..MOST_REREADINGS {
        if earlier.iter().any(shows_it_was_up) {
            return false;
        }
        let Some(later) = events_until_now(client).await else {
            return false;
        };
        if later.first() == earlier.first() {
            return later.len() < EVENTS_KEPT;
        }
        earlier = later;
    }
    false
}

async fn events_until_now(client: &Docker) -> Option<Vec<EventMessage>> {
    let now = DateTime::parse_from_rfc3339(&client.info().await.ok()?.system_time?).ok()?;
    let now = format!("{}.{:09}", now.timestamp(), now.timestamp_subsec_nanos());
    let options = EventsOptionsBuilder::new().since("1").until(&now).build();
    let events = client.events(Some(options)).try_collect();
    timeout(client.timeout(), events).await.ok()?.ok()
}
