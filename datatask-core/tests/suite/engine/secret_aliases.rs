//! A run that reads a tenant's own secrets in place of those that its definition names.

use std::sync::{Arc, Mutex};

use datatask_core::definition::EnvValue;
use datatask_core::{
    Attempt, AttemptId, BackfillRequest, Context, Engine, EngineBuilder, Executor, ExecutorError,
    Manifest, Outcome, Pipeline, RunHandle, RunRequest, Schedule, ScheduleRequest, Shutdown, Store,
    Unsupported, async_trait,
};
use serde_json::{Value, json};

use crate::support::{World, pipeline, seconds};

/// Notes the secrets of each attempt, and refuses the secret `root`. Each attempt fails after 10 s.
#[derive(Clone, Default)]
struct Restricted(Arc<Mutex<Vec<String>>>);

#[async_trait]
impl Executor for Restricted {
    async fn run(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        let mut names = Vec::new();
        for variable in attempt.env() {
            if let EnvValue::Secret(secret) = variable.value() {
                names.push(secret.name().to_owned());
            }
        }
        names.extend(attempt.manifest().svc_account_secret().map(str::to_owned));
        names.extend_from_slice(attempt.manifest().image_pull_secrets());
        self.0.lock().unwrap().push(names.join(" "));
        context.started();
        seconds(10).await;
        Ok(Outcome::exited(1))
    }

    async fn attach(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        self.run(attempt, context).await
    }

    async fn release(&self, _: &AttemptId) -> Result<(), ExecutorError> {
        Ok(())
    }

    fn check(&self, manifest: &Manifest) -> Result<(), Unsupported> {
        if manifest.svc_account_secret() == Some("root") {
            return Err(Unsupported::new("svc-account-secret", "not allowed"));
        }
        Ok(())
    }
}

impl Restricted {
    fn host(&self, world: &World) -> EngineBuilder {
        let clock = world.clock.clone();
        let builder = Engine::builder(self.clone()).store(world.store.clone());
        builder.clock(move || clock.now()).var("env", "prod")
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

fn secret(name: &str) -> Value {
    json!({"valueFrom": {"secretKeyRef": {"name": name, "key": "k"}}})
}

fn steps() -> Pipeline {
    let task = json!({"name": "a", "env": {"A": secret("db")},
        "svc-account-secret": "db", "image-pull-secrets": ["registry", "db"]});
    pipeline(json!({"tasks": [{"name": "a", "manifest": task, "env": {"B": secret("db")}}]}))
}

async fn stored_format(world: &World, run: &RunHandle) -> Value {
    let stored = world.store.run(run.id()).await.unwrap().unwrap();
    serde_json::from_slice::<Value>(&stored.record.header).unwrap()["format"].take()
}

const OF_ACME: &str = "acme acme acme registry acme";

#[tokio::test(start_paused = true)]
async fn an_alias_holds_through_a_takeover_and_a_retry_and_stays_with_its_run() {
    let (world, executor) = (World::new(), Restricted::default());
    let first = executor.host(&world).start().await.unwrap();
    let request = RunRequest::new(steps()).secret_alias("db", "acme");
    first.run(request).await.unwrap();
    seconds(1).await;
    first.shutdown(Shutdown::Detach).await;
    let engine = executor.host(&world).start().await.unwrap();
    let run = engine.resume().await.unwrap().remove(0);
    assert_eq!(run.wait().await.unwrap().warnings(), [""; 0]);
    let retry = run.retry().await.unwrap();
    retry.wait().await.unwrap();
    assert_eq!(executor.take(), [OF_ACME; 3]);
    assert_eq!(stored_format(&world, &retry).await, 2);

    let plain = engine.run(run.plan().await.unwrap()).await.unwrap();
    plain.wait().await.unwrap();
    assert_eq!(executor.take(), ["db db db registry db"]);
    assert_eq!(stored_format(&world, &plain).await, 1);
}

#[tokio::test(start_paused = true)]
async fn an_alias_applies_once_and_after_vars_and_an_unused_one_is_a_warning() {
    let (world, executor) = (World::new(), Restricted::default());
    let engine = executor.host(&world).start().await.unwrap();
    let name = "db-${{ vars.env }}";
    let steps = pipeline(json!({"defaults": {"env": {"A": secret(name)}},
        "tasks": [{"name": "a", "manifest": {"name": "a", "env": {"B": secret(name)}}}]}));
    let request = RunRequest::new(steps)
        .secret_alias("db-prod", "acme")
        .secret_alias("acme", "globex");
    let status = engine.run(request).await.unwrap().wait().await.unwrap();
    assert_eq!(executor.take(), ["acme acme"]);
    assert_eq!(
        status.warnings(),
        ["no step names the secret `acme`, so its alias `globex` is not used"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_alias_is_a_plain_name_that_the_executor_allows() {
    let engine = Restricted::default()
        .host(&World::new())
        .start()
        .await
        .unwrap();
    for (actual, refusal) in [
        ("root", "not allowed"),
        ("../root", "not a plain name"),
        ("${{ vars.env }}", "not a plain name"),
        ("", "not a plain name"),
    ] {
        let request = RunRequest::new(steps()).secret_alias("db", actual);
        let error = engine.run(request).await.unwrap_err().to_string();
        assert!(error.contains(refusal), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_schedule_gives_its_alias_to_its_ticks_and_backfills() {
    let (world, executor) = (World::new(), Restricted::default());
    let engine = executor
        .host(&world)
        .fire_schedules(true)
        .start()
        .await
        .unwrap();
    let put = async |tenant: &str| {
        let request = ScheduleRequest::new(tenant, steps(), Schedule::new("* * * * *").unwrap());
        engine
            .schedules()
            .put(request.secret_alias("db", tenant))
            .await
            .unwrap();
    };
    put("acme").await;
    seconds(45).await;
    assert_eq!(executor.take(), [OF_ACME]);

    // The other tenant's run for that tick is not this one's.
    put("globex").await;
    let tick = "2027-01-01T00:01:00Z".parse().unwrap().."2027-01-01T00:01:01Z".parse().unwrap();
    let request = BackfillRequest::of_schedule("globex", tick);
    let mut backfill = engine.backfill(request).await.unwrap();
    backfill
        .next()
        .await
        .unwrap()
        .unwrap()
        .wait()
        .await
        .unwrap();
    assert_eq!(executor.take(), [OF_ACME.replace("acme", "globex")]);
}
