//! The labels and annotations by which objects are found again. Newer releases look for them too,
//! so they never change.

use datatask_core::{Manifest, Unsupported};
use kube::Resource;
use sha2::{Digest, Sha256};

/// Label: the name of the attempt's Job.
pub const WORKLOAD: &str = "datatask.workload";
/// Label: the run's id.
pub const RUN: &str = "datatask.run";
/// Label: the step's name, made legal.
pub const STEP: &str = "datatask.step";
/// Label: the attempt's number.
pub const ATTEMPT: &str = "datatask.attempt";
/// Label: the name of the service's objects.
pub const SERVICE: &str = "datatask.service";
/// Label: a hash of the template that a service's pod was made from.
pub const REVISION: &str = "datatask.revision";
/// Annotation: where an Ingress publishes its service.
pub const ADDRESS: &str = "datatask.address";
/// Label that Kubernetes gives a Job's pods.
pub const JOB_UID: &str = "batch.kubernetes.io/controller-uid";
/// Annotation: the attempt's or the service's id, as written.
pub const ID: &str = "datatask.id";
/// Annotation on a Job that has been resumed once, and must never be again.
pub const LAUNCHED: &str = "datatask.launched";
/// Annotation on a pod that was asked to stop before its container was known to have ended.
pub const STOPPED: &str = "datatask.stopped";

const MAX_LENGTH: usize = 63;

pub fn label<'a>(object: &'a impl Resource, key: &str) -> Option<&'a str> {
    object.meta().labels.as_ref()?.get(key).map(String::as_str)
}

pub fn annotation<'a>(object: &'a impl Resource, key: &str) -> Option<&'a str> {
    let annotations = object.meta().annotations.as_ref()?;
    annotations.get(key).map(String::as_str)
}

/// `text` if it is a legal label value. Otherwise what is legal of it, then a hash of the whole.
pub fn legal_value(text: &str) -> String {
    if text.is_empty() || is_name(text) {
        return text.to_owned();
    }
    let hash = short_hash(text);
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let words = words.filter(|word| !word.is_empty());
    let mut value: String = words.flat_map(|word| [word, "-"]).collect();
    value.truncate(MAX_LENGTH - hash.len());
    value + &hash
}

pub fn short_hash(bytes: impl AsRef<[u8]>) -> String {
    let hash = Sha256::digest(bytes);
    hash[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) fn check(manifest: &Manifest) -> Result<(), Unsupported> {
    for (key, _) in manifest.labels().iter() {
        let (domain, name) = key
            .split_once('/')
            .map_or((None, key), |(d, n)| (Some(d), n));
        let is_reserved = key.starts_with("datatask.") && domain.is_none()
            || domain == Some("batch.kubernetes.io")
            || matches!(key, "job-name" | "controller-uid" | "pod-template-hash");
        let problem = if is_reserved {
            "is set by DataTask or by Kubernetes: choose another key"
        } else if !is_name(name) || !domain.is_none_or(is_domain) {
            "cannot be a Kubernetes label: use up to 63 letters, digits, `-`, `_` and `.`, with a \
             letter or digit at each end, after an optional `example.com/`"
        } else {
            continue;
        };
        return Err(Unsupported::new("labels", format!("{key:?} {problem}")));
    }
    Ok(())
}

pub(super) fn warnings(manifest: &Manifest) -> impl Iterator<Item = String> {
    manifest.labels().iter().filter_map(|(key, value)| {
        let legal = legal_value(value);
        (legal != value)
            .then(|| format!("the label {key:?} is set to {legal:?}: Kubernetes refuses {value:?}"))
    })
}

fn is_name(text: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= MAX_LENGTH
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || "-_.".contains(c))
}

fn is_domain(text: &str) -> bool {
    let is_foreign = |c: char| c == '_' || c.is_ascii_uppercase();
    text.len() <= 253 && !text.contains(is_foreign) && text.split('.').all(is_name)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn label_values_are_legal_and_distinct_and_legal_ones_are_kept() {
        let long = "x".repeat(200);
        let texts = [
            "a b",
            "a/b",
            "a-b",
            "é",
            "ü",
            "-a",
            "l[1]",
            &long,
            &long[1..],
        ];
        let values: HashSet<_> = texts.map(legal_value).into();
        assert_eq!(values.len(), texts.len());
        assert!(values.iter().all(|value| is_name(value)), "{values:?}");
        assert_eq!(legal_value("Load_All.v2"), "Load_All.v2");
    }
}
