//! Pipelines as steps of other pipelines.

use datatask_core::{
    Engine, Error, Plan, Reason, RunHandle, RunQuery, RunRequest, RunState, Shutdown, StepState,
    Trigger,
};
use serde_json::{Value, json};

use crate::support::{World, catalog, pipeline, seconds, states};

fn tables(parent: Value) -> Value {
    json!({
        "parent": parent,
        "load": {
            "params": {"table": null, "script": "1s"},
            "outputs": {"rows": "${{ steps.copy.outputs.rows }}"},
            "tasks": [
                {"name": "copy", "do": "1s rows=${{ params.table }}"},
                {"name": "test", "do": "${{ params.script }}", "after": ["copy"]},
                {"name": "tidy", "do": "2s", "after": ["test"], "run-if": "always"},
            ],
        },
    })
}

async fn engine(world: &World, pipelines: Value) -> Engine {
    world
        .host()
        .0
        .catalog(catalog(pipelines))
        .max_parallel(1)
        .start()
        .await
        .unwrap()
}

async fn child(engine: &Engine, run: &RunHandle, step: &str) -> RunHandle {
    engine
        .get_run(run.step(step).await.unwrap().child().unwrap())
        .await
        .unwrap()
}

fn hanging() -> Value {
    tables(
        json!({"tasks": [{"name": "sub", "pipeline": "load", "params": {"table": "t", "script": "hang"}}]}),
    )
}

#[tokio::test(start_paused = true)]
async fn a_child_has_its_parents_time_and_labels_and_gives_the_step_its_outputs() {
    let world = World::new();
    let parent = json!({"tasks": [
        {"name": "sub", "pipeline": "load", "for-each": ["a", "b"], "params": {"table": "${{ item }}"}},
        {"name": "sum", "do": "all=${{ steps.sub.outputs.rows }}", "after": ["sub"]},
    ]});
    let host = world.host().0.catalog(catalog(tables(parent)));
    let engine = host
        .max_parallel(1)
        .shared_pool("p", 1)
        .start()
        .await
        .unwrap();
    let time = chrono::DateTime::parse_from_rfc3339("2026-03-01T05:00:00Z").unwrap();
    let request = RunRequest::new("parent")
        .scheduled_time(time)
        .label("team", "sales");
    let run = engine.run(request.pool("p")).await.unwrap();
    let status = run.wait().await.unwrap();
    assert_eq!(
        status.step("sum").unwrap().outputs().get("all"),
        Some(r#"["a","b"]"#)
    );

    let child = child(&engine, &run, "sub[1]")
        .await
        .summary()
        .await
        .unwrap();
    assert_eq!(
        (child.trigger(), child.scheduled_time()),
        (Trigger::Parent, time)
    );
    assert_eq!(
        (child.parent(), child.parent_step()),
        (Some(run.id()), Some("sub[1]"))
    );
    assert_eq!(
        (child.target(), child.labels()["team"].as_str()),
        ("load", "sales")
    );
}

#[tokio::test(start_paused = true)]
async fn of_ten_tables_a_retry_repeats_only_the_step_that_failed() {
    let world = World::new();
    let scripts = Vec::from_iter(
        (0..10).map(|table| json!({"t": table, "do": if table == 3 { "fail" } else { "1s" }})),
    );
    let pipelines = catalog(json!({
        "parent": {"tasks": [{
            "name": "sub", "pipeline": "load", "for-each": scripts, "max-parallel": 2,
            "params": {"script": "${{ item.do }}"},
        }]},
        "load": {"params": {"script": null}, "tasks": [
            {"name": "copy", "do": "1s"},
            {"name": "test", "do": "${{ params.script }}", "after": ["copy"]},
        ]},
    }));
    let engine = world
        .host()
        .0
        .catalog(pipelines.clone())
        .max_parallel(1)
        .start()
        .await
        .unwrap();
    let run = engine.run("parent").await.unwrap();
    let status = run.wait().await.unwrap();
    assert_eq!(states(&status).matches("=succeeded").count(), 9);
    let failed = status.step("sub[3]").unwrap();
    assert_eq!(failed.attempts()[0].reason(), Some(Reason::ChildRun));
    assert!(
        failed
            .explanation()
            .unwrap()
            .ends_with("failed at the step `test`")
    );
    let alone = child(&engine, &run, "sub[3]").await.retry().await;
    assert!(matches!(alone, Err(Error::Conflict(_))));

    let mended = json!({"params": {"script": null}, "tasks": [
        {"name": "copy", "do": "1s"},
        {"name": "test", "do": "1s", "after": ["copy"]},
    ]});
    pipelines.insert("load", pipeline(mended)).unwrap();
    assert!(
        run.retry()
            .await
            .unwrap()
            .wait()
            .await
            .unwrap()
            .is_success()
    );
    assert_eq!(world.backend.started()[20..], ["test"]);
}

#[tokio::test(start_paused = true)]
async fn a_child_runs_whole_if_something_upstream_ran_again() {
    let world = World::new();
    let parent = json!({"tasks": [
        {"name": "first", "do": "1s", "rerun": true},
        {"name": "sub", "pipeline": "load", "params": {"table": "t", "script": "fail"}, "after": ["first"]},
    ]});
    let run = engine(&world, tables(parent))
        .await
        .run("parent")
        .await
        .unwrap();
    run.wait().await.unwrap();
    run.retry().await.unwrap().wait().await.unwrap();
    assert_eq!(
        world.backend.started()[4..],
        ["first", "copy", "test", "tidy"]
    );
}

#[tokio::test(start_paused = true)]
async fn its_definitions_and_vars_were_pinned_with_the_parents() {
    let world = World::new();
    let pipelines = catalog(json!({
        "parent": {"tasks": [{"name": "a", "do": "10s"}, {"name": "sub", "pipeline": "middle", "after": ["a"]}]},
        "middle": {"outputs": {"v": "${{ steps.in.outputs.v }}"}, "tasks": [{"name": "in", "pipeline": "leaf"}]},
        "leaf": {"outputs": {"v": "${{ steps.x.outputs.v }}"}, "tasks": [{"name": "x", "do": "v=${{ vars.v }}"}]},
    }));
    let first = world
        .host()
        .0
        .catalog(pipelines)
        .var("v", "old")
        .start()
        .await
        .unwrap();
    first.run("parent").await.unwrap();
    first.shutdown(Shutdown::Detach).await;
    let next = world.host().0.var("v", "new").start().await.unwrap();
    let status = next.resume().await.unwrap()[0].wait().await.unwrap();
    assert_eq!(status.step("sub").unwrap().outputs().get("v"), Some("old"));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_reaches_the_child_and_the_step_ends_after_its_clean_up() {
    for (force, expected) in [(false, "tidy=succeeded"), (true, "tidy=cancelled")] {
        let world = World::new();
        let engine = engine(&world, hanging()).await;
        let run = engine.run("parent").await.unwrap();
        seconds(5).await;
        if force {
            run.force_cancel().await
        } else {
            run.cancel().await
        }
        .unwrap();
        assert_eq!(states(&run.wait().await.unwrap()), "sub=cancelled");
        assert!(world.backend.is_clean());
        let status = child(&engine, &run, "sub").await.status().await.unwrap();
        assert!(states(&status).ends_with(expected));
    }
}

#[tokio::test(start_paused = true)]
async fn cancelling_the_child_fails_the_step_and_so_does_its_timeout() {
    let world = World::new();
    let mut pipelines = hanging();
    pipelines["parent"]["tasks"][0]["timeout"] = json!("1m");
    let engine = engine(&world, pipelines).await;
    for expected in [Reason::ChildRun, Reason::Timeout] {
        let run = engine.run("parent").await.unwrap();
        seconds(5).await;
        let child = child(&engine, &run, "sub").await;
        if expected == Reason::ChildRun {
            child.cancel().await.unwrap();
        }
        let status = run.wait().await.unwrap();
        assert_eq!(status.state(), RunState::Failed);
        assert_eq!(status.steps()[0].attempts()[0].reason(), Some(expected));
        assert_eq!(child.summary().await.unwrap().state(), RunState::Cancelled);
    }
}

#[tokio::test(start_paused = true)]
async fn abandoning_the_parent_abandons_the_child() {
    let world = World::new();
    let (host, store) = world.host();
    let first = host.catalog(catalog(hanging())).start().await.unwrap();
    let id = first.run("parent").await.unwrap().id().clone();
    seconds(5).await;
    store.life.freeze();
    let next = world.engine().await;
    next.get_run(&id).await.unwrap().abandon().await.unwrap();
    assert_eq!(next.runs(&RunQuery::new().open()).await.unwrap(), []);
    assert!(world.backend.is_clean());
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_that_cancels_lets_a_clean_up_pipeline_run() {
    let world = World::new();
    let parent = json!({"tasks": [
        {"name": "a", "do": "hang"},
        {"name": "sub", "pipeline": "load", "params": {"table": "t"}, "after": ["a"], "run-if": "always"},
    ]});
    let engine = engine(&world, tables(parent)).await;
    let run = engine.run("parent").await.unwrap();
    seconds(1).await;
    engine.shutdown(Shutdown::Cancel).await;
    assert_eq!(run.step("sub").await.unwrap().state(), StepState::Succeeded);
}

#[tokio::test(start_paused = true)]
async fn a_child_neither_skips_nor_delays_its_pipelines_own_ticks() {
    let world = World::new();
    let pipelines = json!({
        "parent": {"tasks": [{"name": "sub", "pipeline": "own", "params": {"do": "hang"}}]},
        "own": {"schedule": "* * * * *", "overlap": "skip", "params": {"do": "1s"}, "tasks": [{"name": "a", "do": "${{ params.do }}"}]},
    });
    let engine = world
        .host()
        .0
        .catalog(catalog(pipelines))
        .fire_schedules(true)
        .start()
        .await
        .unwrap();
    engine.run("parent").await.unwrap();
    seconds(100).await;
    let ticks = RunQuery::new().target("own").state(RunState::Succeeded);
    assert_eq!(engine.runs(&ticks).await.unwrap().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn what_would_stop_a_child_refuses_its_parent() {
    let runs = |reference: &str| json!({"tasks": [{"name": "sub", "pipeline": reference}]});
    let mut pipelines = json!({
        "a": runs("b"), "b": runs("c"), "c": runs("b"),
        "missing": runs("nowhere"),
        "unfilled": runs("needs"),
        "needs": {"params": {"table": null}, "tasks": [{"name": "x", "do": ""}]},
        "as-task": {"tasks": [{"name": "x", "task": "needs"}]},
        "pooled": runs("in-pool"),
        "in-pool": {"tasks": [{"name": "x", "do": "", "pool": "nowhere"}]},
        "varied": runs("with-var"),
        "with-var": {"tasks": [{"name": "x", "do": "${{ vars.none }}"}]},
        "level-16": {"tasks": [{"name": "x", "do": ""}]},
    });
    for level in 0..16 {
        pipelines[format!("level-{level}")] = runs(&format!("level-{}", level + 1));
    }
    let engine = engine(&World::new(), pipelines).await;
    for (target, expected) in [
        ("a", "b → c → b"),
        ("missing", "tasks[0].pipeline"),
        (
            "unfilled",
            "the pipeline `needs` requires the param `table`",
        ),
        ("as-task", "name it under `pipeline`"),
        ("pooled", "no pool `nowhere`"),
        ("varied", "no var `none`"),
        ("level-0", "16 levels"),
    ] {
        let error = engine.run(target).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert_eq!(engine.runs(&RunQuery::new()).await.unwrap(), []);
    let plan = Plan::load(engine.catalog(), "level-1").await.unwrap();
    assert_eq!(
        plan.steps().next().unwrap().child().unwrap().target(),
        "level-2"
    );
    assert!(
        engine
            .run(plan)
            .await
            .unwrap()
            .wait()
            .await
            .unwrap()
            .is_success()
    );
}

#[tokio::test(start_paused = true)]
async fn a_retried_child_drops_a_param_that_is_no_longer_passed() {
    let world = World::new();
    let parent = |params| json!({"tasks": [{"name": "sub", "pipeline": "load", "params": params}]});
    let pipelines = catalog(tables(parent(json!({"table": "t", "script": "fail"}))));
    let engine = world
        .host()
        .0
        .catalog(pipelines.clone())
        .start()
        .await
        .unwrap();
    let run = engine.run("parent").await.unwrap();
    run.wait().await.unwrap();
    pipelines
        .insert("parent", pipeline(parent(json!({"table": "t"}))))
        .unwrap();
    assert!(
        run.retry()
            .await
            .unwrap()
            .wait()
            .await
            .unwrap()
            .is_success()
    );
    assert_eq!(world.backend.started()[3..], ["test", "tidy"]);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_is_taken_over_launches_nothing_after_its_parents_cancel() {
    let world = World::new();
    let first = engine(&world, hanging()).await;
    let run = first.run("parent").await.unwrap();
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    first.drain(std::time::Duration::from_secs(5)).await;
    run.force_cancel().await.unwrap();
    for run in world.engine().await.resume().await.unwrap() {
        assert_eq!(run.wait().await.unwrap().state(), RunState::Cancelled);
    }
    assert_eq!(world.backend.state().asked.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_parents_engine_takes_over_a_child_whose_own_has_died() {
    use datatask_core::Store;
    let world = World::new();
    let engine = engine(&world, hanging()).await;
    let run = engine.run("parent").await.unwrap();
    seconds(5).await;
    let id = child(&engine, &run, "sub").await.id().clone();
    let (zero, lease) = (
        std::time::Duration::ZERO,
        datatask_core::store::Lease::new(id.clone(), 1),
    );
    world.store.renew(&[lease], zero).await.unwrap();
    world.store.claim(&id, zero).await.unwrap().unwrap();
    seconds(6).await;
    run.cancel().await.unwrap();
    let ended = tokio::time::timeout(std::time::Duration::from_secs(60), run.wait());
    assert_eq!(ended.await.unwrap().unwrap().state(), RunState::Cancelled);
}
