use datatask_core::{
    Engine, Manifest, Outcome, Pipeline, Reason, RunRequest, RunStatus, Step, from_fn,
};
use serde_json::{Value, json};

use crate::support::{World, pipeline, states};

/// Each step outputs its `DO` as `said`, and fails if that is `fail`.
async fn echo(request: impl Into<RunRequest>) -> RunStatus {
    let executor = from_fn(|attempt, _| async move {
        let text = attempt.var("DO").unwrap_or_default();
        Outcome::exited(i32::from(text == "fail")).with_output("said", text)
    });
    let engine = Engine::builder(executor).start().await.unwrap();
    engine.run(request).await.unwrap().wait().await.unwrap()
}

fn said<'a>(status: &'a RunStatus, step: &str) -> &'a str {
    status.step(step).unwrap().outputs().get("said").unwrap()
}

#[tokio::test]
async fn a_value_is_never_expanded_again_on_its_way_through_params_outputs_and_items() {
    let awkward = "it's \"x\"\n$(id) ${{ run.id }} $${{ {{ dbt }}";
    let task = Manifest::builder("task")
        .required_param("inner")
        .env("DO", "${{ params.inner }}")
        .build()
        .unwrap();
    let pipeline = Pipeline::builder("p")
        .required_param("text")
        .step(Step::new("a", &task).param("inner", "${{ params.text }}"))
        .step(
            Step::new("b", &task)
                .after(["a"])
                .for_each(["${{ steps.a.outputs.said }}"])
                .param("inner", "${{ item }}"),
        )
        .step(
            Step::new("c", &task)
                .after(["b"])
                .for_each_value("${{ steps.b.outputs.said }}")
                .param("inner", "${{ item }}"),
        );
    let status = echo(RunRequest::new(pipeline.build().unwrap()).param("text", awkward)).await;
    assert_eq!(said(&status, "c[0]"), awkward);
    assert_eq!(
        said(
            &echo(RunRequest::new(task).param("inner", awkward)).await,
            "task"
        ),
        awkward
    );
}

#[tokio::test]
async fn the_runs_own_values_follow_the_schedules_zone() {
    let steps = json!({"schedule": "0 0 * * *", "timezone": "Asia/Tokyo", "params": {"day": "${{ run.scheduled-date }}"}, "tasks": [
        {"name": "a", "do": "${{ params.day }} ${{ run.scheduled-time }} ${{ run.previous-scheduled-time }} ${{ run.id }}"},
    ]});
    let time: chrono::DateTime<chrono::Utc> = "2027-03-01T15:00:00Z".parse().unwrap();
    let status = echo(RunRequest::new(pipeline(steps)).scheduled_time(time)).await;
    assert_eq!(
        said(&status, "a"),
        format!(
            "2027-03-02 2027-03-02T00:00:00+09:00 2027-03-01T00:00:00+09:00 {}",
            status.id()
        )
    );
}

#[tokio::test]
async fn a_missing_value_fails_the_step_unlaunched_unless_it_has_a_fallback() {
    let status = echo(pipeline(json!({"tasks": [
        {"name": "a", "do": "x"},
        {"name": "b", "do": "${{ steps.a.outputs.id }}", "dependance": ["a"], "retries": 3},
        {"name": "c", "do": "${{ steps.a.outputs.id ?? 'none' }} ${{ steps.b.state }}", "dependance": ["b"], "run-if": "always"},
    ]})))
    .await;
    let [attempt] = status.steps()[1].attempts() else {
        panic!("it was retried")
    };
    assert_eq!(
        (attempt.reason(), attempt.launched_at()),
        (Some(Reason::BadInput), None)
    );
    assert!(
        attempt
            .message()
            .unwrap()
            .starts_with("env.DO: `steps.a.outputs.id` has no value")
    );
    assert_eq!(said(&status, "c"), "none failed");
}

#[tokio::test]
async fn instances_are_gathered_in_order_and_failed_ones_are_named_and_keep_their_outputs() {
    let status = echo(pipeline(json!({"tasks": [
        {"name": "each", "do": "${{ item.v }}", "for-each": [{"v": 1}, {"v": "fail"}, {"v": "skip"}, {"v": [true]}],
         "when": {"input": "${{ item.v }}", "not-in": ["skip"]}},
        {"name": "empty", "do": "x", "for-each": []},
        {"name": "alert", "dependance": ["each", "empty"], "run-if": "failure",
         "do": "${{ run.failed-steps }} ${{ steps.each.outputs.said }} ${{ steps.empty.outputs.said }}"},
    ]})))
    .await;
    assert_eq!(
        said(&status, "alert"),
        r#"each[1] ["1","fail",null,"[true]"] []"#
    );
    assert_eq!(
        status.step("each").unwrap().message(),
        Some("1 of 4 items failed")
    );
    assert_eq!(
        status.step("each[2]").unwrap().item(),
        Some(&json!({"v": "skip"}))
    );
}

#[tokio::test]
async fn a_list_that_is_malformed_or_too_long_fails_its_step_with_the_reason() {
    let too_long = Value::from(vec![0; 10_001]).to_string();
    for (list, reason) in [
        ("fr,de", "\"fr,de\" is not a JSON list"),
        (&too_long, "10001 items are over the limit of 10,000"),
    ] {
        let steps = json!({"params": {"list": null}, "tasks": [{"name": "each", "do": "x", "for-each": "${{ params.list }}"}]});
        let status = echo(RunRequest::new(pipeline(steps)).param("list", list)).await;
        let message = status.steps()[0].attempts()[0].message().unwrap();
        assert!(
            message.starts_with(&format!("for-each: {reason}")),
            "{message}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_skipped_branch_skips_what_only_follows_it_and_not_the_join() {
    let status = World::new()
        .run(pipeline(json!({"params": {"wanted": "yes"}, "tasks": [
            {"name": "check", "do": "changed=no"},
            {"name": "load", "do": "ok", "dependance": ["check"],
             "when": {"input": "${{ steps.check.outputs.changed }}", "in": ["${{ params.wanted }}"]}},
            {"name": "index", "do": "ok", "dependance": ["load"]},
            {"name": "join", "do": "ok", "dependance": ["index", "check"]},
        ]})))
        .await;
    assert_eq!(
        states(&status),
        "check=succeeded load=skipped index=skipped join=succeeded"
    );
    assert_eq!(
        status.steps()[1].message(),
        Some("`when` does not hold for \"no\"")
    );
}

#[tokio::test]
async fn one_step_runs_alone_with_its_overrides_and_without_its_conditions() {
    let steps = json!({"params": {"p": "v"}, "tasks": [
        {"name": "a", "namespacetask": "not/needed"},
        {"name": "b", "do": "${{ params.p }} ${{ steps.a.outputs.x ?? '-' }}", "dependance": ["a"], "run-if": "failure",
         "when": {"input": "${{ steps.a.state }}", "in": ["failed"]}},
    ]});
    let status = echo(RunRequest::new(pipeline(steps)).only("b")).await;
    assert_eq!(
        (states(&status).as_str(), said(&status, "b")),
        ("b=succeeded", "v -")
    );
}

#[tokio::test(start_paused = true)]
async fn items_of_any_depth_leave_a_run_that_can_be_read_back() {
    for (depth, expected) in [(126, "failed"), (33, "failed"), (32, "succeeded")] {
        let list = format!("list=[{}{}]", "[".repeat(depth), "]".repeat(depth));
        let steps = json!({"tasks": [
            {"name": "a", "do": list},
            {"name": "b", "do": "ok", "dependance": ["a"], "for-each": "${{ steps.a.outputs.list }}"},
        ]});
        let engine = World::new().engine().await;
        let run = engine.run(pipeline(steps)).await.unwrap();
        let status = run.wait().await.unwrap();
        assert_eq!(run.status().await.unwrap(), status);
        assert_eq!(status.state().to_string(), expected, "{depth}");
    }
}
