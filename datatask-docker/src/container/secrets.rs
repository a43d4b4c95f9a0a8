//! Puts secrets into a container, and keeps them out of its log.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use bollard::models::{ContainerCreateBody, HostConfig};
use datatask_core::definition::{EnvValue, EnvVar, Manifest, SecretKeyRef};
use datatask_core::executor::Secret;
use datatask_core::{Attempt, Context, ExecutorError};

use super::files::SECRET_FOLDER;
use super::{Container, Workload, is_intact, label, secret_filler};
use crate::daemon::Daemon;
use crate::error::Fault;

/// Lists, as JSON, the variables whose values are masked.
pub(super) const SECRET_ENV_LABEL: &str = "datatask.secret-env";
const GOOGLE_CREDENTIALS: &str = "GOOGLE_APPLICATION_CREDENTIALS";
/// Linux refuses a `NAME=value` of this size.
const VARIABLE_LIMIT: usize = 128 << 10;

/// A workload's environment and secret folder. It holds secret values, so it is not `Debug`.
#[derive(Default)]
pub(crate) struct Resolved {
    /// As `NAME=value`.
    pub env: Vec<String>,
    pub folder: Option<Secret>,
    secret_names: Vec<String>,
}

impl Resolved {
    pub(super) fn secret_names(&self) -> Option<String> {
        let names = (!self.secret_names.is_empty()).then_some(&self.secret_names)?;
        serde_json::to_string(names).ok()
    }

    pub fn mask(&self, attempt: &Attempt, context: &Context) {
        let masks = Masks::of(attempt, context);
        masks.add_env(&self.env, &self.secret_names);
        for (key, contents) in self.folder.iter().flat_map(Secret::iter) {
            let secret = attempt.manifest().svc_account_secret();
            context.mask_secret(secret.unwrap_or_default(), key, contents);
        }
    }
}

/// Masks values under the names of their secrets, where those are known.
pub(crate) struct Masks<'a> {
    pub context: &'a Context,
    pub written: Vec<EnvVar>,
}

impl<'a> Masks<'a> {
    pub fn of(attempt: &Attempt, context: &'a Context) -> Self {
        Self {
            context,
            written: attempt.env(),
        }
    }

    fn add_env(&self, env: &[String], secret_names: &[String]) {
        for (name, value) in env.iter().filter_map(|pair| pair.split_once('=')) {
            if !secret_names.iter().any(|secret| secret == name) {
                continue;
            }
            let written = self.written.iter().find(|it| it.name() == name);
            match written.map(EnvVar::value) {
                Some(EnvValue::Secret(secret)) => {
                    self.context.mask_secret(secret.name(), secret.key(), value);
                }
                _ => self.context.mask(value),
            }
        }
    }
}

impl Daemon {
    pub async fn resolve(&self, manifest: &Manifest, env: &[EnvVar]) -> Result<Resolved, Fault> {
        let mut resolved = Resolved::default();
        // Each is read once, so that keys which rotate together still match.
        let mut secrets = BTreeMap::new();
        let references = env.iter().filter_map(|variable| match variable.value() {
            EnvValue::Secret(reference) => Some(reference.name()),
            _ => None,
        });
        let names: Vec<_> = references.chain(manifest.svc_account_secret()).collect();
        for name in names {
            if let Entry::Vacant(entry) = secrets.entry(name) {
                entry.insert(self.secret(name).await?);
            }
        }
        for variable in env {
            let name = variable.name();
            let value = match variable.value() {
                EnvValue::Text(text) => text,
                EnvValue::Secret(reference) => {
                    if reference.mask() {
                        resolved.secret_names.push(name.to_owned());
                    }
                    secret_text(name, reference, &secrets[reference.name()])?
                }
                _ => return Err(Fault::cannot_start(format!("Docker cannot set ${name}"))),
            };
            resolved.env.push(format!("{name}={value}"));
        }
        let is_set = |name: &str| env.iter().any(|variable| variable.name() == name);
        for (name, value) in self.proxy_variables(is_set).await {
            resolved.env.push(format!("{name}={value}"));
        }
        resolved.folder = (manifest.svc_account_secret()).and_then(|name| secrets.remove(name));
        if resolved.folder.is_some() {
            (resolved.env).push(format!("DATATASK_SECRET_DIR={SECRET_FOLDER}"));
            if !is_set(GOOGLE_CREDENTIALS) {
                (resolved.env).push(format!("{GOOGLE_CREDENTIALS}={SECRET_FOLDER}/key.json"));
            }
        }
        Ok(resolved)
    }

    async fn secret(&self, name: &str) -> Result<Secret, Fault> {
        let Some(secrets) = &self.secrets else {
            return Err(Fault::cannot_start(format!(
                "the secret {name:?} is needed, and the host was given no source of secrets"
            )));
        };
        let secret = secrets.get(name).await;
        secret.map_err(|error| Fault::cannot_start(error.to_string()))
    }

    /// Fills the secret volume of `container`. Nothing can be uploaded to a read-only mount, so it
    /// goes through a second container, which is never started.
    pub async fn fill_secret(&self, container: &str, workload: &Workload<'_>) -> Result<(), Fault> {
        let Some(secret) = &workload.resolved.folder else {
            return Ok(());
        };
        let filler = secret_filler(container);
        let body = ContainerCreateBody {
            image: Some(workload.image.to_owned()),
            entrypoint: Some(vec!["never-started".to_owned()]),
            labels: Some(workload.owner.clone()),
            host_config: Some(HostConfig {
                mounts: Some(vec![workload.secret_mount(container, false)]),
                ..HostConfig::default()
            }),
            ..ContainerCreateBody::default()
        };
        // An earlier host's cannot be used: that host may have died just after asking to remove it.
        self.remove_container(&filler).await?;
        let created = self.create(&filler, body).await;
        let created = created.map_err(|error| Fault::of("create the secret's volume", error))?;
        let contested = || ExecutorError::transient("another host is writing the same secret");
        let id = created.ok_or_else(contested)?.id;
        let uploaded = self.upload_secret(&id, secret).await;
        if uploaded.is_err() && !self.inspect(&id).await?.is_some_and(|c| is_intact(&c)) {
            return Err(contested().into());
        }
        uploaded?;
        Ok(self.remove_container(&id).await?)
    }

    /// Masks the values that a container really holds: their source may have changed since.
    pub async fn mask_secrets_of(
        &self,
        container: &Container,
        masks: &Masks<'_>,
    ) -> Result<(), ExecutorError> {
        let names = label(container, SECRET_ENV_LABEL);
        let names: Option<Vec<String>> = names.and_then(|names| serde_json::from_str(names).ok());
        let env = container.config.as_ref().and_then(|c| c.env.as_deref());
        masks.add_env(env.unwrap_or_default(), &names.unwrap_or_default());

        let mut mounts = container.mounts.iter().flatten();
        if mounts.any(|mount| mount.destination.as_deref() == Some(SECRET_FOLDER)) {
            let id = container.id.as_deref().unwrap_or_default();
            let files = self.download(id, SECRET_FOLDER, usize::MAX).await?;
            for contents in files.unwrap_or_default() {
                masks.context.mask(contents);
            }
        }
        Ok(())
    }
}

fn secret_text<'a>(
    variable: &str,
    reference: &SecretKeyRef,
    secret: &'a Secret,
) -> Result<&'a str, Fault> {
    let (name, key) = (reference.name(), reference.key());
    let Some(bytes) = secret.get(key) else {
        let keys: Vec<_> = secret.iter().map(|(key, _)| key).collect();
        return Err(Fault::cannot_start(format!(
            "the secret {name:?} has no key {key:?} for ${variable}: its keys are {keys:?}"
        )));
    };
    let fits = |text: &&str| {
        !text.contains('\0') && variable.len() + "=".len() + text.len() < VARIABLE_LIMIT
    };
    str::from_utf8(bytes).ok().filter(fits).ok_or_else(|| {
        Fault::cannot_start(format!(
            "the key {key:?} of the secret {name:?} cannot be ${variable}, which takes text under \
             128 KiB with no NUL: mount it with `svc-account-secret`"
        ))
    })
}
