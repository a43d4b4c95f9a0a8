//! The token that `serve` asks for, or that is sent to a server.
//! It is never an argument, where any user of the machine could read it.

use std::env::{self, VarError};
use std::path::Path;

use crate::failure::{Failure, Result};

const VARIABLE: &str = "DATATASK_TOKEN";

pub const HOW_TO_GIVE: &str = "give --token-file, or set DATATASK_TOKEN";

pub fn read(file: Option<&Path>) -> Result<Option<String>> {
    let (text, source) = match (file, env::var(VARIABLE)) {
        (Some(file), _) => {
            // The path is not shown either, in case it is the token itself.
            let text = std::fs::read_to_string(file);
            let text = text.map_err(|error| {
                Failure::invalid(format!("cannot read the file of --token-file: {error}"))
            })?;
            (text, "--token-file")
        }
        (None, Ok(text)) => (text, VARIABLE),
        (None, Err(VarError::NotPresent)) => return Ok(None),
        (None, Err(VarError::NotUnicode(_))) => (String::new(), VARIABLE),
    };
    one_word(&text, source).map(Some)
}

/// The secret in `text`, which came from `source`.
pub fn one_word(text: &str, source: &str) -> Result<String> {
    let token = text.trim_start_matches('\u{feff}').trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Failure::invalid(format!(
            "{source} must hold one word of printable ASCII, such as `openssl rand -hex 24` prints"
        )));
    }
    Ok(token.to_owned())
}
