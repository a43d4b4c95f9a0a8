//! `datatask schedule`.

mod list;

use chrono::Utc;
use clap::{Args, Subcommand};
use console::Color;
use datatask_core::EngineBuilder;

use crate::args::Global;
use crate::args::values::Time;
use crate::failure::{Exit, Failure, Result};
use crate::host::{Host, State, Workspace};
use crate::session::{Automation, Definitions, Schedules, Session};
use crate::ui::{self, text};

#[derive(Subcommand)]
pub enum Schedule {
    /// Print the next ticks of a task or pipeline, one RFC 3339 time a line
    Next(Next),
    /// List the stored schedules and triggers, and those in files that are not stored yet
    List,
    /// Stop a schedule, or a target's triggers, from firing
    Pause(Named),
    /// Let it fire again: a schedule from its next tick, triggers from where they were
    Resume(Named),
}

#[derive(Args)]
pub struct Next {
    /// The task or pipeline
    #[arg(value_name = "REF")]
    reference: String,
    /// Start after this time [default: now]
    #[arg(long, value_name = "TIME")]
    after: Option<Time>,
    /// How many ticks
    #[arg(short = 'n', long, default_value = "5", value_parser = clap::value_parser!(u32).range(1..=100_000), value_name = "N")]
    count: u32,
}

#[derive(Args)]
pub struct Named {
    /// A reference, or the id of a schedule that a host has put
    #[arg(value_name = "REF")]
    reference: String,
}

impl Schedule {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        match self {
            Self::Next(next) => next.print(global).await?,
            Self::List => list::print(global).await?,
            Self::Pause(named) => named.set_paused(global, true).await?,
            Self::Resume(named) => named.set_paused(global, false).await?,
        }
        Ok(Exit::Success)
    }
}

impl Next {
    async fn print(self, global: &Global) -> Result<()> {
        let definitions = Definitions::fetch(global).await?;
        let (schedule, warnings) = definitions.schedule(&self.reference).await?;
        warnings.iter().for_each(ui::warning);
        let Some(schedule) = &schedule else {
            return Err(no_schedule(&self.reference));
        };
        let after = self
            .after
            .map_or_else(Utc::now, |time| time.resolve(Some(schedule)));
        let ticks = std::iter::successors(schedule.next_after(after), |&tick| {
            schedule.next_after(tick)
        });
        let ticks: Vec<_> = ticks
            .take(self.count as usize)
            .map(|tick| text::time(schedule.local(tick)))
            .collect();
        ui::result(&ticks, || {
            ticks.iter().map(|tick| format!("{tick}\n")).collect()
        });
        Ok(())
    }
}

fn no_schedule(reference: &str) -> Failure {
    Failure::invalid(format!(
        "{reference} has no schedule; give it one, such as \"schedule\": \"0 6 * * *\""
    ))
}

impl Named {
    async fn set_paused(self, global: &Global, paused: bool) -> Result<()> {
        let id = Definitions::open(global)?
            .stored_name(&self.reference)
            .await;
        let edit = async |session: &Session| Schedules(session).set_paused(&id, paused).await;
        let edited = match Session::read(global).await?.with(edit).await {
            Err(failure) if failure.is_not_found() && global.server().is_none() => {
                let host = self.store_files(global, &id).await?;
                Session::Local(host).with(edit).await?
            }
            edited => edited?,
        };
        let line = |it| announcement(it, paused);
        ui::result(&edited.first(), || edited.iter().map(line).collect());
        Ok(())
    }

    /// Stores the files' schedules, so that one can be paused before any engine has read it.
    async fn store_files(&self, global: &Global, id: &str) -> Result<Host> {
        let workspace = Workspace::fetch(global).await?;
        workspace.entry(&self.reference).await?;
        let (files, _) = list::in_files(&workspace).await?;
        if !files.contains_key(id) {
            return Err(no_schedule(id));
        }
        let host = State::locate(global)?
            .open(EngineBuilder::new().catalog(workspace.catalog))
            .await?;
        let stored = Automation::all_of(&host.engine).await?;
        // A sync would remove it.
        if let Some(other) = stored
            .iter()
            .find(|one| one.follows_a_file() && !files.contains_key(one.id()))
        {
            let message = format!(
                "{id} is not stored yet, and the store follows other files: it has {}",
                other.id()
            );
            return Err(Failure::invalid(message).hint(
                "give the -C and --repository that `serve` has, or let `serve` read it first",
            ));
        }
        host.engine.schedules().sync().await?;
        Ok(host)
    }
}

fn announcement(automation: &Automation, paused: bool) -> String {
    let id = automation.id();
    let outlook = match automation {
        _ if paused => return ui::action_line(Color::Yellow, "Paused", id),
        Automation::Schedule(it) => match it.next_tick() {
            Some(tick) => format!("its next tick is {}", text::time(tick)),
            None => "it has no next tick".to_owned(),
        },
        Automation::Triggers(_) => "the events of the pause start its runs too".to_owned(),
    };
    ui::action_line(Color::Green, "Resumed", format_args!("{id}; {outlook}"))
}
