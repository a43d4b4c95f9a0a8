//! Commands with `--server`, from a folder with no files and no store.

mod backfills;
mod outages;
mod parity;
mod people;
mod relay;

use crate::support::Project;

pub fn client(url: &str) -> Project {
    Project::new().env("DATATASK_SERVER", url)
}

/// Makes a user's token. With it comes the entry for `users`, as the command prints it.
pub fn new_user(words: &str) -> (String, String) {
    let output = Project::new().ok(&format!("token new {words}"));
    let entry = output.err.lines().last().unwrap().trim();
    (output.out.trim().to_owned(), format!("  {entry}\n"))
}
