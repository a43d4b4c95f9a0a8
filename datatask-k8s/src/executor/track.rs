//! Following a launched Job's first pod to its outcome.

use std::sync::Arc;
use std::time::Duration;

use datatask_core::{Context, ExecutorError, Outcome, Reason, Stop};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::ResourceExt;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::handle::Handle;
use super::log::Progress;
use super::remove::{self, Stopping};
use super::verdict::{DeletedBy, loss, verdict};
use super::watch::{Notice, Subscription};
use crate::cluster::Cluster;
use crate::obstacle::{GraceTimer, Obstacle, Prospect};
use crate::pod::{labels, status};

/// Most pods start sooner, and so cost no questions.
const FIRST_INQUIRY: Duration = Duration::from_secs(2);
const LONGEST_INQUIRY_INTERVAL: Duration = Duration::from_secs(15);
/// How long a node may take, beyond the grace, to report the end of a container that it stops.
const NODE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a stopped pod that has not started may take to show that it had, after all.
const UNSTARTED_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Tracker<'a> {
    cluster: &'a Cluster,
    context: &'a Context,
    name: &'a str,
    handle: Handle,
    progress: watch::Sender<Progress>,
    pod: Option<Arc<Pod>>,
    is_gone: bool,
    deleted_by: DeletedBy,
    /// Whether changes arrive as they happen. If so, our clock dates them better than the
    /// node's whole seconds.
    is_live: bool,
    has_started: bool,
    /// The latest event about the pod.
    event: Option<Event>,
    grace_timer: GraceTimer,
    stop_sent: Option<Stop>,
    /// When the pod was first known to be stopped or deleted.
    ending_since: Option<Instant>,
}

impl<'a> Tracker<'a> {
    pub fn new(
        (cluster, context, name): (&'a Cluster, &'a Context, &'a str),
        handle: Handle,
        grace_timer: GraceTimer,
        progress: watch::Sender<Progress>,
    ) -> Self {
        let deleted_by = if handle.is_deleted {
            DeletedBy::Executor
        } else {
            DeletedBy::Unknown
        };
        Self {
            cluster,
            context,
            name,
            handle,
            progress,
            pod: None,
            is_gone: false,
            deleted_by,
            is_live: false,
            has_started: false,
            event: None,
            grace_timer,
            stop_sent: None,
            ending_since: None,
        }
    }

    /// `is_fresh` says that `notices` began before the Job was resumed.
    pub async fn track(
        mut self,
        notices: Subscription<'_>,
        is_fresh: bool,
    ) -> Result<Outcome, ExecutorError> {
        let mut outcome = self.find_outcome(notices, is_fresh).await?;
        if outcome.reason() == Some(Reason::Interrupted)
            && let Some((reason, message)) = self.handle.given_up.take()
        {
            outcome = Outcome::failed(reason, message);
        }
        self.progress.send_replace(match &self.pod {
            Some(pod) if outcome.exit_code().is_some() => Progress::Ended(pod.name_any()),
            _ => Progress::Abandoned,
        });
        Ok(outcome)
    }

    async fn find_outcome(
        &mut self,
        mut notices: Subscription<'_>,
        is_fresh: bool,
    ) -> Result<Outcome, ExecutorError> {
        let began = Instant::now();
        let mut next_inquiry = began + FIRST_INQUIRY;
        self.is_live = is_fresh;
        if !is_fresh {
            self.refresh().await?;
            next_inquiry = began;
        }
        loop {
            if let Some(outcome) = self.assess().await? {
                return Ok(outcome);
            }
            self.is_live = true;
            let (context, stop_sent) = (self.context, self.stop_sent);
            let last_chance = self.last_chance();
            tokio::select! {
                biased;
                notice = notices.next() => match notice {
                    Notice::Changed(pod) => drop(self.consider(pod)),
                    Notice::Removed(pod) => self.is_gone |= self.consider(pod),
                    Notice::Resync => self.refresh().await?,
                },
                _ = context.stop_requested(), if stop_sent.is_none() => {}
                () = context.kill_requested(), if stop_sent == Some(Stop::Graceful) => {}
                () = sleep_until(last_chance.unwrap_or(began)), if last_chance.is_some() => {
                    return self.abandon(self.loss()).await;
                }
                () = sleep_until(next_inquiry), if !self.has_started && last_chance.is_none() => {
                    if let Some(outcome) = self.inquire().await?
                        && let Some(outcome) = self.give_up(outcome).await?
                    {
                        return Ok(outcome);
                    }
                    let interval = (began.elapsed() / 8).max(Duration::from_secs(1));
                    next_inquiry = Instant::now() + interval.min(LONGEST_INQUIRY_INTERVAL);
                }
            }
        }
    }

    /// Takes note of `pod` if it is the Job's first, and says whether it is.
    fn consider(&mut self, pod: Arc<Pod>) -> bool {
        let is_ours = labels::label(&*pod, labels::JOB_UID) == Some(&self.handle.job)
            && (self.handle.pod.is_none() || self.handle.pod == pod.metadata.uid);
        if is_ours {
            self.handle.pod = pod.uid();
            self.pod = Some(pod);
        }
        is_ours
    }

    async fn refresh(&mut self) -> Result<(), ExecutorError> {
        let pods = self.cluster.pods(labels::JOB_UID, &self.handle.job).await?;
        let is_there = pods.into_iter().any(|pod| self.consider(Arc::new(pod)));
        self.is_gone |= !is_there && self.handle.pod.is_some();
        Ok(())
    }

    /// Reports and acts on what is known. A pod's end comes before any request to stop.
    async fn assess(&mut self) -> Result<Option<Outcome>, ExecutorError> {
        let is_deleted = self.is_gone || self.pod.as_deref().is_some_and(status::is_deleted);
        if is_deleted && self.ending_since.is_none() {
            self.ending_since = Some(Instant::now());
            if self.deleted_by == DeletedBy::Unknown && self.is_suspended().await {
                self.deleted_by = DeletedBy::Suspension;
            }
        }
        if let Some(pod) = self.pod.clone() {
            self.report_start(&pod);
            if let Some(outcome) = verdict(&pod, self.deleted_by) {
                let end = status::terminated(&pod).and_then(|end| status::time(&end.finished_at));
                return Ok(Some(match end.filter(|_| !self.is_live) {
                    Some(time) => outcome.with_finished_at(time),
                    None => outcome,
                }));
            }
            if self.has_started {
                let running = Progress::Running(pod.name_any());
                if *self.progress.borrow() != running {
                    self.progress.send_replace(running);
                }
            }
        }
        if self.is_gone {
            return Ok(Some(self.loss()));
        }
        if self.context.handle() != Some(self.handle.to_string()) {
            self.context.checkpoint(self.handle.to_string()).await?;
        }
        if let Some(stop) = self.context.stop() {
            if self.stop_sent < Some(stop)
                && let Some(outcome) = self.stop(stop).await?
            {
                return self.abandon(outcome).await.map(Some);
            }
        } else if !self.has_started
            && let Some(outcome) = self.report_obstacle()
        {
            return self.give_up(outcome).await;
        }
        Ok(None)
    }

    /// It only improves a message, so a failure to find out is no error.
    async fn is_suspended(&self) -> bool {
        let job = self.cluster.get::<Job>(self.name).await.ok().flatten();
        job.and_then(|job| job.spec?.suspend) == Some(true)
    }

    fn report_start(&mut self, pod: &Pod) {
        let Some(time) = status::started_at(pod).filter(|_| !self.has_started) else {
            return;
        };
        self.has_started = true;
        self.handle.given_up = None;
        // Saying so now would withdraw the stop for a missed start deadline, which is under way.
        if self.stop_sent == Some(Stop::Kill) {
            return;
        }
        if self.is_live {
            self.context.started();
        } else {
            self.context.started_at(time);
        }
    }

    /// Only a hopeless obstacle ends the attempt here: the others need fresh events.
    fn report_obstacle(&mut self) -> Option<Outcome> {
        let obstacle = Obstacle::of_pod(self.pod.as_ref()?, self.event.as_ref())?;
        self.context.waiting(&obstacle.message);
        let reason = self.grace_timer.judge(&obstacle, Instant::now())?;
        let is_hopeless = matches!(obstacle.prospect, Prospect::Hopeless(_));
        is_hopeless.then(|| Outcome::failed(reason, obstacle.message))
    }

    /// Asks why the container has not started, and returns an outcome if it never will.
    async fn inquire(&mut self) -> Result<Option<Outcome>, ExecutorError> {
        let obstacle = match self.pod.clone() {
            Some(pod) => {
                let uid = pod.uid().unwrap_or_default();
                self.event = self.cluster.latest_event(&uid).await?;
                Obstacle::of_pod(&pod, self.event.as_ref()).unwrap_or_else(|| {
                    Obstacle::clearing(match status::node(&pod) {
                        Some(node) => format!("the pod is starting on the node {node}"),
                        None => "the pod is waiting for the scheduler".to_owned(),
                    })
                })
            }
            None => match self.obstacle_of_job().await? {
                Some(obstacle) => obstacle,
                None => {
                    self.refresh().await?;
                    self.is_gone |= self.pod.is_none();
                    return Ok(None);
                }
            },
        };
        self.context.waiting(&obstacle.message);
        if self.grace_timer.judge(&obstacle, Instant::now()).is_none() {
            return Ok(None);
        }
        // The watch may be behind, and giving up kills the pod.
        let before = self.pod.as_ref().map(|pod| pod.resource_version());
        self.refresh().await?;
        let is_current = before == self.pod.as_ref().map(|pod| pod.resource_version());
        let reason = self.grace_timer.judge(&obstacle, Instant::now());
        Ok((reason.filter(|_| is_current)).map(|reason| Outcome::failed(reason, obstacle.message)))
    }

    /// Why the Job has no pod, unless it will create no more.
    async fn obstacle_of_job(&self) -> Result<Option<Obstacle>, ExecutorError> {
        let job = self.cluster.get::<Job>(self.name).await?;
        let Some(job) = job.filter(|job| job.metadata.uid.as_ref() == Some(&self.handle.job))
        else {
            return Ok(None);
        };
        let status = job.status.unwrap_or_default();
        let is_suspended = job.spec.and_then(|spec| spec.suspend) == Some(true);
        let had_pod = status.failed.unwrap_or(0) + status.succeeded.unwrap_or(0) > 0;
        if had_pod || is_suspended || job.metadata.deletion_timestamp.is_some() {
            return Ok(None);
        }
        let event = self.cluster.latest_event(&self.handle.job).await?;
        let refusal = event.filter(|event| event.reason.as_deref() == Some("FailedCreate"));
        Ok(Some(match refusal.and_then(|event| event.message) {
            Some(message) => Obstacle::of_refusal(message),
            None => Obstacle::clearing("the Job has not created its pod yet"),
        }))
    }

    /// Returns an outcome if there is no end to wait for.
    async fn stop(&mut self, stop: Stop) -> Result<Option<Outcome>, ExecutorError> {
        let Some(pod) = self.pod.clone().filter(|pod| status::node(pod).is_some()) else {
            return Ok(Some(Outcome::stopped()));
        };
        match remove::stop(self.cluster, &pod, stop).await? {
            Stopping::Stale => {
                self.refresh().await?;
                return Ok(None);
            }
            Stopping::InGrace => return Ok(Some(Outcome::stopped())),
            Stopping::Expiring => {}
            Stopping::Deleted => {
                self.deleted_by = DeletedBy::Executor;
                self.handle.is_deleted = true;
            }
        }
        self.stop_sent = Some(stop);
        self.ending_since.get_or_insert_with(Instant::now);
        Ok(None)
    }

    /// When to stop waiting for a node to confirm the end of a pod that was stopped or deleted.
    fn last_chance(&self) -> Option<Instant> {
        let (since, pod) = (self.ending_since?, self.pod.as_ref()?);
        let usual = pod.spec.as_ref()?.termination_grace_period_seconds;
        let grace = pod.metadata.deletion_grace_period_seconds.or(usual);
        let grace = Duration::from_secs(grace.unwrap_or_default().unsigned_abs());
        if self.has_started {
            since.checked_add(grace.saturating_add(NODE_TIMEOUT))
        } else {
            since.checked_add(UNSTARTED_TIMEOUT)
        }
    }

    fn loss(&self) -> Outcome {
        if self.stop_sent.is_some() {
            return Outcome::stopped();
        }
        loss(self.name, self.pod.as_deref(), self.deleted_by)
    }

    /// Makes sure that a pod which was given up cannot start later.
    async fn abandon(&self, outcome: Outcome) -> Result<Outcome, ExecutorError> {
        remove::discard(self.cluster, self.name).await?;
        Ok(outcome)
    }

    /// Abandons a pod that cannot start, unless it has started while the reason was being stored.
    async fn give_up(&mut self, outcome: Outcome) -> Result<Option<Outcome>, ExecutorError> {
        if let (Some(reason), Some(message)) = (outcome.reason(), outcome.message()) {
            self.handle.give_up(self.context, reason, message).await?;
            self.refresh().await?;
        }
        if self.pod.as_deref().and_then(status::started_at).is_some() {
            return Ok(None);
        }
        self.abandon(outcome).await.map(Some)
    }
}
