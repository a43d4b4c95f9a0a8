//! `datatask schedule`.

use std::collections::BTreeMap;

use chrono::Utc;
use clap::{Args, Subcommand};
use console::Color;
use datatask_core::definition::Problem;
use datatask_core::{EngineBuilder, ScheduleStatus};

use crate::args::Global;
use crate::args::values::Time;
use crate::failure::{Exit, Failure, Result};
use crate::host::{Host, State, Workspace};
use crate::session::{Definitions, Schedules, Session};
use crate::ui::table::table;
use crate::ui::{self, text};

#[derive(Subcommand)]
pub enum Schedule {
    /// Print the next ticks of a task or pipeline, one RFC 3339 time a line
    Next(Next),
    /// List the stored schedules, and those in files that are not stored yet
    List,
    /// Stop a schedule from firing
    Pause(Named),
    /// Let a schedule fire again, from its next tick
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
            Self::List => list(global).await?,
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

/// By id. They are synced into a store in memory, because the real one may follow other files.
async fn in_files(
    workspace: &Workspace,
) -> Result<(BTreeMap<String, ScheduleStatus>, Vec<Problem>)> {
    let engine = EngineBuilder::new()
        .catalog(workspace.catalog.clone())
        .start()
        .await?;
    let problems = engine.schedules().sync().await?;
    let schedules = engine.schedules().list().await?.into_iter();
    let by_id = schedules.map(|schedule| (schedule.id().to_owned(), schedule));
    Ok((by_id.collect(), problems))
}

type Row = (ScheduleStatus, Option<&'static str>);

/// The stored schedules and those only in files, each with how the two differ.
async fn compared_with_files(
    stored: Vec<ScheduleStatus>,
    workspace: &Workspace,
) -> Result<Vec<Row>> {
    let (mut files, problems) = in_files(workspace).await?;
    problems.iter().for_each(ui::warning);
    let mut rows = Vec::new();
    for stored in stored {
        let note = match files.remove(stored.id()) {
            _ if !stored.from_catalog() => None,
            None => Some("not in these files"),
            Some(file) if file.schedule() != stored.schedule() => {
                Some("its file has changed since `serve` read it")
            }
            Some(_) => None,
        };
        rows.push((stored, note));
    }
    rows.extend(
        files
            .into_values()
            .map(|file| (file, Some("not yet read by `serve`"))),
    );
    rows.sort_by(|(one, _), (other, _)| one.id().cmp(other.id()));
    Ok(rows)
}

async fn list(global: &Global) -> Result<()> {
    let definitions = Definitions::fetch(global).await?;
    let work = async |session: &Session| Schedules(session).list().await;
    let stored = Session::read(global).await?.with(work).await?;
    let rows = match &definitions {
        Definitions::Local(workspace) => compared_with_files(stored, workspace).await?,
        Definitions::Remote(_) => stored.into_iter().map(|it| (it, None)).collect(),
    };
    if rows.is_empty() {
        ui::note("there are no schedules");
    }
    let schedules: Vec<_> = rows.iter().map(|(schedule, _)| schedule).collect();
    let headings = [
        "ID", "SCHEDULE", "TIMEZONE", "STATE", "NEXT", "LAST", "NOTE",
    ];
    ui::result(&schedules, || {
        table(
            headings,
            rows.iter().map(|(schedule, note)| row(schedule, *note)),
        )
    });
    Ok(())
}

fn row(status: &ScheduleStatus, note: Option<&str>) -> [String; 7] {
    let state = match (status.paused(), status.problem()) {
        (true, _) => "paused",
        (false, Some(_)) => "broken",
        (false, None) => "active",
    };
    let dropped = status
        .dropped()
        .last()
        .filter(|dropped| status.last_tick().is_none_or(|last| dropped.last() > last));
    let dropped = dropped.map(|dropped| {
        format!(
            "dropped {}: {}",
            text::time(dropped.last()),
            dropped.reason()
        )
    });
    let problem = status.problem().and_then(|problem| problem.lines().next());
    [
        status.id().to_owned(),
        status.schedule().expression().to_owned(),
        status.schedule().timezone().to_owned(),
        state.to_owned(),
        status.next_tick().map(text::time).unwrap_or_default(),
        status.last_tick().map(text::time).unwrap_or_default(),
        problem
            .or(note)
            .map(str::to_owned)
            .or(dropped)
            .unwrap_or_default(),
    ]
}

impl Named {
    async fn set_paused(self, global: &Global, paused: bool) -> Result<()> {
        let id = Definitions::open(global)?
            .stored_name(&self.reference)
            .await;
        let edit = async |session: &Session| {
            if paused {
                Schedules(session).pause(&id).await
            } else {
                Schedules(session).resume(&id).await
            }
        };
        let status = match Session::read(global).await?.with(edit).await {
            Err(failure) if failure.is_not_found() && global.server().is_none() => {
                let host = self.store_files(global, &id).await?;
                Session::Local(host).with(edit).await?
            }
            status => status?,
        };
        ui::result(&status, || match status.next_tick() {
            Some(tick) => ui::action_line(
                Color::Green,
                "Resumed",
                format_args!("{id}; its next tick is {}", text::time(tick)),
            ),
            None if paused => ui::action_line(Color::Yellow, "Paused", &id),
            None => ui::action_line(
                Color::Green,
                "Resumed",
                format_args!("{id}; it has no next tick"),
            ),
        });
        Ok(())
    }

    /// Stores the files' schedules, so that one can be paused before any engine has read it.
    async fn store_files(&self, global: &Global, id: &str) -> Result<Host> {
        let workspace = Workspace::fetch(global).await?;
        workspace.entry(&self.reference).await?;
        let (files, _) = in_files(&workspace).await?;
        if !files.contains_key(id) {
            return Err(no_schedule(id));
        }
        let host = State::locate(global)?
            .open(EngineBuilder::new().catalog(workspace.catalog))
            .await?;
        let stored = host.engine.schedules().list().await?;
        // A sync would remove it.
        if let Some(other) = stored
            .iter()
            .find(|one| one.from_catalog() && !files.contains_key(one.id()))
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
