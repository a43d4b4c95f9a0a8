//! Building a pod's template.

use std::collections::{BTreeMap, BTreeSet};

use datatask_core::definition::{self, EnvValue};
use datatask_core::{Manifest, Unsupported};
use k8s_openapi::api::core::v1::{
    Container, EnvVar, EnvVarSource, LocalObjectReference, PersistentVolumeClaimVolumeSource,
    PodSpec, SecretKeySelector, SecretVolumeSource, Volume, VolumeMount,
};
use kube::api::ObjectMeta;

use super::resources::resources;
use super::{CONTAINER, PodRules, Program, apply_patches, labels};

const SECRET_DIR: &str = "/.datatask/secret";

impl PodRules {
    /// The manifest's and the host's labels and annotations, and `own` labels.
    pub fn metadata(&self, manifest: &Manifest, id: &str, own: &[(&str, &str)]) -> ObjectMeta {
        let given = self.layers(manifest).flat_map(|m| m.labels().iter());
        let all = given.chain(own.iter().copied());
        let all = all.map(|(key, value)| (key.to_owned(), labels::legal_value(value)));
        let mut annotations = self.annotations.clone();
        annotations.insert(labels::ID.to_owned(), id.to_owned());
        ObjectMeta {
            labels: Some(all.collect()),
            annotations: Some(annotations),
            ..Default::default()
        }
    }

    /// The pod that runs `program` in `container`, whose other fields are kept.
    pub fn spec(&self, program: Program, container: Container) -> Result<PodSpec, Unsupported> {
        let manifest = program.manifest;
        self.check(manifest)?;
        self.restrictions.check_env(&program.env)?;

        let layers = || self.layers(manifest);
        let secret = layers().filter_map(Manifest::svc_account_secret).last();
        let account = layers().filter_map(Manifest::service_account).last();
        let pull_policy = layers().filter_map(Manifest::pull_policy).last();
        let pull_secrets: BTreeSet<_> = layers().flat_map(Manifest::image_pull_secrets).collect();
        let pull_secrets = pull_secrets.into_iter().cloned();
        let (volumes, mounts) = volumes(layers().flat_map(Manifest::volumes), secret);
        let literals = |texts: &[String]| texts.iter().map(|text| literal(text)).collect();

        let container = Container {
            name: CONTAINER.to_owned(),
            image: program.image.map(str::to_owned),
            image_pull_policy: pull_policy.map(|policy| policy.to_string()),
            command: Some(literals(program.cmd)),
            args: Some(literals(program.args)),
            env: Some(self.env(&program.env, secret.is_some())?),
            resources: Some(resources(manifest, self.defaults.as_ref())),
            volume_mounts: Some(mounts),
            ..container
        };
        let grace = manifest.stop_grace().as_secs_f64().ceil();
        let mut spec = PodSpec {
            containers: vec![container],
            volumes: Some(volumes),
            service_account_name: account.map(str::to_owned),
            image_pull_secrets: Some(
                pull_secrets
                    .map(|name| LocalObjectReference { name })
                    .collect(),
            ),
            // With 0, a deleted pod leaves the API before its container has ended.
            termination_grace_period_seconds: Some(i64::from(grace as i32).max(1)),
            // As on other backends, the environment holds only what was asked for.
            enable_service_links: Some(false),
            ..Default::default()
        };
        for layer in layers() {
            apply_patches(&mut spec, layer)?;
        }
        // Only a pod that names an account is given credentials for the API.
        if spec.service_account_name.is_none() && spec.service_account.is_none() {
            spec.automount_service_account_token.get_or_insert(false);
        }
        Ok(spec)
    }

    fn env(
        &self,
        own: &[definition::EnvVar],
        has_secret: bool,
    ) -> Result<Vec<EnvVar>, Unsupported> {
        let key_file = format!("{SECRET_DIR}/key.json");
        let google = definition::EnvVar::new("GOOGLE_APPLICATION_CREDENTIALS", key_file);
        let folder = definition::EnvVar::new("DATATASK_SECRET_DIR", SECRET_DIR);
        let defaults = self.defaults.iter().flat_map(Manifest::env);
        let weakest_first = (has_secret.then_some(&google).into_iter())
            .chain(defaults)
            .chain(own)
            .chain(has_secret.then_some(&folder));
        let by_name: BTreeMap<_, _> = weakest_first.map(|var| (var.name(), var)).collect();
        by_name.into_values().map(variable).collect()
    }
}

/// Kubernetes expands `$(NAME)` and turns `$$` into `$`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

fn variable(variable: &definition::EnvVar) -> Result<EnvVar, Unsupported> {
    let mut result = EnvVar {
        name: variable.name().to_owned(),
        ..Default::default()
    };
    match variable.value() {
        EnvValue::Text(text) => result.value = Some(literal(text)),
        EnvValue::Secret(secret) => {
            result.value_from = Some(EnvVarSource {
                secret_key_ref: Some(SecretKeySelector {
                    name: secret.name().to_owned(),
                    key: secret.key().to_owned(),
                    optional: None,
                }),
                ..Default::default()
            });
        }
        _ => {
            let message = "this kind of value needs a newer datatask-k8s";
            return Err(Unsupported::new(format!("env.{}", result.name), message));
        }
    }
    Ok(result)
}

fn volumes<'a>(
    claims: impl Iterator<Item = &'a definition::Volume>,
    secret: Option<&str>,
) -> (Vec<Volume>, Vec<VolumeMount>) {
    let (mut volumes, mut mounts) = (BTreeMap::new(), Vec::new());
    let mut mount = |volume: Volume, path: &str, read_only: bool| {
        mounts.push(VolumeMount {
            name: volume.name.clone(),
            mount_path: path.to_owned(),
            read_only: Some(read_only),
            ..Default::default()
        });
        // A pod that lists one claim twice never starts.
        volumes.insert(volume.name.clone(), volume);
    };
    let by_path: BTreeMap<_, _> = claims.map(|claim| (claim.path(), claim)).collect();
    for (path, claim) in by_path {
        let volume = Volume {
            name: format!("claim-{}", labels::short_hash(claim.name())),
            persistent_volume_claim: Some(PersistentVolumeClaimVolumeSource {
                claim_name: claim.name().to_owned(),
                read_only: None,
            }),
            ..Default::default()
        };
        mount(volume, path, claim.read_only());
    }
    if let Some(secret) = secret {
        let volume = Volume {
            name: "svc-account-secret".to_owned(),
            secret: Some(SecretVolumeSource {
                secret_name: Some(secret.to_owned()),
                ..Default::default()
            }),
            ..Default::default()
        };
        mount(volume, SECRET_DIR, true);
    }
    (volumes.into_values().collect(), mounts)
}
