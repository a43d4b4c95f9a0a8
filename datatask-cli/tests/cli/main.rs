//! Runs the `datatask` binary as its users do.
#![allow(clippy::unwrap_used)]

mod alerts;
mod bad_input;
mod configuration;
mod definitions;
mod faults;
mod git;
mod history;
mod init;
mod pools;
mod postgres;
mod processes;
mod remote;
#[cfg(target_os = "linux")]
mod replicas;
mod reports;
mod retries;
mod running;
mod schedules;
mod serve;
mod subscriptions;
mod support;
mod testbed;
mod trigger_replicas;
mod triggers;
mod waiting;
mod yaml;
