//! Alerts, and the standing of schedules.

mod conditions;
mod delivery;
mod floods;
mod gauges;
mod late;
mod runs;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use datatask_core::alert::{Alert, Filter};
use datatask_core::{Engine, EngineBuilder, Manifest, RunId, RunRequest};

use crate::support::{World, seconds};

/// A subscriber's side: what it has taken, and whether it is down.
#[derive(Clone, Default)]
struct Inbox(Arc<Mutex<InboxState>>);

#[derive(Default)]
struct InboxState {
    taken: Vec<Alert>,

    is_down: bool,
}

impl Inbox {
    async fn of(engine: &Engine) -> Self {
        Self::default()
            .subscribe(engine, "inbox", Filter::new())
            .await
    }

    async fn subscribe(self, engine: &Engine, name: &str, filter: Filter) -> Self {
        let inbox = self.clone();
        let handler = move |alert| std::future::ready(inbox.receive(alert));
        engine
            .alerts()
            .subscribe(name, filter, handler)
            .await
            .unwrap();
        self
    }

    fn receive(&self, alert: Alert) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let mut state = self.0.lock().unwrap();
        if state.is_down {
            return Err("it is down".into());
        }
        state.taken.push(alert);
        Ok(())
    }

    fn set_down(&self, is_down: bool) {
        self.0.lock().unwrap().is_down = is_down;
    }

    fn take(&self) -> Vec<Alert> {
        std::mem::take(&mut self.0.lock().unwrap().taken)
    }

    fn titles(&self) -> Vec<String> {
        self.take().iter().map(|it| it.title().to_owned()).collect()
    }

    #[track_caller]
    fn one(&self) -> Alert {
        let [alert] = self.take().try_into().unwrap();
        alert
    }
}

const NONE: [&str; 0] = [];

/// One whose polls are rare, so that days pass quickly.
fn simulated(world: &World, start: &str) -> EngineBuilder {
    let builder = world.host().0.simulated_clock(start.parse().unwrap());
    builder.url("https://jobs.test/")
}

fn task(name: &str, script: &str) -> Manifest {
    Manifest::builder(name).env("DO", script).build().unwrap()
}

/// Returns once its alert has had time to arrive.
async fn run(engine: &Engine, request: impl Into<RunRequest>) -> RunId {
    let status = engine.run(request).await.unwrap().wait().await.unwrap();
    seconds(1).await;
    status.id().clone()
}

async fn minutes(count: u64) {
    tokio::time::sleep(Duration::from_mins(count)).await;
}

/// Each alert by itself, out of any that fold them.
fn unfolded(alerts: &[Alert]) -> Vec<&Alert> {
    let members = alerts.iter().map(|alert| match alert.folded() {
        [] => std::slice::from_ref(alert),
        members => members,
    });
    members.flatten().collect()
}
