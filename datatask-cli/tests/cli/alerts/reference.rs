//! What `serve` sends, as the reference libraries read it: `eval "$(.ci/receivers/env)"`.

use std::process::Command;

use serde_json::json;

use super::receiver::{Answer, Receiver};
use super::{KEY, configured};
use crate::serve::Server;
use crate::support::*;

#[test]
#[ignore = "needs Python with standardwebhooks and openlineage-python"]
fn signatures_verify_and_lineage_loads_in_the_reference_libraries() {
    let receiver = Receiver::start(|_| Answer::Take);
    let url = &receiver.url;
    let config = format!(
        "notify: [{{url: '{url}/hook', secret: {{file: hook.key}}}}]
openlineage: {{url: '{url}', namespace: data}}"
    );
    let project = configured(Project::new(), &config);
    let report =
        r#"{"dataset": "main.orders", "from": ["s3://lake/orders"], "metrics": {"rows": 99}}"#;
    let build = format!(
        r#"echo "$DATATASK_REPORT_PREFIX"'{report}'; echo "$OPENLINEAGE_CONTEXT" >"$GATES/context""#
    );
    project.pipeline(
        "a/child",
        json!([{"name": "check", "manifest": script("echo é 😀; exit 1")}]),
    );
    let steps = json!([
        {"name": "build", "manifest": script(&build), "produces": ["main.*"]},
        {"name": "child", "pipeline": "a/child", "after": ["build"]},
    ]);
    project.pipeline("a/daily", steps);
    let _server = Server::start(&project, "");
    project.exits(1, "run a/daily --label team=sales");
    let (hooks, events) = (
        || receiver.requests("/hook"),
        || receiver.requests("/api/v1/lineage"),
    );
    eventually("all was sent", || {
        hooks().len() == 1 && events().len() == 10
    });

    let context = std::fs::read_to_string(project.path("context")).unwrap();
    let sent = json!({"secret": KEY, "webhooks": hooks(), "events": events(), "context": context});
    project.write("sent.json", sent.to_string());
    let output = Command::new(std::env::var("DATATASK_TEST_RECEIVERS_PYTHON").unwrap())
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../.ci/receivers/check.py"
        ))
        .arg(project.path("sent.json"))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "1 signatures, 10 events, the facets errorMessage jobType nominalTime outputStatistics parent tags\n"
    );
}
