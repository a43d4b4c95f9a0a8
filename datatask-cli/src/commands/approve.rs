//! `datatask approve`.

use clap::Args;
use console::Color;
use datatask_core::Decision;

use crate::args::Global;
use crate::failure::{Exit, Result};
use crate::host::{Host, State};
use crate::ui;

#[derive(Args)]
pub struct Approve {
    /// An id, a unique prefix, or `last`
    run: String,
    /// An approval, or a wait to end by hand
    step: String,
    /// Fail the step instead
    #[arg(long)]
    reject: bool,
    /// Kept as the step's output `comment`
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
}

impl Approve {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let by = format!("local:{}", user());
        let (color, verb, decision) = if self.reject {
            (Color::Yellow, "Rejected", Decision::reject(&by))
        } else {
            (Color::Green, "Approved", Decision::approve(&by))
        };
        let decision = decision.comment(self.comment.unwrap_or_default());
        let work = async |host: &Host| {
            let run = host.find(&self.run).await?;
            run.decide(&self.step, decision).await?;
            Ok(run.status().await?)
        };
        let status = State::read(global).await?.with(work).await?;
        let rest = format_args!("{} as {by} (run {})", self.step, status.id());
        ui::action(color, verb, rest);
        if let Some(reason) = status.summary().waiting() {
            ui::note(format_args!("the decision is stored, but: {reason}"));
        }
        ui::result(&status, String::new);
        Ok(Exit::Success)
    }
}

/// A container often has no name for its user, only a number.
fn user() -> String {
    ["USER", "LOGNAME"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|user| !user.is_empty()))
        .unwrap_or_else(|| rustix::process::getuid().as_raw().to_string())
}
