//! Alerts, on paused time.
