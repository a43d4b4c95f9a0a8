//! What a pod's status says of its attempt's outcome.

use chrono::{DateTime, TimeDelta, Utc};
use datatask_core::{Outcome, Outputs, Reason};
use k8s_openapi::api::core::v1::{ContainerStateTerminated, Pod};

use crate::pod::labels;
use crate::pod::status::{self, explain};

/// The kubelet shares this many bytes equally among the termination messages of a pod.
const MESSAGE_BUDGET: usize = 12 * 1024;
/// The node's clock and the API server's differ, so a disruption must be clearly after the end.
const CLOCK_MARGIN: TimeDelta = TimeDelta::seconds(5);

/// Who deleted a pod, which the pod itself does not tell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum DeletedBy {
    /// Nobody did, or it is not known who.
    Unknown,
    Executor,
    Suspension,
}

/// The outcome, as soon as the manifest's container has ended or can never run.
pub(super) fn verdict(pod: &Pod, deleted_by: DeletedBy) -> Option<Outcome> {
    let end = status::terminated(pod);
    if end.is_none() && !status::is_over(pod) {
        return None;
    }
    // The kubelet makes up a status for a container that it never ran, or cannot find.
    let end = end.filter(|end| end.reason.as_deref() != Some("ContainerStatusUnknown"));
    let finished_at = end.and_then(|end| status::time(&end.finished_at));
    let outcome = if is_stopped(Some(pod), deleted_by) {
        Outcome::stopped()
    } else if let Some(message) = disruption(pod, finished_at) {
        interrupted(message, deleted_by)
    } else {
        end.map_or_else(|| without_container(pod), own_end)
    };
    Some(match end.filter(|end| !status::is_failed_start(end)) {
        Some(end) => outcome
            .with_exit_code(end.exit_code)
            .with_output_file(&outputs(pod, end)),
        None => outcome,
    })
}

/// The outcome of a pod of the Job called `job`, whose container was not seen to end.
pub(super) fn loss(job: &str, pod: Option<&Pod>, deleted_by: DeletedBy) -> Outcome {
    if is_stopped(pod, deleted_by) {
        return Outcome::stopped();
    }
    let message = pod.and_then(|pod| disruption(pod, None));
    let unknown = || format!("the Job {job} or its pod was deleted or suspended");
    interrupted(message.unwrap_or_else(unknown), deleted_by)
}

fn is_stopped(pod: Option<&Pod>, deleted_by: DeletedBy) -> bool {
    let mark = pod.and_then(|pod| labels::annotation(pod, labels::STOPPED));
    mark.is_some() || deleted_by == DeletedBy::Executor
}

fn interrupted(mut message: String, deleted_by: DeletedBy) -> Outcome {
    if deleted_by == DeletedBy::Suspension {
        message += ": something else suspended the Job. Queues that do so, such as Kueue, are not \
                    supported";
    }
    Outcome::failed(Reason::Interrupted, message)
}

/// Why the pod is being taken away, unless that began after its container had `finished`.
fn disruption(pod: &Pod, finished: Option<DateTime<Utc>>) -> Option<String> {
    let came_first = |time: Option<DateTime<Utc>>| {
        (time.zip(finished)).is_none_or(|(time, finished)| time <= finished + CLOCK_MARGIN)
    };
    if let Some(target) = status::condition(pod, "DisruptionTarget", true) {
        let message = explain(&target.reason, &target.message);
        return came_first(status::time(&target.last_transition_time)).then_some(message);
    }
    // An eviction for exceeding a storage limit sets no condition.
    if let Some(status) = &pod.status
        && status.reason.as_deref() == Some("Evicted")
    {
        return Some(explain(&status.reason, &status.message));
    }
    // The timestamp is the end of the grace. Once the grace is cut to 0, it no longer tells when
    // the deletion was first asked for.
    let grace = pod.metadata.deletion_grace_period_seconds;
    let grace = grace.filter(|seconds| *seconds > 0);
    let deadline = status::time(&pod.metadata.deletion_timestamp)?;
    let asked = grace.and_then(|s| deadline.checked_sub_signed(TimeDelta::try_seconds(s)?));
    came_first(asked).then(|| "the pod was deleted".to_owned())
}

fn own_end(end: &ContainerStateTerminated) -> Outcome {
    let message = explain(&end.reason, &end.message);
    if status::is_failed_start(end) {
        let reason = if message.contains("OOM-killed") {
            Reason::OutOfMemory
        } else {
            Reason::CannotStart
        };
        return Outcome::failed(reason, message);
    }
    match end.reason.as_deref() {
        // The exit code may be anything, 0 included, when the victim was a child.
        Some("OOMKilled") => Outcome::failed(
            Reason::OutOfMemory,
            "OOMKilled: it ran out of memory; raise `memory-limit`",
        ),
        Some("Unknown") => Outcome::failed(Reason::Interrupted, "the node lost the container"),
        _ => Outcome::exited(end.exit_code),
    }
}

fn without_container(pod: &Pod) -> Outcome {
    let Some(status) = &pod.status else {
        return Outcome::failed(Reason::Interrupted, "the pod has no status");
    };
    let mut init = status.init_container_statuses.iter().flatten();
    let failed_init = init.find_map(|container| {
        let end = container.state.as_ref()?.terminated.as_ref()?;
        let (name, code) = (&container.name, end.exit_code);
        (code != 0).then(|| format!("the init container {name:?} exited with code {code}"))
    });
    let message = explain(&status.reason, &status.message);
    match failed_init {
        Some(message) => Outcome::failed(Reason::CannotStart, message),
        None if message.is_empty() => {
            Outcome::failed(Reason::Interrupted, "the node lost the container")
        }
        // The kubelet turned it away, as with `OutOfmemory` when the scheduler lost a race.
        None if message.contains("was rejected") => Outcome::failed(Reason::CannotStart, message),
        None => Outcome::failed(Reason::Interrupted, message),
    }
}

/// The output file, or one that is too large if the kubelet may have cut it.
fn outputs(pod: &Pod, end: &ContainerStateTerminated) -> Vec<u8> {
    let containers = pod.spec.as_ref().map_or(1, |spec| {
        let init = spec.init_containers.as_ref().map_or(0, Vec::len);
        let ephemeral = spec.ephemeral_containers.as_ref().map_or(0, Vec::len);
        spec.containers.len() + init + ephemeral
    });
    let mut contents = end.message.clone().unwrap_or_default().into_bytes();
    if contents.len() >= MESSAGE_BUDGET / containers.max(1) {
        contents.resize(Outputs::LIMIT, b'\n');
    }
    contents
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn ended(reason: &str, code: i32) -> Value {
        let end = json!({"reason": reason, "exitCode": code, "finishedAt": "2027-01-15T08:00:00Z"});
        let main = json!({"name": "main", "state": {"terminated": end}});
        json!({"status": {"phase": "Running", "containerStatuses": [main]}})
    }

    fn reason(pod: Value) -> Option<Reason> {
        verdict(&from_value(pod).unwrap(), DeletedBy::Unknown)
            .unwrap()
            .reason()
    }

    #[test]
    fn out_of_memory_is_told_by_the_reason_and_not_the_code() {
        assert_eq!(reason(ended("OOMKilled", 0)), Some(Reason::OutOfMemory));
        assert_eq!(reason(ended("Error", 137)), Some(Reason::ExitCode));
    }

    #[test]
    fn a_deletion_interrupts_only_a_container_that_had_not_ended() {
        let deleted = |deadline: &str| {
            let mut pod = ended("Completed", 0);
            pod["metadata"] =
                json!({"deletionTimestamp": deadline, "deletionGracePeriodSeconds": 30});
            reason(pod)
        };
        assert_eq!(deleted("2027-01-15T08:00:29Z"), Some(Reason::Interrupted));
        assert_eq!(deleted("2027-01-15T08:05:00Z"), None);
    }

    #[test]
    fn a_status_that_the_kubelet_made_up_has_no_exit_code() {
        let pod = from_value(ended("ContainerStatusUnknown", 137)).unwrap();
        let outcome = verdict(&pod, DeletedBy::Unknown).unwrap();
        assert_eq!(outcome.reason(), Some(Reason::Interrupted));
        assert_eq!(outcome.exit_code(), None);
    }

    #[test]
    fn outputs_that_a_crowded_pod_cut_short_are_too_large() {
        let mut pod = ended("Completed", 0);
        let message = format!("k={}", "x".repeat(3070));
        pod["status"]["containerStatuses"][0]["state"]["terminated"]["message"] = json!(message);
        assert_eq!(reason(pod.clone()), None);
        pod["spec"] = json!({"containers": [{}, {}, {}, {}]});
        assert_eq!(reason(pod), Some(Reason::BadOutput));
    }
}
