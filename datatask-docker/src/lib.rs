//! Runs DataTask jobs, image builds and services on Docker.
