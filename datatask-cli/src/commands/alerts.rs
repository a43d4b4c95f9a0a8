//! `datatask alerts`.

use std::time::Duration;

use chrono::Utc;
use clap::{Args, Subcommand, value_parser};
use console::Color;
use datatask_core::alert::{Alert, AlertStatus, Delivery, DeliveryState};
use futures_util::future::join_all;
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::args::{self, Global, Settings};
use crate::failure::{Exit, Failure, Result};
use crate::session::{self, Session};
use crate::ui::table::table;
use crate::ui::{self, text};

/// Longer than a subscriber's pause in a flood and a receiver's time to answer.
const TEST_PATIENCE: Duration = Duration::from_secs(50);
const TEST_POLL: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct Alerts {
    #[command(subcommand)]
    action: Option<Action>,
    /// How many to list
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u16).range(1..=1000), value_name = "N")]
    limit: u16,
    /// Only those before the alert of this number
    #[arg(long, value_name = "NUMBER")]
    before: Option<u64>,
}

#[derive(Subcommand)]
enum Action {
    /// Send a test alert to each receiver, and say whether it arrived
    Test,
}

/// What became of a test for one receiver. It has the keys of a [`Delivery`].
#[derive(Serialize)]
struct Trial {
    subscriber: String,
    state: DeliveryState,
    problem: Option<String>,
}

impl Alerts {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        match self.action {
            Some(Action::Test) => test(global).await,
            None => self.list(global).await,
        }
    }

    async fn list(self, global: &Global) -> Result<Exit> {
        let limit = self.limit.into();
        let work =
            async |session: &Session| session::Alerts(session).list(self.before, limit).await;
        let alerts = Session::read(global).await?.with(work).await?;
        let headings = ["NUMBER", "TIME", "TYPE", "RUN", "ALERT", "DELIVERY"];
        ui::result(&alerts, || table(headings, alerts.iter().map(row)));
        match alerts.last() {
            None => ui::note("there are no alerts"),
            Some(last) if alerts.len() == limit && last.position() > 1 => ui::note(format_args!(
                "for older alerts, add `--before {}`",
                last.position()
            )),
            Some(_) => {}
        }
        Ok(Exit::Success)
    }
}

fn row(status: &AlertStatus) -> [String; 6] {
    let alert = status.alert();
    let describe = |it: &Delivery| format!("{} {}", it.subscriber(), it.state());
    let deliveries = Vec::from_iter(status.deliveries().iter().map(describe));
    [
        status.position().to_string(),
        text::time(alert.time()),
        alert.kind().to_string(),
        alert.run().map(|run| run.to_string()).unwrap_or_default(),
        match alert.count() {
            1 => alert.title().to_owned(),
            count => format!("{} (the latest of {count})", alert.title()),
        },
        deliveries.join(", "),
    ]
}

/// The file's receivers are tried from here, which needs no server. Any others are tried by their engine.
async fn test(global: &Global) -> Result<Exit> {
    let settings = args::settings();
    let has_receivers = !settings.receivers().is_empty();
    let (alert, trials) = if has_receivers && global.server().is_none() {
        send_test(&settings).await?
    } else {
        Session::read(global).await?.with(raise_test).await?
    };
    ui::result(&json!({"id": alert.id(), "deliveries": trials}), || {
        Vec::from_iter(trials.iter().map(Trial::line)).join("\n")
    });
    if trials.iter().all(|it| it.state == DeliveryState::Delivered) {
        return Ok(Exit::Success);
    }
    Ok(Exit::Unavailable)
}

async fn send_test(settings: &Settings) -> Result<(Alert, Vec<Trial>)> {
    let alert = Alert::test(Utc::now());
    let mut webhooks = Vec::new();
    for receiver in settings.receivers() {
        webhooks.push((&receiver.name, receiver.webhook(&settings.folder)?));
    }
    let trials = webhooks.iter().map(async |(name, webhook)| {
        let problem = webhook.send(&alert).await.err().map(|it| it.to_string());
        Trial {
            subscriber: (*name).clone(),
            state: match problem {
                Some(_) => DeliveryState::Failing,
                None => DeliveryState::Delivered,
            },
            problem,
        }
    });
    let trials = join_all(trials).await;
    Ok((alert, trials))
}

async fn raise_test(session: &Session) -> Result<(Alert, Vec<Trial>)> {
    let alerts = session::Alerts(session);
    let (alert, deadline) = (alerts.raise_test().await?, Instant::now() + TEST_PATIENCE);
    let mut deliveries = Vec::new();
    loop {
        sleep(TEST_POLL).await;
        let newest = alerts.list(None, 100).await?;
        if let Some(status) = newest.iter().find(|it| it.alert().id() == alert.id()) {
            deliveries = status.deliveries().to_vec();
        }
        let is_pending = deliveries
            .iter()
            .any(|it| it.state() == DeliveryState::Pending);
        if !deliveries.is_empty() && !is_pending {
            break;
        }
        if Instant::now() > deadline {
            if deliveries.is_empty() {
                return Err(Failure::unavailable(
                    "the test was raised, but newer alerts hide it",
                ));
            }
            break;
        }
    }
    Ok((alert, deliveries.iter().map(Trial::of).collect()))
}

impl Trial {
    fn of(delivery: &Delivery) -> Self {
        Self {
            subscriber: delivery.subscriber().to_owned(),
            state: delivery.state(),
            problem: delivery.problem().map(str::to_owned),
        }
    }

    fn line(&self) -> String {
        let (name, verb) = (&self.subscriber, text::capitalised(self.state.as_str()));
        let why = self.problem.as_deref();
        let why = why.unwrap_or("no engine handles it, or an earlier alert holds it up");
        match self.state {
            DeliveryState::Delivered => ui::action_line(Color::Green, &verb, name),
            DeliveryState::Skipped => ui::action_line(Color::Red, &verb, name),
            _ => ui::action_line(Color::Red, &verb, format_args!("{name}: {why}")),
        }
    }
}
