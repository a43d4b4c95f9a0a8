//! One container for each attempt.

mod follow;
mod handle;
mod history;
mod launch;
mod logs;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bollard::Docker;
use datatask_core::executor::{Feature, Scope, Secrets};
use datatask_core::{
    Attempt, AttemptId, Context, Executor, ExecutorError, Manifest, Outcome, Unsupported,
};

use crate::container::{ignored_keys, require_image};
use crate::daemon::Daemon;
use crate::error::{Fault, failed_to};

/// Runs each attempt in a container of its own. Cheap to clone.
///
/// A container outlives its host, and with `live-restore` its daemon too. It is kept, with its log,
/// until the attempt is released.
///
/// ```no_run
/// use datatask_core::executor::SecretFolder;
/// use datatask_docker::DockerExecutor;
///
/// # async fn host() -> Result<(), datatask_core::ExecutorError> {
/// let executor = DockerExecutor::connect().await?.secrets(SecretFolder::new("secrets"));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct DockerExecutor {
    daemon: Daemon,
    scope_name: Option<String>,
}

impl DockerExecutor {
    /// Connects to the daemon at `DOCKER_HOST`, or else at the usual socket, or, where that does
    /// not exist, to the one of Docker's current context.
    ///
    /// # Errors
    /// The daemon does not answer, or is Podman. The error names its address.
    pub async fn connect() -> Result<Self, ExecutorError> {
        Daemon::connect().await.map(Self::on)
    }

    /// Uses a client of your own, such as one for TLS or SSH.
    ///
    /// # Errors
    /// The daemon does not answer, or is Podman.
    pub async fn from_client(client: Docker) -> Result<Self, ExecutorError> {
        Daemon::from_client(client).await.map(Self::on)
    }

    fn on(daemon: Daemon) -> Self {
        Self {
            daemon,
            scope_name: None,
        }
    }

    /// Makes the executor's [`Scope`] from `name`, in place of the daemon's id.
    ///
    /// Name it where cloned machines share an id, or where the id changes, as it does with a new
    /// data folder. Give each daemon a name of its own: engines with one name take over each
    /// other's runs. An empty name changes nothing.
    #[must_use]
    pub fn with_scope(mut self, name: impl Into<String>) -> Self {
        self.scope_name = Some(name.into()).filter(|name| !name.is_empty());
        self
    }

    /// Where secrets are found. Without it, an attempt that names one cannot start.
    #[must_use]
    pub fn secrets(mut self, secrets: impl Secrets) -> Self {
        self.daemon.secrets = Some(Arc::new(secrets));
        self
    }

    /// The folder of the `config.json` that holds logins and proxies. The default is
    /// `DOCKER_CONFIG`, or else `~/.docker`.
    #[must_use]
    pub fn docker_config(mut self, folder: impl Into<PathBuf>) -> Self {
        self.daemon.use_config(folder.into());
        self
    }

    /// The Docker network that containers join, in place of the default bridge.
    #[must_use]
    pub fn network(mut self, name: impl Into<String>) -> Self {
        self.daemon.network = Some(name.into());
        self
    }
}

/// One attempt, while this host follows it.
struct Job<'a> {
    daemon: &'a Daemon,
    attempt: &'a Attempt,
    context: &'a Context,
}

#[async_trait]
impl Executor for DockerExecutor {
    async fn run(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        self.attach(attempt, context).await
    }

    async fn attach(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        let job = Job {
            daemon: &self.daemon,
            attempt: &attempt,
            context: &context,
        };
        match job.carry_out().await {
            Ok(outcome) => Ok(outcome),
            Err(Fault::Workload(reason, message)) => Ok(Outcome::failed(reason, message)),
            Err(Fault::Daemon(error)) => Err(error),
        }
    }

    async fn release(&self, attempt: &AttemptId) -> Result<(), ExecutorError> {
        self.daemon.remove(&attempt.workload_name()).await
    }

    fn name(&self) -> &str {
        "docker"
    }

    fn scope(&self) -> Scope {
        let name = self.scope_name.as_ref().unwrap_or(&self.daemon.id);
        Scope::new(format!("docker:{name}"))
    }

    fn check(&self, manifest: &Manifest) -> Result<(), Unsupported> {
        require_image(manifest.image()).map(drop)
    }

    fn supports(&self, feature: Feature) -> bool {
        matches!(
            feature,
            Feature::User | Feature::WorkingDir | Feature::ShmSize | Feature::Init
        )
    }

    fn warnings(&self, manifest: &Manifest) -> Vec<String> {
        ignored_keys(manifest, &self.daemon)
    }

    async fn probe(&self) -> Result<(), ExecutorError> {
        let answer = self.daemon.client.ping().await;
        answer.map(drop).map_err(|e| failed_to("reach Docker", &e))
    }

    async fn prefetch(&self, image: &str) {
        if let Err(error) = self.daemon.pull_ahead(image).await {
            tracing::debug!(image, error, "cannot pull ahead; its step will try again");
        }
    }
}
