//! Tests of the public API, as one binary.
#![allow(clippy::unwrap_used)]

mod catalog;
mod definition;
mod engine;
mod simulation;
mod support;
