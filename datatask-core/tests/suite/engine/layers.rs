//! Executors wrapped in closures.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use datatask_core::{
    Attempt, AttemptId, Context, Engine, Executor, ExecutorError, Manifest, Outcome, Pipeline,
    Reason, RunId, RunRequest, Shutdown, Step, Stop, from_fn,
};
use serde_json::json;
use tokio::time::Instant;

use crate::support::{Life, World, pipeline, seconds};

fn attempt() -> Attempt {
    let task = Manifest::builder("a").build().unwrap();
    let id = AttemptId::new(RunId::random(), "a", 1);
    Attempt::builder(id, task).build().unwrap()
}

#[tokio::test]
async fn a_layer_adds_a_literal_variable_and_keeps_all_else() {
    let echo = from_fn(|attempt, _| async move {
        let seen = json!([
            attempt.param("p"),
            attempt.var("OWN"),
            attempt.var("ADDED"),
            attempt.args()
        ]);
        Outcome::success().with_output("seen", seen.to_string())
    });
    let executor: Box<dyn Executor> = Box::new(echo.around(|attempt, _, next| async move {
        next.run(attempt.with_env("ADDED", "${{ run.id }}")?).await
    }));
    let literal = Manifest::builder("a")
        .env("OWN", "task")
        .env("ADDED", "old")
        .args(["x"]);
    let with_param = literal.clone().param("p", "default").build().unwrap();
    let steps = Pipeline::builder("test")
        .step(Step::new("literal", literal.build().unwrap()))
        .step(
            Step::new("filled", with_param)
                .param("p", "acme")
                .env("OWN", "step"),
        )
        .build()
        .unwrap();
    let engine = Engine::builder(executor).start().await.unwrap();
    let status = engine.run(&steps).await.unwrap().wait().await.unwrap();
    let seen = |index: usize| status.steps()[index].outputs().get("seen").unwrap();
    assert_eq!(seen(0), r#"[null,"task","${{ run.id }}",["x"]]"#);
    assert_eq!(seen(1), r#"["acme","step","${{ run.id }}",["x"]]"#);
}

#[test]
fn an_added_variable_follows_the_rules_of_env() {
    for (name, value, refusal) in [
        ("DATATASK_STEP", "x", "is set for every attempt"),
        ("A=B", "x", "holds `=`"),
        ("A", "\0", "NUL"),
    ] {
        let error = attempt().with_env(name, value).unwrap_err().to_string();
        assert!(error.contains(refusal), "{error}");
    }
}

#[test]
fn an_attempts_id_is_serialised_by_its_parts() {
    let id = AttemptId::new("r1".parse().unwrap(), "a/b", 2);
    assert_eq!(json!(id), json!({"run": "r1", "step": "a/b", "number": 2}));
}

#[tokio::test(start_paused = true)]
async fn a_layer_knows_the_run_after_a_takeover_and_cannot_refuse_its_workload() {
    let world = World::new();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let host = |refuses: bool| {
        let seen = seen.clone();
        let executor = world.backend.executor(Life::new());
        let executor = executor.around(move |attempt, _, next| {
            let run = json!([
                attempt.target(),
                attempt.trigger(),
                attempt.labels(),
                next.is_attach()
            ]);
            seen.lock().unwrap().push(run);
            async move {
                if refuses {
                    return Ok(Outcome::failed(Reason::BadInput, "over quota"));
                }
                next.run(attempt).await
            }
        });
        Engine::builder(executor).store(world.store.clone())
    };
    let steps = pipeline(json!({"labels": {"team": "sales"},
        "tasks": [{"name": "a", "do": "10s rows=3"}, {"name": "b", "do": "ok", "after": ["a"]}]}));
    let first = host(false).start().await.unwrap();
    first
        .run(RunRequest::new(steps).label("tenant", "acme"))
        .await
        .unwrap();
    seconds(1).await;
    first.shutdown(Shutdown::Detach).await;
    let second = host(true).start().await.unwrap();
    let status = second.resume().await.unwrap()[0].wait().await.unwrap();

    assert_eq!(status.steps()[0].outputs().get("rows"), Some("3"));
    assert_eq!(
        status.steps()[1].attempts()[0].message(),
        Some("over quota")
    );
    assert_eq!(world.backend.starts().len(), 1);
    let call =
        |is_attach| json!(["test", "manual", {"team": "sales", "tenant": "acme"}, is_attach]);
    assert_eq!(
        *seen.lock().unwrap(),
        [call(false), call(true), call(false)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_layer_that_watches_for_a_stop_earns_its_function_no_grace() {
    let executor = from_fn(|_, _| seconds(1000)).around(|attempt, context, next| async move {
        assert_eq!(context.stop(), None);
        next.run(attempt).await
    });
    let (context, supervisor) = Context::new();
    let start = Instant::now();
    let stop = async {
        seconds(1).await;
        supervisor.stop(Stop::Graceful);
    };
    let (outcome, ()) = tokio::join!(executor.run(attempt(), context), stop);
    assert_eq!(outcome.unwrap(), Outcome::stopped());
    assert_eq!(start.elapsed(), Duration::from_secs(1));
}

#[tokio::test(start_paused = true)]
async fn a_stop_drops_a_layer_that_still_waits() {
    let executor = from_fn(|_, _| async {}).around(|attempt, _, next| async move {
        seconds(1000).await;
        next.run(attempt).await
    });
    let (context, supervisor) = Context::new();
    supervisor.stop(Stop::Graceful);
    let start = Instant::now();
    assert_eq!(
        executor.run(attempt(), context).await.unwrap(),
        Outcome::stopped()
    );
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_is_still_launched_after_a_layers_transient_error() {
    let has_failed = AtomicBool::new(false);
    let executor = from_fn(|_, _| async {})
        .around(move |attempt, _, next| {
            let has_failed = has_failed.swap(true, Ordering::Relaxed);
            async move {
                if !has_failed {
                    return Err(ExecutorError::transient("the vault is unavailable"));
                }
                next.run(attempt).await
            }
        })
        .around(|attempt, _, next| next.run(attempt));
    let engine = Engine::builder(executor).start().await.unwrap();
    let run = engine.run(attempt().manifest()).await.unwrap();
    let status = run.wait().await.unwrap();
    assert!(status.is_success(), "{status:?}");
    assert_eq!(status.steps()[0].attempts().len(), 1);
}

#[cfg(unix)]
#[tokio::test]
async fn a_process_can_start_from_an_empty_environment() {
    use datatask_core::ProcessExecutor;

    let (plain, cleared) = (ProcessExecutor::new(), ProcessExecutor::new().env_clear());
    for (executor, expected) in [(plain, "own/set"), (cleared, "own/")] {
        let script = r#"echo "seen=$OWN/${CARGO_MANIFEST_DIR:+set}" >>"$DATATASK_OUTPUT""#;
        let task = Manifest::builder("a").script(script).env("OWN", "own");
        let engine = Engine::builder(executor).start().await.unwrap();
        let run = engine.run(task.build().unwrap()).await.unwrap();
        let status = run.wait().await.unwrap();
        assert_eq!(status.steps()[0].outputs().get("seen"), Some(expected));
    }
}
