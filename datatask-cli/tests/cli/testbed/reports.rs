//! Reports from a real container, through a `kill -9` of the host and a retry.

use serde_json::json;

use super::*;
use crate::reports::REPORT;
use crate::support::*;

/// It does 40 parts. The first time, it pauses halfway and fails at the last.
/// The closing pause is for containerd, which may drop what is written just before an exit.
const JOB: &str = r#"
    code=0
    for n in $(seq 40); do
        part="\"part\": \"t$n\", \"fingerprint\": \"f$n\""
        case " $DATATASK_DONE " in *" f$n "*) report "{$part, \"kept\": true}"; continue;; esac
        [ $n = 21 ] && echo halfway && sleep 5
        [ $n = 40 ] && [ -z "$DATATASK_DONE" ] && report "{$part, \"state\": \"failed\"}" && code=1 && break
        report "{$part, \"state\": \"succeeded\"}"
        report "{\"dataset\": \"main.t$n\"}"
    done
    sleep 1; exit $code"#;

fn reports_survive_a_crash_and_resume_a_retry(executor: &'static str) {
    let bed = Bed::new(executor);
    let project = &bed.project;
    let keys = json!({
        "image": BUSYBOX, "labels": {"test": bed.name}, "resume": true, "produces": ["main.*"],
    });
    project.task("a/build", with(script(&format!("{REPORT}{JOB}")), keys));
    let mut host = project.start("run a/build --lease 2s");
    host.says("halfway").kill();
    assert_says(
        &project.exits(1, "resume --lease 2s").err,
        &["failed:\n  t40\n"],
    );

    let status = project.json("status last");
    let step = &status["steps"][0];
    assert_eq!(step["parts"], json!({"succeeded": 39, "failed": 1}));
    assert_eq!(step["attempts"].as_array().unwrap().len(), 1);
    assert_eq!(project.ok("logs last script").out, "halfway\n");
    assert_eq!(column(&project.json("datasets"), "name").len(), 39);

    let retry = project.json("retry last");
    let parts = project.json("parts last script");
    assert_eq!(column(&parts, "state"), ["succeeded"; 40]);
    let redone = parts.as_array().unwrap().iter();
    let redone = Vec::from_iter(redone.filter(|it| it["kept"] == false).map(|it| &it["id"]));
    assert_eq!(redone, ["t40"]);
    assert_eq!(project.json("datasets main.t40")[0]["run"], retry["id"]);
    assert_eq!(project.json("datasets main.t39")[0]["run"], status["id"]);
    assert_eq!(bed.leftovers(), "");
}

#[test]
#[ignore = "needs the testbed"]
fn on_docker_reports_survive_a_crash_and_resume_a_retry() {
    reports_survive_a_crash_and_resume_a_retry("docker");
}

#[test]
#[ignore = "needs the testbed"]
fn on_kubernetes_reports_survive_a_crash_and_resume_a_retry() {
    reports_survive_a_crash_and_resume_a_retry("kubernetes");
}
