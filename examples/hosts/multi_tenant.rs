//! A service that bills each of its tenants daily, with a schedule, a limit and a secret for each.
//!
//! `cargo run --example multi_tenant -- runs.db`. SIGINT or SIGTERM drains it, and the next start
//! goes on with its runs.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use datatask_core::executor::{Env, Input, Secret, State, StepLogLayer};
use datatask_core::{
    Engine, EngineBuilder, Executor, Failure, Functions, MemoryCatalog, Pipeline, RunId,
    RunRequest, RunSummary, Schedule, ScheduleRequest, Secrets, Step, async_trait,
};
use datatask_sql::SqliteStore;
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use tracing_subscriber::{filter::LevelFilter, fmt, prelude::*, registry};

type Error = Box<dyn std::error::Error>;

/// Stands for a table of the service's: name, time zone and steps at once.
const TENANTS: [(&str, &str, usize); 2] = [("acme", "UTC", 2), ("globex", "Asia/Tokyo", 1)];

/// Stands for the rest of its database.
#[derive(Default)]
struct App {
    cents_by_token: Mutex<BTreeMap<String, u64>>,
    ended: Mutex<BTreeMap<RunId, RunSummary>>,
}

/// Stands for its vault.
struct Vault;

#[async_trait]
impl Secrets for Vault {
    async fn get(&self, name: &str) -> io::Result<Secret> {
        Ok(Secret::from_iter([("token", format!("key-of-{name}"))]))
    }
}

#[derive(Deserialize)]
struct Meter {
    tenant: String,
    meter: String,
}

#[derive(Serialize, Deserialize)]
struct Cost {
    cents: u64,
}

async fn measure(Input(Meter { tenant, meter }): Input<Meter>) -> Result<Cost, Failure> {
    tracing::info!(tenant, meter, "measuring");
    sleep(Duration::from_secs(2)).await;
    let cents = if meter == "compute" { 70 } else { 30 };
    Ok(Cost { cents })
}

async fn total(Input(costs): Input<BTreeMap<String, u64>>) -> Result<Cost, Failure> {
    let cents = costs.values().sum();
    Ok(Cost { cents })
}

async fn charge(app: State<Arc<App>>, Input(cost): Input<Cost>, env: Env) -> Result<(), Failure> {
    let token = env.get("TOKEN").ok_or("the step sets no TOKEN")?;
    tracing::info!(request = env.get("REQUEST_ID"), "charging");
    let mut charged = app.0.cents_by_token.lock().await;
    *charged.entry(token.to_owned()).or_default() += cost.cents;
    Ok(())
}

fn billing() -> Result<Pipeline, Error> {
    let meter = |name| {
        let step = Step::function("measure").with_name(name);
        step.pass_params(["tenant"]).param("meter", name)
    };
    let total = Step::function("total")
        .after(["compute", "storage"])
        .param("compute", "${{ steps.compute.outputs.cents }}")
        .param("storage", "${{ steps.storage.outputs.cents }}");
    let charge = Step::function("charge").param_from("total", "cents");
    let pipeline = Pipeline::builder("billing")
        .required_param("tenant")
        .step(meter("compute"))
        .step(meter("storage"))
        .step(total)
        .step(charge.env_secret("TOKEN", "payments", "token"));
    Ok(pipeline.build()?)
}

async fn start(builder: EngineBuilder, app: Arc<App>) -> Result<Engine, Error> {
    let functions = Functions::with_state(app.clone())
        .add("measure", measure)
        .add("total", total)
        .add("charge", charge)
        .secrets(Vault)
        .around(|attempt, _, next| async move {
            let (id, began) = (attempt.id().to_string(), Instant::now());
            let outcome = next.run(attempt.with_env("REQUEST_ID", &id)?).await;
            tracing::info!(elapsed = ?began.elapsed(), "an attempt ended");
            outcome
        });
    let catalog = MemoryCatalog::new();
    catalog.insert("finance/billing", billing()?)?;
    let builder = builder.executor("functions", functions).catalog(catalog);
    let engine = builder.fire_schedules(true).start().await?;

    // A crash may repeat an end, so they are kept by the run's id.
    let record = move |run: RunSummary| {
        let app = app.clone();
        async move {
            app.ended.lock().await.insert(run.id().clone(), run);
            Ok(())
        }
    };
    engine.subscriptions().on_run_end("ledger", record).await?;

    // Putting an unchanged schedule changes nothing, so this is done at each start.
    for (tenant, zone, slots) in TENANTS {
        let pool = format!("tenant/{tenant}");
        engine.pools().set(&pool, slots).await?;
        let daily = Schedule::new("0 3 * * *")?.with_timezone(zone)?;
        let request = ScheduleRequest::new(tenant, "finance/billing", daily)
            .param("tenant", tenant)
            .overlap_key(tenant)
            .pool(pool)
            .secret_alias("payments", format!("payments-{tenant}"));
        engine.schedules().put(request).await?;
    }
    Ok(engine)
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let layers = StepLogLayer::new().and_then(fmt::layer());
    registry().with(layers).with(LevelFilter::INFO).init();
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let file = std::env::args().nth(1).unwrap_or("runs.db".to_owned());
    let builder = EngineBuilder::new().store(SqliteStore::open(file).await?);
    let engine = start(builder, Arc::default()).await?;

    // One run on demand, so that there is something to see before 03:00.
    let request = RunRequest::new("finance/billing").param("tenant", "acme");
    let request = request.secret_alias("payments", "payments-acme");
    engine.run(request.pool("tenant/acme")).await?;

    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    engine.drain(Duration::from_secs(25)).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn each_tenant_is_billed_daily_within_its_limit_and_with_its_secret() -> Result<(), Error> {
    let _tracing = registry().with(StepLogLayer::new()).set_default();
    let app = Arc::new(App::default());
    let builder = EngineBuilder::new().simulated_clock("2027-01-01T00:00:00Z".parse()?);
    let engine = start(builder, app.clone()).await?;
    sleep(Duration::from_hours(31 * 24)).await;
    assert!(engine.health().await.is_ok());

    let charged = app.cents_by_token.lock().await;
    assert_eq!(charged["key-of-payments-acme"], 31 * 100);
    assert_eq!(charged["key-of-payments-globex"], 31 * 100);
    let ended = app.ended.lock().await;
    assert_eq!(ended.len(), 62);
    for (id, run) in ended.iter() {
        // With one slot, the two meters take turns.
        let seconds = if run.schedule() == Some("acme") { 2 } else { 4 };
        let took = run.finished_at().map(|end| end - run.created_at());
        assert_eq!(took.map(|took| took.num_seconds()), Some(seconds));
        let query = datatask_core::LogQuery::new().step("charge");
        let mut log = engine.get_run(id).await?.logs(query);
        let (_, line) = log.next().await.ok_or("the log is empty")??;
        assert!(line.text().contains(&format!("charging request={id}")));
    }
    Ok(())
}
