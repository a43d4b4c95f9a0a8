//! A service that embeds the engine, with a schedule for each customer in its own data.
//!
//! `cargo run --example scheduled_service -- runs.db`. Stop it with Ctrl-C and start it again
//! minutes later: it catches up on the latest tick that it missed.

use datatask_core::{
    Engine, EngineBuilder, Error, EventKind, Manifest, Schedule, ScheduleRequest, Shutdown, from_fn,
};
use datatask_sql::SqliteStore;
use futures_util::TryStreamExt;

struct Customer {
    name: &'static str,
    crontab: &'static str,
    timezone: &'static str,
}

/// Stands for a table of the service's database.
const CUSTOMERS: [Customer; 2] = [
    Customer {
        name: "acme",
        crontab: "* * * * *",
        timezone: "UTC",
    },
    Customer {
        name: "globex",
        crontab: "0 3 * * *",
        timezone: "Europe/Paris",
    },
];

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let file = std::env::args().nth(1).ok_or("name a file for the runs")?;
    let store = SqliteStore::open(file).await?;
    let engine = exporter().store(store).start().await?;
    let mut events = engine.events().await?;
    sync_schedules(&engine, &CUSTOMERS).await?;

    let report = async {
        while let Some(event) = events.try_next().await? {
            if let EventKind::RunFinished { state, .. } = event.kind() {
                println!("run {} {state}", event.run());
            }
        }
        Ok::<_, Error>(())
    };
    tokio::select! {
        ended = report => ended?,
        signal = tokio::signal::ctrl_c() => signal?,
    }
    engine.shutdown(Shutdown::Detach).await;
    Ok(())
}

fn exporter() -> EngineBuilder {
    let export = from_fn(|attempt, context| async move {
        let customer = attempt.param("customer").unwrap_or_default();
        let tick = attempt.scheduled_time();
        context.log(format!("exporting {customer} at {tick}")).await;
    });
    Engine::builder(export).fire_schedules(true)
}

/// Call it at each start and after each edit: putting an unchanged schedule changes nothing.
async fn sync_schedules(engine: &Engine, customers: &[Customer]) -> Result<(), Error> {
    let schedules = engine.schedules();
    let export = Manifest::builder("export").required_param("customer");
    // A restart interrupts a function.
    let export = export.interruption_retries(1).build()?;
    for customer in customers {
        let schedule = Schedule::new(customer.crontab)?.with_timezone(customer.timezone)?;
        let request = ScheduleRequest::new(customer.name, export.clone(), schedule)
            .param("customer", customer.name)
            .label("customer", customer.name)
            // Each customer waits only for their own last export.
            .overlap_key(customer.name);
        if let Some(tick) = schedules.put(request).await?.next_tick() {
            println!("the next export for {} is at {tick}", customer.name);
        }
    }
    for schedule in schedules.list().await? {
        if !customers.iter().any(|c| c.name == schedule.id()) {
            schedules.remove(schedule.id()).await?;
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn each_customer_is_exported_on_their_schedule_until_they_leave() {
    use datatask_core::{BackfillRequest, RunQuery};
    use tokio::time::{Duration, Instant, sleep};

    let start: chrono::DateTime<chrono::Utc> = "2026-01-05T01:58:30Z".parse().unwrap();
    let origin = Instant::now();
    let builder = exporter().clock(move || start + origin.elapsed());
    let engine = builder.start().await.unwrap();
    let exports = async |customer| {
        let query = RunQuery::new().label("customer", customer);
        engine.runs(&query).await.unwrap().len()
    };

    sync_schedules(&engine, &CUSTOMERS).await.unwrap();
    sleep(Duration::from_secs(180)).await;
    assert_eq!((exports("acme").await, exports("globex").await), (3, 1));

    sync_schedules(&engine, &CUSTOMERS[1..]).await.unwrap();
    sleep(Duration::from_secs(180)).await;
    assert_eq!((exports("acme").await, exports("globex").await), (3, 1));

    // A customer's history is made up for by their schedule's id.
    let past = start - chrono::TimeDelta::days(2)..start;
    let backfill = engine.backfill(BackfillRequest::of_schedule("globex", past));
    let mut backfill = backfill.await.unwrap();
    while let Some(run) = backfill.next().await {
        assert!(run.unwrap().wait().await.unwrap().is_success());
    }
    assert_eq!(exports("globex").await, 3);
}
