//! The dashboard over a real engine: its API through the router, and its pages in Chromium.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod backfills;
mod browser;
mod catalog;
mod datasets;
mod events;
mod faults;
mod fixture;
mod graph;
mod guards;
mod logs;
mod mounting;
mod openapi;
mod overview;
mod people;
mod runs;
mod schema;
mod services;
mod surveys;
mod waiting;
