//! Draws a plan as text, Mermaid or DOT.

mod drawing;

use std::collections::HashMap;
use std::fmt::{self, Write};

use crate::definition::{RunIf, Task};
use crate::plan::{Plan, PlannedStep};
use crate::{RunStatus, StepState};
pub use drawing::{Drawing, DrawingFormat};

/// A longer name pushes its own line out, rather than widening every line.
const WIDEST_NAME: usize = 40;

/// A picture of a [`Plan`], with the states of a run if it is given one.
///
/// A `for-each` step is one node. Names are always text: none can add a node or a command.
///
/// ```
/// use datatask_core::catalog::MemoryCatalog;
/// use datatask_core::{Diagram, Manifest, Pipeline, Plan, Step};
///
/// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
/// let task = Manifest::builder("dbt").build()?;
/// let pipeline = Pipeline::builder("sessions")
///     .step(Step::new("test", &task))
///     .step(Step::new("build", &task).after(["test"]))
///     .build()?;
/// let plan = Plan::load(&MemoryCatalog::new(), pipeline).await?;
/// assert_eq!(Diagram::new(&plan).to_text(), "sessions\n1 ─ test\n2 ─ build  ← test\n");
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Diagram<'a> {
    plan: &'a Plan,
    status: Option<&'a RunStatus>,
}

struct Node<'a> {
    step: PlannedStep<'a>,
    state: Option<StepState>,
    /// How it differs from a plain step.
    notes: Vec<String>,
}

impl<'a> Diagram<'a> {
    /// The steps of `plan`, and what each waits for.
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, status: None }
    }

    /// Adds the state that each step has in a run of the plan.
    pub fn status(mut self, status: &'a RunStatus) -> Self {
        self.status = Some(status);
        self
    }

    /// A line for each step, in numbered stages. A step waits only for those of earlier stages.
    pub fn to_text(&self) -> String {
        self.draw(Self::write_text)
    }

    /// A Mermaid flowchart.
    pub fn to_mermaid(&self) -> String {
        self.draw(Self::write_mermaid)
    }

    /// A Graphviz graph.
    pub fn to_dot(&self) -> String {
        self.draw(Self::write_dot)
    }

    fn draw(&self, write: fn(&Self, &[Node<'_>], &mut String) -> fmt::Result) -> String {
        let mut drawing = String::new();
        // Writing to a string cannot fail.
        let _ = write(self, &self.nodes(), &mut drawing);
        drawing
    }

    fn nodes(&self) -> Vec<Node<'a>> {
        let (mut states, mut instances) = (HashMap::new(), HashMap::<_, (usize, usize)>::new());
        for step in self.status.iter().flat_map(|status| status.steps()) {
            match step.instance_of() {
                None => drop(states.insert(step.name(), step.state())),
                Some(parent) => {
                    let (succeeded, all) = instances.entry(parent).or_default();
                    *succeeded += usize::from(step.state() == StepState::Succeeded);
                    *all += 1;
                }
            }
        }
        let node = |step: PlannedStep<'a>| {
            let for_each = step
                .is_for_each()
                .then(|| match instances.get(step.name()) {
                    Some((succeeded, all)) => format!("for-each: {succeeded} of {all} succeeded"),
                    None => "for-each".to_owned(),
                });
            let run_if =
                (step.run_if() != RunIf::Success).then(|| format!("run-if: {}", step.run_if()));
            let when = self.plan.when(step.id).map(|_| "conditional".to_owned());
            Node {
                step,
                state: states.get(step.name()).copied(),
                notes: [kind(step.task()), for_each, run_if, when]
                    .into_iter()
                    .flatten()
                    .collect(),
            }
        };
        self.plan.steps().map(node).collect()
    }

    fn edges(&self) -> impl Iterator<Item = (usize, usize)> {
        self.plan.step_ids().flat_map(|step| {
            let parents = self.plan.parents(step);
            parents.map(move |parent| (parent.index(), step.index()))
        })
    }

    /// The steps of each stage: one more than the latest of a step's dependencies.
    fn stages(&self) -> Vec<Vec<usize>> {
        let mut depths = vec![0; self.plan.len()];
        for step in self.plan.order() {
            let parents = self.plan.parents(step);
            let after = parents.map(|parent| depths[parent.index()] + 1);
            depths[step.index()] = after.max().unwrap_or(0);
        }
        let mut stages = vec![Vec::new(); depths.iter().max().map_or(0, |last| last + 1)];
        for (step, depth) in depths.into_iter().enumerate() {
            stages[depth].push(step);
        }
        stages
    }

    fn write_text(&self, nodes: &[Node<'_>], out: &mut String) -> fmt::Result {
        let stages = self.stages();
        let digits = stages.len().to_string().len();
        let widths = nodes
            .iter()
            .map(|node| visible(node.step.name()).chars().count());
        let width = widths.max().unwrap_or(0).min(WIDEST_NAME);
        writeln!(out, "{}", visible(self.plan.target()))?;
        for (number, stage) in (1..).zip(&stages) {
            for (place, node) in stage.iter().map(|&step| &nodes[step]).enumerate() {
                match (place == 0, place + 1 == stage.len()) {
                    (true, true) => write!(out, "{number:digits$} ─")?,
                    (true, false) => write!(out, "{number:digits$} ┬")?,
                    (false, false) => write!(out, "{:digits$} ├", "")?,
                    (false, true) => write!(out, "{:digits$} └", "")?,
                }
                write!(out, " {:width$}", visible(node.step.name()))?;
                node.state
                    .iter()
                    .try_for_each(|state| write!(out, "  {state:9}"))?;
                for (place, name) in node.step.dependencies().enumerate() {
                    write!(
                        out,
                        "{} {}",
                        if place == 0 { "  ←" } else { "," },
                        visible(name)
                    )?;
                }
                if !node.notes.is_empty() {
                    write!(out, "  ({})", visible(&node.notes.join("; ")))?;
                }
                out.truncate(out.trim_end_matches(' ').len());
                out.push('\n');
            }
        }
        Ok(())
    }

    fn write_mermaid(&self, nodes: &[Node<'_>], out: &mut String) -> fmt::Result {
        writeln!(out, "flowchart LR")?;
        let mut states = Vec::new();
        for (index, node) in nodes.iter().enumerate() {
            write!(out, "  s{index}[\"{}\"]", node.label(mermaid_text, "<br>"))?;
            node.state
                .iter()
                .try_for_each(|state| write!(out, ":::{state}"))?;
            states.extend(node.state.filter(|state| !states.contains(state)));
            out.push('\n');
        }
        self.edges()
            .try_for_each(|(from, to)| writeln!(out, "  s{from} --> s{to}"))?;
        (states.into_iter()).try_for_each(|state| {
            writeln!(out, "  classDef {state} fill:{},color:#000", fill(state))
        })
    }

    fn write_dot(&self, nodes: &[Node<'_>], out: &mut String) -> fmt::Result {
        writeln!(
            out,
            "digraph {{\n  rankdir=LR\n  node [shape=box, style=\"rounded,filled\", fillcolor=white]"
        )?;
        for (index, node) in nodes.iter().enumerate() {
            write!(out, "  s{index} [label=\"{}\"", node.label(dot_text, "\\n"))?;
            node.state
                .iter()
                .try_for_each(|state| write!(out, ", fillcolor=\"{}\"", fill(*state)))?;
            writeln!(out, "]")?;
        }
        self.edges()
            .try_for_each(|(from, to)| writeln!(out, "  s{from} -> s{to}"))?;
        writeln!(out, "}}")
    }
}

impl Node<'_> {
    fn label(&self, escape: fn(&str) -> String, line_break: &str) -> String {
        let mut lines = vec![escape(&visible(self.step.name()))];
        lines.extend(self.state.map(|state| state.to_string()));
        for note in &self.notes {
            // Only what follows the keyword can be a user's text.
            lines.push(match note.split_once(": ") {
                Some((keyword, text)) => format!("{keyword}: {}", escape(&visible(text))),
                None => note.clone(),
            });
        }
        lines.join(line_break)
    }
}

/// What a step does in place of a job.
fn kind(task: &Task) -> Option<String> {
    match task {
        Task::Reference(_) | Task::Inline(_) => None,
        Task::Pipeline(reference) => Some(format!("pipeline: {reference}")),
        Task::Wait(wait) => Some(match wait.producer() {
            Some(producer) => format!("wait: {producer}"),
            None => "wait".to_owned(),
        }),
        Task::Approval(_) => Some("approval".to_owned()),
    }
}

fn fill(state: StepState) -> &'static str {
    match state {
        StepState::Pending => "#ffffff",
        StepState::Running => "#bfdbfe",
        StepState::Succeeded => "#bbf7d0",
        StepState::Failed => "#fca5a5",
        StepState::Blocked | StepState::Cancelled => "#fde68a",
        StepState::Skipped => "#e5e7eb",
    }
}

/// Escapes what is not printed as itself, such as a change of writing direction.
fn visible(name: &str) -> String {
    let mut shown = String::with_capacity(name.len());
    for character in name.chars() {
        match character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

/// Labels may hold HTML, Markdown and directives, so ASCII punctuation becomes entity codes.
fn mermaid_text(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (index, character) in text.chars().enumerate() {
        match character.is_ascii_punctuation() && (character != '-' || index == 0) {
            true => escaped += &format!("#{};", u32::from(character)),
            false => escaped.push(character),
        }
    }
    escaped
}

fn dot_text(text: &str) -> String {
    text.replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
}

#[cfg(test)]
mod tests;
