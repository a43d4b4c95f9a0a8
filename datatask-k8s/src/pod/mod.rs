//! From a manifest to a pod, for jobs and services alike.

pub(crate) mod labels;
mod patch;
mod resources;
mod restrictions;
mod shorthand;
mod spec;
pub(crate) mod status;

use std::collections::BTreeMap;

use datatask_core::definition::{EnvValue, EnvVar};
use datatask_core::{ExecutorError, Manifest, Unsupported};
use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::PodSpec;

pub use restrictions::Restrictions;

/// The name of the container that runs the manifest's program.
pub(crate) const CONTAINER: &str = "main";

/// The keys that a host's defaults can give.
const DEFAULTABLE: [&str; 17] = [
    "cpu-request",
    "cpu-limit",
    "memory-request",
    "memory-limit",
    "gpu-limit",
    "labels",
    "env",
    "image-pull-policy",
    "image-pull-secrets",
    "service-account",
    "svc-account-secret",
    "volumes",
    "user",
    "working-dir",
    "shm-size",
    "init",
    "kubernetes",
];

/// A manifest with its `${{ }}` values filled in.
pub(crate) struct Program<'a> {
    pub manifest: &'a Manifest,
    pub image: Option<&'a str>,
    pub cmd: &'a [String],
    pub args: &'a [String],
    pub env: Vec<EnvVar>,
}

/// What the host has decided for all its pods.
#[derive(Clone, Debug, Default)]
pub(crate) struct PodRules {
    pub defaults: Option<Manifest>,
    pub annotations: BTreeMap<String, String>,
    pub restrictions: Restrictions,
}

impl PodRules {
    /// Refuses defaults that would be ignored, or would break every pod.
    pub fn check_defaults(&self) -> Result<(), ExecutorError> {
        let Some(defaults) = &self.defaults else {
            return Ok(());
        };
        let check = || {
            let json = serde_json::to_value(defaults).unwrap_or_default();
            for key in json.as_object().into_iter().flat_map(|keys| keys.keys()) {
                let is_note = matches!(&**key, "name" | "description" | "$schema");
                if !is_note && !key.starts_with("x-") && !DEFAULTABLE.contains(&&**key) {
                    let message = format!("only these have defaults: {}", DEFAULTABLE.join(", "));
                    return Err(Unsupported::new(key, message));
                }
            }
            for variable in defaults.env() {
                if matches!(variable.value(), EnvValue::Text(text) if text.contains("${{")) {
                    let key = format!("env.{}", variable.name());
                    return Err(Unsupported::new(key, "a default cannot hold ${{ }} values"));
                }
            }
            labels::check(defaults)?;
            defaults.kubernetes().map(patch::parse).transpose()
        };
        check().map(drop).map_err(invalid_defaults)
    }

    /// Refuses what cannot or may not run.
    pub fn check(&self, manifest: &Manifest) -> Result<(), Unsupported> {
        if manifest.image().is_none() {
            let message = "Kubernetes runs images: set `image-source` or `image-destination`";
            return Err(Unsupported::new("image-source", message));
        }
        labels::check(manifest)?;
        self.restrictions.check(manifest)?;
        manifest.kubernetes().map(patch::parse).transpose()?;
        let mut host = PodSpec::default();
        if let Some(defaults) = &self.defaults {
            apply_patches(&mut host, defaults)?;
        }
        shorthand::check(manifest, &host, &self.restrictions)
    }

    /// What will not be as the manifest says.
    pub fn warnings(&self, manifest: &Manifest) -> Vec<String> {
        let signal = manifest.stop_signal().map(|signal| {
            format!(
                "`stop-signal` is ignored: Kubernetes sends the image's own. To get {signal}, \
                 set STOPSIGNAL in the Dockerfile"
            )
        });
        signal
            .into_iter()
            .chain(labels::warnings(manifest))
            .collect()
    }

    /// The defaults, then the manifest, so that later values win.
    fn layers<'a>(&'a self, manifest: &'a Manifest) -> impl Iterator<Item = &'a Manifest> {
        self.defaults.iter().chain([manifest])
    }
}

fn apply_patches(spec: &mut PodSpec, manifest: &Manifest) -> Result<(), Unsupported> {
    spec.merge_from(shorthand::patch(manifest));
    if let Some(patch) = manifest.kubernetes() {
        spec.merge_from(patch::parse(patch)?);
    }
    Ok(())
}

pub(crate) fn invalid_defaults(problem: Unsupported) -> ExecutorError {
    ExecutorError::permanent(format!("the Kubernetes defaults are invalid: {problem}"))
}

#[cfg(test)]
mod tests;
