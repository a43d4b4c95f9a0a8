//! Tests on a real cluster, each in a namespace of its own and under the shipped Role.
//!
//! Start the cluster with `.ci/testbed up`, `eval "$(.ci/testbed env)"`, and run these with
//! `--ignored --test-threads=1`: some of them stop the API server.
#![allow(clippy::unwrap_used)]

mod admission;
mod connecting;
mod container;
mod contract;
mod credentials;
mod disruption;
mod engine;
mod logs;
mod outages;
mod proxy;
mod sandbox;
mod services;
mod settings;
mod starting;
