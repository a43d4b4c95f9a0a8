//! The dashboard over made-up pipelines, with no Docker: `cargo run -p datatask-web --example demo`.
//!
//! It takes an address to listen on, and then a token, both optional.

mod platform;

use std::time::Duration;

use datatask_core::catalog::MemoryCatalog;
use datatask_core::definition::RunIf;
use datatask_core::{
    Attempt, Context, Engine, Invalid, Manifest, Outcome, Pipeline, Schedule, Step, from_fn,
};
use datatask_web::Dashboard;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let address = arguments.next().unwrap_or_else(|| "127.0.0.1:8080".into());
    let engine = Engine::builder(from_fn(pretend))
        .executor("platform", from_fn(platform::pretend))
        .catalog(catalog()?)
        .fire_schedules(true)
        .max_parallel(64)
        .start()
        .await?;
    platform::begin(&engine).await?;
    let mut dashboard = Dashboard::new(engine);
    if let Some(token) = arguments.next() {
        dashboard = dashboard.token(token);
    }
    let app = axum::Router::new().nest_service("/jobs", dashboard.into_router());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("http://{}/jobs", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}

fn catalog() -> Result<MemoryCatalog, Invalid> {
    let task = Manifest::builder("work")
        .description("Pretends to work.")
        .build()?;
    let step = |name: &str| Step::new(name, "tools/work");
    let sessions = Pipeline::builder("sessions")
        .description("Tests the day's events, and builds sessions if they are sound. Try data=bad.")
        .schedule(Schedule::new("0 3 * * *")?.with_timezone("Europe/Paris")?)
        .param("data", "good")
        .step(step("extract-events"))
        .step(step("extract-users"))
        .step(
            step("load-countries")
                .for_each(["fr", "de", "es", "it", "pt", "nl"])
                .max_parallel(3),
        )
        .step(
            step("test-sources")
                .after(["extract-events", "extract-users"])
                .env("DATA", "${{ params.data }}")
                .retries(1)
                .retry_delay(Duration::from_secs(1)),
        )
        .step(step("build-regions").after(["load-countries"]))
        .step(step("build-sessions").after(["test-sources", "build-regions"]))
        .step(step("publish").after(["build-sessions"]))
        .step(
            step("clean-up")
                .after(["build-sessions"])
                .run_if(RunIf::Always),
        )
        .build()?;
    let mut models = Pipeline::builder("models");
    for model in 0..500_usize {
        let upstream = [25, 26 + model % 3]
            .into_iter()
            .filter_map(|back| model.checked_sub(back));
        models = models
            .step(step(&format!("model-{model}")).after(upstream.map(|up| format!("model-{up}"))));
    }
    let tables: Vec<_> = (0..498).map(|table| format!("table-{table}")).collect();
    let export = Pipeline::builder("export")
        .description("Exports 498 tables side by side.")
        .schedule(Schedule::new("@weekly")?)
        .step(step("snapshot"))
        .steps(tables.iter().map(|table| step(table).after(["snapshot"])))
        .step(step("manifest").after(&tables))
        .build()?;
    let chatty = Manifest::builder("chatty")
        .description("Writes a long log.")
        .param("lines", "1000000")
        .build()?;

    let catalog = MemoryCatalog::new();
    catalog.insert("analytics/sessions", sessions)?;
    catalog.insert(
        "analytics/models",
        models.description("500 steps.").build()?,
    )?;
    catalog.insert("analytics/export", export)?;
    catalog.insert("tools/chatty", chatty)?;
    catalog.insert("tools/work", task)?;
    platform::define(&catalog)?;
    Ok(catalog)
}

async fn pretend(attempt: Attempt, context: Context) -> Outcome {
    let step = attempt.id().step();
    let is_bad = attempt.var("DATA") == Some("bad") || matches!(step, "model-212" | "table-212");
    let lines: u32 = attempt
        .param("lines")
        .and_then(|lines| lines.parse().ok())
        .unwrap_or(0);
    for thousand in 0..lines / 1000 {
        let rows = (1..=1000).map(|row| format!("copied row {}\n", 1000 * thousand + row));
        context.log(rows.collect::<String>()).await;
    }
    let pause = Duration::from_millis(40 + 9 * step.len() as u64);
    context.log(format!("\x1b[1mStarting {step}\x1b[0m")).await;
    let tables = ["events", "users", "devices", "pages", "orders", "refunds"];
    for (number, table) in (1..).zip(tables) {
        tokio::time::sleep(pause).await;
        let result = if is_bad && number == 4 {
            "\x1b[31mFAIL 3"
        } else {
            "\x1b[32mPASS"
        };
        let check = format!("not_null_{table}_id ");
        context
            .log(format!("{number} of 6 {check:.<44} [{result}\x1b[0m]"))
            .await;
    }
    if is_bad {
        context
            .log("\x1b[31mFailure in not_null_pages_id:\x1b[0m 3 rows have no id")
            .await;
    }
    Outcome::exited(is_bad.into())
}
