//! What is wrong with a definition, where, and how to mend it.

use std::collections::HashSet;
use std::convert::Infallible;
use std::fmt;

use serde::{Deserialize, Serialize};

/// More than anyone reads, and few enough that a huge broken file is refused quickly.
const MAX_PROBLEMS: usize = 1000;

/// Each suggestion scans all candidates, so only the first problems of a definition get one.
const MAX_SUGGESTIONS: usize = 20;

/// One thing that is wrong with a definition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<usize>,
    path: String,
    message: String,
}

impl Problem {
    pub(crate) fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            file: None,
            line: None,
            column: None,
            path: path.into(),
            message: message.into(),
        }
    }

    /// One with the file's syntax, which has no key path.
    pub(super) fn at(place: (usize, usize), message: impl Into<String>) -> Self {
        let mut problem = Self::new("", message);
        problem.set_place(place);
        problem
    }

    pub(super) fn set_path(&mut self, path: String) {
        self.path = path;
    }

    pub(crate) fn in_file(mut self, file: impl Into<String>) -> Self {
        self.file = Some(file.into());
        self
    }

    pub(super) fn set_place(&mut self, (line, column): (usize, usize)) {
        self.line = Some(line);
        self.column = Some(column);
    }

    /// The file, when the definition came from one.
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    /// The line, from 1, when the problem was found in a file's text.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// The column, in characters from 1, when the problem was found in a file's text.
    pub fn column(&self) -> Option<usize> {
        self.column
    }

    /// The key path, such as `tasks[2].dependance[0]`. Empty for the definition as a whole.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// What is wrong, and the fix.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line.zip(self.column)) {
            (Some(file), Some((line, column))) => write!(f, "{file}:{line}:{column}: ")?,
            (Some(file), None) => write!(f, "{file}: ")?,
            (None, Some((line, column))) => write!(f, "line {line}, column {column}: ")?,
            (None, None) => {}
        }
        if !self.path.is_empty() {
            write!(f, "{}: ", printable(&self.path))?;
        }
        f.write_str(&self.message)
    }
}

/// Why a definition was refused: every [`Problem`] that was found. It displays one a line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Invalid {
    problems: Vec<Problem>,
}

impl Invalid {
    pub(crate) fn new(problems: Vec<Problem>) -> Self {
        Self { problems }
    }

    pub(crate) fn unless_empty(problems: Vec<Problem>) -> Result<(), Self> {
        if problems.is_empty() {
            return Ok(());
        }
        Err(Self::new(problems))
    }

    /// For a lone value, which has no key path.
    pub(crate) fn because(message: impl Into<String>) -> Self {
        Self::new(vec![Problem::new("", message)])
    }

    pub(super) fn without_lines(mut self) -> Self {
        for problem in &mut self.problems {
            (problem.line, problem.column) = (None, None);
        }
        self
    }

    /// The problems; those of a file come in the order of its lines.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, problem) in self.problems.iter().enumerate() {
            let separator = if index == 0 { "" } else { "\n" };
            write!(f, "{separator}{problem}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Invalid {}

impl From<Infallible> for Invalid {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}

/// A key path that lives on the stack, and becomes text only if there is a problem.
#[derive(Clone, Copy)]
pub(super) enum At<'a> {
    Root,
    Key(&'a At<'a>, &'a str),
    Index(&'a At<'a>, usize),
}

impl At<'_> {
    pub fn key<'a>(&'a self, key: &'a str) -> At<'a> {
        At::Key(self, key)
    }

    pub fn index(&self, index: usize) -> At<'_> {
        At::Index(self, index)
    }
}

impl fmt::Display for At<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            At::Root => Ok(()),
            // A key is the user's text, of any length.
            At::Key(At::Root, key) => write!(f, "{key:.200}"),
            At::Key(parent, key) => write!(f, "{parent}.{key:.200}"),
            At::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

/// A key path, then each of those above it but the root.
pub(super) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    let above = path.rmatch_indices(['.', '[']).map(|(end, _)| &path[..end]);
    std::iter::once(path)
        .chain(above)
        .filter(|path| !path.is_empty())
}

/// Collects problems, up to a limit.
#[derive(Clone, Debug, Default)]
pub(super) struct Problems {
    pub list: Vec<Problem>,
    pub left_out: usize,
}

impl Problems {
    pub fn add(&mut self, at: &At<'_>, message: impl fmt::Display) {
        if self.is_full() {
            self.left_out += 1;
        } else {
            self.list
                .push(Problem::new(at.to_string(), message.to_string()));
        }
    }

    /// Adds the rules that a value broke, where the problems from `first` on came from reading it.
    /// What could not be read was left blank, so whatever a rule says of that is noise.
    pub fn append_rules(&mut self, first: usize, mut rules: Self) {
        if self.left_out > 0 {
            return;
        }
        let unread: HashSet<&str> = self.list[first..].iter().map(Problem::path).collect();
        rules
            .list
            .retain(|problem| !ancestors(problem.path()).any(|path| unread.contains(path)));
        self.list.append(&mut rules.list);
        self.left_out = rules.left_out + self.list.len().saturating_sub(MAX_PROBLEMS);
        self.list.truncate(MAX_PROBLEMS);
    }

    pub fn is_full(&self) -> bool {
        self.list.len() >= MAX_PROBLEMS
    }

    /// The value of a builder's top-level key, or its problem noted for later.
    pub fn accept<T>(&mut self, key: &str, value: Result<T, impl Into<Invalid>>) -> Option<T> {
        value
            .map_err(|error| self.add(&At::Root.key(key), error.into()))
            .ok()
    }

    /// "did you mean …?" if a candidate is close to `word`, else `otherwise`.
    pub fn suggest<'a>(
        &self,
        word: &str,
        candidates: impl IntoIterator<Item = &'a str>,
        otherwise: &str,
    ) -> String {
        let affordable = self.list.len() < MAX_SUGGESTIONS;
        match affordable.then(|| closest(word, candidates)).flatten() {
            Some(candidate) => format!("did you mean {}?", quoted(candidate)),
            None => otherwise.to_owned(),
        }
    }

    pub fn into_list(mut self) -> Vec<Problem> {
        if self.left_out > 0 {
            let message = "there are more problems; mend these first";
            self.list.push(Problem::new("", message));
        }
        self.list
    }

    /// `value`, if there is one and nothing was wrong.
    pub fn finish<T>(self, value: Option<T>) -> Result<T, Invalid> {
        match value {
            Some(value) if self.list.is_empty() => Ok(value),
            _ => Err(Invalid::new(self.into_list())),
        }
    }
}

/// The candidate that `word` is most likely a slip for, if any is close.
pub(crate) fn closest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    if word.len() > 200 {
        return None;
    }
    let word = fold(word);
    let tolerance = word.len().div_ceil(4).clamp(1, 3);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len() <= 2 * word.len() + tolerance)
        .map(|candidate| (strsim::osa_distance(&word, &fold(candidate)), candidate))
        .filter(|&(distance, _)| distance <= tolerance && distance < word.len())
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// Makes `cpuLimit`, `cpu_limit` and `cpu-limit` alike.
pub(super) fn fold(word: &str) -> String {
    word.to_lowercase().replace(['-', '_', ' '], "")
}

/// A user's text as a message shows it: in backquotes, short, and on one line.
pub(crate) fn quoted(text: &str) -> String {
    format!("`{}`", printable(text))
}

fn printable(text: &str) -> String {
    const SHOWN: usize = 120;
    let mut shown = String::new();
    let mut characters = text.chars();
    for character in characters.by_ref().take(SHOWN) {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown.extend(characters.next().map(|_| '…'));
    shown
}
