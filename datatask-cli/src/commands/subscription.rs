//! `datatask subscription`.

use clap::Subcommand;
use console::Color;
use datatask_core::SubscriptionStatus;
use serde_json::json;

use crate::args::Global;
use crate::failure::{Exit, Failure, Result};
use crate::host::command_line;
use crate::session::{Session, Subscriptions};
use crate::ui;
use crate::ui::table::table;

#[derive(Subcommand)]
pub enum Subscription {
    /// List the subscriptions, with what is wrong with each
    List,
    /// Pass over the event that a subscription is stuck on
    Skip {
        /// The subscription
        name: String,
    },
    /// Delete a subscription, which ends its handler in every engine
    Remove {
        /// The subscription
        name: String,
    },
}

impl Subscription {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let work = async |session: &Session| match &self {
            Self::List => list(session).await,
            Self::Skip { name } => skip(session, name).await,
            Self::Remove { name } => remove(session, name).await,
        };
        Session::read(global).await?.with(work).await?;
        Ok(Exit::Success)
    }
}

async fn list(session: &Session) -> Result<()> {
    let all = Subscriptions(session).list().await?;
    if all.is_empty() {
        ui::note("there are no subscriptions");
    }
    ui::result(&all, || {
        table(["NAME", "CURSOR", "PROBLEM"], all.iter().map(row))
    });
    Ok(())
}

fn row(status: &SubscriptionStatus) -> [String; 3] {
    let problem = status.problem().and_then(|problem| problem.lines().next());
    [
        status.name().to_owned(),
        status.cursor().map(|it| it.to_string()).unwrap_or_default(),
        problem.unwrap_or_default().to_owned(),
    ]
}

async fn skip(session: &Session, name: &str) -> Result<()> {
    Subscriptions(session).skip(name).await?;
    ui::result(&json!({ "skipped": name }), || {
        let what = format!("the event that {name} was stuck on");
        ui::action_line(Color::Yellow, "Skipped", what)
    });
    Ok(())
}

async fn remove(session: &Session, name: &str) -> Result<()> {
    if !Subscriptions(session).remove(name).await? {
        let list = command_line(&["subscription", "list"]);
        return Err(
            Failure::invalid(format!("there is no subscription {name:?}"))
                .hint(format!("to see the subscriptions: {list}")),
        );
    }
    ui::result(&json!({ "removed": name }), || {
        ui::action_line(Color::Green, "Removed", name)
    });
    Ok(())
}
