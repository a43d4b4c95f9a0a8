//! Turns a run's events and log lines into lines of progress.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use chrono::{DateTime, Utc};
use console::Color;
use datatask_core::{AttemptId, Event, EventKind, LogLine, Reason, StepState};

use super::board::Board;
use super::children::is_among;
use super::report::cause;
use crate::host::command_line;
use crate::session::{Run, Shape};
use crate::ui::lines::{LineWriter, attempt_label};
use crate::ui::screen::Footer;
use crate::ui::{self, text};

const SHORT_ID: usize = 6;

/// On a terminal, the steps that never ran are named up to this many; the run's tally has them all.
const IDLE_STEPS_NAMED: usize = 10;

pub struct Printer {
    out: LineWriter,
    /// Put before a step's name, when other runs are shown too.
    tag: String,
    is_resumed: bool,
    /// On a terminal, what is under way is shown here instead of being printed.
    live: Option<(Footer, Board)>,
    /// When each running attempt was launched or, once it has, started.
    since: HashMap<String, DateTime<Utc>>,
    /// How the last attempt of a step went, until the step's own end comes.
    endings: HashMap<String, String>,
    idle_steps: usize,
    approvals: HashSet<String>,
}

impl Printer {
    pub fn new(run: &Run, shape: &Shape, among_others: bool, is_resumed: bool) -> Self {
        let tag = if among_others {
            format!("{:.SHORT_ID$}/", run.id())
        } else {
            String::new()
        };
        let live = Footer::new().map(|footer| (footer, Board::new(shape, &tag)));
        let approvals = shape.steps.iter().filter(|step| step.approval.is_some());
        Self {
            out: LineWriter::new(ui::progress_stream()),
            tag,
            is_resumed,
            live,
            since: HashMap::new(),
            endings: HashMap::new(),
            idle_steps: 0,
            approvals: approvals.map(|step| step.name.clone()).collect(),
        }
    }

    /// Labels the log lines that follow.
    pub fn set_source(&mut self, attempt: &AttemptId) {
        self.out
            .label(&format!("{}{}", self.tag, attempt_label(attempt)));
    }

    pub fn log(&mut self, line: &LogLine) {
        self.out.log(line);
    }

    pub fn draw(&mut self) {
        self.out.flush();
        if let Some((footer, board)) = &mut self.live {
            footer.show(board.next_frame());
        }
    }

    pub fn events(&mut self, events: impl Iterator<Item = Event>) {
        for event in events {
            self.event(&event);
        }
    }

    fn event(&mut self, event: &Event) {
        if let Some((_, board)) = &mut self.live {
            board.apply(event);
        }
        let now = event.time();
        let is_plain = self.live.is_none();
        match event.kind() {
            EventKind::RunCreated { target, .. } => {
                let verb = if self.is_resumed {
                    "Resuming"
                } else {
                    "Starting"
                };
                let rest = format_args!("{target} (run {})", event.run());
                self.out.text(ui::action_line(Color::Cyan, verb, rest));
            }
            EventKind::RunStopping { message, .. } => {
                self.print(Color::Yellow, "Stopping", format_args!("because {message}"))
            }
            EventKind::Warning { message, .. } => {
                self.out.flush();
                ui::warning(message);
            }
            EventKind::AttemptLaunched { step, attempt, .. } => {
                self.since.insert(step.clone(), now);
                match attempt {
                    _ if !is_plain => {}
                    1 => self.print(Color::Cyan, "Running", step),
                    _ => self.print(
                        Color::Cyan,
                        "Running",
                        format_args!("{step}, attempt {attempt}"),
                    ),
                }
            }
            EventKind::AttemptStarted { step, .. } => {
                self.since.insert(step.clone(), now);
            }
            EventKind::AttemptWaiting { step, message, .. } if is_among(&self.approvals, step) => {
                self.print(Color::Yellow, "Waiting", format_args!("{step}: {message}"));
                self.out.flush();
                let approve = command_line(&["approve", event.run().as_str(), step]);
                ui::hint(format_args!("to approve it: {}", text::printable(&approve)));
            }
            EventKind::AttemptWaiting { step, message, .. } if is_plain => {
                self.print(Color::Yellow, "Waiting", format_args!("{step}: {message}"));
            }
            EventKind::AttemptFinished {
                step,
                reason,
                message,
                retry_at,
                ..
            } => {
                let since = self.since.remove(step);
                let took = since.map(|since| format!(" in {}", text::elapsed(since, Some(now))));
                let reason = reason.filter(|reason| *reason != Reason::Cancelled);
                let cause = reason.map(|reason| format!(": {}", cause(reason, message.as_deref())));
                match retry_at {
                    Some(time) => {
                        let delay = text::elapsed(now, Some(*time));
                        let cause = cause.unwrap_or_default();
                        self.print(
                            Color::Yellow,
                            "Retrying",
                            format_args!("{step} in {delay}{cause}"),
                        );
                    }
                    None => {
                        let ending = took.unwrap_or_default() + &cause.unwrap_or_default();
                        self.endings.insert(step.clone(), ending);
                    }
                }
            }
            EventKind::StepFinished {
                step, state, kept, ..
            } => self.step_finished(step, *state, *kept),
            _ => {}
        }
    }

    fn step_finished(&mut self, step: &str, state: StepState, kept: bool) {
        let ending = self.endings.remove(step);
        let word = if kept { "kept" } else { state.as_str() };
        if ending.is_none() && self.live.is_some() && !matches!(word, "succeeded" | "failed") {
            self.idle_steps += 1;
            if self.idle_steps > IDLE_STEPS_NAMED {
                return;
            }
        }
        let rest = format_args!("{step}{}", ending.unwrap_or_default());
        self.print(text::state_color(word), &text::capitalised(word), rest);
    }

    fn print(&mut self, color: Color, verb: &str, rest: impl Display) {
        self.out.text(ui::action_line(
            color,
            verb,
            format_args!("{}{rest}", self.tag),
        ));
    }
}
