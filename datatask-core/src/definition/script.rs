//! A manifest's `script`, which is kept as the `cmd` that runs it.

use super::problem::{At, Problems};
use super::rules::check_carriable;
use super::template::is_template;

/// The last word is the shell's `$0`, so that `args` are `$1` and on.
pub(super) fn command(script: String, at: &At<'_>, problems: &mut Problems) -> Vec<String> {
    let mut broken_rules = Problems::default();
    if is_template(&script) {
        broken_rules.add(
            at,
            "`${{ }}` is not filled in here, where the shell would run the value as code; set a variable to it in `env`, and write `\"$NAME\"`",
        );
    }
    check_carriable(&script, 0, at, &mut broken_rules);
    for problem in &broken_rules.list {
        problems.add(at, problem.message());
    }
    // What was refused here must not be refused again as a part of `cmd`.
    let script = if broken_rules.list.is_empty() {
        script
    } else {
        String::new()
    };
    vec![
        "sh".into(),
        "-eu".into(),
        "-c".into(),
        script,
        "script".into(),
    ]
}
