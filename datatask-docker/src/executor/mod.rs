//! One container for each attempt.

mod follow;
mod handle;
mod launch;
mod logs;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bollard::Docker;
use datatask_core::executor::{Scope, Secrets};
use datatask_core::{
    Attempt, AttemptId, Context, Executor, ExecutorError, Manifest, Outcome, Unsupported,
};

use crate::container::{ignored_keys, require_image};
use crate::daemon::Daemon;
use crate::error::Fault;
use crate::image::Logins;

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
}

impl DockerExecutor {
    /// Connects to the daemon at `DOCKER_HOST`, or else at the usual socket.
    ///
    /// # Errors
    /// The daemon does not answer. The error names its address.
    pub async fn connect() -> Result<Self, ExecutorError> {
        Daemon::connect().await.map(|daemon| Self { daemon })
    }

    /// Uses a client of your own, such as one for TLS or SSH.
    ///
    /// # Errors
    /// The daemon does not answer.
    pub async fn from_client(client: Docker) -> Result<Self, ExecutorError> {
        Daemon::from_client(client)
            .await
            .map(|daemon| Self { daemon })
    }

    /// Where secrets are found. Without it, an attempt that names one cannot start.
    #[must_use]
    pub fn secrets(mut self, secrets: impl Secrets) -> Self {
        self.daemon.secrets = Some(Arc::new(secrets));
        self
    }

    /// The folder of the `config.json` that `docker login` writes. The default is `DOCKER_CONFIG`,
    /// or else `~/.docker`.
    #[must_use]
    pub fn docker_config(mut self, folder: impl Into<PathBuf>) -> Self {
        self.daemon.logins = Logins::in_folder(folder.into());
        self.daemon.pulls = Default::default();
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
        Scope::new(format!("docker:{}", self.daemon.id))
    }

    fn check(&self, manifest: &Manifest) -> Result<(), Unsupported> {
        require_image(manifest.image()).map(drop)
    }

    fn warnings(&self, manifest: &Manifest) -> Vec<String> {
        ignored_keys(manifest, &self.daemon)
    }
}
