//! `datatask approve`.

use clap::Args;
use console::Color;

use crate::args::Global;
use crate::failure::{Exit, Result};
use crate::session::Session;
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
        let work = async |session: &Session| {
            let run = session.find(&self.run).await?;
            let by = session.user().await?;
            let comment = self.comment.as_deref().unwrap_or_default();
            run.decide(&self.step, !self.reject, comment).await?;
            Ok((by, run.status().await?))
        };
        let (by, status) = Session::read(global).await?.with(work).await?;
        let (color, verb) = if self.reject {
            (Color::Yellow, "Rejected")
        } else {
            (Color::Green, "Approved")
        };
        let by = by.map(|name| format!(" as {name}")).unwrap_or_default();
        let rest = format_args!("{}{by} (run {})", self.step, status.id());
        ui::action(color, verb, rest);
        if let Some(reason) = status.summary().waiting() {
            ui::note(format_args!("the decision is stored, but: {reason}"));
        }
        ui::result(&status, String::new);
        Ok(Exit::Success)
    }
}
