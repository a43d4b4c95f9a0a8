//! `datatask status`.

use clap::Args;
use console::style;
use datatask_core::{AttemptStatus, RunStatus, StepStatus};

use crate::args::Global;
use crate::failure::{Exit, Result};
use crate::host::{Host, State};
use crate::ui::table::table;
use crate::ui::{self, text};
use crate::watch::{explaining_stalls, report};

const LONGEST_OUTPUT: usize = 60;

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
        let work = async |host: &Host| {
            let run = host.find(&self.run).await?;
            Ok(match self.wait {
                true => explaining_stalls(&run, run.wait()).await?,
                false => run.status().await?,
            })
        };
        let status = State::read(global).await?.with(work).await?;
        ui::result(&status, || facts(&status) + "\n" + &steps(&status));
        Ok(if self.wait {
            status.state().into()
        } else {
            Exit::Success
        })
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
    run.only().into_iter().for_each(|step| add("Only", step));
    add("State", run.state().as_str());
    status
        .message()
        .into_iter()
        .for_each(|message| add("Because", message));
    run.waiting()
        .into_iter()
        .for_each(|reason| add("Waiting", reason));
    add("Steps", &report::tally(status));
    match run.retry_of() {
        Some(earlier) => add("Trigger", &format!("retry of {earlier}")),
        None => add("Trigger", run.trigger().as_str()),
    }
    add("Scheduled", &text::time(run.scheduled_time()));
    if let Some(start) = run.started_at() {
        add("Started", &text::time(start));
        add("Duration", &text::elapsed(start, run.finished_at()));
    }
    for (label, pairs) in [
        ("Param", run.params()),
        ("Label", run.labels()),
        ("Commit", run.revisions()),
    ] {
        pairs
            .iter()
            .for_each(|(key, value)| add(label, &format!("{key}={value}")));
    }
    status
        .warnings()
        .iter()
        .for_each(|warning| add("Warning", warning));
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
    let item = step.item().map(|item| short(format!("for {item}")));
    let kept = step.kept().then(|| "kept from the earlier run".to_owned());
    let allowed = step.failure_allowed().then(|| "allowed to fail".to_owned());
    let outputs = step
        .outputs()
        .iter()
        .map(|(key, value)| short(format!("{key}={value}")));
    let parts = item
        .into_iter()
        .chain(kept)
        .chain(allowed)
        .chain(report::explanation(step))
        .chain(outputs);
    parts.collect::<Vec<_>>().join("; ")
}
