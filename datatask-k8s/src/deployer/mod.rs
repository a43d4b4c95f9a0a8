//! A Deployment, a Service and an Ingress for each service.

mod builder;
mod ingress;
mod objects;
mod replicas;
mod rollout;
mod slot;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datatask_core::service::{Deployed, Deployer, Service, ServiceError, ServiceStatus};
use datatask_core::{ExecutorError, LogLine};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::networking::v1::Ingress;
use kube::ResourceExt;
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::pod::{PodRules, labels};
pub use builder::KubernetesDeployerBuilder;
pub use ingress::IngressSettings;
use objects::Objects;
use rollout::Rollout;
use slot::Slot;

const POLL: Duration = Duration::from_millis(500);
/// How long a removal may take, beyond the pods' grace.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(120);

/// Keeps each service running as a Deployment, with a Service if it has a `container-port`, and an
/// Ingress if it is `published`. Cheap to clone.
///
/// ```no_run
/// use datatask_core::Manifest;
/// use datatask_core::service::{Deployer, Service};
/// use datatask_k8s::KubernetesDeployer;
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let manifest = Manifest::from_json(
///     r#"{"name": "docs", "type": "service", "image-source": "docs:1", "container-port": 8080}"#,
/// )?;
/// let service = Service::new("analytics/docs", manifest, Default::default())?;
/// let deployed = KubernetesDeployer::connect().await?.deploy(&service).await?;
/// println!("{:?} {:?}", deployed.status.addresses, deployed.warnings);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct KubernetesDeployer(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    cluster: Cluster,
    rules: PodRules,
    fault_grace: Duration,
    ingress: IngressSettings,
}

type Slots<'a> = (
    Slot<'a, Deployment>,
    Slot<'a, core::Service>,
    Slot<'a, Ingress>,
);

impl KubernetesDeployer {
    /// The Role that grants all that it needs, as YAML.
    pub const ROLE: &str = include_str!("../../rbac/deployer.yaml");

    /// Connects as [`KubernetesExecutor::connect`](crate::KubernetesExecutor::connect) does. With
    /// no [`IngressSettings`], only services with `bypass_auth` are published.
    ///
    /// # Errors
    /// As [`KubernetesDeployerBuilder::connect`].
    pub async fn connect() -> Result<Self, ExecutorError> {
        Self::builder().connect().await
    }

    /// Starts configuring a deployer.
    pub fn builder() -> KubernetesDeployerBuilder {
        KubernetesDeployerBuilder::new()
    }

    /// The namespace that its objects are in.
    pub fn namespace(&self) -> &str {
        &self.0.cluster.namespace
    }

    async fn slots(&self, id: &str) -> Result<Slots<'_>, ExecutorError> {
        let cluster = &self.0.cluster;
        tokio::try_join!(
            Slot::read(cluster, id),
            Slot::read(cluster, id),
            Slot::read(cluster, id)
        )
    }

    /// Something of the service that has not gone yet.
    async fn remnant(&self, id: &str) -> Result<Option<String>, ExecutorError> {
        let name = Service::workload_name(id);
        let pods = self.0.cluster.pods(labels::SERVICE, &name).await?;
        let (deployment, service, ingress) = self.slots(id).await?;
        let remnants = [
            pods.first().map(|pod| format!("pod {}", pod.name_any())),
            deployment.ours.map(|_| format!("Deployment {name}")),
            service.ours.map(|_| format!("Service {name}")),
            ingress.ours.map(|_| format!("Ingress {name}")),
        ];
        Ok(remnants.into_iter().flatten().next())
    }
}

#[async_trait]
impl Deployer for KubernetesDeployer {
    async fn deploy(&self, given: &Service) -> Result<Deployed, ServiceError> {
        let (inner, id) = (&*self.0, given.id());
        let wanted = Objects::of(given, &inner.rules, &inner.ingress)?;
        let (deployment, service, ingress) = self.slots(id).await?;
        deployment.dry_run(Some(&wanted.deployment)).await?;
        service.dry_run(wanted.service.as_ref()).await?;
        ingress.dry_run(wanted.ingress.as_ref()).await?;

        // Protection is added before the rollout, and taken off only after it.
        let is_open = (given.manifest().published()).is_some_and(|p| p.bypass_auth());
        let mut changed = false;
        if !is_open {
            changed |= ingress.set(wanted.ingress.as_ref()).await?;
        }
        changed |= deployment.set(Some(&wanted.deployment)).await?;
        let rollout = Rollout::new(&inner.cluster, &wanted.deployment, inner.fault_grace);
        changed |= service.set(wanted.service.as_ref()).await?;
        rollout.finish(given.start_timeout()).await?;
        if is_open {
            changed |= ingress.set(wanted.ingress.as_ref()).await?;
        }

        let status = self.status(id).await?;
        let mut deployed = Deployed::default();
        deployed.status = status.ok_or_else(|| ServiceError::NotDeployed(id.to_owned()))?;
        deployed.changed = changed;
        deployed.warnings = wanted.warnings;
        Ok(deployed)
    }

    async fn undeploy(&self, id: &str) -> Result<bool, ServiceError> {
        let (deployment, service, ingress) = self.slots(id).await?;
        let existed =
            ingress.set(None).await? | service.set(None).await? | deployment.set(None).await?;
        if !existed {
            return Ok(false);
        }
        let pod = deployment.ours.and_then(|found| found.spec?.template.spec);
        let grace = pod.and_then(|pod| pod.termination_grace_period_seconds);
        let grace = Duration::from_secs(grace.unwrap_or_default().unsigned_abs());
        let began = Instant::now();
        while let Some(remnant) = self.remnant(id).await? {
            if began.elapsed() > grace.saturating_add(REMOVAL_TIMEOUT) {
                let message = format!("the {remnant} in {} is still terminating", self.0.cluster);
                return Err(ExecutorError::transient(message).into());
            }
            sleep(POLL).await;
        }
        Ok(true)
    }

    async fn status(&self, id: &str) -> Result<Option<ServiceStatus>, ServiceError> {
        let cluster = &self.0.cluster;
        let (deployment, service, ingress) = self.slots(id).await?;
        let Some(deployment) = deployment.ours else {
            return Ok(None);
        };
        let (name, mut status) = (deployment.name_any(), ServiceStatus::default());
        status.desired = rollout::desired(&deployment);
        for pod in replicas::pods(cluster, &name).await? {
            let replica = replicas::describe(cluster, &pod).await?;
            status.replicas.push(replica);
        }
        let ports = service.ours.and_then(|service| service.spec?.ports);
        let inside =
            |port: core::ServicePort| format!("{name}.{}:{}", cluster.namespace, port.port);
        let outside = ingress.ours.as_ref();
        let outside = outside.and_then(|ingress| labels::annotation(ingress, labels::ADDRESS));
        let inside = ports.into_iter().flatten().map(inside);
        status.addresses = inside.chain(outside.map(str::to_owned)).collect();
        Ok(Some(status))
    }

    async fn logs(
        &self,
        id: &str,
        tail: usize,
    ) -> Result<BTreeMap<String, Vec<LogLine>>, ServiceError> {
        let cluster = &self.0.cluster;
        let deployment = Slot::<Deployment>::read(cluster, id).await?.ours;
        let deployment = deployment.ok_or_else(|| ServiceError::NotDeployed(id.to_owned()))?;
        let mut logs = BTreeMap::new();
        for pod in replicas::pods(cluster, &deployment.name_any()).await? {
            logs.insert(pod.name_any(), replicas::log(cluster, &pod, tail).await?);
        }
        Ok(logs)
    }
}
