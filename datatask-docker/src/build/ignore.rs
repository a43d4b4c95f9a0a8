//! The patterns of `.dockerignore`, which differ from Git's: each is anchored at the context's root.

use regex_lite::{Regex, escape};

#[derive(Debug, Default)]
pub(super) struct Ignore(Vec<Pattern>);

#[derive(Debug)]
struct Pattern {
    is_exception: bool,
    /// What precedes the first wildcard.
    prefix: String,
    /// Matches a path that the pattern names, and any path below one.
    regex: Regex,
}

impl Ignore {
    /// An error names the line at fault.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut patterns = Vec::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            if line.starts_with('#') || line.trim().is_empty() {
                continue;
            }
            let line = line.trim();
            let glob = line.strip_prefix('!').map_or(line, str::trim);
            let pattern = Pattern::new(&clean(glob), line.starts_with('!'));
            patterns.push(pattern.filter(|_| !glob.is_empty()).ok_or_else(|| {
                format!("line {number}, {line:?}, is not a pattern: close each `[`, and follow `!` or `\\` with something")
            })?);
        }
        Ok(Self(patterns))
    }

    /// The last pattern that matches decides.
    pub fn excludes(&self, path: &str) -> bool {
        let last = self.0.iter().rfind(|pattern| pattern.regex.is_match(path));
        last.is_some_and(|pattern| !pattern.is_exception)
    }

    /// Whether an exception could name something in this excluded folder.
    pub fn may_include_below(&self, folder: &str) -> bool {
        let folder = format!("{folder}/");
        let reaches = |p: &Pattern| p.prefix.starts_with(&folder) || folder.starts_with(&p.prefix);
        self.0.iter().any(|p| p.is_exception && reaches(p))
    }
}

impl Pattern {
    fn new(glob: &str, is_exception: bool) -> Option<Self> {
        const WILDCARDS: [char; 4] = ['*', '?', '[', '\\'];
        let literal = |c: char| escape(c.encode_utf8(&mut [0; 4]));
        let mut regex = String::from("(?s)^");
        let mut chars = glob.chars().peekable();
        // As in Docker, `**.py` is any path that ends so.
        if (glob.strip_prefix("**"))
            .is_some_and(|end| !end.starts_with('/') && !end.contains(WILDCARDS))
        {
            regex.push_str(".*");
        }
        while let Some(c) = chars.next() {
            match c {
                '*' if chars.next_if_eq(&'*').is_some() => {
                    chars.next_if_eq(&'/');
                    regex.push_str(if chars.peek().is_some() {
                        "(.*/)?"
                    } else {
                        ".*"
                    });
                }
                '*' => regex.push_str("[^/]*"),
                '?' => regex.push_str("[^/]"),
                '\\' => regex.push_str(&literal(chars.next()?)),
                '[' => {
                    regex.push('[');
                    regex.extend(chars.next_if_eq(&'^'));
                    loop {
                        match chars.next()? {
                            ']' => break regex.push(']'),
                            '-' => regex.push('-'),
                            '\\' => regex.push_str(&literal(chars.next()?)),
                            other => regex.push_str(&literal(other)),
                        }
                    }
                }
                other => regex.push_str(&literal(other)),
            }
        }
        Some(Self {
            is_exception,
            prefix: glob.split(WILDCARDS).next()?.to_owned(),
            regex: Regex::new(&(regex + "(/|$)")).ok()?,
        })
    }
}

/// Drops `.`, `x/..` and needless slashes.
fn clean(glob: &str) -> String {
    let mut parts = Vec::new();
    for part in glob.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => {
                parts.truncate(parts.len() - 1)
            }
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_docker() {
        for (patterns, path, is_excluded) in [
            ("*.md", "a.md", true),
            ("*.md", "docs/a.md", false),
            ("**/*.md", "a.md", true),
            ("**/*.md", "docs/deep/a.md", true),
            ("**.md", "docs/a.md", true),
            ("/target/", "target/debug/x", true),
            ("target", "targets", false),
            ("./a/../b", "b", true),
            (".", "a", false),
            ("a/**/z", "a/z", true),
            ("a/**", "a", false),
            ("temp?", "temp1", true),
            ("[^a-c].txt", "b.txt", false),
            ("[a-c].txt", "b.txt", true),
            (r"\*+(x)", "*+(x)", true),
            ("#a", "#a", false),
            ("*\n!src", "src/main.py", false),
            ("!a\n*", "a", true),
            (
                "*.md\n! README*\nREADME-secret.md",
                "README-secret.md",
                true,
            ),
            ("\u{feff}.env \r\n\r\nother\r\n", ".env", true),
        ] {
            let ignore = Ignore::parse(patterns).unwrap();
            assert_eq!(ignore.excludes(path), is_excluded, "{patterns:?} on {path}");
        }
    }

    #[test]
    fn an_excluded_folder_is_entered_only_if_an_exception_could_reach_it() {
        let ignore = Ignore::parse("*\n!data/keep.csv\n!logs/*/last").unwrap();
        let entered = ["data", "data/raw", "logs/a", "venv"].map(|f| ignore.may_include_below(f));
        assert_eq!(entered, [true, false, true, false]);
    }

    #[test]
    fn a_malformed_pattern_names_its_line() {
        for text in ["a\n[b", "a\n!", "a\nb\\"] {
            assert!(Ignore::parse(text).unwrap_err().starts_with("line 2"));
        }
    }
}
