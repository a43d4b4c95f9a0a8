//! Names the parts that made a step fail, such as dbt's models and tests.

use datatask_core::StepStatus;
use datatask_core::report::{Part, PartState};

use super::report::failed_steps;
use crate::failure::Result;
use crate::host::command_line;
use crate::session::Run;
use crate::ui::{self, text};

const PARTS_SHOWN: usize = 10;
/// Of the step and those in its child runs.
const STEPS_SEARCHED: usize = 20;
const LONGEST_HEADLINE: usize = 120;

/// Such as `test not_null_id`. An id that starts with its kind, as dbt's do, stands alone.
pub fn title(part: &Part) -> String {
    match part.kind().filter(|kind| !part.id().starts_with(kind)) {
        Some(kind) => format!("{kind} {}", part.id()),
        None => part.id().to_owned(),
    }
}

/// The first paragraph of its message, on one short line.
pub fn headline(part: &Part) -> Option<String> {
    let lines = part.message()?.trim().lines().map(str::trim);
    let line = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join(" ");
    let line = text::printable(&line);
    (!line.is_empty()).then(|| console::truncate_str(&line, LONGEST_HEADLINE, "…").into_owned())
}

/// Those of a step that failed, or of the steps that failed in its child run.
pub async fn name_failed(run: &Run, step: &StepStatus) -> Result<()> {
    let mut steps = vec![(run.clone(), step.clone())];
    for _ in 0..STEPS_SEARCHED {
        let Some((run, step)) = steps.pop() else {
            break;
        };
        if step.parts().is_some_and(|it| it.get(PartState::Failed) > 0) {
            name_own(&run, step.name()).await?;
        } else if let Some(child) = step.child() {
            let child = match run.other(child).await {
                // It was refused before it was stored, or has been pruned.
                Err(failure) if failure.is_not_found() => continue,
                found => found?,
            };
            let status = child.status().await?;
            let failed = failed_steps(&status).into_iter().rev();
            steps.extend(failed.map(|step| (child.clone(), step.clone())));
        }
    }
    Ok(())
}

async fn name_own(run: &Run, step: &str) -> Result<()> {
    let mut failed = run.parts(step, None).await?;
    failed.retain(|part| part.state() == PartState::Failed);
    let count = text::counted(failed.len(), "part");
    let mut lines = vec![format!("{count} of `{step}` failed:")];
    for part in failed.iter().take(PARTS_SHOWN) {
        let why = headline(part).map(|it| format!(": {it}"));
        let line = title(part) + &why.unwrap_or_default();
        lines.push(text::printable(&line).into_owned());
    }
    if failed.len() > PARTS_SHOWN {
        lines.push(format!("and {} more", failed.len() - PARTS_SHOWN));
    }
    ui::error(lines.join("\n"));
    let command = command_line(&["parts", run.id().as_str(), step]);
    ui::hint(format_args!("all its parts: {command}"));
    Ok(())
}
