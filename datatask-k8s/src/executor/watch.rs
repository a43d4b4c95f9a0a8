//! The one watch on pods that all attempts share.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::runtime::watcher::{self, Event};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::pod::labels;

/// Results wait for the watch, so it comes back sooner than with kube's default of up to a minute.
const RESTART: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(Duration::from_secs(3))
    .with_jitter()
    .without_max_times();
/// kube replaces a connection that has been silent for a little longer than this.
const WATCH_SECONDS: u32 = 55;
const LIST_DEADLINE: Duration = Duration::from_secs(60);
/// A watch that lasted this long was working.
const HEALTHY_AGE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(super) enum Notice {
    Changed(Arc<Pod>),
    /// The pod as it last was.
    Removed(Arc<Pod>),
    /// The watch may have missed something: ask the API.
    Resync,
}

/// Senders by the name of the Job that they are about.
#[derive(Debug, Default)]
struct Subscribers(Mutex<HashMap<String, Vec<mpsc::UnboundedSender<Notice>>>>);

/// Runs until it is dropped. It keeps no pods: it only passes changes on.
#[derive(Debug)]
pub(super) struct PodWatch {
    subscribers: Arc<Subscribers>,
    task: JoinHandle<()>,
}

impl PodWatch {
    pub fn start(pods: Api<Pod>) -> Self {
        let subscribers = Arc::<Subscribers>::default();
        let task = tokio::spawn(keep_watching(pods, subscribers.clone()));
        Self { subscribers, task }
    }

    /// Every change from now on to the pods of the Job called `name`.
    pub fn subscribe(&self, name: &str) -> Subscription<'_> {
        let (sender, notices) = mpsc::unbounded_channel();
        let (subscribers, name) = (&*self.subscribers, name.to_owned());
        let mut all = subscribers.lock();
        all.entry(name.clone()).or_default().push(sender);
        Subscription {
            subscribers,
            name,
            notices,
        }
    }
}

impl Drop for PodWatch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub(super) struct Subscription<'a> {
    subscribers: &'a Subscribers,
    name: String,
    notices: mpsc::UnboundedReceiver<Notice>,
}

impl Subscription<'_> {
    /// Cancel safe.
    pub async fn next(&mut self) -> Notice {
        self.notices.recv().await.unwrap_or(Notice::Resync)
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        self.notices.close();
        let mut all = self.subscribers.lock();
        if let Some(senders) = all.get_mut(&self.name) {
            senders.retain(|sender| !sender.is_closed());
            if senders.is_empty() {
                all.remove(&self.name);
            }
        }
    }
}

impl Subscribers {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Vec<mpsc::UnboundedSender<Notice>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn notify(&self, pod: Pod, notice: fn(Arc<Pod>) -> Notice) {
        let all = self.lock();
        if let Some(senders) = labels::label(&pod, labels::WORKLOAD).and_then(|n| all.get(n)) {
            send(senders, &notice(Arc::new(pod)));
        }
    }

    fn resync_all_but(&self, listed: &HashSet<String>) {
        for (name, senders) in self.lock().iter() {
            if !listed.contains(name) {
                send(senders, &Notice::Resync);
            }
        }
    }
}

fn send(senders: &[mpsc::UnboundedSender<Notice>], notice: &Notice) {
    for sender in senders {
        // It fails only for a subscription that is being dropped.
        let _ = sender.send(notice.clone());
    }
}

async fn keep_watching(pods: Api<Pod>, subscribers: Arc<Subscribers>) {
    let mut delays = RESTART.build();
    loop {
        let began = Instant::now();
        let problem = watch(pods.clone(), &subscribers).await;
        tracing::debug!(problem, "the watch on pods failed, and will be restarted");
        // Each attempt then meets the fault itself, and can report it.
        subscribers.resync_all_but(&HashSet::new());
        if began.elapsed() > HEALTHY_AGE {
            delays = RESTART.build();
        }
        sleep(delays.next().unwrap_or_default()).await;
    }
}

/// Lists, then watches until something goes wrong.
async fn watch(pods: Api<Pod>, subscribers: &Subscribers) -> String {
    let config = watcher::Config::default().labels(labels::WORKLOAD);
    let mut events = pin!(watcher::watcher(pods, config.timeout(WATCH_SECONDS)));
    let mut listed: Option<HashSet<String>> = None;
    loop {
        let deadline = listed.as_ref().map_or(Duration::MAX, |_| LIST_DEADLINE);
        match timeout(deadline, events.next()).await {
            Ok(Some(Ok(Event::Init))) => listed = Some(HashSet::new()),
            Ok(Some(Ok(Event::InitApply(pod) | Event::Apply(pod)))) => {
                if let Some(listed) = &mut listed {
                    listed.extend(labels::label(&pod, labels::WORKLOAD).map(str::to_owned));
                }
                subscribers.notify(pod, Notice::Changed);
            }
            // A pod that was deleted before the list is not mentioned at all.
            Ok(Some(Ok(Event::InitDone))) => {
                subscribers.resync_all_but(&listed.take().unwrap_or_default());
            }
            Ok(Some(Ok(Event::Delete(pod)))) => subscribers.notify(pod, Notice::Removed),
            Ok(Some(Err(error))) => return error.to_string(),
            Ok(None) | Err(_) => return "the API server did not answer".to_owned(),
        }
    }
}
