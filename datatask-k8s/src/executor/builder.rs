//! Configuring the executor.

use std::sync::Arc;
use std::time::Duration;

use datatask_core::{ExecutorError, Manifest};

use super::watch::PodWatch;
use super::{Inner, KubernetesExecutor, kueue};
use crate::Restrictions;
use crate::cluster::{Permission, Target};
use crate::obstacle::DEFAULT_GRACE;
use crate::pod::{PodRules, invalid_defaults};

const PERMISSIONS: [Permission; 4] = [
    ("batch", "jobs", &["create", "get", "patch", "delete"]),
    ("", "pods", &["list", "watch", "patch", "delete"]),
    ("", "pods/log", &["get"]),
    ("", "events", &["list"]),
];

/// Configures a [`KubernetesExecutor`]. Made by [`KubernetesExecutor::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct KubernetesExecutorBuilder {
    target: Target,
    rules: PodRules,
    fault_grace: Duration,
}

impl KubernetesExecutorBuilder {
    pub(super) fn new() -> Self {
        Self {
            target: Target::default(),
            rules: PodRules::default(),
            fault_grace: DEFAULT_GRACE,
        }
    }

    shared_setters!();

    /// Connects, and checks that the namespace exists and that the Role's verbs are allowed.
    ///
    /// # Errors
    /// It names the address, the namespace, or the verbs and resources at fault. It is
    /// [transient](ExecutorError::is_transient) if the cluster could not be reached.
    pub async fn connect(self) -> Result<KubernetesExecutor, ExecutorError> {
        self.rules.check_defaults()?;
        if let Some(defaults) = &self.rules.defaults {
            kueue::check(defaults).map_err(invalid_defaults)?;
        }
        let cluster = self
            .target
            .connect("datatask-executor", &PERMISSIONS)
            .await?;
        Ok(KubernetesExecutor {
            inner: Arc::new(Inner {
                watch: PodWatch::start(cluster.api()),
                cluster,
                rules: self.rules,
                fault_grace: self.fault_grace,
            }),
            scope_name: None,
        })
    }
}
