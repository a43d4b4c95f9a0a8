//! Turns a run's events and log lines into lines of progress.

use std::collections::HashMap;
use std::fmt::Display;

use chrono::{DateTime, Utc};
use console::Color;
use datatask_core::{AttemptId, Error, Event, EventKind, LogLine, Reason, RunHandle, StepState};

use super::board::Board;
use super::report::cause;
use crate::ui::lines::{LineWriter, attempt_label};
use crate::ui::screen::Footer;
use crate::ui::{self, text};

const SHORT_ID: usize = 6;

/// On a terminal, the steps that never ran are named up to this many; the run's tally has them all.
const IDLE_STEPS_NAMED: usize = 10;

pub struct Narrator {
    out: LineWriter,
    /// Put before a step's name, when other runs are shown too.
    tag: String,
    is_resumed: bool,
    /// On a terminal, what is under way is shown here instead of being told.
    live: Option<(Footer, Board)>,
    /// When each running attempt was launched or, once it has, started.
    since: HashMap<String, DateTime<Utc>>,
    /// How the last attempt of a step went, until the step's own end comes.
    endings: HashMap<String, String>,
    idle_steps: usize,
}

impl Narrator {
    pub async fn new(run: &RunHandle, among_others: bool, is_resumed: bool) -> Result<Self, Error> {
        let tag = match among_others {
            true => format!("{:.SHORT_ID$}/", run.id()),
            false => String::new(),
        };
        let live = match Footer::new() {
            Some(footer) => Some((footer, Board::new(&run.plan().await?, &tag))),
            None => None,
        };
        Ok(Self {
            out: LineWriter::new(ui::progress_stream()),
            tag,
            is_resumed,
            live,
            since: HashMap::new(),
            endings: HashMap::new(),
            idle_steps: 0,
        })
    }

    /// Says whose lines follow.
    pub fn turn_to(&mut self, attempt: &AttemptId) {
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

    pub fn tell(&mut self, event: &Event) {
        if let Some((_, board)) = &mut self.live {
            board.apply(event);
        }
        let (now, is_plain) = (event.time(), self.live.is_none());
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
                self.say(Color::Yellow, "Stopping", format_args!("because {message}"))
            }
            EventKind::Warning { message, .. } => {
                self.out.flush();
                ui::warning(message);
            }
            EventKind::AttemptLaunched { step, attempt, .. } => {
                self.since.insert(step.clone(), now);
                match attempt {
                    _ if !is_plain => {}
                    1 => self.say(Color::Cyan, "Running", step),
                    _ => self.say(
                        Color::Cyan,
                        "Running",
                        format_args!("{step}, attempt {attempt}"),
                    ),
                }
            }
            EventKind::AttemptStarted { step, .. } => drop(self.since.insert(step.clone(), now)),
            EventKind::AttemptWaiting { step, message, .. } if is_plain => {
                self.say(Color::Yellow, "Waiting", format_args!("{step}: {message}"));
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
                        let (delay, cause) =
                            (text::elapsed(now, Some(*time)), cause.unwrap_or_default());
                        self.say(
                            Color::Yellow,
                            "Retrying",
                            format_args!("{step} in {delay}{cause}"),
                        );
                    }
                    None => drop(
                        self.endings
                            .insert(step.clone(), took.into_iter().chain(cause).collect()),
                    ),
                }
            }
            EventKind::StepFinished {
                step, state, kept, ..
            } => self.tell_end(step, *state, *kept),
            _ => {}
        }
    }

    fn tell_end(&mut self, step: &str, state: StepState, kept: bool) {
        let ending = self.endings.remove(step);
        let word = if kept { "kept" } else { state.as_str() };
        if ending.is_none() && self.live.is_some() && !matches!(word, "succeeded" | "failed") {
            self.idle_steps += 1;
            if self.idle_steps > IDLE_STEPS_NAMED {
                return;
            }
        }
        let rest = format_args!("{step}{}", ending.unwrap_or_default());
        self.say(text::state_color(word), &text::capitalised(word), rest);
    }

    fn say(&mut self, color: Color, verb: &str, rest: impl Display) {
        self.out.text(ui::action_line(
            color,
            verb,
            format_args!("{}{rest}", self.tag),
        ));
    }
}
