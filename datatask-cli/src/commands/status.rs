//! `datatask status`.

use clap::Args;
use console::style;
use datatask_core::{AttemptStatus, RunStatus, StepState, StepStatus};

use crate::args::Global;
use crate::failure::{Exit, Result};
use crate::host::command_line;
use crate::session::Session;
use crate::ui::table::table;
use crate::ui::{self, text};
use crate::watch::{explaining_stalls, report};

const LONGEST_OUTPUT: usize = 60;
const HINTS_SHOWN: usize = 5;

#[derive(Args)]
pub struct Status {
    /// An id, a unique prefix, or `last`
    run: String,
    /// Wait for the run to end, and exit with 1 unless it succeeded
    #[arg(long)]
    wait: bool,
}

impl Status {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let work = async |session: &Session| {
            let run = session.find(&self.run).await?;
            if self.wait {
                explaining_stalls(&run, run.wait()).await
            } else {
                run.status().await
            }
        };
        let status = Session::read(global).await?.with(work).await?;
        ui::result(&status, || facts(&status) + "\n" + &steps(&status));
        if !ui::is_json() {
            suggest_next(&status);
        }
        Ok(if self.wait {
            status.state().into()
        } else {
            Exit::Success
        })
    }
}

/// The commands that decide a step, or lead into a child that has not succeeded.
fn suggest_next(status: &RunStatus) {
    let hint = |step: &StepStatus| {
        if step.decidable() {
            let approve = command_line(&["approve", status.id().as_str(), step.name()]);
            return Some(format!("to let `{}` go on: {approve}", step.name()));
        }
        let child = step
            .child()
            .filter(|_| step.state() != StepState::Succeeded)?;
        let status = command_line(&["status", child.as_str()]);
        Some(format!("the child run of `{}`: {status}", step.name()))
    };
    for hint in status.steps().iter().filter_map(hint).take(HINTS_SHOWN) {
        ui::hint(text::printable(&hint));
    }
}

fn facts(status: &RunStatus) -> String {
    let run = status.summary();
    let mut text = String::new();
    let mut add = |label: &str, value: &str| {
        let value = style(text::printable(value));
        let value = if label == "State" {
            value.fg(text::state_color(run.state().as_str()))
        } else {
            value
        };
        text += &format!("{:<10} {value}\n", style(label).bold());
    };
    add("Run", run.id().as_str());
    add("Target", run.target());
    if let Some(step) = run.only() {
        add("Only", step);
    }
    add("State", run.state().as_str());
    if let Some(message) = status.message() {
        add("Because", message);
    }
    if let Some(reason) = run.waiting() {
        add("Waiting", reason);
    }
    add("Steps", &report::tally(status));
    match run.retry_of() {
        Some(earlier) => add("Trigger", &format!("retry of {earlier}")),
        None => add("Trigger", run.trigger().as_str()),
    }
    if let (Some(parent), Some(step)) = (run.parent(), run.parent_step()) {
        add("Parent", &format!("{parent}, step {step}"));
    }
    for retry in status.retries() {
        add("Retried by", retry.as_str());
    }
    if !run.executors().is_empty() {
        add("Executor", &run.executors().join(", "));
    }
    if let Some(name) = run.environment() {
        add("Env", name);
    }
    add("Scheduled", &text::time(run.scheduled_time()));
    if let Some(start) = run.started_at() {
        add("Started", &text::time(start));
        add("Duration", &text::elapsed(start, run.finished_at()));
    }
    for (label, pairs) in [
        ("Param", run.params()),
        ("Var", run.vars()),
        ("Label", run.labels()),
        ("Commit", run.revisions()),
    ] {
        for (key, value) in pairs {
            add(label, &format!("{key}={value}"));
        }
    }
    for warning in status.warnings() {
        add("Warning", warning);
    }
    text
}

fn steps(status: &RunStatus) -> String {
    let row = |step: &StepStatus| {
        let last = step.attempts().last();
        let duration =
            |last: &AttemptStatus| Some(text::elapsed(last.started_at()?, last.finished_at()));
        [
            step.name().to_owned(),
            step.state().to_string(),
            last.map(|last| last.number().to_string())
                .unwrap_or_default(),
            last.and_then(duration).unwrap_or_default(),
            detail(step),
        ]
    };
    table(
        ["STEP", "STATE", "ATTEMPTS", "DURATION", "DETAIL"],
        status.steps().iter().map(row),
    )
}

fn detail(step: &StepStatus) -> String {
    let short = |text: String| {
        console::truncate_str(&text::printable(&text), LONGEST_OUTPUT, "…").into_owned()
    };
    let mut parts = Vec::new();
    if let Some(item) = step.item() {
        parts.push(short(format!("for {item}")));
    }
    if step.failure_allowed() {
        parts.push("allowed to fail".to_owned());
    }
    parts.extend(report::explanation(step));
    if let Some(child) = step.child()
        && !parts.iter().any(|part| part.contains(child.as_str()))
    {
        parts.push(format!("child run {child}"));
    }
    for (key, value) in step.outputs().iter() {
        parts.push(short(format!("{key}={value}")));
    }
    parts.join("; ")
}
