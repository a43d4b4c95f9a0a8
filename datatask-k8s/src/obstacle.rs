//! Why a pod has not started, and whether to go on waiting for it.

use std::time::Duration;

use datatask_core::Reason;
use k8s_openapi::api::core::v1::{ContainerStateWaiting, Event, Pod};
use tokio::time::Instant;

use crate::cluster::{WEBHOOK_UNAVAILABLE, is_denial};
use crate::pod::status::{self, explain};

/// Long enough for the kubelet's second try at a pull, which comes after 10 seconds.
pub(crate) const DEFAULT_GRACE: Duration = Duration::from_secs(15);
/// Refusals that depend on the cluster's state of the moment, and not on the pod.
const PASSING_REFUSALS: [&str; 5] = [
    "exceeded quota",
    "status unknown for quota",
    "not yet ready to handle request",
    "Internal error occurred",
    WEBHOOK_UNAVAILABLE,
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Obstacle {
    /// The cluster's own words, and any advice.
    pub message: String,
    pub prospect: Prospect,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Prospect {
    /// It may clear at any time, as a full quota does.
    Clears,
    /// A doubtful step is being tried again.
    Retrying,
    /// It clears soon or never, as a failed pull does.
    Doubtful(Reason),
    Hopeless(Reason),
}

impl Obstacle {
    pub fn clearing(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            prospect: Prospect::Clears,
        }
    }

    /// What holds up a pod, given the latest event about it.
    pub fn of_pod(pod: &Pod, event: Option<&Event>) -> Option<Self> {
        if let Some(unscheduled) = status::condition(pod, "PodScheduled", false) {
            let message = explain(&unscheduled.reason, &unscheduled.message);
            return Some(Self::clearing(message));
        }
        let event_reason = event.and_then(|event| event.reason.as_deref());
        if let Some(mut obstacle) = waiting_containers(pod).find_map(Self::of_container) {
            if obstacle.prospect == Prospect::Doubtful(Reason::ImagePull)
                && event_reason == Some("Pulling")
            {
                obstacle.prospect = Prospect::Retrying;
            }
            return Some(obstacle);
        }
        let event = event?;
        let message = event.message.clone()?;
        let lacks_source = message.ends_with("not found") || message.contains("non-existent");
        let prospect = match event_reason {
            Some("FailedMount") if lacks_source && !message.contains("driver") => {
                Prospect::Doubtful(Reason::CannotStart)
            }
            Some("Pulling") => Prospect::Clears,
            _ if event.type_.as_deref() == Some("Warning") => Prospect::Clears,
            _ => return None,
        };
        Some(Self { message, prospect })
    }

    /// The API server refused to create the pod, with this message.
    pub fn of_refusal(mut message: String) -> Self {
        let says = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
        let is_refused = says(&["is forbidden", "is invalid"]) || is_denial(&message);
        if !is_refused || says(&PASSING_REFUSALS) {
            return Self::clearing(message);
        }
        if says(&["violates PodSecurity \"restricted"]) {
            message +=
                ". The pod defaults in datatask-k8s/defaults/restricted.json meet this level";
        } else if says(&["must specify"]) {
            message +=
                ". Set the requests and limits in the manifest, or in the host's pod defaults";
        }
        Self {
            message,
            prospect: Prospect::Doubtful(Reason::CannotStart),
        }
    }

    fn of_container(waiting: &ContainerStateWaiting) -> Option<Self> {
        let message = explain(&waiting.reason, &waiting.message);
        let prospect = match waiting.reason.as_deref()? {
            "ContainerCreating" | "PodInitializing" => return None,
            "InvalidImageName" | "ErrImageNeverPull" => Prospect::Hopeless(Reason::ImagePull),
            // The kubelet's own limit on pulls, which a fan-out reaches.
            _ if message.contains("pull QPS exceeded") => Prospect::Clears,
            "ErrImagePull"
            | "ImagePullBackOff"
            | "RegistryUnavailable"
            | "ImageInspectError"
            | "SignatureValidationFailed" => Prospect::Doubtful(Reason::ImagePull),
            // An overloaded node.
            _ if message.contains("timed out") || message.contains("deadline exceeded") => {
                Prospect::Clears
            }
            "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => {
                Prospect::Doubtful(Reason::CannotStart)
            }
            _ => Prospect::Clears,
        };
        Some(Self { message, prospect })
    }
}

/// The containers that must start for the manifest's program to run.
fn waiting_containers(pod: &Pod) -> impl Iterator<Item = &ContainerStateWaiting> {
    let init = pod.status.iter().flat_map(|s| &s.init_container_statuses);
    let containers = init.flatten().chain(status::container(pod));
    containers.filter_map(|container| container.state.as_ref()?.waiting.as_ref())
}

/// Gives a doubtful obstacle its grace.
#[derive(Debug)]
pub(crate) struct GraceTimer {
    grace: Duration,
    doubtful_since: Option<Instant>,
}

impl GraceTimer {
    pub fn new(grace: Duration) -> Self {
        Self {
            grace,
            doubtful_since: None,
        }
    }

    /// The reason to fail with, once it is time to.
    pub fn judge(&mut self, obstacle: &Obstacle, now: Instant) -> Option<Reason> {
        match obstacle.prospect {
            Prospect::Hopeless(reason) => return Some(reason),
            Prospect::Doubtful(reason) => {
                let since = *self.doubtful_since.get_or_insert(now);
                return (now - since >= self.grace).then_some(reason);
            }
            Prospect::Retrying => {}
            Prospect::Clears => self.doubtful_since = None,
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn obstacle(reason: &str, message: &str, event: &str) -> Obstacle {
        let state = json!({"waiting": {"reason": reason, "message": message}});
        let pod = json!({"status": {"containerStatuses": [{"name": "main", "state": state}]}});
        let event = from_value(json!({"reason": event})).unwrap();
        Obstacle::of_pod(&from_value(pod).unwrap(), Some(&event)).unwrap()
    }

    #[test]
    fn a_failed_pull_is_final_after_the_grace_unless_another_is_under_way() {
        let (mut grace_timer, start) = (GraceTimer::new(DEFAULT_GRACE), Instant::now());
        let failed = obstacle("ErrImagePull", "connection reset", "Failed");
        let retrying = obstacle("ImagePullBackOff", "connection reset", "Pulling");
        assert_eq!(grace_timer.judge(&failed, start), None);
        let late = start + DEFAULT_GRACE;
        assert_eq!(grace_timer.judge(&retrying, late), None);
        assert_eq!(grace_timer.judge(&failed, late), Some(Reason::ImagePull));
    }

    #[test]
    fn a_webhook_is_waited_for_only_while_it_is_unavailable() {
        let prospect = |message: &str| Obstacle::of_refusal(message.to_owned()).prospect;
        assert_eq!(
            prospect(r#"Error creating: admission webhook "a" denied the request: no owner"#),
            Prospect::Doubtful(Reason::CannotStart)
        );
        for message in [
            r#"Error creating: Internal error occurred: failed calling webhook "a": EOF"#,
            r#"Error creating: pods "a" is forbidden: status unknown for quota: q"#,
            "Error creating: etcdserver: request timed out",
        ] {
            assert_eq!(prospect(message), Prospect::Clears, "{message}");
        }
    }

    #[test]
    fn a_busy_node_is_waited_for() {
        for (reason, message) in [
            ("ErrImagePull", "pull QPS exceeded"),
            ("CreateContainerError", "context deadline exceeded"),
        ] {
            assert_eq!(obstacle(reason, message, "").prospect, Prospect::Clears);
        }
    }
}
