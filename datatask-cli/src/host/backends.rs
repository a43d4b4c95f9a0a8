//! The places where things run.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, ValueEnum};
use datatask_core::executor::SecretFolder;
use datatask_core::{Executor, ProcessExecutor, RunSummary};
use datatask_docker::DockerExecutor;

use super::kubernetes::KubernetesOptions;
use crate::args::{self, is_typed};
use crate::failure::{Failure, Result};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Backend {
    Docker,
    Kubernetes,
    Process,
}

impl Backend {
    /// What a manifest's `executor` key calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Kubernetes => "kubernetes",
            Self::Process => "process",
        }
    }

    /// Those of a run's executors that this command has too. Another host may have had others.
    pub fn used_by(run: &RunSummary) -> Vec<Self> {
        let known = |name: &String| Self::from_str(name, false).ok();
        run.executors().iter().filter_map(known).collect()
    }
}

#[derive(Args)]
#[command(next_help_heading = "Execution options")]
pub struct BackendOptions {
    /// Where things run (repeatable; the first is for manifests that name none)
    #[arg(
        long,
        env = "DATATASK_EXECUTOR",
        default_value = "docker",
        value_delimiter = ',',
        value_name = "NAME"
    )]
    pub executor: Vec<Backend>,
    /// A folder of secrets as NAME/KEY files, for Docker and processes
    #[arg(long, env = "DATATASK_SECRETS", value_name = "FOLDER")]
    secrets: Option<PathBuf>,
    /// The Docker network that containers join
    #[arg(long, env = "DATATASK_DOCKER_NETWORK", value_name = "NAME")]
    pub docker_network: Option<String>,
    #[command(flatten)]
    pub kubernetes: KubernetesOptions,
}

impl BackendOptions {
    pub fn secrets(&self) -> Result<Option<SecretFolder>> {
        match &self.secrets {
            Some(folder) if !folder.is_dir() => Err(Failure::invalid(format!(
                "--secrets {} is not a folder; give it one that holds NAME/KEY files",
                folder.display()
            ))),
            folder => Ok(folder.clone().map(SecretFolder::new)),
        }
    }

    /// Whether `--executor` is on the command line, rather than a default or a standing setting.
    pub fn is_executor_typed(&self) -> bool {
        is_typed("executor")
    }

    /// It reads nothing until it runs a step.
    pub fn process(&self, scope: Option<&str>) -> ProcessExecutor {
        let mut process = ProcessExecutor::new();
        for name in args::settings().secret_variables() {
            process = process.env_remove(name);
        }
        if let Some(folder) = &self.secrets {
            process = process.secrets(SecretFolder::new(folder.clone()));
        }
        if let Some(scope) = scope {
            process = process.with_scope(scope);
        }
        process
    }

    pub async fn executor(
        &self,
        backend: Backend,
        scope: Option<&str>,
    ) -> Result<Arc<dyn Executor>> {
        let secrets = self.secrets()?;
        Ok(match backend {
            Backend::Process => Arc::new(self.process(scope)),
            Backend::Kubernetes => {
                let mut kubernetes = self.kubernetes.executor().await?;
                if let Some(scope) = scope {
                    kubernetes = kubernetes.with_scope(scope);
                }
                Arc::new(kubernetes)
            }
            Backend::Docker => {
                let hint = "without Docker, `--executor process` runs each `cmd` on this machine";
                let docker = DockerExecutor::connect().await;
                let mut docker = docker.map_err(|error| Failure::from(error).hint(hint))?;
                if let Some(network) = &self.docker_network {
                    docker = docker.network(network);
                }
                if let Some(secrets) = secrets {
                    docker = docker.secrets(secrets);
                }
                if let Some(scope) = scope {
                    docker = docker.with_scope(scope);
                }
                Arc::new(docker)
            }
        })
    }
}
