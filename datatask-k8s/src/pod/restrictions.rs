//! What a manifest may name.

use std::collections::BTreeSet;

use datatask_core::definition::{EnvValue, EnvVar};
use datatask_core::{Manifest, Unsupported};
use serde_json::Value;

/// Limits what manifests may use. The host's own defaults are exempt.
///
/// By default a manifest may name any secret, volume and service account of the namespace, and may
/// not have a `kubernetes` patch. Its `user`, `working-dir`, `shm-size` and `init` may undo what the
/// host's defaults set only if a patch that does the same is allowed.
///
/// ```
/// use datatask_k8s::Restrictions;
///
/// let restrictions = Restrictions::new()
///     .secrets(["warehouse", "registry"])
///     .service_accounts(["dbt"])
///     .pod_patch_keys(["nodeSelector", "tolerations"]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Restrictions {
    secrets: Allowed,
    volumes: Allowed,
    service_accounts: Allowed,
    patch_keys: Allowed,
}

#[derive(Clone, Debug)]
enum Allowed {
    Any,
    Only(BTreeSet<String>),
}

impl Restrictions {
    /// The default restrictions.
    pub fn new() -> Self {
        Self {
            secrets: Allowed::Any,
            volumes: Allowed::Any,
            service_accounts: Allowed::Any,
            patch_keys: Allowed::Only(BTreeSet::new()),
        }
    }

    /// Allows only these secrets, in `env`, `svc-account-secret`, `image-pull-secrets` and patches.
    pub fn secrets(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.secrets = Allowed::only(names);
        self
    }

    /// Allows only these PersistentVolumeClaims.
    pub fn volumes(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.volumes = Allowed::only(names);
        self
    }

    /// Allows only these service accounts.
    pub fn service_accounts(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.service_accounts = Allowed::only(names);
        self
    }

    /// Allows a `kubernetes` patch that sets only these keys of the pod's spec.
    pub fn pod_patch_keys(mut self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.patch_keys = Allowed::only(keys);
        self
    }

    /// Allows any `kubernetes` patch. Whoever writes a manifest can then ask for a privileged
    /// container or the node's files, unless the cluster's admission rules forbid it.
    pub fn any_pod_patch(mut self) -> Self {
        self.patch_keys = Allowed::Any;
        self
    }

    pub(super) fn check(&self, manifest: &Manifest) -> Result<(), Unsupported> {
        self.check_env(manifest.env())?;
        if let Some(name) = manifest.svc_account_secret() {
            self.secrets.check("svc-account-secret", "secret", name)?;
        }
        for name in manifest.image_pull_secrets() {
            self.secrets.check("image-pull-secrets", "secret", name)?;
        }
        for volume in manifest.volumes() {
            self.volumes.check("volumes", "volume", volume.name())?;
        }
        if let Some(name) = manifest.service_account() {
            let accounts = &self.service_accounts;
            accounts.check("service-account", "service account", name)?;
        }
        if let Some(Value::Object(patch)) = manifest.kubernetes() {
            for (key, value) in patch {
                self.patch_keys.check("kubernetes", "pod patch key", key)?;
                self.check_patch("", key, value)?;
            }
        }
        Ok(())
    }

    pub(super) fn allows_patch_key(&self, key: &str) -> bool {
        match &self.patch_keys {
            Allowed::Any => true,
            Allowed::Only(keys) => keys.contains(key),
        }
    }

    /// A pipeline's step can add variables that its manifest does not have.
    pub(super) fn check_env(&self, env: &[EnvVar]) -> Result<(), Unsupported> {
        for variable in env {
            if let EnvValue::Secret(secret) = variable.value() {
                let key = format!("env.{}", variable.name());
                self.secrets.check(&key, "secret", secret.name())?;
            }
        }
        Ok(())
    }

    /// Finds names wherever a pod's spec can hold them. Nesting is bounded by the JSON parser.
    fn check_patch(&self, parent: &str, key: &str, value: &Value) -> Result<(), Unsupported> {
        match value {
            Value::Array(items) => items
                .iter()
                .try_for_each(|item| self.check_patch(parent, key, item)),
            Value::Object(fields) => fields
                .iter()
                .try_for_each(|(field, value)| self.check_patch(key, field, value)),
            Value::String(name) => match (parent, key) {
                (_, "secretName")
                | (
                    "secret"
                    | "secretRef"
                    | "secretKeyRef"
                    | "nodePublishSecretRef"
                    | "imagePullSecrets",
                    "name",
                ) => self.secrets.check("kubernetes", "secret", name),
                (_, "claimName") => self.volumes.check("kubernetes", "volume", name),
                ("", "serviceAccountName" | "serviceAccount") => {
                    let accounts = &self.service_accounts;
                    accounts.check("kubernetes", "service account", name)
                }
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }
}

impl Default for Restrictions {
    fn default() -> Self {
        Self::new()
    }
}

impl Allowed {
    fn only(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::Only(names.into_iter().map(Into::into).collect())
    }

    fn check(&self, key: &str, kind: &str, name: &str) -> Result<(), Unsupported> {
        let allowed = match self {
            Self::Only(names) if names.is_empty() => "none".to_owned(),
            Self::Only(names) if !names.contains(name) => {
                format!("only {}", Vec::from_iter(names.iter().cloned()).join(", "))
            }
            _ => return Ok(()),
        };
        let message = format!("this host does not allow the {kind} {name:?}: it allows {allowed}");
        Err(Unsupported::new(key, message))
    }
}
