//! Sends DataTask's alerts, heartbeats and OpenLineage events over HTTP.
