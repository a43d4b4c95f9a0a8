//! `validate`, `list`, `graph`, `schema` and `completions`.

use serde_json::json;

use crate::support::*;

#[test]
fn validate_says_a_tasks_problem_once_however_many_pipelines_name_it() {
    let project = Project::new().with_story();
    assert_says(&project.ok("validate").out, &["3 definitions: no problems"]);
    project.write(
        "a/test/manifest.json",
        "\u{feff}{\r\n\"name\": \"t\",\r\n\"colour\": 1}",
    );
    let report = project.exits(2, "validate --json").json();
    assert_eq!(
        (&report["valid"], &report["invalid"]),
        (&json!(false), &json!(["a/story", "a/test"]))
    );
    assert_eq!(
        column(&report["problems"], "file"),
        ["a/test/manifest.json"]
    );
    assert_eq!(report["problems"][0]["line"], 3);

    let lenient = project.json("--allow-unknown-keys validate");
    assert_eq!(column(&lenient["warnings"], "path"), ["colour"]);
    project.ok("validate a/build");
}

#[test]
fn validating_a_folder_with_no_definitions_is_a_mistake() {
    assert_says(
        &Project::new().exits(2, "validate").err,
        &["no folder in", "-C"],
    );
}

#[test]
fn list_shows_every_definition_even_a_broken_one() {
    let project = Project::new().with_story();
    project.write("b/broken/manifest.json", "{");
    project.task(
        "b/nightly",
        with(script("true"), json!({"schedule": "0 3 * * *"})),
    );
    project.write(
        "b/dangling/pipeline.json",
        r#"{"name": "d", "tasks": [{"name": "a", "namespacetask": "a/gone"}]}"#,
    );
    let list = project.json("list");
    assert_eq!(
        column(&list, "target"),
        [
            "a/build",
            "a/story",
            "a/test",
            "b/broken",
            "b/dangling",
            "b/nightly"
        ]
    );
    assert_eq!(
        (&list[0]["kind"], &list[1]["kind"]),
        (&json!("job"), &json!("pipeline"))
    );
    assert_eq!(list[3]["problems"][0]["line"], 1);
    assert_eq!(list[4]["problems"][0]["path"], "tasks[0].namespacetask");
    assert_eq!(list[5]["schedule"]["timezone"], "UTC");
    assert_says(
        &project.ok("list").out,
        &["b/broken", "invalid", "b/nightly", "0 3 * * * UTC"],
    );
}

#[test]
fn graph_draws_a_pipeline_and_a_run_as_it_was() {
    let project = Project::new().with_story();
    assert_eq!(
        project.ok("graph a/story").out,
        "a/story\n1 ─ test\n2 ─ build  ← test\n"
    );
    assert_says(
        &project.ok("graph a/story --format dot").out,
        &["digraph", "s0 -> s1"],
    );
    project.exits(1, "run a/story");
    project.write("a/story/pipeline.json", "{");
    assert_says(
        &project.ok("graph last --format mermaid").out,
        &["flowchart", "test<br>failed", "s0 --> s1"],
    );
    let graph = project.json("graph last");
    assert_eq!(states(&graph), "test=failed build=blocked");
    assert_eq!(graph["steps"][1]["dependencies"], json!(["test"]));
}

#[test]
fn schemas_and_completions_describe_the_files_and_the_commands() {
    let project = Project::new();
    assert!(project.ok("schema manifest").json()["properties"]["image-source"].is_object());
    assert!(project.json("schema pipeline")["properties"]["tasks"].is_object());
    for shell in ["bash", "zsh", "fish"] {
        assert_says(
            &project.ok(&format!("completions {shell}")).out,
            &["backfill", "dry-run"],
        );
    }
}
