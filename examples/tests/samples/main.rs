//! Plays the sample workspace through the library, on each executor.

#![allow(clippy::unwrap_used)]

mod backend;
mod cookbook;
mod dbt;
mod git;
mod quickstart;
mod shop;
mod stage;

/// Makes a test of each `async fn(Backend)` for each executor.
macro_rules! on_every_backend {
    ($($name:ident,)*) => {$(
        mod $name {
            #[tokio::test]
            async fn as_processes() {
                super::$name(crate::backend::Backend::Process).await;
            }
            crate::in_containers!(@tests $name);
        }
    )*};
}

/// Likewise, for the two executors of containers.
macro_rules! in_containers {
    (@tests $name:ident) => {
        #[tokio::test]
        #[ignore = "needs the testbed's Docker, and .ci/dbt-image"]
        async fn on_docker() {
            super::$name(crate::backend::Backend::Docker).await;
        }

        #[tokio::test]
        #[ignore = "needs the testbed's cluster, and .ci/dbt-image"]
        async fn on_kubernetes() {
            super::$name(crate::backend::Backend::Kubernetes).await;
        }
    };
    ($($name:ident,)*) => {$(
        mod $name {
            crate::in_containers!(@tests $name);
        }
    )*};
}
use {in_containers, on_every_backend};
