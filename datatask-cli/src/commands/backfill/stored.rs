//! `datatask backfills`.

use clap::Subcommand;
use console::Color;
use datatask_core::{BackfillState, BackfillStatus};

use super::progress::show_stored;
use crate::args::Global;
use crate::failure::{Exit, Result};
use crate::session::{Backfills, Session};
use crate::ui::table::table;
use crate::ui::{self, text};
use crate::watch::Watch;

#[derive(Subcommand)]
pub enum Stored {
    /// List those that are running and the last that ended, newest first
    List,
    /// Show one's runs until it has ended, and exit with 1 unless all succeeded. Ctrl-C only leaves
    #[group(skip)]
    Watch {
        /// The backfill
        id: String,
        #[command(flatten)]
        watch: Watch,
    },
    /// Start no more of one's runs, and cancel those under way
    Cancel {
        /// The backfill
        id: String,
        /// Kill every step at once, clean-up steps too
        #[arg(long)]
        force: bool,
    },
}

impl Stored {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let work = async |session: &Session| match self {
            Self::List => list(session).await,
            Self::Watch { id, watch } => show_stored(session, &id, None, watch).await,
            Self::Cancel { id, force } => cancel(session, &id, force).await,
        };
        Session::read(global).await?.with(work).await
    }
}

async fn list(session: &Session) -> Result<Exit> {
    let all = Backfills(session).list().await?;
    if all.is_empty() {
        ui::note("there are no stored backfills");
    }
    let headings = ["ID", "TARGET", "STATE", "FROM", "TO", "TICKS", "BY", "NOTE"];
    ui::result(&all, || table(headings, all.iter().map(row)));
    Ok(Exit::Success)
}

fn row(backfill: &BackfillStatus) -> [String; 8] {
    let mut ticks = format!("{} of {} succeeded", backfill.succeeded, backfill.total);
    if backfill.failed > 0 {
        ticks += &format!(", {} failed", backfill.failed);
    }
    let cancelled = backfill.cancelled_by.as_ref();
    let cancelled = cancelled.map(|name| format!("cancelled by {name}"));
    let note = backfill.problem.clone().or(backfill.waiting.clone());
    [
        backfill.id.clone(),
        backfill.target.clone(),
        backfill.state.to_string(),
        text::time(backfill.from),
        text::time(backfill.to),
        ticks,
        backfill.started_by.clone().unwrap_or_default(),
        note.or(cancelled).unwrap_or_default(),
    ]
}

async fn cancel(session: &Session, id: &str, force: bool) -> Result<Exit> {
    let backfill = Backfills(session).cancel(id, force).await?;
    if backfill.state == BackfillState::Cancelled {
        let rest = format_args!("{} (backfill {id})", backfill.target);
        ui::action(Color::Yellow, "Cancelled", rest);
    } else {
        ui::note(format_args!(
            "backfill {id} has already ended: {}",
            backfill.state
        ));
    }
    ui::result(&backfill, String::new);
    Ok(Exit::Success)
}
