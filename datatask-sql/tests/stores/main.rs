//! Tests of both stores, alone and under an engine.

#![cfg(any(feature = "sqlite", feature = "postgres"))]
#![allow(clippy::unwrap_used)]

#[cfg(all(unix, feature = "postgres"))]
mod connecting;
#[cfg(all(unix, feature = "sqlite"))]
mod deletion;
mod fixtures;
#[cfg(all(unix, feature = "postgres"))]
mod functions;
mod locks;
#[cfg(target_os = "linux")]
mod outages;
#[cfg(all(unix, feature = "postgres"))]
mod pooler;
#[cfg(all(unix, feature = "postgres"))]
mod postgres;
mod refusals;
#[cfg(all(unix, feature = "postgres"))]
mod replicas;
#[cfg(all(unix, feature = "postgres"))]
mod server;
#[cfg(feature = "sqlite")]
mod sqlite;
mod support;
#[cfg(all(unix, feature = "postgres"))]
mod tls;
mod upgrades;
