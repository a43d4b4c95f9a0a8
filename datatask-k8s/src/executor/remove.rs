//! Stopping a pod, and removing what an attempt left.

use std::time::Duration;

use datatask_core::{ExecutorError, Stop};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::watch::{Notice, PodWatch};
use crate::cluster::{Cluster, Failure};
use crate::pod::{labels, status};

/// After this, `release` reports what it is waiting for, and is called again.
const RELEASE_DEADLINE: Duration = Duration::from_secs(60);
const RECHECK: Duration = Duration::from_secs(3);
/// Time for a pod that the Job controller was creating to appear.
const STRAGGLER: Duration = Duration::from_secs(1);

pub(super) enum Stopping {
    Begun,
    /// The pod has changed since it was read, and may have ended by itself. Nothing was done.
    Stale,
    /// A kill was asked for, but the kubelet never cuts short a grace that it has begun.
    Unhurried,
}

/// Stops a scheduled pod, noting on it that we did, so that a restarted host knows too.
pub(super) async fn stop(cluster: &Cluster, pod: &Pod, stop: Stop) -> Result<Stopping, Failure> {
    let mut patch = json!({"metadata": {
        "resourceVersion": pod.metadata.resource_version,
        "annotations": {labels::STOPPED: "true"},
    }});
    if stop == Stop::Graceful {
        // Unlike a deletion, this keeps the pod's status and log.
        patch["spec"] = json!({"activeDeadlineSeconds": 1});
    }
    let (pods, name) = (cluster.api::<Pod>(), pod.name_any());
    let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
    let patched = cluster.call("patch pods", || pods.patch(&name, &params, &patch));
    match patched.await {
        Err(failure) if failure.is_conflict() || failure.is_not_found() => {
            return Ok(Stopping::Stale);
        }
        patched => patched?,
    };
    if stop == Stop::Graceful {
        return Ok(Stopping::Begun);
    }
    kill(cluster, pod).await?;
    let deadline = pod.spec.as_ref().and_then(|s| s.active_deadline_seconds);
    let is_in_grace = deadline.is_some() || pod.metadata.deletion_grace_period_seconds > Some(1);
    Ok(match is_in_grace {
        true => Stopping::Unhurried,
        false => Stopping::Begun,
    })
}

/// Deletes the Job called `name` and its pods, without waiting for them to go.
pub(super) async fn discard(cluster: &Cluster, name: &str) -> Result<(), Failure> {
    // Pods go first, or the garbage collector would give them their whole grace.
    let had_pods = !kill_all(cluster, name).await?.is_empty();
    let (jobs, params) = (cluster.api::<Job>(), DeleteParams::background());
    let deleted = cluster.call("delete jobs", || jobs.delete_opt(name, &params));
    if deleted.await?.is_some() && !had_pods {
        sleep(STRAGGLER).await;
        kill_all(cluster, name).await?;
    }
    Ok(())
}

/// Returns once the Job called `name` and its pods are gone.
pub(super) async fn release(
    cluster: &Cluster,
    watch: &PodWatch,
    name: &str,
) -> Result<(), ExecutorError> {
    let (mut notices, began) = (watch.subscribe(name), Instant::now());
    discard(cluster, name).await?;
    while let Some(pod) = kill_all(cluster, name).await?.first() {
        if began.elapsed() > RELEASE_DEADLINE {
            let (pod, node) = (pod.name_any(), status::node(pod).unwrap_or("none"));
            return Err(ExecutorError::transient(format!(
                "the pod {pod} in {cluster} is still terminating, on the node {node}"
            )));
        }
        let removal = async { while let Notice::Changed(_) = notices.next().await {} };
        let _ = timeout(RECHECK, removal).await;
    }
    Ok(())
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
    if matches!(pod.metadata.deletion_grace_period_seconds, Some(..=1)) {
        return Ok(());
    }
    // With 0, the pod would leave the API while its container may still be running.
    let params = DeleteParams::default().grace_period(1);
    let (pods, name) = (cluster.api::<Pod>(), pod.name_any());
    let deleted = cluster.call("delete pods", || pods.delete_opt(&name, &params));
    deleted.await.map(drop)
}
