//! Finds what a Dockerfile asks of BuildKit. The classic builder's own errors seldom say so.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

const FLAGS: [(&str, &[&str]); 3] = [
    ("RUN", &["--mount", "--network", "--security", "--device"]),
    ("COPY", &["--chmod", "--link", "--parents", "--exclude"]),
    (
        "ADD",
        &[
            "--chmod",
            "--link",
            "--exclude",
            "--checksum",
            "--keep-git-dir",
            "--unpack",
        ],
    ),
];
/// BuildKit sets these, and the classic builder leaves them empty.
const PLATFORM_ARGS: [&str; 8] = [
    "BUILDPLATFORM",
    "BUILDOS",
    "BUILDARCH",
    "BUILDVARIANT",
    "TARGETPLATFORM",
    "TARGETOS",
    "TARGETARCH",
    "TARGETVARIANT",
];

/// An instruction that needs BuildKit.
#[derive(Debug, PartialEq)]
pub(super) struct BuildKitUse {
    line: usize,
    feature: Feature,
}

#[derive(Debug, PartialEq)]
enum Feature {
    HereDocument,
    Flag(&'static str, &'static str),
    PlatformArg(&'static str),
}

impl BuildKitUse {
    /// Later daemons run such an instruction without its text, and report a success.
    pub fn is_here_document(&self) -> bool {
        self.feature == Feature::HereDocument
    }
}

impl fmt::Display for BuildKitUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {} of the Dockerfile uses ", self.line)?;
        match self.feature {
            Feature::HereDocument => f.write_str("a here-document")?,
            Feature::Flag(instruction, flag) => write!(f, "`{instruction} {flag}`")?,
            Feature::PlatformArg(name) => write!(f, "the automatic value of `{name}`")?,
        }
        f.write_str(
            ", which needs BuildKit, and DataTask uses Docker's classic builder: rewrite it, or \
             build with `docker build` and name the image in `image-source`",
        )
    }
}

/// `build_args` are those that the caller gives a value.
pub(super) fn buildkit_uses(
    dockerfile: &str,
    build_args: &BTreeMap<String, String>,
) -> Vec<BuildKitUse> {
    let lines = dockerfile.trim_start_matches('\u{feff}').lines();
    let lines: Vec<_> = lines.map(str::trim).zip(1..).collect();
    let last_seen: HashMap<_, _> = lines.iter().copied().collect();
    let mut declared = Vec::new();
    let mut uses = Vec::new();
    for (line, text) in instructions(&lines) {
        let words: Vec<_> = text.split_whitespace().collect();
        let Some((keyword, words)) = words.split_first() else {
            continue;
        };
        let keyword = keyword.to_uppercase();
        let ends_later = |marker| last_seen.get(marker).is_some_and(|&end| end > line);
        let mut features = Vec::new();
        if let Some((instruction, flags)) = FLAGS.iter().find(|(name, _)| *name == keyword) {
            if here_document_markers(&text).any(ends_later) {
                features.push(Feature::HereDocument);
            }
            for word in words.iter().take_while(|word| word.starts_with("--")) {
                let flag = flags.iter().find(|&&flag| flag == name_in(word));
                features.extend(flag.map(|flag| Feature::Flag(instruction, flag)));
            }
        }
        for name in PLATFORM_ARGS {
            let declaration = words.iter().find(|word| name_in(word) == name);
            if keyword == "FROM" && text.contains(name) && !declared.contains(&name) {
                features.push(Feature::PlatformArg(name));
            } else if let ("ARG", Some(word)) = (&*keyword, declaration)
                && !declared.contains(&name)
            {
                declared.push(name);
                if !word.contains('=') && !build_args.contains_key(name) {
                    features.push(Feature::PlatformArg(name));
                }
            }
        }
        uses.extend((features.into_iter()).map(|feature| BuildKitUse { line, feature }));
    }
    uses
}

/// Joins continued lines. Each instruction comes with the number of its first line.
fn instructions(lines: &[(&str, usize)]) -> Vec<(usize, String)> {
    let mut instructions: Vec<(usize, String)> = Vec::new();
    let mut is_continued = false;
    for &(text, number) in lines {
        if text.is_empty() || text.starts_with('#') {
            continue;
        }
        let part = text.trim_end_matches('\\');
        match instructions.last_mut() {
            Some((_, instruction)) if is_continued => instruction.extend([" ", part]),
            _ => instructions.push((number, part.to_owned())),
        }
        is_continued = text.ends_with('\\');
    }
    instructions
}

fn name_in(assignment: &str) -> &str {
    assignment
        .split_once('=')
        .map_or(assignment, |(name, _)| name)
}

/// The `EOF` of each `<<EOF`, `<<-"EOF"` or `<< EOF`.
fn here_document_markers(instruction: &str) -> impl Iterator<Item = &str> {
    let markers = instruction.split("<<").skip(1).filter_map(|rest| {
        let rest = rest.trim_start_matches(['-', ' ', '"', '\'']);
        rest.split([' ', '\t', '"', '\'', '>', '|', ';']).next()
    });
    markers.filter(|marker| !marker.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn uses(dockerfile: &str) -> Vec<(usize, Feature)> {
        let given = BTreeMap::from([("TARGETOS".to_owned(), "linux".to_owned())]);
        let uses = buildkit_uses(dockerfile, &given).into_iter();
        uses.map(|found| (found.line, found.feature)).collect()
    }

    #[test]
    fn each_use_is_found_with_its_line() {
        let dockerfile = "\u{feff}FROM --platform=${BUILDPLATFORM} x\r\n\r\nrun \\\r\n# why\r\n \
            --mount=type=cache,target=/c make\r\nARG A TARGETARCH\nCOPY --chown=1 --link a b\n\
            RUN cat <<-'END' >/a\n\ttext\n\tEND\n";
        let expected = [
            (1, Feature::PlatformArg("BUILDPLATFORM")),
            (3, Feature::Flag("RUN", "--mount")),
            (6, Feature::PlatformArg("TARGETARCH")),
            (7, Feature::Flag("COPY", "--link")),
            (8, Feature::HereDocument),
        ];
        assert_eq!(uses(dockerfile), expected);
    }

    #[test]
    fn what_the_classic_builder_handles_is_not_reported() {
        let dockerfile = "# syntax=docker/dockerfile:1\nARG BUILDPLATFORM=linux/amd64 TARGETOS\n\
            FROM --platform=$BUILDPLATFORM x\nARG BUILDPLATFORM\n# RUN --mount=x\n\n\
            RUN docker run --mount x && echo $((1 << 2)) '<<EOF' <<\nCOPY --from=a --chown=1 a b";
        assert_eq!(uses(dockerfile), []);
    }
}
