//! What `DATATASK_DONE` holds, for the next attempt and for a retry.

use std::sync::{Arc, Mutex};

use datatask_core::report::{PartReport, PartState};
use datatask_core::{
    Attempt, Context, Engine, Failure, Functions, LogQuery, Manifest, Pipeline, RetryRequest,
    RunHandle, RunRequest, RunState, Trigger,
};
use serde_json::{Value, json};

use super::states;
use crate::support::{Backend, Fault, Job, World, catalog, log_text, pipeline, seconds, variable};

/// Its `build` jobs go through the parts a, b, c and d. Each keeps what is done, does one more, and
/// fails at the next. The attempt that `SILENT` names reports nothing. Other jobs do what `DO` says.
struct Site {
    world: World,
    /// Each launch's `DATATASK_DONE`.
    told: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn new() -> Self {
        let told = Arc::<Mutex<Vec<String>>>::default();
        let noted = told.clone();
        let world = World::on(Backend::new(move |attempt| {
            if attempt.manifest().name() != "build" {
                return Job::parse(attempt.var("DO").unwrap_or_default());
            }
            let value = variable(attempt, "DATATASK_DONE").unwrap_or("unset".into());
            noted.lock().unwrap().push(value);
            if attempt.var("SILENT") == Some(&attempt.id().number().to_string()) {
                return Job::parse("fail");
            }
            let done: Vec<_> = attempt.done().collect();
            let mut results = ["succeeded", "failed"].into_iter();
            let prints = ["a", "b", "c", "d"].map(|part| {
                if done.contains(&part) {
                    return json!({"part": part, "fingerprint": part, "kept": true});
                }
                json!({"part": part, "fingerprint": part, "state": results.next()})
            });
            let script = results.next().map_or("5s fail", |_| "5s");
            Job {
                prints: prints.map(|it| format!("@{it}")).into(),
                ..Job::parse(script)
            }
        }));
        Self { world, told }
    }

    /// Since the last call.
    fn told(&self) -> Vec<String> {
        std::mem::take(&mut self.told.lock().unwrap())
    }
}

/// The step `build`, with these keys too.
fn build(mut keys: Value) -> Value {
    keys["name"] = json!("build");
    if keys["manifest"].is_null() {
        keys["manifest"] = json!({});
    }
    keys["manifest"]["name"] = json!("build");
    if keys["manifest"]["resume"].is_null() {
        keys["manifest"]["resume"] = json!(true);
    }
    keys
}

fn only(keys: Value) -> Pipeline {
    pipeline(json!({"tasks": [build(keys)]}))
}

async fn ended(engine: &Engine, request: impl Into<RunRequest>) -> RunHandle {
    let run = engine.run(request.into()).await.unwrap();
    run.wait().await.unwrap();
    run
}

async fn retried(run: &RunHandle, request: RetryRequest) -> RunHandle {
    let retry = run.retry_with(request).await.unwrap();
    retry.wait().await.unwrap();
    retry
}

async fn log(run: &RunHandle) -> String {
    log_text(run, LogQuery::new()).await.join("\n")
}

#[tokio::test(start_paused = true)]
async fn each_attempt_is_told_what_the_one_before_did_or_kept() {
    let site = Site::new();
    let run = ended(&site.world.engine().await, only(json!({"retries": 5}))).await;
    assert_eq!(site.told(), ["", "a", "a b", "a b c"]);
    assert!(run.status().await.unwrap().is_success());
    let parts = run.parts("build").await.unwrap();
    let kept: Vec<_> = parts.iter().map(|it| it.kept()).collect();
    assert_eq!(kept, [true, true, true, false]);
    assert_eq!(log(&run).await, "");
}

#[tokio::test(start_paused = true)]
async fn only_the_attempt_just_before_counts() {
    let site = Site::new();
    let steps = only(json!({"retries": 3, "env": {"SILENT": "2"}}));
    ended(&site.world.engine().await, steps).await;
    assert_eq!(site.told(), ["", "a", "", "a"]);
}

#[tokio::test(start_paused = true)]
async fn without_resume_nothing_is_told_and_env_wins_over_it() {
    let site = Site::new();
    let engine = site.world.engine().await;
    let plain = only(json!({"retries": 1, "manifest": {"resume": false}}));
    ended(&engine, plain).await;
    assert_eq!(site.told(), ["unset", "unset"]);
    let own = only(json!({"retries": 1, "env": {"DATATASK_DONE": "c"}}));
    ended(&engine, own).await;
    assert_eq!(site.told(), ["c", "c"]);
}

#[tokio::test(start_paused = true)]
async fn retries_in_a_row_go_on_from_each_other_in_any_engine() {
    let site = Site::new();
    let steps = json!({"tasks": [{"name": "load", "do": "ok"}, build(json!({"after": ["load"]}))]});
    let mut run = ended(&site.world.engine().await, pipeline(steps)).await;
    for _ in 0..3 {
        let found = site.world.engine().await.get_run(run.id()).await.unwrap();
        run = retried(&found, RetryRequest::new()).await;
    }
    assert_eq!(site.told(), ["", "a", "a b", "a b c"]);
    assert!(run.status().await.unwrap().is_success());
}

#[tokio::test(start_paused = true)]
async fn a_cancel_or_a_timeout_leaves_what_was_done_by_then() {
    for timeout in ["1500ms", "1h"] {
        let site = Site::new();
        let engine = site.world.engine().await;
        let run = engine.run(only(json!({"timeout": timeout}))).await.unwrap();
        seconds(3).await;
        let _ = run.cancel().await;
        run.wait().await.unwrap();
        retried(&run, RetryRequest::new()).await;
        assert_eq!(site.told(), ["", "a"], "{timeout}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_from_the_step_or_with_anything_upstream_run_again_starts_afresh() {
    let plain = RetryRequest::new;
    let cases = [
        (json!({"do": "ok"}), plain(), "a"),
        (json!({"do": "ok"}), plain().from_step("build"), ""),
        (json!({"do": "ok"}), plain().from_step("first"), ""),
        (json!({"do": "ok"}), plain().from_step("beside"), "a"),
        (json!({"do": "ok", "rerun": true}), plain(), ""),
        (json!({"do": "fail", "allow-failure": true}), plain(), ""),
    ];
    for (mut first, request, told) in cases {
        first["name"] = json!("first");
        let site = Site::new();
        let steps = json!({"tasks": [
            first,
            {"name": "second", "do": "ok", "after": ["first"]},
            {"name": "beside", "do": "ok"},
            build(json!({"after": ["second"]})),
        ]});
        let run = ended(&site.world.engine().await, pipeline(steps.clone())).await;
        retried(&run, request.clone()).await;
        assert_eq!(site.told(), ["", told], "{steps} {request:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_that_every_retry_repeats_starts_afresh() {
    for keys in [json!({"rerun": true}), json!({"run-if": "always"})] {
        let site = Site::new();
        let mut step = build(keys);
        step["after"] = json!(["first"]);
        let steps = json!({"tasks": [{"name": "first", "do": "ok"}, step]});
        let run = ended(&site.world.engine().await, pipeline(steps)).await;
        retried(&run, RetryRequest::new()).await;
        assert_eq!(site.told(), ["", ""]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_command_or_env_starts_afresh_and_a_new_image_does_not() {
    let cases = [
        (
            json!({"manifest": {"image": "dbt:2"}, "timeout": "1h"}),
            "a",
        ),
        (json!({"manifest": {"cmd": ["dbt"]}}), ""),
        (json!({"manifest": {"args": ["--full-refresh"]}}), ""),
        (json!({"manifest": {"env": {"TARGET": "prod"}}}), ""),
        (json!({"env": {"TARGET": "prod"}}), ""),
        (json!({"manifest": {"params": {"table": "b"}}}), ""),
    ];
    for (keys, told) in cases {
        let site = Site::new();
        let run = ended(&site.world.engine().await, only(json!({}))).await;
        let retry = retried(&run, RetryRequest::new().target(only(keys.clone()))).await;
        assert_eq!(site.told(), ["", told], "{keys}");
        let says_why = log(&retry).await.contains("not resuming: its command");
        assert_eq!(says_why, told.is_empty(), "{keys}");
    }
}

#[tokio::test(start_paused = true)]
async fn env_is_compared_with_its_values_filled_in() {
    let site = Site::new();
    let steps = only(json!({"retries": 1, "env": {"SCHEMA": "tmp_${{ run.id }}"}}));
    let run = ended(&site.world.engine().await, steps).await;
    retried(&run, RetryRequest::new()).await;
    assert_eq!(site.told(), ["", "a", "", "a"]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_on_another_executor_starts_afresh() {
    let site = Site::new();
    let (engine, store) = site.world.host();
    let other = site.world.backend.executor(store.life.clone());
    let engine = engine.executor("other", other).start().await.unwrap();
    let run = ended(&engine, only(json!({}))).await;
    retried(&run, RetryRequest::new().executor("other")).await;
    assert_eq!(site.told(), ["", ""]);
}

#[tokio::test(start_paused = true)]
async fn another_run_of_the_target_since_then_makes_a_retry_start_afresh() {
    let site = Site::new();
    let engine = site.world.engine().await;
    let first = ended(&engine, only(json!({}))).await;
    let second = ended(&engine, only(json!({}))).await;
    ended(&engine, Manifest::builder("other").build().unwrap()).await;
    let retry = retried(&second, RetryRequest::new()).await;
    assert_eq!(site.told(), ["", "", "a"], "neither of those counts");

    // An earlier retry of the same run is another run too.
    let again = retried(&second, RetryRequest::new()).await;
    retried(&first, RetryRequest::new()).await;
    assert_eq!(site.told(), ["", ""]);
    let why = format!("not resuming: run {} of the same target", retry.id());
    assert!(log(&again).await.contains(&why));
}

#[tokio::test(start_paused = true)]
async fn another_run_between_two_attempts_makes_the_second_start_afresh() {
    let site = Site::new();
    let engine = site.world.engine().await;
    let steps = only(json!({"retries": 2, "retry-delay": "10m"}));
    let run = engine.run(steps).await.unwrap();
    seconds(10).await;
    ended(&engine, only(json!({}))).await;
    run.wait().await.unwrap();
    assert_eq!(site.told(), ["", "", "", "a"]);
}

#[tokio::test(start_paused = true)]
async fn other_runs_are_looked_for_at_the_launch_and_not_when_the_retry_is_made() {
    let site = Site::new();
    let engine = site.world.host().0.pool("one", 1).start().await.unwrap();
    let run = ended(&engine, only(json!({"pool": "one"}))).await;
    let hog = Manifest::builder("hog").pool("one").env("DO", "1h");
    engine.run(hog.build().unwrap()).await.unwrap();
    seconds(1).await;
    let retry = run.retry().await.unwrap();
    ended(&engine, only(json!({}))).await;
    retry.wait().await.unwrap();
    assert_eq!(site.told(), ["", "", ""]);
}

#[tokio::test(start_paused = true)]
async fn an_older_run_that_was_still_going_counts_too() {
    let site = Site::new();
    let engine = site.world.engine().await;
    let slow = pipeline(json!({"tasks": [{"name": "slow", "do": "3s"}]}));
    engine.run(slow).await.unwrap();
    seconds(1).await;
    ended(&engine, only(json!({"retries": 2}))).await;
    assert_eq!(site.told(), ["", "", "a"]);
}

#[tokio::test(start_paused = true)]
async fn instances_are_matched_by_their_item() {
    let each =
        |items| only(json!({"for-each": items, "max-parallel": 1, "env": {"I": "${{ item }}"}}));
    let site = Site::new();
    let run = ended(&site.world.engine().await, each(json!(["x", "y", "z"]))).await;
    site.told();
    let request = RetryRequest::new().target(each(json!(["new", "z", "y", "x"])));
    retried(&run, request.from_step("build[1]")).await;
    assert_eq!(site.told(), ["", "a", "", "a"]);
}

#[tokio::test(start_paused = true)]
async fn a_step_of_a_child_resumes_when_its_parent_is_retried() {
    let site = Site::new();
    let catalog = catalog(json!({
        "lib/child": {"tasks": [build(json!({}))]},
        "lib/parent": {"tasks": [{"name": "child", "pipeline": "lib/child"}]},
    }));
    let engine = site.world.host().0.catalog(catalog).start().await.unwrap();
    let run = ended(&engine, "lib/parent").await;
    let retry = retried(&run, RetryRequest::new()).await;
    retried(&retry, RetryRequest::new().from_step("child")).await;
    assert_eq!(site.told(), ["", "a", ""]);
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_commit_of_a_retry_changes_nothing_that_is_told() {
    for fault in [Fault::CrashBefore, Fault::CrashAfter] {
        for commit in 1..20 {
            let site = Site::new();
            let run = ended(&site.world.engine().await, only(json!({}))).await;
            let (engine, store) = site.world.host();
            store.fail_at(commit, fault);
            let run = engine
                .start()
                .await
                .unwrap()
                .get_run(run.id())
                .await
                .unwrap();
            let request = RetryRequest::new().target(only(json!({"retries": 2})));
            let retry = run.retry_with(request).await.unwrap();
            store.life.frozen().await;

            let engine = site.world.host().0.recover(true).start().await.unwrap();
            let retry = engine.get_run(retry.id()).await.unwrap();
            assert_eq!(retry.wait().await.unwrap().state(), RunState::Succeeded);
            // One that had no checkpoint yet is created a second time.
            let mut told = site.told();
            told.dedup();
            assert_eq!(told, ["", "a", "a b", "a b c"], "{fault:?} {commit}");
            assert_eq!(
                states(&retry.parts("build").await.unwrap()),
                "a=succeeded b=succeeded c=succeeded d=succeeded"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn only_whole_fingerprints_of_finished_parts_are_told_up_to_100_kib() {
    let fingerprint = |n: usize| format!("{n:0255}");
    let told = Arc::new(Mutex::new(String::new()));
    let noted = told.clone();
    let world = World::on(Backend::new(move |attempt| {
        *noted.lock().unwrap() = variable(attempt, "DATATASK_DONE").unwrap();
        let mut reports = vec![
            json!({"part": "none", "state": "succeeded"}),
            json!({"part": "warned", "state": "warned", "fingerprint": "w"}),
            json!({"part": "undone", "kept": true, "fingerprint": "u"}),
            json!({"part": "undone", "state": "pending", "kept": false}),
            json!({"part": "twin 1", "state": "succeeded", "fingerprint": "t"}),
            json!({"part": "twin 2", "state": "failed", "fingerprint": "t"}),
        ];
        let done =
            |n: usize| json!({"part": n.to_string(), "kept": true, "fingerprint": fingerprint(n)});
        reports.extend((0..500).map(done));
        Job {
            prints: reports.iter().map(|it| format!("@{it}")).collect(),
            ..Job::parse("fail")
        }
    }));
    ended(&world.engine().await, only(json!({"retries": 1}))).await;
    let expected: Vec<_> = (0..400).map(fingerprint).collect();
    assert!(*told.lock().unwrap() == expected.join(" "));
}

#[tokio::test(start_paused = true)]
async fn a_function_resumes_as_a_program_does() {
    async fn copy(attempt: Attempt, context: Context) -> Result<(), Failure> {
        for table in ["a", "b", "c"] {
            let part = PartReport::new(table).fingerprint(table);
            if attempt.done().any(|done| done == table) {
                context.report(part.kept()).await;
            } else if table == "c" && attempt.trigger() != Trigger::Retry {
                return Err("the source is down".into());
            } else {
                context.report(part.state(PartState::Succeeded)).await;
            }
        }
        Ok(())
    }
    let engine = Engine::builder(Functions::new().add("build", copy));
    let run = ended(&engine.start().await.unwrap(), only(json!({}))).await;
    let retry = retried(&run, RetryRequest::new()).await;
    assert!(retry.status().await.unwrap().is_success());
    let parts = retry.parts("build").await.unwrap();
    let kept: Vec<_> = parts.iter().map(|it| it.kept()).collect();
    assert_eq!(kept, [true, true, false]);
}
