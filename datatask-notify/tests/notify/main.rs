//! What a receiver on loopback gets from an engine.
#![allow(clippy::unwrap_used)]

mod heartbeat;
mod lineage;
mod receiver;
mod webhook;
