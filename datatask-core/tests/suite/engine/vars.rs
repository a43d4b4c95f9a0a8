//! What a host and a pipeline give every step: vars, defaults, labels and the run's own values.

use std::sync::{Arc, Mutex};

use datatask_core::definition::EnvValue;
use datatask_core::{
    Attempt, Directory, Engine, EngineBuilder, Error, Manifest, Outcome, RetryRequest, RunQuery,
    RunRequest, Shutdown, Store, from_fn,
};
use serde_json::json;

use crate::support::{World, pipeline, seconds, states};

type Seen = Arc<Mutex<Vec<Attempt>>>;

/// A step fails if its `DO` is `fail`.
fn recording() -> (EngineBuilder, Seen) {
    let seen = Seen::default();
    let all = seen.clone();
    let builder = Engine::builder(from_fn(move |attempt: Attempt, _| {
        all.lock().unwrap().push(attempt.clone());
        std::future::ready(Outcome::exited((attempt.var("DO") == Some("fail")).into()))
    }));
    (builder, seen)
}

fn take(seen: &Seen, name: &str) -> Vec<String> {
    let attempts = std::mem::take(&mut *seen.lock().unwrap());
    let value = |it: &Attempt| format!("{}:{}", it.id().step(), it.var(name).unwrap_or_default());
    attempts.iter().map(value).collect()
}

#[tokio::test]
async fn vars_fill_values_and_the_names_of_secrets_and_volumes_and_are_stored() {
    let task = json!({"name": "a", "svc-account-secret": "gcp-${{ vars.env }}",
        "volumes": [{"name": "data-${{ vars.disk ?? 'none' }}", "path": "/data"}]});
    let secret = json!({"valueFrom": {"secretKeyRef": {"name": "db-${{ vars.env }}", "key": "k"}}});
    let steps = pipeline(json!({"tasks": [{"name": "a", "manifest": task,
        "env": {"TARGET": "${{ vars.env }}/${{ vars.absent ?? 'x' }}", "PASSWORD": secret}}]}));
    let (engine, seen) = recording();
    let engine = engine
        .var("env", "prod")
        .var("unused", "y")
        .var("disk", "ssd")
        .start()
        .await
        .unwrap();
    let checked = engine.check(steps).await.unwrap();
    let status = engine.run(checked).await.unwrap().wait().await.unwrap();
    assert_eq!(
        json!(status.summary().vars()),
        json!({"env": "prod", "disk": "ssd"})
    );
    let attempt = seen.lock().unwrap().remove(0);
    assert_eq!(attempt.var("TARGET"), Some("prod/x"));
    assert_eq!(attempt.manifest().svc_account_secret(), Some("gcp-prod"));
    assert_eq!(attempt.manifest().volumes()[0].name(), "data-ssd");
    assert!(matches!(attempt.env()[0].value(), EnvValue::Secret(it) if it.name() == "db-prod"));
}

#[tokio::test]
async fn a_name_takes_no_param_and_no_var_that_would_make_it_a_path() {
    let task = |name: &str| {
        Manifest::builder("a")
            .param("p", "x")
            .env_secret("T", name, "k")
            .build()
    };
    assert!(
        task("db-${{ params.p }}")
            .unwrap_err()
            .to_string()
            .contains("use `vars`")
    );
    for (vars, refusal) in [
        (("env", "../etc"), "not a plain name"),
        (("envs", "x"), "did you mean `envs`"),
    ] {
        let engine = recording().0.var(vars.0, vars.1).start().await.unwrap();
        let error = engine
            .run(task("${{ vars.env }}").unwrap())
            .await
            .unwrap_err();
        assert!(error.to_string().contains(refusal), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pools_name_takes_params_and_holds_through_a_takeover() {
    let world = World::new();
    let host = || {
        world
            .host()
            .0
            .pool("tenant/acme", 1)
            .pool("tenant/globex", 3)
    };
    let task = json!({"name": "job", "params": {"t": null}, "pool": "tenant/${{ params.t }}", "env": {"DO": "10s"}});
    let steps = pipeline(json!({"params": {"tenant": null}, "tasks": [
        {"name": "a", "manifest": task, "params": {"t": "${{ params.tenant }}"}, "for-each": [1, 2, 3]}]}));
    let first = host().start().await.unwrap();
    let request = |tenant| RunRequest::new(steps.clone()).param("tenant", tenant);
    let refusal = first.run(request("initech")).await.unwrap_err().to_string();
    assert!(refusal.contains("no pool `tenant/initech`"), "{refusal}");
    assert!(
        host()
            .dry_run()
            .unwrap()
            .validate(steps.clone())
            .await
            .is_ok()
    );
    first.run(request("acme")).await.unwrap();
    seconds(1).await;
    first.shutdown(Shutdown::Detach).await;
    let resumed = host().start().await.unwrap().resume().await.unwrap();
    assert!(resumed[0].wait().await.unwrap().is_success());
    assert_eq!(world.backend.peak(|_| true), 1);
}

#[tokio::test(start_paused = true)]
async fn defaults_and_labels_apply_unless_something_nearer_sets_them() {
    let steps = pipeline(json!({
        "labels": {"team": "sales", "tier": "1"},
        "params": {"day": "monday"},
        "defaults": {"env": {"DAY": "${{ params.day }}"}, "retries": 1},
        "tasks": [{"name": "a", "do": "fail"},
                  {"name": "b", "manifest": {"name": "b", "env": {"DAY": "own"}}, "after": ["a"], "run-if": "always"}]}));
    let (engine, seen) = recording();
    let engine = engine.start().await.unwrap();
    engine
        .run(RunRequest::new(steps).label("tier", "2"))
        .await
        .unwrap()
        .wait()
        .await
        .unwrap();
    assert_eq!(take(&seen, "DAY"), ["a:monday", "a:monday", "b:own"]);
    let labelled = RunQuery::new().label("team", "sales").label("tier", "2");
    assert_eq!(engine.runs(&labelled).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_step_is_told_its_runs_target_address_and_state() {
    let steps = pipeline(json!({"tasks": [{"name": "a", "do": "fail"},
        {"name": "tell", "do": "${{ run.target }} ${{ run.state }} ${{ run.url }}", "after": ["a"], "run-if": "always"}]}));
    let refusal = recording()
        .0
        .start()
        .await
        .unwrap()
        .run(steps.clone())
        .await
        .unwrap_err();
    assert!(refusal.to_string().contains("needs the host's `url`"));
    let (engine, seen) = recording();
    let engine = engine
        .url("https://jobs.example.com/")
        .start()
        .await
        .unwrap();
    let status = engine.run(steps).await.unwrap().wait().await.unwrap();
    let expected = format!(
        "tell:test failed https://jobs.example.com/runs/{}",
        status.id()
    );
    assert_eq!(take(&seen, "DO")[1], expected);
}

#[tokio::test]
async fn a_retry_repeats_the_steps_that_a_new_param_changes_and_keeps_its_vars() {
    let world = World::new();
    let steps = pipeline(json!({"params": {"p": "old", "q": "same"}, "tasks": [
        {"name": "a", "do": "${{ params.q }}"},
        {"name": "b", "do": "${{ params.p }}", "after": ["a"]},
        {"name": "c", "do": "${{ vars.env }}", "after": ["b"]}]}));
    let host = |env| {
        let (builder, seen) = recording();
        (
            builder.store(world.store.clone()).var("env", env).start(),
            seen,
        )
    };
    let first = host("prod").0.await.unwrap().run(steps).await.unwrap();
    first.wait().await.unwrap();
    let (engine, seen) = host("dev");
    let run = engine.await.unwrap().get_run(first.id()).await.unwrap();
    let retry = run
        .retry_with(RetryRequest::new().param("p", "new").param("q", "same"))
        .await;
    let status = retry.unwrap().wait().await.unwrap();
    assert_eq!(states(&status), "a=succeeded b=succeeded c=succeeded");
    assert_eq!(take(&seen, "DO"), ["b:new", "c:prod"]);
    assert!(status.warnings()[0].contains("the var `env` stays"));
    assert!(
        run.retry_with(RetryRequest::new().param("typo", "x"))
            .await
            .is_err()
    );
}

#[tokio::test]
async fn a_preview_fills_in_what_is_known_and_leaves_the_rest() {
    let task = json!({"name": "t", "image": "dbt:${{ vars.v }}", "cmd": ["dbt"], "args": ["${{ steps.a.outputs.x }}"]});
    let steps = pipeline(
        json!({"tasks": [{"name": "a", "do": "ok"}, {"name": "b", "manifest": task, "after": ["a"]}]}),
    );
    let dry_run = EngineBuilder::new()
        .assume_executor("docker")
        .var("v", "1.10")
        .dry_run();
    let steps = dry_run.unwrap().preview(steps).await.unwrap();
    assert_eq!(
        json!(steps[1]),
        json!({"name": "b", "executor": "docker", "image": "dbt:1.10", "command": ["dbt", "${{ steps.a.outputs.x }}"], "env": []})
    );
}

#[tokio::test]
async fn only_a_run_that_uses_something_new_is_hidden_from_the_first_release() {
    for (text, format) in [
        ("${{ run.id }}", 1),
        ("${{ run.scheduled-date - 1d }}", 2),
        ("${{ vars.x }}", 2),
    ] {
        let store = World::new().store;
        let engine = recording()
            .0
            .store(store.clone())
            .var("x", "1")
            .start()
            .await
            .unwrap();
        let run = engine
            .run(Manifest::builder("a").env("A", text).build().unwrap())
            .await
            .unwrap();
        let header = store.run(run.id()).await.unwrap().unwrap().record.header;
        let header: serde_json::Value = serde_json::from_slice(&header).unwrap();
        assert_eq!(header["format"], format, "{text}");
    }
}

#[cfg(feature = "yaml")]
#[tokio::test]
async fn a_problem_that_spans_files_or_needs_the_host_has_its_line_and_column() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("load.task.yaml", "cmd: [load]\npool: nowhere\n");
    write(
        "missing.pipeline.yaml",
        "tasks:\n  - name: a\n    task: lod\n",
    );
    write(
        "param.pipeline.yaml",
        "tasks:\n  - name: a\n    task: load\n    params: {day: x}\n",
    );
    write("pool.pipeline.yaml", "tasks:\n  - {name: a, task: load}\n");
    let engine = recording()
        .0
        .catalog(Directory::new(folder.path()))
        .start()
        .await
        .unwrap();
    for (target, file, line) in [
        ("missing", "missing", 3),
        ("param", "param", 4),
        ("pool", "load", 2),
    ] {
        let Err(Error::Invalid(invalid)) = engine.check(target).await else {
            panic!("{target} was not refused");
        };
        let problem = &invalid.problems()[0];
        assert!(problem.file().unwrap().contains(file), "{problem}");
        assert!(
            problem.line() == Some(line) && problem.column().is_some(),
            "{problem}"
        );
    }
}
