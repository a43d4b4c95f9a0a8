//! A sign of life for an outside monitor.

use std::time::Duration;

use datatask_core::health::{Fault, FaultKind};
use datatask_core::{Engine, Error};
use reqwest::Method;
use tokio::time::{MissedTickBehavior, interval};

use crate::SetupError;
use crate::endpoint::{Endpoint, parse_url};

/// Gets a URL at an interval while the engine is healthy, so that a monitor which expects that notices
/// when it is not, or has died.
///
/// A fault of the engine itself stops it: of its store, its own tasks, a backend or its catalog. So does one
/// that keeps alerts from every receiver. That of one run, schedule, pool or subscription does not.
#[derive(Clone, Debug)]
#[must_use = "it sends nothing until `run` is awaited"]
pub struct Heartbeat {
    endpoint: Endpoint,
    every: Duration,
}

impl Heartbeat {
    /// One that beats each minute.
    pub fn new(url: &str) -> Result<Self, SetupError> {
        Ok(Self {
            endpoint: Endpoint::new(parse_url(url)?)?,
            every: Duration::from_mins(1),
        })
    }

    /// Sets the interval, which is kept between a second and a day.
    pub fn every(mut self, interval: Duration) -> Self {
        self.every = interval.clamp(Duration::from_secs(1), Duration::from_hours(24));
        self
    }

    /// Beats from now on, and returns within an interval of the engine's shutdown. It logs why a beat
    /// was missed, once for each reason.
    pub async fn run(self, engine: Engine) {
        let mut ticks = interval(self.every);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut last_problem = None;
        loop {
            ticks.tick().await;
            if let Err(Error::ShutDown) = engine.check_store().await {
                return;
            }
            let problem = self.beat(&engine).await.err();
            match &problem {
                _ if problem == last_problem => {}
                Some(problem) => tracing::warn!("no heartbeat is sent: {problem}"),
                None => tracing::info!("the heartbeat is sent again"),
            }
            last_problem = problem;
        }
    }

    async fn beat(&self, engine: &Engine) -> Result<(), String> {
        let health = engine.health().await;
        if let Some(fault) = health.faults().iter().find(|it| is_of_engine(it)) {
            return Err(fault.to_string());
        }
        check_alerts(engine).await?;
        let sent = self.endpoint.send(Method::GET, |request| request).await;
        sent.map_err(|error| error.to_string())
    }
}

/// Fails if no alert can reach anyone, which leaves the monitor as the only one who can tell.
async fn check_alerts(engine: &Engine) -> Result<(), String> {
    let subscriptions = engine.subscriptions().list().await;
    let subscriptions = subscriptions.map_err(|error| error.to_string())?;
    let raiser = subscriptions.iter().find(|it| it.name() == "alerts");
    if let Some(problem) = raiser.and_then(|it| it.problem()) {
        return Err(format!("alerts are not raised: {problem}"));
    }
    let mut receivers = subscriptions
        .iter()
        .filter(|it| it.name().starts_with("alerts/"));
    match receivers.next().and_then(|it| it.problem()) {
        Some(problem) if receivers.all(|it| it.problem().is_some()) => {
            Err(format!("no receiver takes alerts: {problem}"))
        }
        _ => Ok(()),
    }
}

fn is_of_engine(fault: &Fault) -> bool {
    use FaultKind::*;
    matches!(fault.kind(), Store | Task | Backend | Catalog)
}
