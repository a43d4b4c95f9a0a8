//! The executor under a real engine.

use std::time::Duration;

use datatask_core::{Engine, Pipeline, RunState, Step};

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
