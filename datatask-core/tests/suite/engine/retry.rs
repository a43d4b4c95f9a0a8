use datatask_core::catalog::MemoryCatalog;
use datatask_core::{Engine, Error, RetryRequest, RunHandle, RunRequest, Trigger, from_fn};
use serde_json::json;

use crate::support::{Life, World, pipeline};

/// The steps that the run starts.
async fn started_by(world: &World, run: &RunHandle) -> Vec<String> {
    run.wait().await.unwrap();
    let starts = world
        .backend
        .starts()
        .into_iter()
        .filter(|(attempt, _)| attempt.run() == run.id());
    let mut steps: Vec<_> = starts
        .map(|(attempt, _)| attempt.step().to_owned())
        .collect();
    steps.sort();
    steps
}

#[tokio::test(start_paused = true)]
async fn a_retry_runs_what_did_not_succeed_from_the_mended_files_and_keeps_the_rest() {
    let (world, catalog) = (World::new(), MemoryCatalog::new());
    let define = |script| {
        let steps = json!({"params": {"p": "default"}, "tasks": [
            {"name": "extract", "do": "rows=7"},
            {"name": "create", "do": "ok", "rerun": true},
            {"name": "seed", "do": "ok", "dependance": ["create"]},
            {"name": "test", "do": script, "dependance": ["extract"]},
            {"name": "build", "do": "saw=${{ steps.extract.outputs.rows }}${{ params.p }}", "dependance": ["test"]},
            {"name": "teardown", "do": "ok", "dependance": ["extract"], "run-if": "always"},
        ]});
        catalog.insert("nightly", pipeline(steps)).unwrap();
    };
    define("fail");
    let engine = world
        .host()
        .0
        .catalog(catalog.clone())
        .start()
        .await
        .unwrap();
    let first = engine
        .run(
            RunRequest::new("nightly")
                .param("p", "x")
                .label("team", "data"),
        )
        .await
        .unwrap();
    assert!(matches!(first.retry().await, Err(Error::Conflict(_))));
    let failed = first.wait().await.unwrap();
    define("ok");

    let second = first.retry().await.unwrap();
    assert_eq!(
        started_by(&world, &second).await,
        ["build", "create", "seed", "teardown", "test"]
    );
    let status = second.wait().await.unwrap();
    assert!(status.is_success() && status.steps()[0].kept());
    assert_eq!(
        status.step("build").unwrap().outputs().get("saw"),
        Some("7x")
    );
    let (old, new) = (failed.summary(), status.summary());
    assert_eq!(
        (new.trigger(), new.retry_of()),
        (Trigger::Retry, Some(first.id()))
    );
    assert_eq!(
        (new.scheduled_time(), new.labels()),
        (old.scheduled_time(), old.labels())
    );

    let third = second
        .retry_with(RetryRequest::new().from_step("build"))
        .await
        .unwrap();
    assert_eq!(
        started_by(&world, &third).await,
        ["build", "create", "seed", "teardown"]
    );
    assert_eq!(
        third
            .wait()
            .await
            .unwrap()
            .step("build")
            .unwrap()
            .outputs()
            .get("saw"),
        Some("7x")
    );
    assert!(matches!(
        third
            .retry_with(RetryRequest::new().from_step("nope"))
            .await,
        Err(Error::Invalid(_))
    ));
}

#[tokio::test(start_paused = true)]
async fn instances_are_kept_by_their_item_wherever_it_moves() {
    let world = World::new();
    let each = |items| {
        pipeline(json!({"tasks": [
            {"name": "each", "do": "${{ item }}", "for-each": items},
            {"name": "gather", "do": "all=${{ steps.each.outputs.v }}", "dependance": ["each"]},
        ]}))
    };
    let first = world
        .engine()
        .await
        .run(each(json!(["v=1", "fail", "v=3"])))
        .await
        .unwrap();
    first.wait().await.unwrap();
    let second = first
        .retry_with(RetryRequest::new().target(each(json!(["v=3", "v=2", "v=1", "v=1"]))))
        .await
        .unwrap();
    assert_eq!(
        started_by(&world, &second).await,
        ["each[1]", "each[3]", "gather"]
    );
    assert_eq!(
        second
            .wait()
            .await
            .unwrap()
            .step("gather")
            .unwrap()
            .outputs()
            .get("all"),
        Some(r#"["3","2","1","1"]"#)
    );

    let third = second
        .retry_with(RetryRequest::new().from_step("each[0]"))
        .await
        .unwrap();
    assert_eq!(started_by(&world, &third).await, ["each[0]", "gather"]);
    let idle = third.retry().await.unwrap();
    assert!(started_by(&world, &idle).await.is_empty() && idle.wait().await.unwrap().is_success());
}

#[tokio::test(start_paused = true)]
async fn a_join_is_kept_if_its_branch_is_skipped_again_and_repeated_if_not() {
    let world = World::new();
    let steps = |wanted: &str| {
        pipeline(json!({"tasks": [
            {"name": "check", "do": "changed=no"},
            {"name": "branch", "do": "ok", "dependance": ["check"],
             "when": {"input": "${{ steps.check.outputs.changed }}", "in": [wanted]}},
            {"name": "join", "do": "ok", "dependance": ["check", "branch"]},
            {"name": "last", "do": "fail", "dependance": ["join"]}]}))
    };
    let first = world.engine().await.run(steps("yes")).await.unwrap();
    assert_eq!(started_by(&world, &first).await, ["check", "join", "last"]);
    assert_eq!(
        started_by(&world, &first.retry().await.unwrap()).await,
        ["last"]
    );
    let mended = first
        .retry_with(RetryRequest::new().target(steps("no")))
        .await;
    assert_eq!(
        started_by(&world, &mended.unwrap()).await,
        ["branch", "join", "last"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_retry_keeps_its_executor_unless_it_is_told_to_move() {
    let world = World::new();
    let steps = pipeline(json!({"tasks": [{"name": "a", "do": "fail"}]}));
    let first = world.engine().await.run(steps).await.unwrap();
    first.wait().await.unwrap();
    let other = || Engine::builder(from_fn(|_, _| async {})).store(world.store.clone());

    let lacking = other()
        .start()
        .await
        .unwrap()
        .get_run(first.id())
        .await
        .unwrap();
    let refusal = lacking.retry().await.unwrap_err().to_string();
    assert!(refusal.contains("the executor `default`"), "{refusal}");
    let moved = lacking
        .retry_with(RetryRequest::new().executor("function"))
        .await;
    let moved = moved.unwrap().wait().await.unwrap();
    assert_eq!(moved.summary().executors(), ["function"]);

    let both = other().executor("default", world.backend.executor(Life::new()));
    let run = both
        .start()
        .await
        .unwrap()
        .get_run(first.id())
        .await
        .unwrap();
    let kept = run.retry().await.unwrap().wait().await.unwrap();
    assert_eq!(kept.summary().executors(), ["default"]);
    assert!(!kept.is_success());
}

#[tokio::test(start_paused = true)]
async fn a_run_lists_its_retries_and_a_second_active_one_warns() {
    let steps = pipeline(json!({"tasks": [{"name": "a", "do": "5s fail"}]}));
    let first = World::new().engine().await.run(steps).await.unwrap();
    first.wait().await.unwrap();
    let (one, other) = (first.retry().await.unwrap(), first.retry().await.unwrap());
    assert!(one.wait().await.unwrap().warnings().is_empty());
    assert!(other.wait().await.unwrap().warnings()[0].contains(one.id().as_str()));
    assert_eq!(
        first.status().await.unwrap().retries(),
        [one.id().clone(), other.id().clone()]
    );
}
