//! Steps that wait for a time, and steps that poll.

use datatask_core::{Pipeline, Reason, RunRequest, Shutdown, Step, Wait};
use serde_json::json;
use tokio::time::Instant;

use crate::support::{World, pipeline, seconds, states};

#[tokio::test(start_paused = true)]
async fn a_wait_holds_no_slot_and_says_until_when() {
    let world = World::new();
    let engine = world.host().0.max_parallel(1).start().await.unwrap();
    let run = engine.run(pipeline(json!({"max-parallel": 1, "tasks": [
        {"name": "settle", "wait": {"for": "10m"}},
        {"name": "beside", "do": "1s"},
        {"name": "later", "wait": {"until": "${{ run.scheduled-time + 1h }}"}, "after": ["settle"]},
        {"name": "past", "wait": {"until": "2020-01-01T00:00:00+02:00"}, "after": ["later"]},
    ]})));
    let (began, run) = (Instant::now(), run.await.unwrap());
    seconds(5).await;
    let status = run.status().await.unwrap();
    assert_eq!(
        states(&status),
        "settle=running beside=succeeded later=pending past=pending"
    );
    assert_eq!(
        status.steps()[0].waiting(),
        Some("waiting until 2027-01-01T00:10:30Z")
    );
    assert!(run.wait().await.unwrap().is_success());
    assert_eq!(began.elapsed().as_secs(), 3600);
}

#[tokio::test(start_paused = true)]
async fn its_time_is_kept_through_a_restart_and_follows_the_wall_clock() {
    let world = World::new();
    let first = world.engine().await;
    let tasks = json!([{"name": "a", "wait": {"for": "1h"}}, {"name": "b", "wait": {"for": "9h"}}]);
    first.run(pipeline(json!({"tasks": tasks}))).await.unwrap();
    seconds(3000).await;
    first.shutdown(Shutdown::Detach).await;
    let run = world.engine().await.resume().await.unwrap().remove(0);
    seconds(601).await;
    assert_eq!(
        states(&run.status().await.unwrap()),
        "a=succeeded b=running"
    );
    world.clock.set("2027-01-02T00:00:00Z");
    seconds(1).await;
    assert!(run.status().await.unwrap().is_success());
}

#[tokio::test(start_paused = true)]
async fn a_cancel_or_a_timeout_ends_it_at_once() {
    let engine = World::new().engine().await;
    let waits = json!({"timeout": "1m", "tasks": [
        {"name": "a", "wait": {"for": "1h"}, "timeout": "10s", "allow-failure": true},
        {"name": "b", "wait": {"for": "1h"}},
    ]});
    let timed_out = engine.run(pipeline(waits.clone())).await.unwrap();
    let cancelled = engine.run(pipeline(waits)).await.unwrap();
    seconds(20).await;
    cancelled.cancel().await.unwrap();
    let status = cancelled.wait().await.unwrap();
    assert_eq!(states(&status), "a=failed b=cancelled");
    assert_eq!(
        status.steps()[0].attempts()[0].reason(),
        Some(Reason::Timeout)
    );
    assert_eq!(
        states(&timed_out.wait().await.unwrap()),
        "a=failed b=failed"
    );
}

#[tokio::test(start_paused = true)]
async fn a_value_that_is_no_time_fails_its_step() {
    let tasks = json!([{"name": "a", "wait": {"until": "${{ params.at }}"}}]);
    let request = RunRequest::new(pipeline(json!({"params": {"at": null}, "tasks": tasks})));
    let run = World::new()
        .engine()
        .await
        .run(request.param("at", "soon"))
        .await;
    let step = run.unwrap().wait().await.unwrap().steps()[0].clone();
    assert_eq!(step.attempts()[0].reason(), Some(Reason::BadInput));
    assert!(
        step.explanation()
            .unwrap()
            .starts_with("wait.until: `soon` is not a time")
    );
}

#[test]
fn what_can_be_found_early_is_refused_with_its_place() {
    for (step, expected) in [
        (
            json!({"wait": {}}),
            "tasks[0].wait.run: a wait needs one of",
        ),
        (
            json!({"wait": {"for": "1m", "until": "x"}}),
            "write exactly one",
        ),
        (
            json!({"wait": {"until": "tomorrow"}}),
            "tasks[0].wait.until: `tomorrow` is not a time",
        ),
        (
            json!({"wait": {"for": "1m", "offset": "-1d"}}),
            "tasks[0].wait.offset: only a wait for",
        ),
        (
            json!({"wait": {"run": "a", "offset": "-1y"}}),
            "is not an offset",
        ),
        (
            json!({"wait": {"for": "1m"}, "task": "a"}),
            "tasks[0].wait: a step does one thing",
        ),
        (
            json!({"wait": {"for": "1m"}, "retries": 1}),
            "tasks[0].retries: only a step that runs a task",
        ),
        (
            json!({"approval": {}, "params": {"a": 1}}),
            "tasks[0].params: only a step that runs a task",
        ),
        (
            json!({"approval": {"message": "${{ params.x }}"}}),
            "there is no param named `x`",
        ),
        (
            json!({"pipeline": "a", "pool": "p"}),
            "tasks[0].pool: only a step that runs a task",
        ),
        (
            json!({"task": "a", "poll": {"exit-code": 3}}),
            "tasks[0].poll.every",
        ),
        (
            json!({"task": "a", "poll": {"every": "1m", "exit-code": 0}}),
            "tasks[0].poll.exit-code",
        ),
    ] {
        let mut step = step;
        step["name"] = json!("s");
        let json = json!({"name": "p", "tasks": [step]}).to_string();
        let error = Pipeline::from_json(json).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn builders_and_files_say_the_same() {
    let minute = std::time::Duration::from_secs(60);
    let built = Pipeline::builder("test")
        .step(Step::new("a", Wait::run("x/y").with_offset("-1d")))
        .step(Step::new("b", Wait::duration(minute)))
        .step(Step::new(
            "c",
            datatask_core::Approval::new("Go?").with_groups(["finance"]),
        ))
        .step(Step::pipeline("d", "x/z").param("table", "orders"))
        .step(Step::new("e", "x/w").poll(minute, 75))
        .output("by", "${{ steps.c.outputs.by }}");
    let read = pipeline(
        json!({"outputs": {"by": "${{ steps.c.outputs.by }}"}, "tasks": [
            {"name": "a", "wait": {"run": "x/y", "offset": "-1d"}},
            {"name": "b", "wait": {"for": "1m"}},
            {"name": "c", "approval": {"message": "Go?", "groups": ["finance"]}},
            {"name": "d", "pipeline": "x/z", "params": {"table": "orders"}},
            {"name": "e", "task": "x/w", "poll": {"every": "1m"}},
        ]}),
    );
    assert_eq!(built.build().unwrap(), read);
    assert_eq!(Pipeline::from_json(read.to_json()).unwrap(), read);
}

#[tokio::test(start_paused = true)]
async fn a_poll_spends_no_retry_and_holds_no_slot_in_between() {
    let world = World::new();
    let engine = world.host().0.max_parallel(1).start().await.unwrap();
    let run = engine.run(pipeline(json!({"tasks": [
        {"name": "file", "do": "later|later|fail|later|ok", "poll": {"every": "5m"}, "retries": 1},
        {"name": "beside", "do": "1s"},
    ]})));
    let (began, run) = (Instant::now(), run.await.unwrap());
    seconds(10).await;
    let status = run.status().await.unwrap();
    assert_eq!(states(&status), "file=running beside=succeeded");
    assert_eq!(
        status.steps()[0].waiting(),
        Some("polling again at 2027-01-01T00:05:31Z")
    );
    let status = run.wait().await.unwrap();
    assert!(status.is_success());
    assert_eq!(status.steps()[0].attempts().len(), 5);
    assert!((915..920).contains(&began.elapsed().as_secs()));
}

#[tokio::test(start_paused = true)]
async fn a_polls_deadline_covers_all_its_tries_through_a_restart() {
    let world = World::new();
    let first = world.engine().await;
    let tasks = json!([{"name": "a", "do": "later", "poll": {"every": "4m"}, "timeout": "10m", "retries": 3}]);
    let began = Instant::now();
    first.run(pipeline(json!({"tasks": tasks}))).await.unwrap();
    seconds(300).await;
    first.shutdown(Shutdown::Detach).await;
    let status = world.engine().await.resume().await.unwrap()[0]
        .wait()
        .await
        .unwrap();
    assert_eq!(began.elapsed().as_secs(), 601);
    assert_eq!(
        status.steps()[0].attempts()[3].reason(),
        Some(Reason::Timeout)
    );
}
