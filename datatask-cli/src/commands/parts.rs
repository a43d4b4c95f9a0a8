//! `datatask parts`.

use clap::Args;
use console::style;
use datatask_core::report::{Part, PartState};

use crate::args::Global;
use crate::failure::{Exit, Result};
use crate::session::Session;
use crate::ui::table::table;
use crate::ui::{self, text};
use crate::watch::parts::{headline, title};

#[derive(Args)]
pub struct Parts {
    /// An id, a unique prefix, or `last`
    run: String,
    /// A step, or an instance such as `load[0]`
    step: String,
    /// The attempt with this number, instead of the latest
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..), value_name = "N")]
    attempt: Option<u32>,
}

impl Parts {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let work = async |session: &Session| {
            let run = session.find(&self.run).await?;
            run.parts(&self.step, self.attempt).await
        };
        let parts = Session::read(global).await?.with(work).await?;
        if parts.is_empty() {
            ui::note(format_args!("`{}` has reported no parts", self.step));
        }
        ui::result(&parts, || {
            let headings = ["PART", "KIND", "STATE", "DURATION", "DETAIL"];
            let explanations: String = parts.iter().filter_map(explanation).collect();
            table(headings, parts.iter().map(row)) + &explanations
        });
        Ok(Exit::Success)
    }
}

fn row(part: &Part) -> [String; 5] {
    let duration = |start| text::elapsed(start, part.finished_at());
    let kept = part.kept().then(|| "kept".to_owned());
    let metrics = part.metrics().iter();
    let metrics = metrics.map(|(name, value)| format!("{name}={value}"));
    let detail = kept.into_iter().chain(headline(part)).chain(metrics);
    [
        part.id().to_owned(),
        part.kind().unwrap_or_default().to_owned(),
        part.state().to_string(),
        part.started_at().map(duration).unwrap_or_default(),
        Vec::from_iter(detail).join("; "),
    ]
}

/// The whole message of a part that went wrong, such as a test's SQL, unless its row has all of it.
fn explanation(part: &Part) -> Option<String> {
    let message = part.message()?.trim();
    let went_wrong = matches!(part.state(), PartState::Failed | PartState::Warned);
    if !went_wrong || headline(part)? == message {
        return None;
    }
    let heading = format!("{} {}:", title(part), part.state());
    let mut text = format!("\n{}\n", style(text::printable(&heading)).bold());
    for line in message.lines() {
        text += &format!("  | {}\n", text::log_line(line));
    }
    Some(text)
}
