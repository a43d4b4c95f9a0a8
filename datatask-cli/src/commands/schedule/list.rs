//! `datatask schedule list`.

use std::collections::BTreeMap;

use datatask_core::EngineBuilder;
use datatask_core::definition::Problem;

use crate::args::Global;
use crate::failure::Result;
use crate::host::Workspace;
use crate::session::{Automation, Definitions, Schedules, Session};
use crate::ui::table::table;
use crate::ui::{self, text};

/// With how it differs from its file.
type Row = (Automation, Option<&'static str>);

pub async fn print(global: &Global) -> Result<()> {
    let definitions = Definitions::fetch(global).await?;
    let work = async |session: &Session| Schedules(session).list().await;
    let stored = Session::read(global).await?.with(work).await?;
    let mut rows = match &definitions {
        Definitions::Local(workspace) => compared_with_files(stored, workspace).await?,
        Definitions::Remote(_) => stored.into_iter().map(|it| (it, None)).collect(),
    };
    rows.sort_by(|(one, _), (other, _)| one.id().cmp(other.id()));
    if rows.is_empty() {
        ui::note("there are no schedules or triggers");
    }
    let all: Vec<_> = rows.iter().map(|(it, _)| it).collect();
    let headings = [
        "ID", "SCHEDULE", "TIMEZONE", "STATE", "NEXT", "LAST", "NOTE",
    ];
    ui::result(&all, || table(headings, rows.iter().map(cells)));
    Ok(())
}

/// By id. They are synced into a store in memory, because the real one may follow other files.
pub async fn in_files(
    workspace: &Workspace,
) -> Result<(BTreeMap<String, Automation>, Vec<Problem>)> {
    let engine = EngineBuilder::new()
        .catalog(workspace.catalog.clone())
        .start()
        .await?;
    let problems = engine.schedules().sync().await?;
    let all = Automation::all_of(&engine).await?.into_iter();
    Ok((all.map(|it| (it.id().to_owned(), it)).collect(), problems))
}

/// The stored ones, and those that are only in files.
async fn compared_with_files(stored: Vec<Automation>, workspace: &Workspace) -> Result<Vec<Row>> {
    let (mut files, problems) = in_files(workspace).await?;
    problems.iter().for_each(ui::warning);
    let mut rows = Vec::new();
    for stored in stored {
        let note = match files.remove(stored.id()) {
            _ if !stored.follows_a_file() => None,
            None => Some("not in these files"),
            Some(file) if file.fires_like(&stored) => None,
            Some(_) => Some("its file has changed since `serve` read it"),
        };
        rows.push((stored, note));
    }
    let unread = files.into_values();
    rows.extend(unread.map(|file| (file, Some("not yet read by `serve`"))));
    Ok(rows)
}

fn cells((automation, note): &Row) -> [String; 7] {
    let (when, zone, next) = match automation {
        Automation::Schedule(it) => (
            it.schedule().expression().to_owned(),
            it.schedule().timezone(),
            it.next_tick(),
        ),
        Automation::Triggers(it) => (text::triggers(it.triggers()), "", None),
    };
    let (paused, paused_by, problem, last) = match automation {
        Automation::Schedule(it) => (it.paused(), it.paused_by(), it.problem(), it.last_tick()),
        Automation::Triggers(it) => (it.paused(), it.paused_by(), it.problem(), it.last_tick()),
    };
    let state = match (paused, problem) {
        (true, _) => "paused",
        (false, Some(_)) => "broken",
        (false, None) => "active",
    };
    let mut notes = Vec::from_iter(paused_by.map(|name| format!("paused by {name}")));
    if let Some(note) = problem.and_then(|it| it.lines().next()).or(*note) {
        notes.push(note.to_owned());
    } else if let Some(dropped) = automation.dropped().last()
        && last.is_none_or(|last| dropped.last() > last)
    {
        let time = text::time(dropped.last());
        notes.push(format!("dropped {time}: {}", dropped.reason()));
    }
    [
        automation.id().to_owned(),
        when,
        zone.to_owned(),
        state.to_owned(),
        next.map(text::time).unwrap_or_default(),
        last.map(text::time).unwrap_or_default(),
        notes.join("; "),
    ]
}
