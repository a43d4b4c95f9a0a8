//! What `datatask run --dry-run` prints.

use std::collections::HashMap;

use console::style;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::session::{Shape, StepShape};
use crate::ui::{self, text};

#[derive(Serialize)]
struct Document<'a> {
    target: &'a str,
    steps: &'a [Step],
}

/// A `StepPreview`, as the engine and a server both write it.
#[derive(Deserialize, Serialize)]
struct Step {
    name: String,
    executor: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<String>,
    command: Vec<String>,
    env: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

pub fn show(shape: &Shape, steps: &impl Serialize) -> Result<()> {
    shape.warnings.iter().for_each(ui::warning);
    let steps: Vec<Step> = serde_json::from_value(json!(steps))
        .map_err(|error| Failure::unavailable(format!("cannot read the preview: {error}")))?;
    let document = Document {
        target: &shape.target,
        steps: &steps,
    };
    let shapes: HashMap<_, _> = shape.steps.iter().map(|step| (&step.name, step)).collect();
    ui::result(&document, || {
        let describe = |step: &Step| describe(step, shapes.get(&step.name).copied());
        steps.iter().map(describe).collect::<Vec<_>>().join("\n")
    });
    for step in &steps {
        if let Some(problem) = &step.problem {
            ui::warning(format_args!(
                "step `{}` fails if it runs: {problem}",
                step.name
            ));
        }
    }
    Ok(())
}

fn describe(step: &Step, shape: Option<&StepShape>) -> String {
    let mut text = format!("{}\n", style(text::printable(&step.name)).bold());
    let mut add = |mut label: &str, value: &str| {
        for line in value.lines() {
            text += &format!("  {label:<9} {}\n", text::printable(line));
            label = "";
        }
    };
    if let Some(reference) = shape.and_then(|shape| shape.pipeline.as_ref()) {
        add("Pipeline", reference.as_str());
    }
    if let Some(approval) = shape.and_then(|shape| shape.approval.as_ref()) {
        add(
            "Approval",
            approval["message"].as_str().unwrap_or("no message"),
        );
    }
    if let Some(wait) = shape.and_then(|shape| shape.wait.as_ref()) {
        for key in ["run", "dataset", "offset", "for", "until"] {
            if let Some(value) = wait[key].as_str() {
                add("Wait", &format!("{key}: {value}"));
            }
        }
    }
    add("Executor", &step.executor);
    add("Pool", step.pool.as_deref().unwrap_or_default());
    add("Image", step.image.as_deref().unwrap_or_default());
    let command: Vec<_> = step.command.iter().map(|word| quoted(word)).collect();
    add("Command", &command.join(" "));
    for variable in &step.env {
        add("Env", &assignment(variable));
    }
    add("Problem", step.problem.as_deref().unwrap_or_default());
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

fn assignment(variable: &Value) -> String {
    let name = variable["name"].as_str().unwrap_or_default();
    let secret = &variable["valueFrom"]["secretKeyRef"];
    match secret["name"].as_str().zip(secret["key"].as_str()) {
        Some((secret, key)) => format!("{name} from the secret {secret}/{key}"),
        None => format!("{name}={}", variable["value"].as_str().unwrap_or_default()),
    }
}
