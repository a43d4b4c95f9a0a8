//! Tests on a real cluster, each in a namespace of its own and under the shipped Role.
//!
//! Start the cluster with `.ci/testbed up`, `eval "$(.ci/testbed env)"`, and run these with
//! `--ignored --test-threads=1`: some of them stop the API server.
#![allow(clippy::unwrap_used)]

mod connecting;
mod contract;
mod disruption;
mod engine;
mod logs;
mod outages;
mod sandbox;
mod services;
mod settings;
mod starting;
