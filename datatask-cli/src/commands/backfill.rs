//! `datatask backfill`.

use chrono::Utc;
use clap::{Args, ValueEnum};
use console::Color;
use datatask_core::{
    BackfillRequest, EngineBuilder, Plan, RunHandle, RunRequest, RunState, RunSummary, Schedule,
};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::Serialize;

use crate::args::Global;
use crate::args::values::{self, Pair, Time};
use crate::failure::{Exit, Result};
use crate::host::{Checker, Execution, Host, State, Workspace};
use crate::signals::cancel_on_signals;
use crate::ui::{self, text};
use crate::watch::Watch;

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
    #[command(flatten)]
    watch: Watch,
    #[command(flatten)]
    execution: Execution,
}

#[derive(Clone, Copy, ValueEnum)]
enum Rerun {
    Failed,
    All,
}

#[derive(Serialize)]
struct Report {
    ticks: Vec<String>,
    runs: Vec<RunSummary>,
}

impl Backfill {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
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
        let mut report = Report {
            ticks,
            runs: Vec::new(),
        };
        let schedule = schedule.as_ref();
        let next = schedule.and_then(|schedule| schedule.next_after(Utc::now()));
        if next.is_some_and(|next| next < self.to.resolve(schedule)) {
            ui::note("the ticks that are not due yet are left to the schedule");
        }
        if report.ticks.is_empty() {
            ui::note("nothing to run: the range has no tick without a run; see --rerun");
        }
        if self.dry_run || report.ticks.is_empty() {
            ui::result(&report, || {
                report
                    .ticks
                    .iter()
                    .map(|tick| format!("{tick}\n"))
                    .collect()
            });
            return Ok(Exit::Success);
        }

        let builder = self.connect(&workspace, &state, plan).await?;
        let work = async |host: &Host| {
            cancel_on_signals(&host.engine)?;
            let backfill = host.engine.backfill(request).await?;
            report.ticks = ticks_of(&backfill);
            self.drive(&host.engine, backfill, &mut report).await?;
            self.execution.prune(&host.engine).await;
            Ok(())
        };
        state.open(builder).await?.with(work).await?;
        Ok(report.conclude())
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

    /// After an error or a signal no run is started, and those under way are seen to their end.
    async fn drive(
        &self,
        engine: &datatask_core::Engine,
        mut backfill: datatask_core::Backfill,
        report: &mut Report,
    ) -> Result<()> {
        let watch = self.watch.among_others(self.max_runs > 1);
        let shown = async |run: RunHandle| watch.until_end(engine, &run).await;
        let mut active = FuturesUnordered::new();
        let mut ticks = (1..).zip(&report.ticks);
        let mut result = Ok(());
        let mut has_more = true;
        loop {
            tokio::select! {
                next = backfill.next(), if has_more && active.len() < self.max_runs => match next {
                    Some(Ok(run)) => {
                        if let Some((number, tick)) = ticks.next() && !watch.is_quiet() {
                            ui::action(Color::Cyan, "Backfilling", format_args!("{tick} ({number} of {})", report.ticks.len()));
                        }
                        active.push(shown(run));
                    }
                    None | Some(Err(datatask_core::Error::ShutDown)) => has_more = false,
                    Some(Err(error)) => {
                        has_more = false;
                        result = Err(error.into());
                    }
                },
                Some(end) = active.next() => match end {
                    Ok(status) => report.runs.push(status.summary().clone()),
                    Err(failure) => {
                        has_more = false;
                        result = Err(failure);
                    }
                },
                else => return result,
            }
        }
    }
}

fn ticks_of(backfill: &datatask_core::Backfill) -> Vec<String> {
    backfill.ticks().map(text::time).collect()
}

impl Report {
    fn conclude(mut self) -> Exit {
        self.runs.sort_by_key(RunSummary::scheduled_time);
        let succeeded = self
            .runs
            .iter()
            .filter(|run| run.state() == RunState::Succeeded)
            .count();
        let (color, exit) = if succeeded == self.ticks.len() {
            (Color::Green, Exit::Success)
        } else {
            (Color::Red, Exit::Failed)
        };
        let ticks = text::counted(self.ticks.len(), "tick");
        ui::action(color, "Backfilled", format_args!("{succeeded} of {ticks}"));
        if exit != Exit::Success {
            ui::hint("the same command with `--rerun failed` runs the rest");
        }
        ui::result(&self, String::new);
        exit
    }
}
