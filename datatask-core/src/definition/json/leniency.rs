//! Keeps valid the files that release 0.1.0 accepted with unknown keys allowed.
//!
//! Such a file may use a key that has since got a meaning, in a way that does not fit it. The file
//! is then read again without that key, and what was wrong becomes a warning.

use std::collections::HashSet;

use super::Reader;
use crate::definition::Problem;
use crate::definition::problem::{Problems, ancestors};

/// Which of the keys that release 0.1.0 did not know are passed over.
#[derive(Default)]
pub(in crate::definition) enum IgnoredKeys {
    #[default]
    None,
    /// Those with one of these paths.
    At(HashSet<String>),
    /// The file is read as that release read it.
    All,
}

impl IgnoredKeys {
    /// What to try in turn for a file that has `problems`.
    pub(super) fn fallbacks(problems: &[Problem]) -> [Self; 2] {
        let paths = problems
            .iter()
            .flat_map(|problem| ancestors(problem.path()));
        [Self::At(paths.map(str::to_owned).collect()), Self::All]
    }
}

/// The warnings for a file whose `problems` went away when `reader` passed over some keys.
pub(super) fn warnings(problems: Problems, reader: Reader) -> Problems {
    let paths = problems
        .list
        .iter()
        .flat_map(|problem| ancestors(problem.path()));
    let explained: HashSet<&str> = paths.collect();
    let mut warnings = reader.warnings;
    for problem in &problems.list {
        let message = format!("{} (until then the key is ignored)", problem.message());
        warnings.list.push(Problem::new(problem.path(), message));
    }
    let ignored = reader.ignored.list.into_iter();
    warnings
        .list
        .extend(ignored.filter(|key| !explained.contains(key.path())));
    warnings.left_out += problems.left_out + reader.ignored.left_out;
    warnings
}
