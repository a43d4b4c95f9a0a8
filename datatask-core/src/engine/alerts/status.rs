//! An alert as a list shows it.

use serde::{Deserialize, Serialize};

use super::Alert;
use crate::state::worded_enum;

/// A stored alert, and what has become of it. It serialises as its [`Alert`], with `position` and
/// `deliveries`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertStatus {
    #[serde(flatten)]
    pub(super) alert: Alert,
    pub(super) position: u64,
    pub(super) deliveries: Vec<Delivery>,
}

impl AlertStatus {
    /// The alert.
    pub fn alert(&self) -> &Alert {
        &self.alert
    }

    /// Its place among the store's alerts, from 1.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// One for each subscriber that wanted it, ordered by name.
    pub fn deliveries(&self) -> &[Delivery] {
        &self.deliveries
    }
}

/// How far an alert has got towards one subscriber. It serialises with a key for each method.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub(super) subscriber: String,
    pub(super) state: DeliveryState,
    pub(super) problem: Option<String>,
}

impl Delivery {
    /// The subscriber's name.
    pub fn subscriber(&self) -> &str {
        &self.subscriber
    }

    /// Where it stands.
    pub fn state(&self) -> DeliveryState {
        self.state
    }

    /// Why it is failing.
    pub fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }
}

worded_enum! {
    /// Where a [`Delivery`] stands.
    DeliveryState, "a delivery's state" {
        /// It waits for its turn, or for an engine.
        Pending = "pending",
        /// The handler has failed on it or hangs, and it is tried again.
        Failing = "failing",
        /// The handler has taken it, by itself or folded with others.
        Delivered = "delivered",
        /// Someone had the subscriber pass over it, or has removed the subscriber.
        Skipped = "skipped",
    }
}
