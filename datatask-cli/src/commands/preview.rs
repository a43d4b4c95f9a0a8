//! What `datatask run --dry-run` prints.

use std::collections::HashMap;

use console::style;
use datatask_core::definition::{EnvValue, EnvVar, Task};
use datatask_core::{Plan, StepPreview};
use serde::Serialize;
use serde_json::json;

use crate::ui::{self, text};

#[derive(Serialize)]
struct Document<'a> {
    target: &'a str,
    steps: &'a [StepPreview],
}

pub fn show(plan: &Plan, steps: &[StepPreview]) {
    plan.warnings().iter().for_each(ui::warning);
    let document = Document {
        target: plan.target(),
        steps,
    };
    let tasks: HashMap<_, _> = plan
        .steps()
        .map(|step| (step.name(), step.task()))
        .collect();
    ui::result(&document, || {
        let describe = |step: &StepPreview| describe(step, tasks.get(step.name()).copied());
        steps.iter().map(describe).collect::<Vec<_>>().join("\n")
    });
    for step in steps {
        if let Some(problem) = step.problem() {
            ui::warning(format_args!(
                "step `{}` fails if it runs: {problem}",
                step.name()
            ));
        }
    }
}

fn describe(step: &StepPreview, task: Option<&Task>) -> String {
    let mut text = format!("{}\n", style(text::printable(step.name())).bold());
    let mut add = |mut label: &str, value: &str| {
        for line in value.lines() {
            text += &format!("  {label:<9} {}\n", text::printable(line));
            label = "";
        }
    };
    match task {
        Some(Task::Pipeline(reference)) => add("Pipeline", reference.as_str()),
        Some(Task::Approval(approval)) => {
            add("Approval", approval.message().unwrap_or("no message"))
        }
        Some(Task::Wait(wait)) => {
            let written = json!(wait);
            for key in ["run", "offset", "for", "until"] {
                if let Some(value) = written[key].as_str() {
                    add("Wait", &format!("{key}: {value}"));
                }
            }
        }
        _ => {}
    }
    add("Executor", step.executor());
    add("Pool", step.pool().unwrap_or_default());
    add("Image", step.image().unwrap_or_default());
    add(
        "Command",
        &step
            .command()
            .iter()
            .map(|word| quoted(word))
            .collect::<Vec<_>>()
            .join(" "),
    );
    for variable in step.env() {
        add("Env", &assignment(variable));
    }
    add("Problem", step.problem().unwrap_or_default());
    text
}

/// Single quotes leave a script as it was written, where shlex would mix in other kinds.
fn quoted(word: &str) -> String {
    let is_plain =
        |character: char| character.is_alphanumeric() || "-_./:=,@%+".contains(character);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

fn assignment(variable: &EnvVar) -> String {
    let name = variable.name();
    match variable.value() {
        EnvValue::Text(text) => format!("{name}={text}"),
        EnvValue::Secret(secret) => {
            format!("{name} from the secret {}/{}", secret.name(), secret.key())
        }
        _ => name.to_owned(),
    }
}
