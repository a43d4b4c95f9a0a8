//! `--state postgres://…`: `eval "$(.ci/postgres env)"`.

use std::process::Command;

use datatask_core::RunId;

use crate::support::*;

fn psql(url: &str, statement: &str) {
    let output = Command::new("psql")
        .args([url, "-c", statement])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// Calls `test` with the URL of an empty database, which is kept if the test fails.
pub fn with_database(test: impl FnOnce(&str)) {
    let server = std::env::var("DATATASK_TEST_POSTGRES").unwrap();
    let database = format!("cli_{}", RunId::random());
    psql(&server, &format!("CREATE DATABASE {database}"));
    test(&format!(
        "{}/{database}",
        server.rsplit_once('/').unwrap().0
    ));
    psql(&server, &format!("DROP DATABASE {database} WITH (FORCE)"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn runs_are_kept_in_postgresql_and_no_hint_shows_its_url() {
    with_database(keep_runs);
}

fn keep_runs(url: &str) {
    let database = url.rsplit_once('/').unwrap().1;
    let project = Project::new().with_story();
    let failed = project.exits(1, &format!("run a/story --state {url}"));
    assert_says(
        &failed.err,
        &["row 3 is bad", "datatask retry", "--state …"],
    );
    assert!(!(failed.out + &failed.err).contains(database));

    let project = project.env("DATATASK_STATE", url);
    project.open_gate("mended");
    project.ok("retry last");
    assert_eq!(
        column(&project.json("runs"), "state"),
        ["succeeded", "failed"]
    );
    assert_eq!(project.ok("logs last build").out, "built\n");
    assert!(!project.path(".datatask").exists());
}
