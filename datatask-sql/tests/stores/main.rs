//! Tests of both stores, alone and under an engine.

#![allow(clippy::unwrap_used)]

#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;
