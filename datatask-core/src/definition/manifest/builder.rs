//! A manifest written in code.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::{Fields, Kind, Manifest, PullPolicy};
use crate::definition::problem::{At, Problems};
use crate::definition::rules::present;
use crate::definition::{
    AttemptLimits, Cpu, DatasetKeys, EnvVar, Invalid, Memory, Published, User, Volume, script,
};

/// Builds a [`Manifest`], with a method for each key of `manifest.json`.
///
/// Nothing fails before [`build`](Self::build), which reports every problem at once.
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until `build` is called"]
pub struct ManifestBuilder {
    fields: Fields,
    problems: Problems,
}

impl ManifestBuilder {
    pub(super) fn from_fields(fields: Fields) -> Self {
        Self {
            fields,
            problems: Problems::default(),
        }
    }

    /// Checks the manifest, by the same rules as a file.
    pub fn build(mut self) -> Result<Manifest, Invalid> {
        self.fields.check(&At::Root, &mut self.problems);
        self.problems.finish(Some(Manifest(Arc::new(self.fields))))
    }

    /// Sets `name`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.fields.name = name.into();
        self
    }

    /// Sets `type`.
    pub fn kind(mut self, kind: Kind) -> Self {
        self.fields.kind = Some(kind);
        self
    }

    /// Sets one of the `labels`.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.fields.labels.set(key.into(), value.into());
        self
    }

    /// Sets `image-source`: the image to run.
    pub fn image(mut self, image: impl Into<String>) -> Self {
        self.fields.image_source = present(image);
        self
    }

    /// Sets `image-destination`: the tag under which the task's code is built and pushed.
    pub fn image_destination(mut self, image: impl Into<String>) -> Self {
        self.fields.image_destination = present(image);
        self
    }

    /// Sets `image-pull-policy`.
    pub fn pull_policy(mut self, policy: PullPolicy) -> Self {
        self.fields.pull_policy = Some(policy);
        self
    }

    /// Sets `cmd`: the program and its arguments. No shell reads them.
    pub fn cmd(mut self, cmd: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.fields.cmd = cmd.into_iter().map(Into::into).collect();
        self
    }

    /// Sets `cmd` to run `script` with `sh -eu -c`. It cannot hold `${{ }}`: pass values in `env`.
    pub fn script(mut self, script: impl Into<String>) -> Self {
        let command = |text| script::command(text, &At::Root.key("script"), &mut self.problems);
        self.fields.cmd = present(script).map(command).unwrap_or_default();
        self
    }

    /// Sets `args`: arguments to `cmd`, or without it to the image's entrypoint.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.fields.args = args.into_iter().map(Into::into).collect();
        self
    }

    /// Sets `user`, such as `"1000"` or `"1000:1000"`.
    pub fn user(mut self, user: impl TryInto<User, Error: Into<Invalid>>) -> Self {
        self.fields.user = self.problems.accept("user", user.try_into());
        self
    }

    /// Sets `working-dir`: an absolute path.
    pub fn working_dir(mut self, path: impl Into<String>) -> Self {
        self.fields.working_dir = present(path);
        self
    }

    /// Sets `init`: the program is not PID 1, and its orphans are reaped.
    pub fn init(mut self, init: bool) -> Self {
        self.fields.init = init;
        self
    }

    /// Sets `shm-size`, such as `"1Gi"`.
    pub fn shm_size(mut self, size: impl TryInto<Memory, Error: Into<Invalid>>) -> Self {
        self.fields.shm_size = self.problems.accept("shm-size", size.try_into());
        self
    }

    /// Sets `cpu-request`, such as `"0.5"` or `"500m"`.
    pub fn cpu_request(mut self, cpu: impl TryInto<Cpu, Error: Into<Invalid>>) -> Self {
        self.fields.cpu_request = self.problems.accept("cpu-request", cpu.try_into());
        self
    }

    /// Sets `cpu-limit`, such as `"0.5"` or `"500m"`.
    pub fn cpu_limit(mut self, cpu: impl TryInto<Cpu, Error: Into<Invalid>>) -> Self {
        self.fields.cpu_limit = self.problems.accept("cpu-limit", cpu.try_into());
        self
    }

    /// Sets `memory-request`, such as `"500Mi"`.
    pub fn memory_request(mut self, memory: impl TryInto<Memory, Error: Into<Invalid>>) -> Self {
        self.fields.memory_request = self.problems.accept("memory-request", memory.try_into());
        self
    }

    /// Sets `memory-limit`, such as `"500Mi"`.
    pub fn memory_limit(mut self, memory: impl TryInto<Memory, Error: Into<Invalid>>) -> Self {
        self.fields.memory_limit = self.problems.accept("memory-limit", memory.try_into());
        self
    }

    /// Sets `gpu-limit`.
    pub fn gpu_limit(mut self, gpus: u32) -> Self {
        self.fields.gpu_limit = Some(gpus);
        self
    }

    /// Sets `svc-account-secret`.
    pub fn svc_account_secret(mut self, secret: impl Into<String>) -> Self {
        self.fields.svc_account_secret = present(secret);
        self
    }

    /// Sets `service-account`.
    pub fn service_account(mut self, account: impl Into<String>) -> Self {
        self.fields.service_account = present(account);
        self
    }

    /// Adds to `image-pull-secrets`.
    pub fn image_pull_secret(mut self, secret: impl Into<String>) -> Self {
        self.fields.image_pull_secrets.push(secret.into());
        self
    }

    /// Adds to `volumes`.
    pub fn volume(mut self, volume: Volume) -> Self {
        self.fields.volumes.push(volume);
        self
    }

    /// Sets `kubernetes`: an object that patches the pod's spec.
    pub fn kubernetes(mut self, patch: Value) -> Self {
        self.fields.kubernetes = Some(patch);
        self
    }

    /// Sets `executor`.
    pub fn executor(mut self, name: impl Into<String>) -> Self {
        self.fields.executor = present(name);
        self
    }

    /// Sets `pool`.
    pub fn pool(mut self, name: impl Into<String>) -> Self {
        self.fields.pool = present(name);
        self
    }

    /// Sets `stop-signal`, such as `"SIGINT"`.
    pub fn stop_signal(mut self, signal: &str) -> Self {
        self.fields.stop_signal = self.problems.accept("stop-signal", signal.parse());
        self
    }

    /// Sets `stop-grace`.
    pub fn stop_grace(mut self, grace: Duration) -> Self {
        self.fields.stop_grace = Some(grace);
        self
    }

    /// Sets `replicas`.
    pub fn replicas(mut self, replicas: u32) -> Self {
        self.fields.replicas = Some(replicas);
        self
    }

    /// Sets `container-port`.
    pub fn container_port(mut self, port: u16) -> Self {
        self.fields.container_port = Some(port);
        self
    }

    /// Sets `published`.
    pub fn published(mut self, published: Published) -> Self {
        self.fields.published = Some(published);
        self
    }

    /// Sets `resume`: whether an attempt is told which parts the one before it had done.
    pub fn resume(mut self, resume: bool) -> Self {
        self.fields.resume = resume;
        self
    }

    attempt_setters!();
    dataset_setters!();
    target_setters!();

    fn datasets_mut(&mut self) -> &mut DatasetKeys {
        &mut self.fields.datasets
    }

    fn limits_mut(&mut self) -> &mut AttemptLimits {
        &mut self.fields.limits
    }

    fn env_mut(&mut self) -> &mut Vec<EnvVar> {
        &mut self.fields.env
    }
}
