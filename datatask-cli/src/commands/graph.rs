//! `datatask graph`.

use clap::Args;
use datatask_core::RunId;

use crate::args::Global;
use crate::failure::{Exit, Result};
use crate::session::{Definitions, Drawn, Format, Session};
use crate::ui;

#[derive(Args)]
pub struct Graph {
    /// A task or pipeline, or else a run
    #[arg(value_name = "REF|RUN")]
    subject: String,
    /// How to draw it
    #[arg(long, default_value = "text")]
    format: Format,
}

impl Graph {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let drawn = self.draw(global).await?;
        drawn.warnings.iter().for_each(ui::warning);
        ui::result(&drawn, || drawn.drawing.text().to_owned());
        Ok(Exit::Success)
    }

    async fn draw(&self, global: &Global) -> Result<Drawn> {
        // What can be an id has no slash, so it is in no repository, and needs no fetch.
        let could_be_run = self.subject.parse::<RunId>().is_ok();
        let definitions = if could_be_run {
            Definitions::open(global)?
        } else {
            Definitions::fetch(global).await?
        };
        let no_definition = match definitions.drawing(&self.subject, self.format).await {
            Err(failure) if could_be_run && failure.is_not_found() => failure,
            drawing => return drawing,
        };
        let work = async |session: &Session| {
            let run = session.find(&self.subject).await;
            let hint = format!("and {}", no_definition.message());
            let run = run.map_err(|failure| failure.hint(hint))?;
            run.drawing(self.format).await
        };
        Session::read(global).await?.with(work).await
    }
}
