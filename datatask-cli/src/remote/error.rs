//! Why a request failed, and whether to make it again.

use std::error::Error;

use datatask_core::definition::Problem;
use reqwest::{Response, StatusCode};
use serde::Deserialize;

use crate::args::token;
use crate::failure::Failure;

const CHECK_THE_ADDRESS: &str =
    "--server takes the address of the dashboard, with its prefix if it has one";

const NO_REDIRECTS: &str = "redirects are not followed: give the final address, and have any sign-on proxy let tokens through to /api";

pub struct RequestError {
    failure: Failure,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    NotSent,
    /// The server may have acted on it.
    Interrupted,
    Final,
}

/// An error as the API writes it.
#[derive(Deserialize)]
pub struct Refusal {
    error: String,
    message: String,
    #[serde(default)]
    problems: Vec<Problem>,
}

impl RequestError {
    pub fn unreachable(server: &str, error: reqwest::Error) -> Self {
        let cause = root_cause(&error);
        Self {
            failure: Failure::unavailable(format!("cannot reach {server}: {cause}")),
            kind: if error.is_connect() {
                Kind::NotSent
            } else {
                Kind::Interrupted
            },
        }
    }

    pub fn foreign(server: &str, error: serde_json::Error) -> Self {
        let message = format!("the answer of {server} cannot be read: {error}");
        Self {
            failure: Failure::unavailable(message).hint(CHECK_THE_ADDRESS),
            kind: Kind::Final,
        }
    }

    pub async fn refused(server: &str, response: Response) -> Self {
        let status = response.status();
        if let Ok(refusal) = response.json::<Refusal>().await {
            return refusal.into_error(status);
        }
        // It is a proxy's answer, or another program's.
        let failure = Failure::unavailable(format!("{server} answered {status}"));
        let (failure, kind) = match status.as_u16() {
            408 | 429 => (failure, Kind::NotSent),
            502..=504 => (failure, Kind::Interrupted),
            300..=399 => (failure.hint(NO_REDIRECTS), Kind::Final),
            _ => (failure.hint(CHECK_THE_ADDRESS), Kind::Final),
        };
        Self { failure, kind }
    }

    /// Whether the server may have acted on the request.
    pub fn was_sent(&self) -> bool {
        self.kind == Kind::Interrupted
    }

    pub fn is_transient(&self) -> bool {
        self.kind != Kind::Final
    }

    pub fn final_if_sent(self) -> Self {
        if !self.was_sent() {
            return self;
        }
        Self {
            failure: self
                .failure
                .hint("the change may have been made; look before you repeat it"),
            kind: Kind::Final,
        }
    }

    pub fn message(&self) -> &str {
        self.failure.message()
    }
}

impl Refusal {
    pub fn into_error(self, status: StatusCode) -> RequestError {
        let cause = self.error.as_str();
        let failure = match cause {
            "not-found" => Failure::not_found(self.message),
            "unauthorized" => {
                Failure::invalid("the server wants a token, and got none that it knows")
                    .hint(token::HOW_TO_GIVE)
            }
            _ if status.is_client_error() => Failure::invalid(self.message).because(self.problems),
            _ => Failure::unavailable(self.message),
        };
        let kind = match cause {
            "store-unavailable" | "shut-down" | "busy" => Kind::Interrupted,
            _ => Kind::Final,
        };
        RequestError { failure, kind }
    }
}

impl From<RequestError> for Failure {
    fn from(error: RequestError) -> Self {
        error.failure
    }
}

/// reqwest's own message says only that a request failed.
pub fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
