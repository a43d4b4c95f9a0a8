//! Waiting for a Deployment's replicas, or finding why they will not come.

use std::collections::HashMap;
use std::fmt::Write;
use std::time::Duration;

use datatask_core::ExecutorError;
use datatask_core::service::ServiceError;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::time::{Instant, sleep};

use super::{POLL, replicas};
use crate::cluster::Cluster;
use crate::obstacle::{GraceTimer, Obstacle};
use crate::pod::labels;

/// The kubelet restarts a container at once the first time, and then ever more slowly.
const CRASHES_FORGIVEN: u32 = 2;
const LINES_SHOWN: usize = 10;

enum State {
    Ready,
    Waiting(String),
    Failed(String),
}

pub(super) struct Rollout<'a> {
    cluster: &'a Cluster,
    wanted: &'a Deployment,
    fault_grace: Duration,
    /// By the name of a pod, or of the Deployment.
    grace_timers: HashMap<String, GraceTimer>,
}

impl<'a> Rollout<'a> {
    pub fn new(cluster: &'a Cluster, wanted: &'a Deployment, fault_grace: Duration) -> Self {
        Self {
            cluster,
            wanted,
            fault_grace,
            grace_timers: HashMap::new(),
        }
    }

    pub async fn finish(mut self, limit: Duration) -> Result<(), ServiceError> {
        let began = Instant::now();
        loop {
            let state = self.state().await;
            let is_late = began.elapsed() >= limit;
            match state {
                Ok(State::Ready) => return Ok(()),
                Ok(State::Failed(why)) => return Err(ServiceError::NotReady(why)),
                Ok(State::Waiting(why)) if is_late => {
                    let why = format!("its `start-timeout` of {limit:?} has passed; {why}");
                    return Err(ServiceError::NotReady(why));
                }
                Err(error) if is_late || !error.is_transient() => return Err(error.into()),
                Ok(State::Waiting(_)) | Err(_) => sleep(POLL).await,
            }
        }
    }

    async fn state(&mut self) -> Result<State, ExecutorError> {
        let name = self.wanted.name_any();
        let found = self.cluster.get::<Deployment>(&name).await?;
        let Some(found) = found.filter(|found| found.metadata.deletion_timestamp.is_none()) else {
            return Ok(State::Failed("it was removed meanwhile".to_owned()));
        };
        if revision(&found) != revision(self.wanted) {
            let why = "another version was deployed meanwhile";
            return Ok(State::Failed(why.to_owned()));
        }
        let status = found.status.clone().unwrap_or_default();
        if status.observed_generation < found.metadata.generation {
            let why = "Kubernetes has not begun the rollout";
            return Ok(State::Waiting(why.to_owned()));
        }
        let desired = desired(&found);
        let counts = [
            status.replicas,
            status.updated_replicas,
            status.available_replicas,
        ];
        if counts.map(|count| count.unwrap_or(0).unsigned_abs()) == [desired; 3] {
            return Ok(State::Ready);
        }

        let mut conditions = status.conditions.into_iter().flatten();
        let refusal = conditions.find(|c| c.type_ == "ReplicaFailure" && c.status == "True");
        let pods = replicas::pods(self.cluster, &name).await?;
        let is_new = |pod: &&Pod| labels::label(*pod, labels::REVISION) == revision(&found);
        // The oldest stands for all, which keeps the cost of a poll flat.
        let unready = pods.iter().filter(is_new).find(|p| !replicas::is_ready(p));
        Ok(
            match (unready, refusal.and_then(|refusal| refusal.message)) {
                (Some(pod), _) => self.judge_pod(pod).await?,
                (None, Some(message)) => self.judge(name, Obstacle::of_refusal(message)),
                (None, None) => State::Waiting("replicas are still being replaced".to_owned()),
            },
        )
    }

    async fn judge_pod(&mut self, pod: &Pod) -> Result<State, ExecutorError> {
        let name = pod.name_any();
        let crash = replicas::crash(pod).filter(|_| replicas::restarts(pod) >= CRASHES_FORGIVEN);
        let Some(crash) = crash else {
            return Ok(self.judge(name, replicas::obstacle(self.cluster, pod).await?));
        };
        let mut why = format!("{name} keeps ending: {crash}");
        // The crash is reported, whether or not its log can be read.
        let lines = replicas::log(self.cluster, pod, LINES_SHOWN).await;
        for line in lines.unwrap_or_default() {
            let _ = write!(why, "\n  {:.500}", line.text());
        }
        Ok(State::Failed(why))
    }

    fn judge(&mut self, name: String, obstacle: Obstacle) -> State {
        let why = format!("{name}: {}", obstacle.message);
        let grace_timer = self.grace_timers.entry(name);
        let grace_timer = grace_timer.or_insert(GraceTimer::new(self.fault_grace));
        match grace_timer.judge(&obstacle, Instant::now()) {
            Some(_) => State::Failed(why),
            None => State::Waiting(why),
        }
    }
}

pub(super) fn desired(deployment: &Deployment) -> u32 {
    let replicas = deployment.spec.as_ref().and_then(|spec| spec.replicas);
    replicas.unwrap_or(1).unsigned_abs()
}

fn revision(deployment: &Deployment) -> Option<&str> {
    let template = deployment.spec.as_ref()?.template.metadata.as_ref()?;
    let revision = template.labels.as_ref()?.get(labels::REVISION);
    revision.map(String::as_str)
}
