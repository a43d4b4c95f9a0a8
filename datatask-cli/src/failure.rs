//! How a command ends: its exit status, and the error that it reports.

use std::fmt::Display;
use std::process::ExitCode;

use datatask_core::catalog::CatalogError;
use datatask_core::definition::Problem;
use datatask_core::service::ServiceError;
use datatask_core::store::{StoreError, StoreErrorKind};
use datatask_core::{Error, ExecutorError, Invalid, RunState};
use datatask_docker::BuildError;
use serde::Serialize;
use serde_json::json;

use crate::ui;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// The exit statuses. In JSON, the value of `error`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exit {
    Success = 0,
    Failed = 1,
    Invalid = 2,
    Unavailable = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

impl From<RunState> for Exit {
    fn from(state: RunState) -> Self {
        match state {
            RunState::Succeeded => Self::Success,
            _ => Self::Failed,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Failure {
    #[serde(rename = "error")]
    kind: Exit,
    message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    problems: Vec<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    #[serde(skip)]
    is_not_found: bool,
}

/// One of several things that are wrong.
#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Cause {
    InDefinition(Problem),
    Other {
        #[serde(skip)]
        text: String,
        #[serde(flatten)]
        document: serde_json::Value,
    },
}

impl Failure {
    fn new(kind: Exit, message: impl Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            problems: Vec::new(),
            hint: None,
            is_not_found: false,
        }
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(Exit::Failed, message)
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(Exit::Invalid, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self {
            is_not_found: true,
            ..Self::invalid(message)
        }
    }

    /// Invalid input, from the text and the JSON of each of its problems.
    pub fn with_problems(problems: impl Iterator<Item = (String, serde_json::Value)>) -> Self {
        let mut lines = Vec::new();
        let mut causes = Vec::new();
        for (text, document) in problems {
            lines.push(text.clone());
            causes.push(Cause::Other { text, document });
        }
        Self {
            problems: causes,
            ..Self::invalid(lines.join("\n"))
        }
    }

    pub fn unavailable(message: impl Display) -> Self {
        Self::new(Exit::Unavailable, message)
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// The problems in definitions that are shown in place of its message.
    pub fn because(mut self, problems: Vec<Problem>) -> Self {
        self.problems = problems.into_iter().map(Cause::InDefinition).collect();
        self
    }

    pub fn is_not_found(&self) -> bool {
        self.is_not_found
    }

    pub fn is_unavailable(&self) -> bool {
        self.kind == Exit::Unavailable
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn to_json(&self) -> serde_json::Value {
        json!(self)
    }

    /// Writes it to standard error, and with `--json` as the command's document too.
    pub fn report(self) -> Exit {
        if self.problems.is_empty() {
            ui::error(&self.message);
        }
        for cause in &self.problems {
            match cause {
                Cause::InDefinition(problem) => {
                    ui::error(problem);
                    ui::source::show(problem);
                }
                Cause::Other { text, .. } => ui::error(text),
            }
        }
        if let Some(hint) = &self.hint {
            ui::hint(hint);
        }
        if ui::is_json() && !ui::screen::has_written_output() {
            ui::json(&self.to_json());
        }
        self.kind
    }
}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Self {
        Self::invalid(&invalid).because(invalid.problems().to_vec())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(invalid) => invalid.into(),
            Error::Store(error) => error.into(),
            Error::NotFound(_) => Self::not_found(error),
            Error::Conflict(_) => Self::invalid(error),
            Error::ShutDown => Self::failed("interrupted before the run had ended")
                .hint("`datatask resume` finishes a run that has lost its engine"),
            _ => Self::unavailable(error),
        }
    }
}

impl From<CatalogError> for Failure {
    fn from(error: CatalogError) -> Self {
        Error::from(error).into()
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        match error.kind() {
            StoreErrorKind::Misconfigured => Self::invalid(error),
            _ => Self::unavailable(error),
        }
    }
}

impl From<ExecutorError> for Failure {
    fn from(error: ExecutorError) -> Self {
        Self::unavailable(error)
    }
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::Unsupported(_) | ServiceError::NotDeployed(_) => Self::invalid(error),
            ServiceError::Backend(error) => error.into(),
            _ => Self::failed(error),
        }
    }
}

impl From<BuildError> for Failure {
    fn from(error: BuildError) -> Self {
        use BuildError::{Backend, Destination, NoCode, Unreadable};
        match error {
            NoCode(_) | Destination(_) | Unreadable { .. } => Self::invalid(error),
            Backend(error) => error.into(),
            _ => Self::failed(error),
        }
    }
}
