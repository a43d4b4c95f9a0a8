//! `datatask status`.

use clap::Args;
use console::style;
use datatask_core::{AttemptStatus, Cause, RunId, RunStatus, RunSummary, StepState, StepStatus};
use serde::Serialize;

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

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    status: &'a RunStatus,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    effects: Vec<&'a RunId>,
}

impl Status {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let work = async |session: &Session| {
            let run = session.find(&self.run).await?;
            let status = if self.wait {
                explaining_stalls(&run, run.wait()).await?
            } else {
                run.status().await?
            };
            Ok((status, run.effects().await?))
        };
        let (status, effects) = Session::read(global).await?.with(work).await?;
        let document = Document {
            status: &status,
            effects: effects.iter().map(RunSummary::id).collect(),
        };
        ui::result(&document, || {
            facts(&status, &effects) + "\n" + &steps(&status)
        });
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

fn facts(status: &RunStatus, effects: &[RunSummary]) -> String {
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
    if let Some(name) = status.cancelled_by() {
        add("Cancelled", &format!("by {name}"));
    }
    if let Some(reason) = run.waiting() {
        add("Waiting", reason);
    }
    add("Steps", &report::tally(status));
    match run.retry_of() {
        Some(earlier) => add("Trigger", &format!("retry of {earlier}")),
        None => add("Trigger", run.trigger().as_str()),
    }
    if let Some(name) = run.started_by() {
        add("Started by", name);
    }
    if let Some(cause) = run.triggered_by() {
        add("Cause", &describe(cause));
    }
    for effect in effects {
        let (target, id) = (effect.target(), effect.id());
        add(
            "Effect",
            &format!("{target} (run {id}): {}", effect.state()),
        );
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

fn describe(cause: &Cause) -> String {
    let run = format!("{} (run {})", cause.target, cause.run);
    match &cause.step {
        Some(step) => format!("{}, from step {step} of {run}", cause.datasets.join(", ")),
        None => format!("the end of {run}"),
    }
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
    parts.extend(step.parts().map(|counts| format!("parts: {counts}")));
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
