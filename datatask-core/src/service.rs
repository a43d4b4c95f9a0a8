//! Long-running applications: manifests of `type` `deployment` and `service`.
//!
//! They are deployed rather than run, so they need a [`Deployer`] and no engine.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::attempt::{BadInput, Inputs, without_vars};
use crate::definition::template::Variable;
use crate::definition::{EnvVar, Invalid, Kind, Manifest};
use crate::id::dns_label;
use crate::{ExecutorError, LogLine, Unsupported};

/// Keeps services running on one backend.
///
/// A service is known by its id alone, so it can be inspected and removed after its manifest has
/// gone. Nothing that another id or another tool made is ever changed.
#[async_trait]
pub trait Deployer: Send + Sync + 'static {
    /// Makes the backend match `service`, and waits until every replica is ready, for at most
    /// [`Service::start_timeout`]. Deploying the same service again changes nothing.
    async fn deploy(&self, service: &Service) -> Result<Deployed, ServiceError>;

    /// Removes all that [`deploy`](Self::deploy) made, waits until it is gone, and says whether
    /// there was anything.
    async fn undeploy(&self, id: &str) -> Result<bool, ServiceError>;

    /// How the service stands, if it is deployed.
    async fn status(&self, id: &str) -> Result<Option<ServiceStatus>, ServiceError>;

    /// The last `tail` lines of each replica's log, by the replica's name.
    async fn logs(
        &self,
        id: &str,
        tail: usize,
    ) -> Result<BTreeMap<String, Vec<LogLine>>, ServiceError>;
}

/// A manifest to deploy, with its `${{ }}` values filled in.
#[derive(Debug)]
pub struct Service {
    id: String,
    manifest: Manifest,
    inputs: Inputs,
}

impl Service {
    /// The service called `id`, usually its manifest's reference.
    ///
    /// # Errors
    /// The manifest is a job, a param is unknown or unfilled, or it uses a value of a run.
    pub fn new(
        id: impl Into<String>,
        manifest: Manifest,
        params: BTreeMap<String, String>,
    ) -> Result<Self, Invalid> {
        if manifest.kind() == Kind::Job {
            let message = "a job is run, not deployed: set it to \"deployment\" or \"service\"";
            return Err(BadInput::new("type", message).into());
        }
        let manifest = without_vars(&manifest)?;
        let inputs = Inputs::resolve(&manifest, params, Vec::new(), &|_: &Variable| Ok(None));
        Ok(Self {
            id: id.into(),
            inputs: inputs?,
            manifest,
        })
    }

    /// The name of the containers or objects of the service called `id`: a DNS label of at most 52
    /// characters, distinct for distinct ids, and the same in every release.
    pub fn workload_name(id: &str) -> String {
        dns_label(id, id)
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The manifest as it was written.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The image to run.
    pub fn image(&self) -> Option<&str> {
        self.inputs.image.as_deref()
    }

    /// The program and its arguments. If not empty, it replaces the image's entrypoint.
    pub fn cmd(&self) -> &[String] {
        &self.inputs.cmd
    }

    /// Further arguments: to [`cmd`](Self::cmd), or without it to the image's entrypoint.
    pub fn args(&self) -> &[String] {
        &self.inputs.args
    }

    /// The environment.
    pub fn env(&self) -> &[EnvVar] {
        &self.inputs.env
    }

    /// How long a rollout may take: the manifest's `start-timeout`, by default 10 minutes.
    pub fn start_timeout(&self) -> Duration {
        let limit = self.manifest.limits().start_timeout;
        limit.unwrap_or(Duration::from_secs(600))
    }

    /// A warning for each key of the manifest that only a job has a use for.
    pub fn job_only_keys(&self) -> Vec<String> {
        let (manifest, limits) = (&self.manifest, self.manifest.limits());
        let keys = [
            ("schedule", manifest.schedule().is_some()),
            ("pool", manifest.pool().is_some()),
            ("priority", manifest.priority().is_some()),
            ("timeout", limits.timeout.is_some()),
            ("retries", limits.retries.is_some()),
            ("retry-delay", limits.retry_delay.is_some()),
            ("retry-max-delay", limits.retry_max_delay.is_some()),
            (
                "interruption-retries",
                limits.interruption_retries.is_some(),
            ),
        ];
        keys.into_iter()
            .filter(|(_, is_set)| *is_set)
            .map(|(key, _)| format!("`{key}` is ignored: it applies to jobs, not services"))
            .collect()
    }
}

/// What a deploy did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Deployed {
    /// Whether anything was created or replaced.
    pub changed: bool,
    /// How the service stands now.
    pub status: ServiceStatus,
    /// Each key that the backend did not honour, and why.
    pub warnings: Vec<String>,
}

/// How a deployed service stands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct ServiceStatus {
    /// How many replicas there should be.
    pub desired: u32,
    /// The replicas that there are.
    pub replicas: Vec<Replica>,
    /// Where it answers: `host:port`, or a published path.
    pub addresses: Vec<String>,
}

/// One container or pod of a service.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Replica {
    /// The container's or pod's name.
    pub name: String,
    /// Whether it is serving.
    pub ready: bool,
    /// How often it has been restarted.
    pub restarts: u32,
    /// Why it is not ready.
    pub message: Option<String>,
}

/// Why a service could not be deployed, read or removed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServiceError {
    /// The backend cannot honour the manifest. Nothing was changed.
    #[error(transparent)]
    Unsupported(#[from] Unsupported),
    /// It did not become ready, for this reason.
    #[error("the service did not become ready: {0}")]
    NotReady(String),
    /// No service has this id.
    #[error("{0} is not deployed")]
    NotDeployed(String),
    /// The backend refused, or could not be reached.
    #[error(transparent)]
    Backend(#[from] ExecutorError),
}
