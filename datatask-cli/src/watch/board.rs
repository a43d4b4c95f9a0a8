//! The live part of the display: a line for each step under way or to come, and a bar.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use console::{Alignment, measure_text_width, pad_str};
use datatask_core::{Event, EventKind, StepState};

use crate::session::Shape;
use crate::ui::{self, text};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const MAX_ROWS: usize = 10;
const BAR_WIDTH: usize = 24;
const WIDEST_NAME: usize = 40;

/// A step's place in the plan, and an instance's in its step.
type Place = (usize, usize);

struct Active {
    name: String,
    since: DateTime<Utc>,
    note: String,
}

/// A frame costs the same however many steps there are.
pub struct Board {
    title: String,
    started: DateTime<Utc>,
    places: HashMap<String, Place>,
    pending: BTreeMap<Place, String>,
    active: BTreeMap<Place, Active>,
    done: usize,
    failed: usize,
    frame: usize,
}

impl Board {
    pub fn new(shape: &Shape, tag: &str) -> Self {
        let mut board = Self {
            title: text::printable(&format!("{tag}{}", shape.target)).into_owned(),
            started: Utc::now(),
            places: HashMap::new(),
            pending: BTreeMap::new(),
            active: BTreeMap::new(),
            done: 0,
            failed: 0,
            frame: 0,
        };
        for (index, step) in shape.steps.iter().enumerate() {
            board.add(step.name.clone(), (index, 0));
        }
        board
    }

    fn add(&mut self, name: String, place: Place) {
        self.places.insert(name.clone(), place);
        self.pending.insert(place, name);
    }

    pub fn apply(&mut self, event: &Event) {
        let now = event.time();
        match event.kind() {
            EventKind::RunStarted { .. } => self.started = now,
            EventKind::StepExpanded {
                step, instances, ..
            } => {
                // Its instances are counted instead of it.
                if let Some(place) = self.places.remove(step) {
                    self.pending.remove(&place);
                    for item in 0..*instances {
                        self.add(format!("{step}[{item}]"), (place.0, item));
                    }
                }
            }
            EventKind::AttemptLaunched { step, attempt, .. }
            | EventKind::AttemptStarted { step, attempt, .. } => {
                let note = if *attempt > 1 {
                    format!("attempt {attempt}")
                } else {
                    String::new()
                };
                self.update(step, Some(now), note);
            }
            EventKind::AttemptResumed { step, .. } => self.update(step, None, String::new()),
            EventKind::PartsChanged { step, parts, .. } => {
                self.update(step, None, parts.to_string())
            }
            EventKind::AttemptWaiting { step, message, .. } => {
                self.update(step, None, message.clone())
            }
            EventKind::AttemptFinished {
                step,
                retry_at: Some(time),
                ..
            } => {
                self.update(
                    step,
                    Some(now),
                    format!("retrying at {}", text::time(*time)),
                );
            }
            EventKind::StepFinished { step, state, .. } => {
                if let Some(place) = self.places.remove(step) {
                    self.pending.remove(&place);
                    self.active.remove(&place);
                    self.done += 1;
                    self.failed += usize::from(*state == StepState::Failed);
                }
            }
            _ => {}
        }
    }

    fn update(&mut self, step: &str, since: Option<DateTime<Utc>>, note: String) {
        let Some(place) = self.places.get(step) else {
            return;
        };
        self.pending.remove(place);
        let since = since.or_else(|| Some(self.active.get(place)?.since));
        let since = since.unwrap_or_else(Utc::now);
        let name = step.to_owned();
        self.active.insert(*place, Active { name, since, note });
    }

    pub fn next_frame(&mut self) -> Vec<String> {
        self.frame += 1;
        let style = ui::progress_stream().style();
        let spinner = style
            .clone()
            .cyan()
            .apply_to(SPINNER[self.frame % SPINNER.len()]);
        let active = self.active.values().map(|step| (&step.name, Some(step)));
        let rows = active.chain(self.pending.values().map(|name| (name, None)));
        let rows: Vec<_> = rows
            .take(MAX_ROWS)
            .map(|(name, step)| (text::printable(name), step))
            .collect();
        let width = rows.iter().map(|(name, _)| measure_text_width(name)).max();
        let width = width.unwrap_or_default().min(WIDEST_NAME);
        let mut lines = Vec::new();
        for (name, step) in &rows {
            lines.push(match step {
                Some(step) => format!(
                    "{spinner:>12} {}  {:>5}  {}",
                    pad_str(name, width, Alignment::Left, Some("…")),
                    text::elapsed(step.since, None),
                    style.clone().yellow().apply_to(text::printable(&step.note))
                ),
                None => style
                    .clone()
                    .dim()
                    .apply_to(format!("{:>12} {name}", "·"))
                    .to_string(),
            });
        }
        let hidden = self.places.len().saturating_sub(rows.len());
        if hidden > 0 {
            lines.push(format!(
                "{:12} {}",
                "",
                style.dim().apply_to(format!("and {hidden} more"))
            ));
        }
        lines.push(self.bar());
        lines
    }

    fn bar(&self) -> String {
        let style = ui::progress_stream().style();
        let total = self.done + self.places.len();
        let filled = BAR_WIDTH * self.done / total.max(1);
        let failed = match self.failed {
            0 => String::new(),
            count => format!(
                ", {}",
                style.clone().red().apply_to(format!("{count} failed"))
            ),
        };
        format!(
            "{:>12} {}{} {}/{total}, {} running{failed}  {}",
            style
                .clone()
                .cyan()
                .bold()
                .apply_to(text::elapsed(self.started, None)),
            style.clone().cyan().apply_to("━".repeat(filled)),
            style.clone().dim().apply_to("─".repeat(BAR_WIDTH - filled)),
            self.done,
            self.active.len(),
            style.dim().apply_to(&self.title),
        )
    }
}

#[cfg(test)]
mod tests {
    use datatask_core::{Engine, Manifest, Outcome, Pipeline, Step, from_fn};

    use super::*;

    #[tokio::test]
    async fn hundreds_of_steps_with_hostile_text_fit_a_few_plain_lines() {
        let task = Manifest::builder("task").build().unwrap();
        let pipeline = Pipeline::builder("p\u{202e}")
            .step(Step::new("load\u{202e}", &task).for_each(0..300))
            .step(Step::new("last", &task).after(["load\u{202e}"]));
        let executor = from_fn(|_, context| async move {
            context.waiting("no room\x1b[2J\nat all");
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            Outcome::exited(1)
        });
        let engine = Engine::builder(executor).start().await.unwrap();
        let run = engine.run(pipeline.build().unwrap()).await.unwrap();
        let mut board = Board::new(&Shape::of(&run.plan().await.unwrap()), "");

        let mut events = run.events();
        let mut frames = String::new();
        while let Some(event) = events.next().await {
            board.apply(&event.unwrap());
            let frame = board.next_frame();
            assert!(frame.len() <= MAX_ROWS + 2);
            frames += &frame.join("|");
        }
        let frames = console::strip_ansi_codes(&frames);
        assert_eq!(text::printable(&frames), frames);
        for expected in [
            r"load\u{202e}[0]",
            "no room",
            "and 291 more",
            "301/301, 0 running, 300 failed",
        ] {
            assert!(frames.contains(expected), "{expected}");
        }
    }
}
