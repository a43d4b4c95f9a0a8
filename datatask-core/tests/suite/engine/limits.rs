use serde_json::json;

use crate::support::{World, pipeline, seconds};

#[tokio::test(start_paused = true)]
async fn a_large_run_cannot_starve_a_small_one_and_waiting_uses_no_timeout() {
    let world = World::new();
    let engine = world.host().0.pool("db", 1).start().await.unwrap();
    let step = |name, items| {
        let step = json!({"name": name, "do": "10s", "pool": "db", "timeout": 11, "start-timeout": 1, "for-each": vec![0; items]});
        pipeline(json!({"tasks": [step]}))
    };
    let large = engine.run(step("large", 50)).await.unwrap();
    seconds(1).await;
    let small = engine.run(step("small", 2)).await.unwrap();
    seconds(1).await;
    assert_eq!(
        small.status().await.unwrap().steps()[1].waiting(),
        Some("waiting for a slot in the pool `db`")
    );
    assert!(large.wait().await.unwrap().is_success() && small.wait().await.unwrap().is_success());
    assert_eq!(
        world.backend.started()[..5],
        ["large[0]", "large[1]", "small[0]", "large[2]", "small[1]"]
    );
    assert_eq!(world.backend.peak(|_| true), 1);
}

#[tokio::test(start_paused = true)]
async fn the_engines_limit_spans_its_runs_and_a_full_pool_holds_up_no_other_step() {
    let world = World::new();
    let engine = world
        .host()
        .0
        .pool("db", 1)
        .max_parallel(3)
        .start()
        .await
        .unwrap();
    let steps = json!({"tasks": [
        {"name": "pooled", "do": "100s", "pool": "db", "for-each": [1, 2, 3]},
        {"name": "free", "do": "1s", "for-each": [1, 2, 3, 4, 5]},
    ]});
    let runs = [
        engine.run(pipeline(steps.clone())).await.unwrap(),
        engine.run(pipeline(steps)).await.unwrap(),
    ];
    seconds(10).await;
    assert_eq!(world.backend.started().len(), 11);
    for run in runs {
        run.wait().await.unwrap();
    }
    assert_eq!(world.backend.peak(|_| true), 3);
}

#[tokio::test(start_paused = true)]
async fn settings_under_which_nothing_could_run_are_refused() {
    let error = World::new()
        .host()
        .0
        .pool("db", 0)
        .pool("db", 1)
        .max_parallel(0)
        .start()
        .await
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "pool: `db` is declared twice; keep one\n\
         pool: `db` has no slot; give it 1 or more\n\
         max-parallel: nothing could ever run; make it 1 or more"
    );
}
