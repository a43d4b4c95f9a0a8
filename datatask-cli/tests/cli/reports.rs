//! `parts`, `datasets`, and what a failed run says of its parts.

use serde_json::{Value, json};

use crate::support::*;

/// Shell that defines `report JSON`.
pub const REPORT: &str = r#"report() { printf '%s%s\n' "$DATATASK_REPORT_PREFIX" "$1"; }"#;

/// `a/build` makes a table, whose test fails until the gate `mended` is open.
fn warehouse() -> Project {
    let project = Project::new();
    let job = r#"
        if [ "$DATATASK_DONE" = v1 ]; then
            report '{"part": "model.users", "kind": "model", "fingerprint": "v1", "kept": true}'
        else
            echo building users
            report '{"part": "model.users", "kind": "model", "state": "running"}'
            report '{"part": "model.users", "state": "succeeded", "fingerprint": "v1", "metrics": {"rows": 9}}'
        fi
        report '{"dataset": "main.users", "from": ["raw.users"], "metrics": {"rows": 9}}'
        report '{"part": "export", "after": ["unique_id"]}'
        [ -e "$GATES/mended" ] && exit
        report '{"part": "unique_id", "kind": "test", "state": "failed", "message": "Got 2\nrows\u001b[2J\n\nSQL:\nselect id"}'
        exit 1"#;
    let keys = json!({"resume": true, "produces": [{"name": "main.*", "max-age": "1h"}]});
    project.task("a/build", with(script(&format!("{REPORT}{job}")), keys));
    project
}

fn states(parts: &Value) -> Vec<String> {
    column(parts, "state")
}

#[test]
fn a_failed_run_names_its_failed_parts_and_a_retry_skips_what_was_done() {
    let project = warehouse();
    let failed = project.exits(1, "run a/build");
    let pieces = [
        "step `script` failed",
        "| building users",
        "error: 1 part of `script` failed:\n  test unique_id: Got 2 rows\\u{1b}[2J\n",
        "hint: all its parts: datatask parts ",
    ];
    assert_says(&failed.err, &pieces);
    assert!(!failed.out.contains("\"part\""), "{failed:?}");

    let parts = project.json("parts last script");
    assert_eq!(column(&parts, "id"), ["model.users", "export", "unique_id"]);
    assert_eq!(states(&parts), ["succeeded", "skipped", "failed"]);
    let keys = "id kind state after message metrics kept started-at finished-at";
    assert_has_keys(&parts[0], &Vec::from_iter(keys.split(' ')));
    let text = project.ok("parts last script").out;
    let pieces = [
        "model.users",
        "rows=9",
        "test unique_id failed:",
        "| select id",
    ];
    assert_says(&text, &pieces);
    assert!(!text.contains('\x1b'), "{text:?}");
    let status = project.ok("status last").out;
    assert_says(&status, &["parts: 1 succeeded, 1 failed, 1 skipped"]);

    project.open_gate("mended");
    assert!(!project.ok("retry last").out.contains("building users"));
    assert_eq!(project.json("parts last script")[0]["kept"], true);
    assert_says(
        &project.ok("retry last --from script").out,
        &["building users"],
    );
}

#[test]
fn parts_are_named_through_a_child_run_and_only_the_first_ten() {
    let project = Project::new();
    let job = r#"for n in $(seq 12); do report "{\"part\": \"t$n\", \"state\": \"failed\"}"; done; exit 1"#;
    project.task("a/test", script(&format!("{REPORT}; {job}")));
    project.pipeline("a/inner", json!([{"name": "test", "task": "a/test"}]));
    project.pipeline("a/outer", json!([{"name": "inner", "pipeline": "a/inner"}]));
    let pieces = [
        "12 parts of `test` failed:\n  t1\n",
        "  t10\n  and 2 more\n",
    ];
    assert_says(&project.exits(1, "run a/outer --quiet").err, &pieces);
}

#[test]
fn parts_of_what_is_not_there_are_refused_and_none_are_an_empty_list() {
    let project = Project::new().with_story();
    project.exits(1, "run a/story");
    assert_eq!(project.json("parts last test --attempt 1"), json!([]));
    assert_says(&project.ok("parts last build").err, &["reported no parts"]);
    assert_says(&project.exits(2, "parts last tset").err, &["tset"]);
    let missing = project.exits(2, "parts last test --attempt 2");
    assert_says(&missing.err, &["no attempt 2"]);
}

#[test]
fn datasets_are_listed_with_their_freshness_and_history_and_can_be_removed() {
    let project = warehouse();
    assert_eq!(project.json("datasets"), json!([]));
    assert!(!project.path(".datatask").exists());
    project.open_gate("mended");
    let old = project.json("run a/build --scheduled-time 2020-01-01");
    let listed = project.json("datasets");
    assert_eq!(column(&listed, "name"), ["main.users"]);
    let dataset = &listed[0];
    assert_eq!(
        json!([
            dataset["run"],
            dataset["step"],
            dataset["from"],
            dataset["stale"]
        ]),
        json!([old["id"], "script", ["raw.users"], true])
    );
    assert_has_keys(dataset, &["updated-at", "scheduled-time"]);
    assert_says(
        &project.ok("datasets").out,
        &["main.users", "stale", "raw.users"],
    );

    project.ok("run a/build");
    assert_eq!(project.json("datasets main.users")[0]["stale"], false);
    let pieces = [
        "fresh",
        "METRICS",
        "rows=9",
        "2020-01-01T00:00:00Z",
        "rows=9",
    ];
    assert_says(&project.ok("datasets main.users").out, &pieces);

    project.exits(2, "datasets --remove");
    project.ok("datasets main.users --remove");
    for line in ["datasets main.users", "datasets main.users --remove"] {
        assert_says(&project.exits(2, line).err, &["main.users"]);
    }
}
