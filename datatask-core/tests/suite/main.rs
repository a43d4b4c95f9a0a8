//! Tests of the public API, as one binary.
#![allow(clippy::unwrap_used)]

mod alerts;
mod catalog;
mod definition;
mod engine;
mod reports;
mod simulation;
mod support;
