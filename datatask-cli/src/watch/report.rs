//! How a run ended, and what to do about it.

use std::collections::HashSet;

use datatask_core::{AttemptStatus, Reason, RunState, RunStatus, StepState, StepStatus};

use super::parts;
use crate::failure::Result;
use crate::host::{command_line, executing_command_line};
use crate::session::Run;
use crate::ui::screen::Stream;
use crate::ui::{self, text};

const FAILURES_SHOWN: usize = 3;
const LINES_SHOWN: u64 = 15;
const LONGEST_LINE: usize = 500;

/// Why an attempt failed: the reason's own word, then the detail.
pub fn cause(reason: Reason, message: Option<&str>) -> String {
    match message {
        Some(message) => format!("{message} ({reason})"),
        None => reason.to_string(),
    }
}

/// Why a step ended as it did, or what it waits for. A failure has the word of its reason too.
pub fn explanation(step: &StepStatus) -> Option<String> {
    if step.waiting().or(step.message()).is_none()
        && let Some(attempt) = step.attempts().last()
        && let Some(reason) = attempt.reason()
    {
        return Some(cause(reason, attempt.message()));
    }
    step.explanation().map(str::to_owned)
}

/// The steps, with each `for-each` replaced by its instances.
pub fn leaves(status: &RunStatus) -> impl Iterator<Item = &StepStatus> {
    let expanded: HashSet<_> = status
        .steps()
        .iter()
        .filter_map(StepStatus::instance_of)
        .collect();
    status
        .steps()
        .iter()
        .filter(move |step| !expanded.contains(step.name()))
}

/// Those that were not allowed to.
pub fn failed_steps(status: &RunStatus) -> Vec<&StepStatus> {
    leaves(status)
        .filter(|step| step.state() == StepState::Failed && !step.failure_allowed())
        .collect()
}

/// Such as `2 succeeded, 1 failed`.
pub fn tally(status: &RunStatus) -> String {
    let mut counts: Vec<(&str, usize)> = Vec::new();
    for step in leaves(status) {
        let word = if step.kept() {
            "kept"
        } else if step.failure_allowed() {
            "failed (allowed)"
        } else {
            step.state().as_str()
        };
        match counts.iter_mut().find(|(known, _)| *known == word) {
            Some((_, count)) => *count += 1,
            None => counts.push((word, 1)),
        }
    }
    let counts = counts.iter().map(|(word, count)| format!("{count} {word}"));
    counts.collect::<Vec<_>>().join(", ")
}

pub fn outcome(status: &RunStatus) {
    let run = status.summary();
    let state = status.state().as_str();
    let took = text::elapsed(
        run.started_at().unwrap_or(run.created_at()),
        run.finished_at(),
    );
    let rest = format_args!("run {} {state} in {took}: {}", run.id(), tally(status));
    ui::action(text::state_color(state), "Finished", rest);
}

/// Unless it succeeded: the steps that failed, why, their last lines and failed parts, and how to go on.
pub async fn failure(run: &Run, status: &RunStatus) {
    if status.is_success() {
        return;
    }
    Stream::Err.write("\n");
    let failed = failed_steps(status);
    for step in failed.iter().take(FAILURES_SHOWN) {
        let explanation = explanation(step).unwrap_or_default();
        ui::error(format_args!(
            "step `{}` failed: {explanation}",
            text::printable(step.name())
        ));
        if let Err(failure) = last_lines(run, step).await {
            ui::warning(format_args!("cannot read its log: {}", failure.message()));
        }
        if let Err(failure) = parts::name_failed(run, step).await {
            ui::warning(format_args!("cannot read its parts: {}", failure.message()));
        }
        if let Some(child) = step.child() {
            let status = command_line(&["status", child.as_str()]);
            ui::hint(format_args!("its child run: {status}"));
        }
    }
    let id = run.id().as_str();
    let more = failed.len().saturating_sub(FAILURES_SHOWN);
    if more > 0 {
        ui::error(format_args!(
            "{} failed too",
            text::counted(more, "other step")
        ));
        ui::hint(format_args!(
            "to list them: {}",
            command_line(&["status", id])
        ));
    }
    match (status.state(), status.message()) {
        (RunState::Cancelled, _) => ui::error(format_args!("run {id} was cancelled")),
        (state, Some(message)) => ui::error(format_args!("run {id} {state}: {message}")),
        (_, None) => {}
    }
    if let Some(step) = failed.iter().find(|step| {
        step.attempts()
            .iter()
            .any(|one| one.launched_at().and(one.started_at()).is_some())
    }) {
        ui::hint(format_args!(
            "the whole log: {}",
            command_line(&["logs", id, step.name()])
        ));
    }
    if let Some(parent) = status.summary().parent() {
        ui::hint(format_args!(
            "it is retried through its parent, run {parent}"
        ));
        return;
    }
    ui::hint(format_args!(
        "to try again:  {}",
        executing_command_line(&["retry", id])
    ));
}

async fn last_lines(run: &Run, step: &StepStatus) -> Result<()> {
    let Some(attempt) = step.attempts().last().map(AttemptStatus::number) else {
        return Ok(());
    };
    let total = run.log_length(step.name(), attempt).await?;
    let mut next = total.saturating_sub(LINES_SHOWN);
    let margin = Stream::Err.style().dim().apply_to("  |");
    while next < total {
        let page = run
            .log_page(step.name(), attempt, next, LINES_SHOWN as usize)
            .await?;
        for line in &page.lines {
            let line = line.text();
            let line = text::log_line(&line);
            let line = console::truncate_str(&line, LONGEST_LINE, "…");
            Stream::Err.write(format!("{margin} {line}\n"));
        }
        next = page.next.max(next + 1);
    }
    Ok(())
}
