//! The two-phase launch: create a suspended Job, store its UID, then resume it by that UID.

use std::time::Duration;

use datatask_core::definition::EnvVar;
use datatask_core::{Attempt, Context, ExecutorError, Outcome, Reason, Unsupported};
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{Container, PodTemplateSpec};
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use serde_json::json;
use tokio::time::sleep;

use super::handle::Handle;
use super::{kueue, remove};
use crate::cluster::Cluster;
use crate::pod::{PodRules, Program, labels};

/// The kubelet puts what is written here in the container's status.
const OUTPUT_FILE: &str = "/dev/termination-log";
const QUOTA_POLL: Duration = Duration::from_secs(2);
/// Without these, Cluster Autoscaler and Karpenter evict a Job's pod to remove its node.
const NO_EVICTION: [(&str, &str); 2] = [
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    ("karpenter.sh/do-not-disrupt", "true"),
];

pub(super) enum Launch {
    /// The Job was resumed just now.
    Fresh(Handle),
    /// It had been resumed before, and anything may have happened since.
    Earlier(Handle),
    Ended(Outcome),
}

/// Takes the launch from wherever it had got to.
pub(super) async fn launch(
    cluster: &Cluster,
    rules: &PodRules,
    attempt: &Attempt,
    context: &Context,
) -> Result<Launch, ExecutorError> {
    let name = attempt.id().workload_name();
    let job = match context.handle().as_deref().map(Handle::parse) {
        Some(handle) if handle.pod.is_some() => return Ok(Launch::Earlier(handle)),
        Some(handle) => match cluster.get::<Job>(&name).await? {
            Some(job) if job.metadata.uid.as_ref() == Some(&handle.job) => job,
            _ => return Ok(Launch::Earlier(handle)),
        },
        None => match create(cluster, rules, attempt, context).await? {
            Ok(job) => job,
            Err(outcome) => return Ok(Launch::Ended(outcome)),
        },
    };
    let mut handle = Handle {
        job: job.metadata.uid.clone().unwrap_or_default(),
        pod: None,
        is_deleted: false,
        given_up: None,
    };
    if context.handle().is_none() {
        context.checkpoint(handle.to_string()).await?;
    }
    // If someone else has suspended it since, resuming would start a second pod.
    if labels::annotation(&job, labels::LAUNCHED).is_some() {
        return Ok(Launch::Earlier(handle));
    }
    if context.stop().is_some() {
        return Ok(Launch::Ended(Outcome::stopped()));
    }
    if let Some(why) = kueue::refusal(&job) {
        // Kueue would resume it once it is admitted.
        handle.give_up(context, Reason::CannotStart, &why).await?;
        remove::discard(cluster, &name).await?;
        return Ok(Launch::Ended(Outcome::failed(Reason::CannotStart, why)));
    }
    let resume = Patch::Merge(json!({
        "metadata": {"uid": handle.job, "annotations": {labels::LAUNCHED: "true"}},
        "spec": {"suspend": false},
    }));
    let (jobs, params) = (cluster.api::<Job>(), PatchParams::default());
    let resumed = cluster.call("patch jobs", || jobs.patch(&name, &params, &resume));
    match resumed.await {
        Ok(_) => Ok(Launch::Fresh(handle)),
        Err(failure) if failure.is_not_found() => Ok(Launch::Earlier(handle)),
        Err(failure) if failure.is_denied() => {
            let outcome = Outcome::failed(Reason::CannotStart, failure.to_string());
            Ok(Launch::Ended(outcome))
        }
        Err(failure) => Err(failure.into()),
    }
}

/// The attempt's Job, which an earlier call may have created, or why there will be none.
async fn create(
    cluster: &Cluster,
    rules: &PodRules,
    attempt: &Attempt,
    context: &Context,
) -> Result<Result<Job, Outcome>, ExecutorError> {
    let cannot_start = |why: String| Ok(Err(Outcome::failed(Reason::CannotStart, why)));
    let job = match suspended_job(rules, attempt) {
        Ok(job) => job,
        Err(unsupported) => return cannot_start(unsupported.to_string()),
    };
    let (jobs, params) = (cluster.api::<Job>(), PostParams::default());
    while context.stop().is_none() {
        let created = cluster.call("create jobs", || jobs.create(&params, &job));
        let failure = match created.await {
            Ok(job) => return Ok(Ok(job)),
            Err(failure) => failure,
        };
        if failure.is_rejected() {
            return cannot_start(failure.to_string());
        }
        // A quota is checked before the name, so the Job that fills it may be this very one.
        if !failure.is_already_exists() && !failure.is_over_quota() {
            return Err(failure.into());
        }
        if let Some(job) = cluster.get(&attempt.id().workload_name()).await? {
            return Ok(Ok(job));
        }
        context.waiting(failure.to_string());
        tokio::select! {
            () = sleep(QUOTA_POLL) => {}
            _ = context.stop_requested() => {}
        }
    }
    Ok(Err(Outcome::stopped()))
}

pub(super) fn suspended_job(rules: &PodRules, attempt: &Attempt) -> Result<Job, Unsupported> {
    let (id, manifest) = (attempt.id(), attempt.manifest());
    let (name, number) = (id.workload_name(), id.number().to_string());
    let own_labels = [
        (labels::WORKLOAD, &*name),
        (labels::RUN, id.run().as_str()),
        (labels::STEP, id.step()),
        (labels::ATTEMPT, &*number),
    ];
    let metadata = rules.metadata(manifest, &id.to_string(), &own_labels);
    let mut pod_metadata = metadata.clone();
    let annotations = pod_metadata.annotations.get_or_insert_default();
    for (key, value) in NO_EVICTION {
        annotations
            .entry(key.to_owned())
            .or_insert(value.to_owned());
    }

    let mut env = attempt.env();
    env.push(EnvVar::new("DATATASK_OUTPUT", OUTPUT_FILE));
    let program = Program {
        manifest,
        image: attempt.image(),
        cmd: attempt.cmd(),
        args: attempt.args(),
        env,
    };
    let container = Container {
        termination_message_path: Some(OUTPUT_FILE.to_owned()),
        termination_message_policy: Some("File".to_owned()),
        ..Default::default()
    };
    let mut spec = rules.spec(program, container)?;
    // Only the engine retries.
    spec.restart_policy = Some("Never".to_owned());
    Ok(Job {
        metadata: ObjectMeta {
            name: Some(name),
            ..metadata
        },
        spec: Some(JobSpec {
            suspend: Some(true),
            backoff_limit: Some(0),
            template: PodTemplateSpec {
                metadata: Some(pod_metadata),
                spec: Some(spec),
            },
            ..Default::default()
        }),
        status: None,
    })
}
