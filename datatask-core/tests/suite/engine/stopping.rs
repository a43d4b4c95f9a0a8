use datatask_core::{Pipeline, Reason, RunState, Shutdown};
use serde_json::{Value, json};
use tokio::time::{Duration, sleep, timeout};

use crate::support::{World, pipeline, seconds, states};

fn with_teardown(mut options: Value) -> Pipeline {
    options["tasks"] = json!([
        {"name": "create", "do": "1s"},
        {"name": "use", "do": "hang", "dependance": ["create"]},
        {"name": "report", "do": "ok", "dependance": ["use"]},
        {"name": "alert", "do": "ok", "dependance": ["use"], "run-if": "failure"},
        {"name": "teardown", "do": "20s", "dependance": ["use"], "run-if-error": true},
    ]);
    pipeline(options)
}

#[tokio::test(start_paused = true)]
async fn after_a_timeout_clean_up_and_alerts_run_and_the_run_has_failed() {
    let status = World::new()
        .run(with_teardown(json!({"timeout": "10s"})))
        .await;
    assert_eq!(
        states(&status),
        "create=succeeded use=failed report=blocked alert=succeeded teardown=succeeded"
    );
    assert_eq!(
        status.steps()[1].attempts()[0].reason(),
        Some(Reason::Timeout)
    );
    assert_eq!(
        (status.state(), status.message()),
        (RunState::Failed, Some("the run timed out after 10s"))
    );
}

#[tokio::test(start_paused = true)]
async fn after_a_cancel_only_clean_up_runs_and_a_forced_cancel_stops_that_too() {
    for (force, teardown) in [(false, "succeeded"), (true, "cancelled")] {
        let run = World::new()
            .engine()
            .await
            .run(with_teardown(json!({})))
            .await
            .unwrap();
        seconds(5).await;
        run.cancel().await.unwrap();
        seconds(5).await;
        if force {
            run.force_cancel().await.unwrap();
        }
        let status = run.wait().await.unwrap();
        assert_eq!(
            states(&status),
            format!(
                "create=succeeded use=cancelled report=cancelled alert=cancelled teardown={teardown}"
            )
        );
        assert_eq!(status.state(), RunState::Cancelled);
        run.force_cancel().await.unwrap();
        assert_eq!(run.status().await.unwrap(), status);
    }
}

#[tokio::test(start_paused = true)]
async fn clean_up_does_not_run_after_a_cancel_if_nothing_upstream_had_started() {
    let steps = json!({"max-parallel": 1, "tasks": [
        {"name": "other", "do": "hang"},
        {"name": "create", "do": "ok"},
        {"name": "teardown", "do": "ok", "dependance": ["create"], "run-if": "always"},
    ]});
    let run = World::new()
        .engine()
        .await
        .run(pipeline(steps))
        .await
        .unwrap();
    seconds(5).await;
    run.cancel().await.unwrap();
    assert_eq!(
        states(&run.wait().await.unwrap()),
        "other=cancelled create=cancelled teardown=cancelled"
    );
}

#[tokio::test(start_paused = true)]
async fn fail_fast_stops_other_branches_but_not_for_an_allowed_failure() {
    let steps = json!({"fail-fast": true, "tasks": [
        {"name": "optional", "do": "1s fail", "allow-failure": true},
        {"name": "quick", "do": "2s"},
        {"name": "bad", "do": "3s fail"},
        {"name": "slow", "do": "hang"},
        {"name": "retrying", "do": "fail", "retries": 5},
        {"name": "alert", "do": "ok", "dependance": ["slow"], "run-if": "failure"},
    ]});
    let status = World::new().run(pipeline(steps)).await;
    assert_eq!(
        states(&status),
        "optional=failed quick=succeeded bad=failed slow=cancelled retrying=cancelled alert=succeeded"
    );
    assert_eq!(status.state(), RunState::Failed);
}

#[tokio::test(start_paused = true)]
async fn a_cancelling_shutdown_waits_for_clean_up_and_then_refuses_runs() {
    let world = World::new();
    let engine = world.engine().await;
    let run = engine.run(with_teardown(json!({}))).await.unwrap();
    seconds(5).await;
    engine.shutdown(Shutdown::Cancel).await;
    assert!(states(&run.status().await.unwrap()).ends_with("teardown=succeeded"));
    assert!(world.backend.is_clean());
    assert!(matches!(
        engine.run(with_teardown(json!({}))).await,
        Err(datatask_core::Error::ShutDown)
    ));
}

#[tokio::test(start_paused = true)]
async fn another_engines_cancel_is_seen_within_half_a_second_whenever_other_runs_end() {
    for other in (450..800).step_by(50) {
        let world = World::new();
        let (owner, reader) = (world.engine().await, world.engine().await);
        let start =
            |script: String| owner.run(pipeline(json!({"tasks": [{"name": "a", "do": script}]})));
        let run = start("hang".to_owned()).await.unwrap();
        start(format!("{other}ms")).await.unwrap();
        sleep(Duration::from_millis(410)).await;
        let seen = reader.find_run(run.id()).await.unwrap();
        seen.cancel().await.unwrap();
        timeout(Duration::from_millis(500), run.wait())
            .await
            .unwrap()
            .unwrap();
    }
}
