//! `datatask prune`.

use std::time::Duration;

use clap::Args;
use console::Color;
use serde_json::json;

use crate::args::{Global, values};
use crate::failure::{Exit, Result};
use crate::session::Session;
use crate::ui::{self, text};

#[derive(Args)]
pub struct Prune {
    /// Delete the runs that ended longer ago than this
    #[arg(long, value_parser = values::age, value_name = "DURATION")]
    older_than: Duration,
}

impl Prune {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let work = async |session: &Session| session.prune(self.older_than).await;
        let pruned = Session::read(global).await?.with(work).await?;
        let line = || {
            ui::action_line(
                Color::Green,
                "Pruned",
                text::counted(pruned as usize, "run"),
            )
        };
        ui::result(&json!({ "pruned": pruned }), line);
        Ok(Exit::Success)
    }
}
