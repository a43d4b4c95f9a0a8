//! Runs attempts as processes of this host.
//!
//! A launch takes no checkpoint, which would cost a flush of the store: a process is never attached
//! to again, so it can never be started twice. Its few tiny files are handled on the runtime's
//! thread, since a hop to another would cost more than they do.

mod child;
mod command;
mod files;
mod logs;
mod secrets;
mod survivors;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, io};

use async_trait::async_trait;

use super::{
    Attempt, Context, Executor, ExecutorError, Feature, Outcome, Scope, Secrets, Unsupported,
};
use crate::definition::Manifest;
use crate::{AttemptId, Reason};
use command::Inheritance;
use files::Files;
use secrets::Resolved;
use survivors::Survivors;

/// Runs each attempt's `cmd` on this host, in its manifest's folder, with the host's environment
/// and privileges. Its name is `process`.
///
/// It ignores images, volumes and resource limits. Each attempt is a process group: a stop reaches
/// the program's children too, and those still there when it exits are killed.
///
/// A process cannot be attached to again. Dropping the future kills it. If the host itself is
/// killed, the engine that takes over kills the survivors (on Linux), and the attempt is
/// `interrupted`.
///
/// ```
/// use datatask_core::{Attempt, AttemptId, Context, Executor, Manifest, ProcessExecutor, RunId};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let manifest = Manifest::builder("count")
///     .cmd(["sh", "-c", r#"echo rows=42 >>"$DATATASK_OUTPUT""#])
///     .build()?;
/// let id = AttemptId::new(RunId::random(), "count", 1);
/// let attempt = Attempt::builder(id.clone(), manifest).build()?;
///
/// let executor = ProcessExecutor::new();
/// let (context, _) = Context::new();
/// let outcome = executor.run(attempt, context).await?;
/// executor.release(&id).await?;
/// assert_eq!(outcome.outputs().get("rows"), Some("42"));
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct ProcessExecutor {
    secrets: Option<Arc<dyn Secrets>>,
    scope: Option<String>,
    inheritance: Inheritance,
    /// Unreleased attempts that are known to have left no process, which spares a search.
    gone: Arc<Mutex<HashSet<AttemptId>>>,
}

impl ProcessExecutor {
    /// An executor with no secrets.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where to find the secrets that manifests name.
    #[must_use]
    pub fn secrets(mut self, secrets: impl Secrets) -> Self {
        self.secrets = Some(Arc::new(secrets));
        self
    }

    /// Passes on none of the host's environment, which may hold the host's own credentials.
    /// Unless `env` sets `PATH`, programs are then looked for in the system's default folders.
    #[must_use]
    pub fn env_clear(mut self) -> Self {
        self.inheritance = Inheritance::Nothing;
        self
    }

    /// Keeps one of the host's variables from its steps. A step's `env` can still set it.
    #[must_use]
    pub fn env_remove(mut self, name: impl Into<String>) -> Self {
        if let Inheritance::AllBut(names) = &mut self.inheritance {
            names.push(name.into());
        }
        self
    }

    /// Names its [`Scope`], which is otherwise the host's name. In a container whose name changes with
    /// each restart, this lets the next one take the runs over.
    #[must_use]
    pub fn with_scope(mut self, name: impl Into<String>) -> Self {
        self.scope = Some(name.into());
        self
    }

    fn gone(&self) -> MutexGuard<'_, HashSet<AttemptId>> {
        self.gone.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn resolve(&self, attempt: &Attempt, context: &Context) -> Result<Resolved, String> {
        Resolved::find(self.secrets.as_deref(), attempt, context).await
    }
}

#[async_trait]
impl Executor for ProcessExecutor {
    async fn run(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        context.end_with_engine();
        let files = Files::of(attempt.id());
        let launch = async {
            let secrets = self.resolve(&attempt, &context).await?;
            command::launch(&attempt, &context, &files, &secrets, &self.inheritance).await
        };
        let launched = tokio::select! {
            biased;
            _ = context.stop_requested() => return Ok(Outcome::stopped()),
            launched = launch => launched,
        };
        let (child, _secret_folder) = match launched {
            Ok(launched) => launched,
            Err(message) => return Ok(Outcome::failed(Reason::CannotStart, message)),
        };
        context.started();
        let end = child.follow(&attempt, &context, &files).await;
        if end.left_nothing {
            self.gone().insert(attempt.id().clone());
        }
        Ok(files.add_outputs(end.outcome).await)
    }

    async fn attach(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        let files = Files::of(attempt.id());
        let survivors = Survivors::new(attempt.id(), &files);
        survivors.kill().await.map_err(cannot_kill)?;
        let outcome = Outcome::failed(
            Reason::Interrupted,
            "its engine went away, and a process cannot be attached to again",
        );
        // A clean-up step may need the outputs, but only with their secrets masked.
        Ok(match self.resolve(&attempt, &context).await {
            Ok(_) => files.add_outputs(outcome).await,
            Err(_) => outcome,
        })
    }

    async fn release(&self, attempt: &AttemptId) -> Result<(), ExecutorError> {
        let files = Files::of(attempt);
        if !self.gone().remove(attempt) {
            let survivors = Survivors::new(attempt, &files);
            survivors.kill().await.map_err(cannot_kill)?;
        }
        files.remove().map_err(ExecutorError::permanent)
    }

    fn name(&self) -> &str {
        "process"
    }

    fn scope(&self) -> Scope {
        let host = rustix::system::uname();
        let host = host.nodename().to_string_lossy();
        let name = self.scope.as_deref().unwrap_or(&host);
        Scope::new(format!("processes on {name}"))
    }

    /// So that a task for containers can be tried here. Its warnings say what is ignored.
    fn supports(&self, _: Feature) -> bool {
        true
    }

    fn check(&self, manifest: &Manifest) -> Result<(), Unsupported> {
        if manifest.cmd().is_empty() {
            let message = "the process executor has no image to take a program from: add \
                           \"cmd\", or choose an executor of containers";
            return Err(Unsupported::new("cmd", message));
        }
        Ok(())
    }

    fn warnings(&self, manifest: &Manifest) -> Vec<String> {
        let for_containers = manifest.image().is_some()
            || manifest.pull_policy().is_some()
            || !manifest.volumes().is_empty()
            || manifest.cpu_request().or(manifest.cpu_limit()).is_some()
            || manifest.memory_request().is_some()
            || manifest.memory_limit().is_some()
            || manifest.gpu_limit().is_some();
        let for_kubernetes = manifest.service_account().is_some()
            || !manifest.image_pull_secrets().is_empty()
            || manifest.kubernetes().is_some();
        let ignored = [
            for_containers.then_some("images, volumes and resource limits"),
            for_kubernetes.then_some("service-account, image-pull-secrets and kubernetes"),
        ];
        let warn = |keys| format!("the process executor runs cmd on this host, and ignores {keys}");
        let features = manifest.features().map(Feature::key);
        ignored
            .into_iter()
            .flatten()
            .chain(features)
            .map(warn)
            .collect()
    }
}

impl fmt::Debug for ProcessExecutor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProcessExecutor").finish_non_exhaustive()
    }
}

fn cannot_kill(error: io::Error) -> ExecutorError {
    let message = format!("cannot kill the attempt's processes: {error}");
    match error.kind() {
        io::ErrorKind::PermissionDenied => ExecutorError::permanent(message),
        _ => ExecutorError::transient(message),
    }
}
