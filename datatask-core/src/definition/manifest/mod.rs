//! A task: what `manifest.json` holds.

mod builder;
mod check;
mod json;
mod keywords;
mod names;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::notes::Notes;
use super::schedule::Timing;
use super::{
    AttemptLimits, Cpu, DatasetKeys, EnvVar, Labels, Memory, Params, Published, Schedule, User,
    Volume,
};
use crate::definition::feature::Feature;
pub use builder::ManifestBuilder;
use keywords::Signal;
pub use keywords::{Kind, PullPolicy};

const DEFAULT_STOP_GRACE: Duration = Duration::from_secs(30);

/// A task: what to run, with what, and how patiently. Always valid, and cheap to clone.
///
/// ```
/// use datatask_core::definition::Manifest;
///
/// let written = Manifest::from_json(
///     r#"{"name": "test", "image-source": "dbt:1.9", "cmd": ["dbt", "test"], "cpu-limit": 0.5}"#,
/// )?;
/// let built = Manifest::builder("test")
///     .image("dbt:1.9")
///     .cmd(["dbt", "test"])
///     .cpu_limit("500m")
///     .build()?;
/// assert_eq!(written, built);
/// # Ok::<(), datatask_core::definition::Invalid>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Manifest(Arc<Fields>);

#[derive(Clone, Debug, Default, PartialEq)]
struct Fields {
    name: String,
    kind: Option<Kind>,
    labels: Labels,
    image_source: Option<String>,
    image_destination: Option<String>,
    pull_policy: Option<PullPolicy>,
    cmd: Vec<String>,
    args: Vec<String>,
    env: Vec<EnvVar>,
    user: Option<User>,
    working_dir: Option<String>,
    init: bool,
    shm_size: Option<Memory>,
    cpu_request: Option<Cpu>,
    cpu_limit: Option<Cpu>,
    memory_request: Option<Memory>,
    memory_limit: Option<Memory>,
    gpu_limit: Option<u32>,
    svc_account_secret: Option<String>,
    service_account: Option<String>,
    image_pull_secrets: Vec<String>,
    volumes: Vec<Volume>,
    kubernetes: Option<Value>,
    executor: Option<String>,
    pool: Option<String>,
    priority: Option<i8>,
    stop_signal: Option<Signal>,
    stop_grace: Option<Duration>,
    replicas: Option<u32>,
    container_port: Option<u16>,
    published: Option<Published>,
    limits: AttemptLimits,
    resume: bool,
    datasets: DatasetKeys,
    params: Params,
    timing: Timing,
    notes: Notes,
}

impl Manifest {
    /// Starts a manifest. A name is all that it needs; each executor refuses what it cannot run.
    pub fn builder(name: impl Into<String>) -> ManifestBuilder {
        ManifestBuilder::from_fields(Fields {
            name: name.into(),
            ..Fields::default()
        })
    }

    /// Starts a manifest from a copy of this one.
    pub fn to_builder(&self) -> ManifestBuilder {
        ManifestBuilder::from_fields(Fields::clone(&self.0))
    }

    /// Stands in for a task that was refused, so that the rest of its pipeline can be checked.
    pub(crate) fn placeholder() -> Self {
        Self(Arc::default())
    }

    /// `name`: any text. Backends derive their own legal names from it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// `description`.
    pub fn description(&self) -> Option<&str> {
        self.0.notes.description()
    }

    /// The value of an `x-` key.
    pub fn extension(&self, key: &str) -> Option<&Value> {
        self.0.notes.extension(key)
    }

    /// `type`.
    pub fn kind(&self) -> Kind {
        self.0.kind.unwrap_or_default()
    }

    /// `labels`.
    pub fn labels(&self) -> &Labels {
        &self.0.labels
    }

    /// The image that runs: `image-source`, or else `image-destination`.
    pub fn image(&self) -> Option<&str> {
        self.image_source().or(self.image_destination())
    }

    /// `image-source`.
    pub fn image_source(&self) -> Option<&str> {
        self.0.image_source.as_deref()
    }

    /// `image-destination`: the tag under which `code/Dockerfile` is built and pushed.
    pub fn image_destination(&self) -> Option<&str> {
        self.0.image_destination.as_deref()
    }

    /// `image-pull-policy`. When absent, [`PullPolicy::default_for`] applies.
    pub fn pull_policy(&self) -> Option<PullPolicy> {
        self.0.pull_policy
    }

    /// `cmd`: the program and its arguments, which replace the image's entrypoint.
    /// For a `script`, the command that runs it.
    pub fn cmd(&self) -> &[String] {
        &self.0.cmd
    }

    /// `args`: arguments to `cmd`, or without it to the image's entrypoint.
    pub fn args(&self) -> &[String] {
        &self.0.args
    }

    /// `env`. No two variables share a name.
    pub fn env(&self) -> &[EnvVar] {
        &self.0.env
    }

    /// `user`: who the program runs as, in place of the image's user.
    pub fn user(&self) -> Option<User> {
        self.0.user
    }

    /// `working-dir`: the absolute path in which the program starts, in place of the image's.
    pub fn working_dir(&self) -> Option<&str> {
        self.0.working_dir.as_deref()
    }

    /// `init`: whether the program must not be PID 1, and its orphans must be reaped.
    pub fn init(&self) -> bool {
        self.0.init
    }

    /// `shm-size`: the size of `/dev/shm`, in bytes. Never 0.
    pub fn shm_size(&self) -> Option<u64> {
        self.0.shm_size.map(Memory::bytes)
    }

    /// `cpu-request`.
    pub fn cpu_request(&self) -> Option<Cpu> {
        self.0.cpu_request
    }

    /// `cpu-limit`.
    pub fn cpu_limit(&self) -> Option<Cpu> {
        self.0.cpu_limit
    }

    /// `memory-request`.
    pub fn memory_request(&self) -> Option<Memory> {
        self.0.memory_request
    }

    /// `memory-limit`.
    pub fn memory_limit(&self) -> Option<Memory> {
        self.0.memory_limit
    }

    /// `gpu-limit`: whole NVIDIA GPUs.
    pub fn gpu_limit(&self) -> Option<u32> {
        self.0.gpu_limit
    }

    /// `svc-account-secret`: a secret that is mounted as a folder of files.
    pub fn svc_account_secret(&self) -> Option<&str> {
        self.0.svc_account_secret.as_deref()
    }

    /// `service-account`, on Kubernetes.
    pub fn service_account(&self) -> Option<&str> {
        self.0.service_account.as_deref()
    }

    /// `image-pull-secrets`, on Kubernetes.
    pub fn image_pull_secrets(&self) -> &[String] {
        &self.0.image_pull_secrets
    }

    /// `volumes`.
    pub fn volumes(&self) -> &[Volume] {
        &self.0.volumes
    }

    /// `kubernetes`: an object that patches the pod's spec.
    pub fn kubernetes(&self) -> Option<&Value> {
        self.0.kubernetes.as_ref()
    }

    /// `executor`: the name of one of the host's executors.
    pub fn executor(&self) -> Option<&str> {
        self.0.executor.as_deref()
    }

    /// `pool`: a concurrency limit that the host declares.
    pub fn pool(&self) -> Option<&str> {
        self.0.pool.as_deref()
    }

    /// `priority`, from -100 to 100: higher goes first for a slot. It beats its pipeline's.
    pub fn priority(&self) -> Option<i8> {
        self.0.priority
    }

    /// `stop-signal`, always in the form `SIGINT`.
    pub fn stop_signal(&self) -> Option<&str> {
        self.0.stop_signal.map(Signal::name)
    }

    /// `stop-grace`: the time between the stop signal and the kill, 30 seconds unless set.
    pub fn stop_grace(&self) -> Duration {
        self.0.stop_grace.unwrap_or(DEFAULT_STOP_GRACE)
    }

    /// `replicas`, for a service.
    pub fn replicas(&self) -> Option<u32> {
        self.0.replicas
    }

    /// `container-port`, for a service.
    pub fn container_port(&self) -> Option<u16> {
        self.0.container_port
    }

    /// `published`, for a service.
    pub fn published(&self) -> Option<&Published> {
        self.0.published.as_ref()
    }

    /// `params`.
    pub fn params(&self) -> &Params {
        &self.0.params
    }

    /// `schedule`, with its `timezone`, `overlap` and `catch-up`.
    pub fn schedule(&self) -> Option<&Schedule> {
        self.0.timing.schedule()
    }

    /// `resume`: whether an attempt is told which parts the one before it had done.
    pub fn resume(&self) -> bool {
        self.0.resume
    }

    pub(crate) fn datasets(&self) -> &DatasetKeys {
        &self.0.datasets
    }

    /// What an executor must [support](crate::Executor::supports) to run it.
    pub(crate) fn features(&self) -> impl Iterator<Item = Feature> + use<> {
        let uses = [
            (Feature::User, self.0.user.is_some()),
            (Feature::WorkingDir, self.0.working_dir.is_some()),
            (Feature::ShmSize, self.0.shm_size.is_some()),
            (Feature::Init, self.0.init),
        ];
        uses.into_iter()
            .filter_map(|(feature, is_used)| is_used.then_some(feature))
    }

    pub(super) fn timing(&self) -> &Timing {
        &self.0.timing
    }

    /// Each name of a secret or a volume that holds `${{`, with its key path.
    pub(crate) fn name_templates(&self) -> Vec<(String, &str)> {
        names::templates(&self.0)
    }

    /// The manifest with those names filled in. An error is the key at fault, and what is wrong.
    pub(crate) fn with_names(&self, vars: &super::names::Vars) -> Result<Self, (String, String)> {
        let mut manifest = self.clone();
        if !self.name_templates().is_empty() {
            names::fill(Arc::make_mut(&mut manifest.0), vars)?;
        }
        Ok(manifest)
    }

    /// The secrets that it names, outside its `kubernetes` patch.
    pub(crate) fn secret_names(&self) -> impl Iterator<Item = &str> {
        let of_env = self.env().iter().filter_map(EnvVar::secret_name);
        let to_pull = self.image_pull_secrets().iter().map(String::as_str);
        of_env.chain(self.svc_account_secret()).chain(to_pull)
    }

    pub(crate) fn alias_secrets(&mut self, aliases: &super::names::SecretAliases) {
        if self.secret_names().any(|name| aliases.contains_key(name)) {
            names::alias_secrets(Arc::make_mut(&mut self.0), aliases);
        }
    }

    pub(crate) fn limits(&self) -> &AttemptLimits {
        &self.0.limits
    }

    /// The same for clones of one manifest, for as long as one of them lives.
    pub(crate) fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl fmt::Debug for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Manifest({})", super::json::to_line(self))
    }
}
