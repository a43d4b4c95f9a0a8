use super::{assert_printable, fuzz, mutated};
use crate::Definition;
use crate::definition::{ParseOptions, yaml};

const FILES: [&str; 2] = [
    include_str!("../../tests/suite/definition/pipeline.yaml"),
    "name: m\nx-a: &a {pool: p, x-b: &b [1, 'two', \"3\\n\"]}\n<<: [*a, {args: *b}]\nscript: >-\n  ls\n  -l\n? retries\n: !!str 1\n",
];

const TOKENS: [&str; 32] = [
    "\"", "'", "\\", ",", ": ", "{", "}", "[", "]", " ", "\t", "- ", "? ", "#", "|", ">", "&a ",
    "*a ", "*shell", "<<: ", "<<: *a\n", "\n---\n", "\n...\n", "!", "!!str ", "%", "~", "0",
    "1e999", "\n  ", "${{", "\\ud800",
];

#[test]
fn yaml_reads_back_through_json_or_is_refused_with_a_place() {
    fuzz(2000, |rng| {
        let text = mutated(rng, &FILES, &TOKENS);
        let shown = String::from_utf8_lossy(&text);
        if let Ok(Ok((json, _))) = str::from_utf8(&text).map(yaml::to_json) {
            let parsed = serde_json::from_str::<serde::de::IgnoredAny>(&json);
            assert!(parsed.is_ok(), "{json} from {shown}");
        }
        let options = ParseOptions::new().yaml().allow_unknown_keys(rng.bool());
        match options.definition(&text) {
            Ok(parsed) => {
                let json = parsed.value().to_json();
                assert_eq!(
                    Definition::from_json(&json).as_ref(),
                    Ok(parsed.value()),
                    "{shown}"
                );
                true
            }
            Err(invalid) => {
                assert!(!invalid.problems().is_empty());
                // The parser ends a last line that has no line break.
                let last_line = shown.matches(['\n', '\r']).count() + 2;
                for problem in invalid.problems() {
                    assert_printable(&problem.to_string());
                    let is_in_file = problem
                        .line()
                        .is_some_and(|line| (1..=last_line).contains(&line));
                    assert!(
                        is_in_file && problem.column().is_some(),
                        "{problem} in {shown}"
                    );
                }
                false
            }
        }
    });
}
