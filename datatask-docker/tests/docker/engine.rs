//! The executor under a real engine.

use std::time::Duration;

use datatask_core::executor::SecretFolder;
use datatask_core::{Engine, Pipeline, RunState, Step};
use tempfile::TempDir;

use crate::support::*;

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_pipeline_hands_on_outputs_stops_a_step_at_its_timeout_and_leaves_nothing() {
    let count = script(r#"echo rows=42 >>"$DATATASK_OUTPUT""#)
        .build()
        .unwrap();
    let load = script(&format!(r#"trap 'exit "$ROWS"' TERM; {IDLE}"#));
    let load = Step::new(
        "load",
        load.timeout(Duration::from_secs(3)).build().unwrap(),
    );
    let pipeline = Pipeline::builder("test")
        .step(Step::new("count", count))
        .step(
            load.after(["count"])
                .env("ROWS", "${{ steps.count.outputs.rows }}"),
        );

    let engine = Engine::builder(executor().await).start().await.unwrap();
    let run = engine.run(pipeline.build().unwrap()).await.unwrap();
    let report = run.wait().await.unwrap();
    assert_eq!(report.state(), RunState::Failed);
    let attempt = &serde_json::to_value(&report).unwrap()["steps"][1]["attempts"][0];
    assert_eq!(
        (&attempt["reason"], &attempt["exit-code"]),
        (&"timeout".into(), &42.into())
    );

    let filter = format!("label=datatask.run={}", report.id());
    let is_released = async || docker(&["ps", "-aq", "-f", &filter]).await.is_empty();
    eventually("the containers' removal", is_released).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_step_that_uses_a_masked_output_fails_with_the_secrets_name() {
    let folder = TempDir::new().unwrap();
    write_files(folder.path(), &[("db/user", "analytics")]);
    let make = script(r#"echo table=analytics.orders >>"$DATATASK_OUTPUT""#);
    let make = Step::new("make", make.env_secret("U", "db", "user").build().unwrap());
    let read = Step::new("read", script("true").build().unwrap()).after(["make"]);
    let steps = [make, read.env("T", "${{ steps.make.outputs.table }}")];

    let executor = executor().await.secrets(SecretFolder::new(folder.path()));
    let engine = Engine::builder(executor).start().await.unwrap();
    let pipeline = Pipeline::builder("test").steps(steps).build().unwrap();
    let status = engine.run(pipeline).await.unwrap().wait().await.unwrap();
    let why = status.steps()[1].explanation().unwrap();
    assert!(why.contains("the key `user` of the secret `db`"), "{why}");
}
