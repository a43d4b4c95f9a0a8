//! `datatask token`.

use clap::{Args, Subcommand};
use datatask_web::{Role, TokenHash};
use serde::Serialize;
use serde_json::json;

use crate::args::values;
use crate::failure::{Exit, Failure, Result};
use crate::ui;

/// Lets a scanner find a token that was committed by mistake.
const PREFIX: &str = "datatask_";

#[derive(Subcommand)]
pub enum Token {
    /// Print a new token, and the user's line for the configuration file. Nothing is stored
    New(New),
}

#[derive(Args)]
pub struct New {
    /// Whose it is: the name that runs, cancels and approvals record
    #[arg(value_parser = values::user_name)]
    name: String,
    /// viewer, operator or admin
    #[arg(long, default_value = "viewer")]
    role: Role,
    /// A group that approvals may ask for (repeatable)
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    group: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Document {
    name: String,
    role: Role,
    groups: Vec<String>,
    token: String,
    token_hash: TokenHash,
}

impl Token {
    pub fn execute(self) -> Result<Exit> {
        let Self::New(New { name, role, group }) = self;
        let token = random_token()?;
        let document = Document {
            name,
            role,
            groups: group,
            token_hash: TokenHash::of(&token),
            token,
        };
        ui::result(&document, || format!("{}\n", document.token));
        // JSON's quotes keep any name text in YAML too.
        ui::note(format_args!(
            "the token is shown only this once. Put this under `users:` in the configuration file, and restart `serve`:\n{}: {{role: {role}, groups: {}, token-hash: \"{}\"}}",
            json!(document.name),
            json!(document.groups),
            document.token_hash
        ));
        Ok(Exit::Success)
    }
}

fn random_token() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| {
        Failure::unavailable(format!("the system gives no random numbers: {error}"))
    })?;
    Ok(PREFIX.to_owned() + &bytes.map(|byte| format!("{byte:02x}")).concat())
}
