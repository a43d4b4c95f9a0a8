//! One Job for each attempt.

mod builder;
mod handle;
mod kueue;
mod launch;
mod log;
mod remove;
mod track;
mod verdict;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datatask_core::executor::{Feature, Scope};
use datatask_core::{
    Attempt, AttemptId, Context, Executor, ExecutorError, Manifest, Outcome, Unsupported,
};

use crate::cluster::Cluster;
use crate::obstacle::GraceTimer;
use crate::pod::PodRules;
pub use builder::KubernetesExecutorBuilder;
use launch::Launch;
use log::{LogCopier, Progress};
use track::Tracker;
use watch::PodWatch;

/// Runs each attempt as a Kubernetes Job with one pod. Its name is `kubernetes`.
///
/// An attempt ends when the manifest's container does, whatever else runs in the pod. A pod outlives
/// its host, and is attached to again after a restart. Clones share one watch on the namespace's
/// pods, which ends when the last is dropped.
///
/// Standard error arrives as standard output, since Kubernetes merges them. Secrets are resolved by
/// the kubelet: the executor never sees their values, and so cannot mask them in logs.
///
/// ```no_run
/// use datatask_core::Manifest;
/// use datatask_k8s::{KubernetesExecutor, Restrictions};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let executor = KubernetesExecutor::builder()
///     .namespace("analytics")
///     .defaults(Manifest::builder("defaults").memory_limit("1Gi").build()?)
///     .restrictions(Restrictions::new().secrets(["warehouse"]))
///     .connect()
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct KubernetesExecutor {
    inner: Arc<Inner>,
    scope_name: Option<String>,
}

#[derive(Debug)]
struct Inner {
    cluster: Cluster,
    rules: PodRules,
    fault_grace: Duration,
    watch: PodWatch,
}

impl KubernetesExecutor {
    /// The Role that grants all that it needs, as YAML.
    pub const ROLE: &str = include_str!("../../rbac/executor.yaml");

    /// Connects to the kubeconfig's current context or, in a pod, to that pod's cluster and
    /// namespace.
    ///
    /// # Errors
    /// As [`KubernetesExecutorBuilder::connect`].
    pub async fn connect() -> Result<Self, ExecutorError> {
        Self::builder().connect().await
    }

    /// Starts configuring an executor.
    pub fn builder() -> KubernetesExecutorBuilder {
        KubernetesExecutorBuilder::new()
    }

    /// The namespace that its Jobs are in.
    pub fn namespace(&self) -> &str {
        &self.inner.cluster.namespace
    }

    /// Names its [scope](Executor::scope), so that runs survive a namespace that is deleted and made
    /// again. The name stands in for the namespace's UID, so give each cluster its own. An empty
    /// name is no name.
    #[must_use]
    pub fn with_scope(mut self, name: impl Into<String>) -> Self {
        self.scope_name = Some(name.into()).filter(|name| !name.is_empty());
        self
    }
}

#[async_trait]
impl Executor for KubernetesExecutor {
    async fn run(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        self.attach(attempt, context).await
    }

    async fn attach(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        let (cluster, context) = (&self.inner.cluster, &context);
        let name = attempt.id().workload_name();
        let notices = self.inner.watch.subscribe(&name);
        let launch = launch::launch(cluster, &self.inner.rules, &attempt, context);
        let (handle, is_fresh) = match launch.await? {
            Launch::Fresh(handle) => (handle, true),
            Launch::Earlier(handle) => (handle, false),
            Launch::Ended(outcome) => return Ok(outcome),
        };
        let (sender, progress) = tokio::sync::watch::channel(Progress::Waiting);
        let grace_timer = GraceTimer::new(self.inner.fault_grace);
        let tracker = Tracker::new((cluster, context, &name), handle, grace_timer, sender);
        let log = LogCopier { cluster, context };
        let (outcome, ()) = tokio::try_join!(tracker.track(notices, is_fresh), log.copy(progress))?;
        Ok(outcome)
    }

    async fn release(&self, attempt: &AttemptId) -> Result<(), ExecutorError> {
        remove::release(
            &self.inner.cluster,
            &self.inner.watch,
            &attempt.workload_name(),
        )
        .await
    }

    fn name(&self) -> &str {
        "kubernetes"
    }

    /// The API's address would not do: it differs outside a cluster, and is the same inside all.
    fn scope(&self) -> Scope {
        let cluster = &self.inner.cluster;
        let place = self.scope_name.as_ref().unwrap_or(&cluster.namespace_uid);
        Scope::new(format!("kubernetes:{}:{place}", cluster.namespace))
    }

    fn check(&self, manifest: &Manifest) -> Result<(), Unsupported> {
        kueue::check(manifest)?;
        self.inner.rules.check(manifest)
    }

    fn supports(&self, feature: Feature) -> bool {
        matches!(
            feature,
            Feature::User | Feature::WorkingDir | Feature::ShmSize | Feature::Init
        )
    }

    fn warnings(&self, manifest: &Manifest) -> Vec<String> {
        self.inner.rules.warnings(manifest)
    }

    /// Reads the namespace, which takes a reachable API server, valid credentials and the Role.
    async fn probe(&self) -> Result<(), ExecutorError> {
        let cluster = &self.inner.cluster;
        let found = cluster.get_namespace().await?.metadata;
        if found.deletion_timestamp.is_some() {
            return Err(ExecutorError::permanent(format!(
                "{cluster} is being deleted"
            )));
        }
        if self.scope_name.is_none() && found.uid.as_ref() != Some(&cluster.namespace_uid) {
            return Err(ExecutorError::permanent(format!(
                "{cluster} was deleted and made again, so a new host could not take over this \
                 one's runs: let them end, then restart it. A named scope avoids this"
            )));
        }
        Ok(())
    }
}
