//! Tests on a real daemon: `.ci/testbed up`, then `eval "$(.ci/testbed env)"`.

#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod builds;
mod config;
mod connection;
mod containers;
mod crashes;
mod daemons;
mod engine;
mod images;
mod logs;
mod process;
mod remote;
mod services;
mod support;
mod volumes;

use datatask_core::executor::conformance::Suite;

#[tokio::test]
#[ignore = "needs the testbed"]
async fn the_executor_passes_the_conformance_suite() {
    let suite = Suite::new(support::executor().await);
    suite.image(support::BUSYBOX).run_all().await;
}
