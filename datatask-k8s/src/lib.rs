//! Runs DataTask jobs and services on Kubernetes.
