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

#[test]
#[ignore = "needs PostgreSQL"]
fn runs_are_kept_in_postgresql_and_no_hint_shows_its_url() {
    let (server, database) = (
        std::env::var("DATATASK_TEST_POSTGRES").unwrap(),
        format!("cli_{}", RunId::random()),
    );
    psql(&server, &format!("CREATE DATABASE {database}"));
    let url = format!("{}/{database}", server.rsplit_once('/').unwrap().0);
    let project = Project::new().with_story();
    let failed = project.exits(1, &format!("run a/story --state {url}"));
    assert_says(
        &failed.err,
        &["row 3 is bad", "datatask retry", "--state …"],
    );
    assert!(!(failed.out + &failed.err).contains(&database));

    let project = project.env("DATATASK_STATE", url);
    project.open_gate("mended");
    project.ok("retry last");
    assert_eq!(
        column(&project.json("runs"), "state"),
        ["succeeded", "failed"]
    );
    assert_eq!(project.ok("logs last build").out, "built\n");
    assert!(!project.path(".datatask").exists());
    psql(&server, &format!("DROP DATABASE {database} WITH (FORCE)"));
}
