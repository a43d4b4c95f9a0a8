//! Configuring the deployer.

use std::sync::Arc;
use std::time::Duration;

use datatask_core::{ExecutorError, Manifest};

use super::{IngressSettings, Inner, KubernetesDeployer};
use crate::Restrictions;
use crate::cluster::{Permission, Target};
use crate::obstacle::DEFAULT_GRACE;
use crate::pod::PodRules;

const MANAGE: &[&str] = &["create", "get", "patch", "delete"];
const PERMISSIONS: [Permission; 6] = [
    ("apps", "deployments", MANAGE),
    ("", "services", MANAGE),
    ("networking.k8s.io", "ingresses", MANAGE),
    ("", "pods", &["list"]),
    ("", "pods/log", &["get"]),
    ("", "events", &["list"]),
];

/// Configures a [`KubernetesDeployer`]. Made by [`KubernetesDeployer::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct KubernetesDeployerBuilder {
    target: Target,
    rules: PodRules,
    fault_grace: Duration,
    ingress: IngressSettings,
}

impl KubernetesDeployerBuilder {
    pub(super) fn new() -> Self {
        Self {
            target: Target::default(),
            rules: PodRules::default(),
            fault_grace: DEFAULT_GRACE,
            ingress: IngressSettings::new(),
        }
    }

    shared_setters!();

    /// How `published` services are exposed and protected.
    pub fn ingress(mut self, settings: IngressSettings) -> Self {
        self.ingress = settings;
        self
    }

    /// Connects, and checks that the namespace exists and that the Role's verbs are allowed.
    ///
    /// # Errors
    /// It names the address, the namespace, or the verbs and resources at fault. It is
    /// [transient](ExecutorError::is_transient) if the cluster could not be reached.
    pub async fn connect(self) -> Result<KubernetesDeployer, ExecutorError> {
        self.rules.check_defaults()?;
        let cluster = self.target.connect("datatask-deployer", &PERMISSIONS);
        Ok(KubernetesDeployer(Arc::new(Inner {
            cluster: cluster.await?,
            rules: self.rules,
            fault_grace: self.fault_grace,
            ingress: self.ingress,
        })))
    }
}
