//! Stopping a pod, and removing what an attempt left.

use std::time::Duration;

use datatask_core::{ExecutorError, Stop};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::watch::{Notice, PodWatch};
use crate::cluster::{Cluster, Failure};
use crate::pod::{labels, status};

/// After this, `release` reports what it is waiting for, and is called again.
const RELEASE_DEADLINE: Duration = Duration::from_secs(60);
const RECHECK: Duration = Duration::from_secs(3);
/// Time for a pod that the Job controller was creating to appear.
const LATE_POD_DELAY: Duration = Duration::from_secs(1);
/// With 0, a pod would leave the API while its container may still be running.
const SHORTEST_GRACE: u32 = 1;

pub(super) enum Stopping {
    /// The pod's deadline was set, which keeps its status and log.
    Expiring,
    /// The pod was deleted, and will take its status and log with it.
    Deleted,
    /// The pod has changed since it was read, and may have ended by itself. Nothing was done.
    Stale,
    /// A kill was asked for, but the kubelet never cuts short a grace that it has begun.
    InGrace,
}

enum Marking {
    Done,
    Stale,
    Refused,
}

/// Stops a scheduled pod, noting on it that we did, so that a restarted host knows too.
pub(super) async fn stop(cluster: &Cluster, pod: &Pod, stop: Stop) -> Result<Stopping, Failure> {
    if stop == Stop::Graceful {
        match mark(cluster, pod, json!({"activeDeadlineSeconds": 1})).await? {
            Marking::Done => return Ok(Stopping::Expiring),
            Marking::Stale => return Ok(Stopping::Stale),
            // A deadline brings the pod under `Terminating` quotas, and a policy may forbid it.
            Marking::Refused => {}
        }
    }
    // Only a pod that is not marked must still be as it was read.
    let version = match mark(cluster, pod, json!({})).await? {
        Marking::Done => None,
        Marking::Stale => return Ok(Stopping::Stale),
        Marking::Refused => pod.resource_version(),
    };
    let mut params = DeleteParams::default().preconditions(Preconditions {
        uid: None,
        resource_version: version,
    });
    if stop == Stop::Kill {
        params = params.grace_period(SHORTEST_GRACE);
    }
    match delete(cluster, pod, &params).await {
        Err(failure) if failure.is_conflict() => return Ok(Stopping::Stale),
        deleted => deleted?,
    }
    let deadline = pod.spec.as_ref().and_then(|s| s.active_deadline_seconds);
    let is_in_grace = deadline.is_some() || pod.metadata.deletion_grace_period_seconds > Some(1);
    if stop == Stop::Kill && is_in_grace {
        return Ok(Stopping::InGrace);
    }
    Ok(Stopping::Deleted)
}

/// Annotates the pod as stopped, and merges `spec` into its spec.
async fn mark(cluster: &Cluster, pod: &Pod, spec: Value) -> Result<Marking, Failure> {
    let patch = Patch::Merge(json!({
        "metadata": {
            "resourceVersion": pod.metadata.resource_version,
            "annotations": {labels::STOPPED: "true"},
        },
        "spec": spec,
    }));
    let (pods, name) = (cluster.api::<Pod>(), pod.name_any());
    let params = PatchParams::default();
    let patched = cluster.call("patch pods", || pods.patch(&name, &params, &patch));
    match patched.await {
        Ok(_) => Ok(Marking::Done),
        Err(failure) if failure.is_conflict() || failure.is_not_found() => Ok(Marking::Stale),
        Err(failure) if !failure.is_transient() || failure.is_webhook_unavailable() => {
            tracing::debug!(pod = name, %failure, "the pod will be stopped by deleting it");
            Ok(Marking::Refused)
        }
        Err(failure) => Err(failure),
    }
}

/// Deletes the Job called `name` and its pods, without waiting for them to go.
pub(super) async fn discard(cluster: &Cluster, name: &str) -> Result<(), Failure> {
    // Pods go first, or the garbage collector would give them their whole grace.
    let had_pods = !kill_all(cluster, name).await?.is_empty();
    let (jobs, params) = (cluster.api::<Job>(), DeleteParams::background());
    let deleted = cluster.call("delete jobs", || jobs.delete_opt(name, &params));
    if deleted.await?.is_some() && !had_pods {
        sleep(LATE_POD_DELAY).await;
        kill_all(cluster, name).await?;
    }
    Ok(())
}

/// Returns once the Job called `name` and its pods are gone, or hold only sidecars that are ending.
pub(super) async fn release(
    cluster: &Cluster,
    watch: &PodWatch,
    name: &str,
) -> Result<(), ExecutorError> {
    let (mut notices, began) = (watch.subscribe(name), Instant::now());
    discard(cluster, name).await?;
    loop {
        let pods = kill_all(cluster, name).await?;
        let Some(pod) = pods.iter().find(|pod| !has_only_sidecars(pod)) else {
            return Ok(());
        };
        if began.elapsed() > RELEASE_DEADLINE {
            let (pod, node) = (pod.name_any(), status::node(pod).unwrap_or("none"));
            return Err(ExecutorError::transient(format!(
                "the pod {pod} in {cluster} is still terminating, on the node {node}"
            )));
        }
        let removal = async { while let Notice::Changed(_) = notices.next().await {} };
        let _ = timeout(RECHECK, removal).await;
    }
}

/// The kubelet gives native sidecars the pod's whole grace once its containers have ended, and no
/// deletion shortens that.
fn has_only_sidecars(pod: &Pod) -> bool {
    let Some(status) = &pod.status else {
        return false;
    };
    let mut containers = status.container_statuses.iter().flatten();
    let mut sidecars = status.init_container_statuses.iter().flatten();
    status::terminated(pod).is_some()
        && !containers.any(status::is_running)
        && sidecars.any(status::is_running)
}

/// Returns the pods that there were.
async fn kill_all(cluster: &Cluster, name: &str) -> Result<Vec<Pod>, Failure> {
    let pods = cluster.pods(labels::WORKLOAD, name).await?;
    for pod in &pods {
        kill(cluster, pod).await?;
    }
    Ok(pods)
}

async fn kill(cluster: &Cluster, pod: &Pod) -> Result<(), Failure> {
    // The kubelet would take two seconds more to confirm what its status says already.
    let grace = if has_ended(pod) { 0 } else { SHORTEST_GRACE };
    let given = pod.metadata.deletion_grace_period_seconds;
    if given.is_some_and(|given| given <= i64::from(grace)) {
        return Ok(());
    }
    delete(cluster, pod, &DeleteParams::default().grace_period(grace)).await
}

/// Whether every container has ended, and none can start again.
fn has_ended(pod: &Pod) -> bool {
    let (Some(spec), Some(status)) = (&pod.spec, &pod.status) else {
        return false;
    };
    let init = || spec.init_containers.iter().flatten();
    let may_restart = (spec.containers.iter().chain(init())).any(|it| it.restart_policy.is_some());
    let count = spec.containers.len() + init().count();
    let ended = (status.container_statuses.iter().flatten())
        .chain(status.init_container_statuses.iter().flatten())
        .filter(|it| it.state.as_ref().is_some_and(|it| it.terminated.is_some()));
    !may_restart && spec.ephemeral_containers.is_none() && ended.count() == count
}

async fn delete(cluster: &Cluster, pod: &Pod, params: &DeleteParams) -> Result<(), Failure> {
    let (pods, name) = (cluster.api::<Pod>(), pod.name_any());
    let deleted = cluster.call("delete pods", || pods.delete_opt(&name, params));
    deleted.await.map(drop)
}
