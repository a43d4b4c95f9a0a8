//! What a step is given is what was written, or the run says that it is not.

use std::sync::{Arc, Mutex};

use datatask_core::{
    Engine, Manifest, Outcome, Pipeline, Reason, RetryRequest, RunRequest, RunStatus, Step, from_fn,
};
use serde_json::{Value, json};

use crate::support::{World, pipeline, states};

/// An engine whose steps output their `DO` as `out`, with `MASK` as a secret; and each `DO` it saw.
async fn echoing() -> (Engine, Arc<Mutex<Vec<String>>>) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let all = seen.clone();
    let engine = Engine::builder(from_fn(move |attempt, context| {
        let text = attempt.var("DO").unwrap().to_owned();
        all.lock().unwrap().push(text.clone());
        if let Some(secret) = attempt.var("MASK") {
            context.mask_secret("db", "user", secret);
        }
        async move {
            match &*text {
                "nothing" => Outcome::success(),
                _ => Outcome::success().with_output("out", text),
            }
        }
    }));
    (engine.max_parallel(1).start().await.unwrap(), seen)
}

/// The status, and what the steps after the first saw.
async fn play(steps: Value) -> (RunStatus, Vec<String>) {
    let (engine, seen) = echoing().await;
    let run = engine.run(pipeline(json!({"tasks": steps}))).await.unwrap();
    let status = run.wait().await.unwrap();
    let seen = seen.lock().unwrap()[1..].to_vec();
    (status, seen)
}

fn each(name: &str, of: &str, text: &str) -> Value {
    json!({"name": name, "do": text, "dependance": [of], "for-each": format!("${{{{ steps.{of}.outputs.out }}}}")})
}

#[tokio::test]
async fn numbers_in_a_list_that_a_step_outputs_arrive_as_written() {
    let list = r#"[3.10, 123456789012345678901, 1e3, 7, {"v":{"deep":[1.50]}}]"#;
    let (_, seen) = play(json!([{"name": "a", "do": list}, each("b", "a", "${{ item }}")])).await;
    assert_eq!(
        seen,
        [
            "3.10",
            "123456789012345678901",
            "1e3",
            "7",
            r#"{"v":{"deep":[1.50]}}"#
        ]
    );
}

#[tokio::test]
async fn a_gap_in_a_gathered_list_is_skipped_and_an_object_in_one_has_keys() {
    let (status, seen) = play(json!([
        {"name": "a", "do": "${{ item }}", "for-each": ["nothing", r#"{"v": 3.10}"#]},
        each("b", "a", "v${{ item.v }}")]))
    .await;
    assert!(states(&status).ends_with("b=succeeded b[0]=skipped b[1]=succeeded"));
    assert_eq!(seen, [r#"{"v": 3.10}"#, "v3.10"]);
}

#[tokio::test]
async fn the_hint_for_a_missing_list_is_a_list() {
    let (status, _) = play(json!([{"name": "a", "do": "nothing"}, each("b", "a", "x")])).await;
    assert!(status.steps()[1].explanation().unwrap().contains("?? '[]'"));
}

fn producer(secret: &str) -> Step {
    let task = Manifest::builder("job").build().unwrap();
    Step::new("make", &task)
        .env("DO", "[\"analytics.orders\"]")
        .env("MASK", secret)
}

#[tokio::test]
async fn every_use_of_a_masked_output_fails_and_says_how_to_mend_it() {
    let task = Manifest::builder("job").env("DO", "x").build().unwrap();
    let user = || Step::new("use", &task).after(["make"]);
    let output = "${{ steps.make.outputs.out ?? 'fallback' }}";
    let producers = || {
        [
            producer("analytics"),
            producer("analytics").for_each(["one", "two"]),
        ]
    };
    for user in [
        user().env("DO", output),
        user().when_in(output, ["x"]),
        user().for_each_value(output),
    ] {
        for producer in producers() {
            let steps = Pipeline::builder("p")
                .steps([producer, user.clone()])
                .build()
                .unwrap();
            let run = echoing().await.0.run(steps).await.unwrap();
            let status = run.wait().await.unwrap();
            let attempt = &status.step("use").unwrap().attempts()[0];
            assert_eq!(attempt.reason(), Some(Reason::BadInput));
            assert_eq!(status.warnings().len(), 1);
            for text in [attempt.message().unwrap(), &status.warnings()[0]] {
                for part in ["`out`", "`make`", "`user`", "`db`", "\"mask\": false"] {
                    assert!(text.contains(part), "{text}");
                }
            }
            assert!(!json!(status).to_string().contains("analytics"));
        }
    }
}

#[tokio::test]
async fn a_retry_runs_the_producer_of_a_masked_output_again() {
    let task = Manifest::builder("job").build().unwrap();
    let user = Step::new("use", &task)
        .after(["make"])
        .env("DO", "${{ steps.make.outputs.out }}");
    let steps = |secret| {
        Pipeline::builder("p")
            .steps([producer(secret), user.clone()])
            .build()
            .unwrap()
    };
    let (engine, seen) = echoing().await;
    let run = engine.run(steps("analytics")).await.unwrap();
    assert!(!run.wait().await.unwrap().is_success());
    let retry = run
        .retry_with(RetryRequest::new().target(steps("other")))
        .await;
    assert!(retry.unwrap().wait().await.unwrap().is_success());
    assert_eq!(*seen.lock().unwrap(), ["[\"analytics.orders\"]"; 3]);
}

#[tokio::test]
async fn a_function_warns_of_the_command_image_and_secret_that_it_ignores() {
    let task = Manifest::builder("a")
        .env("DO", "x")
        .cmd(["false"])
        .image("x");
    let task = task.env_secret("TOKEN", "api", "token").build().unwrap();
    let run = echoing().await.0.run(task).await.unwrap();
    let warnings = run.wait().await.unwrap().warnings().join("\n");
    for ignored in ["cmd", "the image", "secrets"] {
        assert!(
            warnings.contains(&format!("ignores {ignored};")),
            "{warnings}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_reused_for_other_work_returns_the_first_run_with_a_warning() {
    let engine = World::new().engine().await;
    let request = |name| {
        let task = Manifest::builder(name).param("day", "1").build().unwrap();
        RunRequest::new(task).key("k")
    };
    let first = engine.run(request("a")).await.unwrap();
    assert!(first.was_created());
    for (request, warning) in [
        (request("a").param("day", "1"), None),
        (request("b"), Some("is a run of a, not of b")),
        (request("a").param("day", "2"), Some("the param `day`")),
    ] {
        let again = engine.run(request).await.unwrap();
        assert!(again.id() == first.id() && !again.was_created());
        let warnings = again.wait().await.unwrap().warnings().join("");
        assert!(
            warning.map_or(warnings.is_empty(), |text| warnings.contains(text)),
            "{warnings}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_exit_code_that_is_not_to_be_retried_fails_the_step_at_once() {
    let step = |name, code| json!({"name": name, "do": "fail", "retries": 2, "no-retry-exit-codes": [code]});
    let status = World::new()
        .run(pipeline(json!({"tasks": [step("a", 1), step("b", 2)]})))
        .await;
    let attempts = status.steps().iter().map(|step| step.attempts().len());
    assert_eq!(attempts.collect::<Vec<_>>(), [1, 3]);
}

#[tokio::test(start_paused = true)]
async fn an_executor_that_does_not_know_a_key_is_not_given_it() {
    let task = Manifest::from_json(r#"{"name": "a", "user": 1000}"#).unwrap();
    let refusal = World::new()
        .engine()
        .await
        .run(task)
        .await
        .unwrap_err()
        .to_string();
    assert!(
        refusal.starts_with("user") && refusal.contains("does not know"),
        "{refusal}"
    );
}

#[tokio::test(start_paused = true)]
async fn one_step_of_a_large_run_is_read_as_the_run_goes_on() {
    let items: Vec<_> = (0..2100).collect();
    let steps = pipeline(json!({"tasks": [
        {"name": "each", "do": "ok", "for-each": items, "when": {"input": "${{ item }}", "in": ["7"]}},
        {"name": "last", "do": "ok", "dependance": ["each"]}]}));
    let run = World::new().engine().await.run(steps).await.unwrap();
    assert_eq!(
        run.step("last").await.unwrap().explanation(),
        Some("waits for each")
    );
    assert!(run.step("each[2100]").await.is_err());
    let status = run.wait().await.unwrap();
    assert_eq!(
        &run.step("each[7]").await.unwrap(),
        status.step("each[7]").unwrap()
    );
    assert_eq!(run.status().await.unwrap(), status);
}

#[cfg(unix)]
#[tokio::test]
async fn a_progress_line_is_shown_while_its_process_runs() {
    use datatask_core::{LogQuery, ProcessExecutor};

    let engine = Engine::builder(ProcessExecutor::new())
        .start()
        .await
        .unwrap();
    let task = Manifest::builder("a").cmd(["sh", "-c", r"printf '10%%\r'; sleep 600"]);
    let run = engine.run(task.build().unwrap()).await.unwrap();
    let (_, line) = run
        .logs(LogQuery::new().follow(true))
        .next()
        .await
        .unwrap()
        .unwrap();
    assert_eq!(line.bytes(), b"10%\r");
    assert!(!run.summary().await.unwrap().state().is_final());
    run.force_cancel().await.unwrap();
    run.wait().await.unwrap();
}
