//! A service's pods: how they stand, and what they wrote.

use datatask_core::executor::LogBatch;
use datatask_core::service::Replica;
use datatask_core::{ExecutorError, LogLine};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::LogParams;

use crate::cluster::Cluster;
use crate::logs::Response;
use crate::obstacle::Obstacle;
use crate::pod::{labels, status};

/// The pods that serve or are about to.
pub(super) async fn pods(cluster: &Cluster, name: &str) -> Result<Vec<Pod>, ExecutorError> {
    let mut pods = cluster.pods(labels::SERVICE, name).await?;
    pods.retain(|pod| !status::is_deleted(pod) && !status::is_over(pod));
    Ok(pods)
}

pub(super) fn is_ready(pod: &Pod) -> bool {
    status::condition(pod, "Ready", true).is_some()
}

pub(super) fn restarts(pod: &Pod) -> u32 {
    status::container(pod).map_or(0, |container| container.restart_count.unsigned_abs())
}

pub(super) async fn describe(cluster: &Cluster, pod: &Pod) -> Result<Replica, ExecutorError> {
    let mut replica = Replica::default();
    replica.name = pod.name_any();
    replica.ready = is_ready(pod);
    replica.restarts = restarts(pod);
    if !replica.ready {
        replica.message = Some(obstacle(cluster, pod).await?.message);
    }
    Ok(replica)
}

/// Why a pod is not ready.
pub(super) async fn obstacle(cluster: &Cluster, pod: &Pod) -> Result<Obstacle, ExecutorError> {
    if let Some(message) = crash(pod) {
        return Ok(Obstacle::clearing(message));
    }
    let event = cluster.latest_event(&pod.uid().unwrap_or_default()).await?;
    let obstacle = Obstacle::of_pod(pod, event.as_ref());
    Ok(obstacle.unwrap_or_else(|| Obstacle::clearing("it is starting")))
}

/// How the program last ended, if it is not running now.
pub(super) fn crash(pod: &Pod) -> Option<String> {
    if status::state(pod)?.running.is_some() {
        return None;
    }
    let earlier = status::container(pod)?.last_state.as_ref();
    let end = status::terminated(pod).or(earlier.and_then(|state| state.terminated.as_ref()))?;
    let why = status::explain(&end.reason, &end.message);
    Some(format!("it exited with code {} ({why})", end.exit_code))
}

/// The last lines of the running container, or of the last one that ran.
pub(super) async fn log(
    cluster: &Cluster,
    pod: &Pod,
    tail: usize,
) -> Result<Vec<LogLine>, ExecutorError> {
    let has_run = status::container(pod).is_some_and(|status| status.container_id.is_some());
    if !has_run {
        return Ok(Vec::new());
    }
    let params = LogParams {
        tail_lines: i64::try_from(tail).ok(),
        ..Default::default()
    };
    let (name, mut all) = (pod.name_any(), LogBatch::new());
    let mut response = Response::open(cluster, &name, None, params).await?;
    let mut keep = |batch: LogBatch| {
        for line in batch.lines() {
            all.push(line.stream(), line.time(), line.bytes());
        }
    };
    let cut = |error| ExecutorError::transient(format!("the log of {name} was cut short: {error}"));
    while let Some(batch) = response.next().await.map_err(cut)? {
        keep(batch);
    }
    keep(response.reader.finish());
    Ok(all.lines().collect())
}
