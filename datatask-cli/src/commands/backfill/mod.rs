//! `datatask backfill`.

mod progress;
mod stored;

use std::collections::BTreeMap;

use chrono::{DateTime, FixedOffset, Utc};
use clap::{Args, ValueEnum};
use console::Color;
use datatask_core::{
    BackfillRequest, BackfillStatus, Engine, EngineBuilder, Error, Plan, RunRequest, Schedule,
};
use futures_util::{Stream, stream};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::args::Global;
use crate::args::values::{self, Pair, Time};
use crate::failure::{Exit, Failure, Result};
use crate::host::{Checker, Execution, Host, State, Workspace, command_line};
use crate::remote::Server;
use crate::session::{Automation, Backfills, Run, Schedules, Session};
use crate::signals::{Signals, cancel_on_signals, cancel_remotely_on_signals};
use crate::ui::{self, text};
use crate::watch::Watch;
use progress::{Report, show_runs, show_stored};
pub use stored::Stored;

#[derive(Args)]
pub struct Backfill {
    /// The task or pipeline, which has a schedule
    #[arg(value_name = "REF", required_unless_present = "schedule_id")]
    reference: Option<String>,
    /// A stored schedule, with its params and labels, in place of a REF
    #[arg(long, conflicts_with = "reference", value_name = "ID")]
    schedule_id: Option<String>,
    /// The start of the range, included
    #[arg(long, value_name = "TIME")]
    from: Time,
    /// Its end, excluded. Ticks that are not due yet are left out
    #[arg(long, value_name = "TIME")]
    to: Time,
    /// Also run these of the ticks that already have a run
    #[arg(long)]
    rerun: Option<Rerun>,
    /// Print the ticks, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// How many of its runs may be active at once
    #[arg(long, default_value = "1", value_parser = values::count, value_name = "N")]
    max_runs: usize,
    /// Set a param of every run (repeatable)
    #[arg(short, long, value_parser = values::pair, value_name = "NAME=VALUE")]
    param: Vec<Pair>,
    /// Label every run (repeatable)
    #[arg(long, value_parser = values::pair, value_name = "KEY=VALUE")]
    label: Vec<Pair>,
    /// With a server: return once it has the backfill, which `backfills watch` then shows
    #[arg(long)]
    background: bool,
    #[command(flatten)]
    watch: Watch,
    #[command(flatten)]
    execution: Execution,
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum Rerun {
    Failed,
    All,
}

impl Backfill {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        match Server::locate(global)? {
            Some(server) => self.start_on(server).await,
            None if self.background => Err(Failure::invalid(
                "--background needs a server to carry the backfill on; give --server",
            )),
            None => self.start_here(global).await,
        }
    }

    async fn start_on(&self, server: Server) -> Result<Exit> {
        #[derive(Deserialize)]
        struct Preview {
            ticks: Vec<DateTime<FixedOffset>>,
        }
        let session = Session::Remote(server.clone());
        let schedule = match &self.reference {
            Some(target) => server.shape(target).await?.schedule,
            None => Some(self.stored_schedule(&session).await?),
        };
        let body = json!({
            "target": self.reference,
            "schedule-id": self.schedule_id,
            "from": self.from.resolve(schedule.as_ref()),
            "to": self.to.resolve(schedule.as_ref()),
            "params": BTreeMap::from_iter(self.param.clone()),
            "labels": BTreeMap::from_iter(self.label.clone()),
            "rerun": self.rerun,
            "max-runs": self.max_runs,
        });
        let preview: Preview = server.post("backfills/preview", &body).await?;
        let ticks: Vec<_> = preview.ticks.into_iter().map(text::time).collect();
        if self.ends_with_preview(&ticks, schedule.as_ref()) {
            return Ok(Exit::Success);
        }

        let created = server.create("backfills", &body, None).await?;
        let BackfillStatus { id, target, .. } = created.document;
        let hint = format!(
            "to watch it: {}",
            command_line(&["backfills", "watch", &id])
        );
        if self.background || !self.watch.is_quiet() {
            ui::action(
                Color::Cyan,
                "Starting",
                format_args!("{target} (backfill {id})"),
            );
        }
        if self.background {
            ui::hint(hint);
            let (id, runs) = (Some(id), Vec::new());
            ui::result(&Report { id, ticks, runs }, String::new);
            return Ok(Exit::Success);
        }
        cancel_remotely(created.signals, server, id.clone());
        let shown = show_stored(&session, &id, Some(ticks), self.watch).await;
        shown.map_err(|failure| failure.hint(format!("the backfill may go on; {hint}")))
    }

    async fn stored_schedule(&self, session: &Session) -> Result<Schedule> {
        let id = self.schedule_id.as_deref().unwrap_or_default();
        let all = Schedules(session).list().await?;
        let stored = all.iter().find_map(|it| match it {
            Automation::Schedule(stored) if stored.id() == id => Some(stored),
            _ => None,
        });
        let missing = || Failure::not_found(format!("there is no schedule {id:?}"));
        Ok(stored.ok_or_else(missing)?.schedule().clone())
    }

    /// Remarks on the ticks. If nothing is to be started, it prints them and says so.
    fn ends_with_preview(&self, ticks: &[String], schedule: Option<&Schedule>) -> bool {
        let next = schedule.and_then(|schedule| schedule.next_after(Utc::now()));
        if next.is_some_and(|next| next < self.to.resolve(schedule)) {
            ui::note("the ticks that are not due yet are left to the schedule");
        }
        if ticks.is_empty() {
            ui::note("nothing to run: the range has no tick without a run; see --rerun");
        } else if !self.dry_run {
            return false;
        }
        let report = Report {
            ticks: ticks.to_vec(),
            ..Report::default()
        };
        ui::result(&report, || {
            ticks.iter().map(|tick| format!("{tick}\n")).collect()
        });
        true
    }

    async fn start_here(&self, global: &Global) -> Result<Exit> {
        let workspace = Workspace::fetch(global).await?;
        let plan = match &self.reference {
            Some(text) => Some(workspace.plan(text).await?),
            None => None,
        };
        let look = async |host: &Host| {
            let (request, schedule) = self.request(plan.as_ref(), host).await?;
            let ticks = ticks_of(&host.engine.backfill(request.clone()).await?);
            Ok((request, schedule, ticks))
        };
        let reader = self.execution.builder().catalog(workspace.catalog.clone());
        let state = State::locate(global)?;
        let reader = state.clone().open_existing(reader).await?;
        let (request, schedule, ticks) = reader.with(look).await?;
        if self.ends_with_preview(&ticks, schedule.as_ref()) {
            return Ok(Exit::Success);
        }

        let builder = self.connect(&workspace, &state, plan).await?;
        let work = async |host: &Host| {
            cancel_on_signals(&host.engine)?;
            let backfill = host.engine.backfill(request).await?;
            let ticks = ticks_of(&backfill);
            let started = start_runs(&host.engine, backfill);
            let runs = show_runs(started, ticks.len(), self.max_runs, self.watch).await?;
            self.execution.prune(&host.engine).await;
            Ok(Report {
                id: None,
                ticks,
                runs,
            })
        };
        Ok(state.open(builder).await?.with(work).await?.conclude())
    }

    /// Finds what would refuse the runs of a REF before a store is made.
    async fn connect(
        &self,
        workspace: &Workspace,
        state: &State,
        plan: Option<Plan>,
    ) -> Result<EngineBuilder> {
        let mut checker = self.execution.checker(workspace, state).await?;
        let Some(plan) = plan else {
            return self.execution.connect(workspace).await;
        };
        let one = RunRequest::new(plan).params(self.param.iter().cloned());
        checker.check(async |it| it.run(one.clone()).await).await?;
        let builder = self.execution.connect(workspace).await?;
        let mut checker = Checker::new(builder, Some(state.clone()))?;
        checker.check(async |it| it.run(one.clone()).await).await?;
        Ok(checker.into_builder())
    }

    /// The request for a REF's plan or else for `--schedule-id`, and the schedule that it follows.
    async fn request(
        &self,
        plan: Option<&Plan>,
        host: &Host,
    ) -> Result<(BackfillRequest, Option<Schedule>)> {
        let range =
            |schedule: Option<&Schedule>| self.from.resolve(schedule)..self.to.resolve(schedule);
        if let Some(plan) = plan {
            let schedule = plan.definition().schedule();
            let request = BackfillRequest::new(plan.clone(), range(schedule));
            return Ok((self.with_options(request), schedule.cloned()));
        }
        let id = self.schedule_id.as_deref().unwrap_or_default();
        let stored = host.engine.schedules().get(id).await?;
        let request = BackfillRequest::of_schedule(id, range(Some(stored.schedule())));
        Ok((self.with_options(request), Some(stored.schedule().clone())))
    }

    fn with_options(&self, request: BackfillRequest) -> BackfillRequest {
        let mut request = request
            .params(self.param.iter().cloned())
            .max_runs(self.max_runs)
            .rerun(match self.rerun {
                None => datatask_core::Rerun::None,
                Some(Rerun::Failed) => datatask_core::Rerun::Failed,
                Some(Rerun::All) => datatask_core::Rerun::All,
            });
        for (key, value) in &self.label {
            request = request.label(key, value);
        }
        request
    }
}

fn ticks_of(backfill: &datatask_core::Backfill) -> Vec<String> {
    backfill.ticks().map(text::time).collect()
}

/// Each item that is asked for starts one run. After a signal there are no more.
fn start_runs(
    engine: &Engine,
    backfill: datatask_core::Backfill,
) -> impl Stream<Item = Result<(String, Run)>> {
    stream::unfold(backfill, async |mut backfill| {
        let tick = text::time(backfill.ticks().next()?);
        let item = match backfill.next().await? {
            Ok(handle) => Ok((tick, Run::local(engine, handle))),
            Err(Error::ShutDown) => return None,
            Err(error) => Err(error.into()),
        };
        Some((item, backfill))
    })
}

fn cancel_remotely(signals: Signals, server: Server, id: String) {
    cancel_remotely_on_signals(signals, move |force| {
        let (session, id) = (Session::Remote(server.clone()), id.clone());
        async move { Backfills(&session).cancel(&id, force).await.map(drop) }
    })
}
