//! Turns what a function returns into outputs.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::executor::Failure;
use crate::{Outcome, Reason};

#[diagnostic::on_unimplemented(
    message = "a function cannot return `{Self}`",
    note = "return nothing, or `Result<T, Failure>` where `T` is `()` or a struct that derives `Serialize`"
)]
pub trait Return: 'static {
    fn outcome(self) -> Outcome;
}

impl Return for () {
    fn outcome(self) -> Outcome {
        Outcome::success()
    }
}

impl<T: Serialize + 'static, E: Into<Failure> + 'static> Return for Result<T, E> {
    fn outcome(self) -> Outcome {
        let value = match self {
            Ok(value) => value,
            Err(error) => return error.into().outcome(),
        };
        let mut outcome = serde_json::to_string(&value)
            .map_err(|error| format!("cannot serialise what the function returned: {error}"))
            .and_then(|json| with_outputs(&json))
            .unwrap_or_else(|message| Outcome::failed(Reason::BadOutput, message));
        // The function has done its work, which a retry would do again.
        outcome.is_permanent = !outcome.is_success();
        outcome
    }
}

fn with_outputs(json: &str) -> Result<Outcome, String> {
    let fields: Option<BTreeMap<String, &RawValue>> = serde_json::from_str(json).map_err(
        |_| "the function returned a value with no name; return a struct, whose fields name the outputs",
    )?;
    let mut outcome = Outcome::success();
    for (key, value) in fields.unwrap_or_default() {
        let text = match serde_json::from_str::<Option<String>>(value.get()) {
            Ok(text) => text.unwrap_or_default(),
            Err(_) => value.get().to_owned(),
        };
        outcome = outcome.with_output(key, text);
        if !outcome.is_success() {
            break;
        }
    }
    Ok(outcome)
}
