//! Reading a pod's status.

use chrono::{DateTime, Utc};
use k8s_openapi::api::core::v1::{
    ContainerState, ContainerStateTerminated, ContainerStatus, Pod, PodCondition,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::CONTAINER;

/// The status of the manifest's container, whatever else was injected beside it.
pub fn container(pod: &Pod) -> Option<&ContainerStatus> {
    let statuses = pod.status.as_ref()?.container_statuses.as_ref()?;
    statuses.iter().find(|status| status.name == CONTAINER)
}

pub fn state(pod: &Pod) -> Option<&ContainerState> {
    container(pod)?.state.as_ref()
}

pub fn terminated(pod: &Pod) -> Option<&ContainerStateTerminated> {
    state(pod)?.terminated.as_ref()
}

/// When the program began to run, if it ever did.
pub fn started_at(pod: &Pod) -> Option<DateTime<Utc>> {
    match (&state(pod)?.running, terminated(pod)) {
        (Some(running), _) => time(&running.started_at),
        (_, Some(end)) if !is_failed_start(end) => time(&end.started_at),
        _ => None,
    }
}

pub fn is_running(container: &ContainerStatus) -> bool {
    let state = container.state.as_ref();
    state.is_some_and(|state| state.running.is_some())
}

pub fn is_failed_start(end: &ContainerStateTerminated) -> bool {
    let reason = end.reason.as_deref();
    matches!(reason, Some("StartError" | "ContainerCannotRun"))
}

/// Whether nothing in the pod will ever run again.
pub fn is_over(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|s| s.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

pub fn is_deleted(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some()
}

pub fn node(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

/// The condition of this type, if its status is `holds`.
pub fn condition<'a>(pod: &'a Pod, kind: &str, holds: bool) -> Option<&'a PodCondition> {
    let status = if holds { "True" } else { "False" };
    let conditions = pod.status.as_ref()?.conditions.as_ref()?;
    (conditions.iter()).find(|condition| condition.type_ == kind && condition.status == status)
}

/// Runtimes give the epoch for what never happened.
pub fn time(time: &Option<Time>) -> Option<DateTime<Utc>> {
    let seconds = Some(time.as_ref()?.0.as_second()).filter(|seconds| *seconds > 0)?;
    DateTime::from_timestamp(seconds, 0)
}

/// Joins Kubernetes' one-word reason and its message, of which either may be missing.
pub fn explain(reason: &Option<String>, message: &Option<String>) -> String {
    let parts = [reason, message].into_iter().flatten().map(|s| s.trim());
    Vec::from_iter(parts.filter(|part| !part.is_empty())).join(": ")
}
