//! What a build tells its caller.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::{fmt, io};

use datatask_core::ExecutorError;
use serde::Serialize;

/// How much of a failing instruction's output is kept.
const KEPT_LINES: usize = 100;
const LONGEST_LINE: usize = 16 << 10;

/// News of a build under way. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BuildProgress {
    /// An instruction begins, such as `Step 2/5 : RUN make`.
    Step(String),
    /// A line from the instruction, or from Docker about a pull or the push.
    Output(String),
    /// A layer is on its way to or from a registry. These are frequent: show only the latest.
    Transfer {
        /// The bytes moved so far.
        done: u64,
        /// The layer's size, if known.
        total: Option<u64>,
    },
}

impl fmt::Display for BuildProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Step(text) | Self::Output(text) => f.write_str(text),
            Self::Transfer { done, total: None } => write!(f, "{done} bytes"),
            Self::Transfer {
                done,
                total: Some(total),
            } => write!(f, "{done} of {total} bytes"),
        }
    }
}

/// A finished build.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Built {
    /// The tag: `image-destination`, with its values filled in.
    pub image: String,
    /// The image's id on the daemon.
    pub id: String,
    /// Whether it was pushed.
    pub pushed: bool,
}

/// Why an image was not built and pushed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// The task has no Dockerfile at this path.
    #[error("there is nothing to build: {} does not exist", .0.display())]
    NoCode(PathBuf),
    /// `image-destination` is absent, or is not a tag.
    #[error("image-destination: {0}")]
    Destination(String),
    /// A file of `code/` cannot be read, or `.dockerignore` is malformed.
    #[error("cannot read {}: {source}", path.display())]
    #[non_exhaustive]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: io::Error,
    },
    /// The Dockerfile is malformed, or one of its instructions failed.
    #[error(
        "the build failed{}: {message}{}",
        instruction.iter().map(|step| format!(" at {step}")).collect::<String>(),
        output.iter().map(|line| format!("\n  {line}")).collect::<String>()
    )]
    #[non_exhaustive]
    Failed {
        /// The instruction, such as `Step 2/5 : RUN make`, unless none had begun.
        instruction: Option<String>,
        /// Docker's words.
        message: String,
        /// The last 100 lines that the instruction wrote.
        output: Vec<String>,
    },
    /// The image was built and tagged, but the registry did not take it.
    #[error("cannot push {image}: {message}")]
    #[non_exhaustive]
    Push {
        /// The tag.
        image: String,
        /// The registry's words.
        message: String,
    },
    /// The daemon could not be reached.
    #[error(transparent)]
    Backend(#[from] ExecutorError),
}

/// Cuts the builder's text into lines, remembering those of the current instruction.
#[derive(Default)]
pub(super) struct Transcript {
    unfinished: String,
    steps: u32,
    instruction: Option<String>,
    output: VecDeque<String>,
}

impl Transcript {
    pub fn push(&mut self, text: &str, report: &mut impl FnMut(BuildProgress)) {
        // The instruction's last line may have no newline.
        if is_bookkeeping(text) {
            self.end_line(report);
        }
        // The builder wraps each piece of standard error in red.
        let inner = text
            .strip_prefix("\x1b[91m")
            .and_then(|t| t.strip_suffix("\x1b[0m"));
        for piece in inner.unwrap_or(text).split_inclusive('\n') {
            self.unfinished.push_str(piece);
            if piece.ends_with('\n') || self.unfinished.len() >= LONGEST_LINE {
                self.end_line(report);
            }
        }
    }

    pub fn end_line(&mut self, report: &mut impl FnMut(BuildProgress)) {
        let text = std::mem::take(&mut self.unfinished);
        if text.is_empty() {
            return;
        }
        let line = text.trim_end_matches(['\r', '\n']).to_owned();
        if line.starts_with(&format!("Step {}/", self.steps + 1)) && line.contains(" : ") {
            self.steps += 1;
            self.instruction = Some(line.clone());
            self.output.clear();
            return report(BuildProgress::Step(line));
        }
        if !is_bookkeeping(&line) {
            if self.output.len() == KEPT_LINES {
                self.output.pop_front();
            }
            self.output.push_back(line.clone());
        }
        report(BuildProgress::Output(line));
    }

    pub fn into_failure(self, message: &str) -> BuildError {
        BuildError::Failed {
            instruction: self.instruction,
            message: message.to_owned(),
            output: self.output.into(),
        }
    }
}

fn is_bookkeeping(text: &str) -> bool {
    text.starts_with(" ---> ") || text.starts_with("Removing intermediate container ")
}
