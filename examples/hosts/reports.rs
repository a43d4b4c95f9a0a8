//! The service of `docs/embedding-tutorial.md`: `cargo run --example reports`.

use std::time::Duration;

use axum::extract::{Path, State};
use axum::{Router, http::StatusCode, routing::post};
use datatask_core::alert::{Alert, Filter};
use datatask_core::executor::Input;
use datatask_core::{
    Engine, Failure, Functions, MemoryCatalog, Pipeline, RunRequest, Schedule, ScheduleRequest,
    Step,
};
use datatask_sql::SqliteStore;
use datatask_web::Dashboard;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

type Error = Box<dyn std::error::Error>;

#[derive(Deserialize)]
struct Shop {
    shop: String,
}

#[derive(Serialize, Deserialize)]
struct Count {
    orders: u64,
}

async fn count(Input(Shop { shop }): Input<Shop>) -> Result<Count, Failure> {
    match shop.as_str() {
        "north" => Ok(Count { orders: 42 }),
        _ => Err(Failure::permanent(format!("there is no shop {shop}"))),
    }
}

async fn send(Input(count): Input<Count>) {
    println!("sending a report of {} orders", count.orders);
}

async fn start_engine(store: SqliteStore) -> Result<Engine, Error> {
    let report = Pipeline::builder("report")
        .required_param("shop")
        .step(Step::function("count").pass_params(["shop"]).retries(2))
        .step(Step::function("send").param_from("count", "orders"))
        .build()?;
    let catalog = MemoryCatalog::new();
    catalog.insert("report", report)?;

    let engine = Engine::builder(Functions::new().add("count", count).add("send", send))
        .catalog(catalog)
        .store(store)
        .fire_schedules(true)
        .start()
        .await?;

    let nightly = ScheduleRequest::new("north", "report", Schedule::new("0 5 * * *")?);
    let schedules = engine.schedules();
    schedules.put(nightly.param("shop", "north")).await?;

    let print = |alert: Alert| async move {
        println!("alert: {}", alert.message());
        Ok(())
    };
    let alerts = engine.alerts();
    alerts.subscribe("print", Filter::new(), print).await?;
    Ok(engine)
}

async fn report_now(
    State(engine): State<Engine>,
    Path(shop): Path<String>,
) -> Result<String, (StatusCode, String)> {
    let request = RunRequest::new("report").param("shop", shop);
    let ended = async { engine.run(request).await?.wait().await };
    match ended.await {
        Ok(status) => Ok(format!("{}\n", status.state())),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    }
}

fn routes(engine: &Engine) -> Router {
    Router::new()
        .route("/reports/{shop}", post(report_now))
        .with_state(engine.clone())
        .nest_service("/jobs", Dashboard::new(engine.clone()).into_router())
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let listener = TcpListener::bind("127.0.0.1:3000").await?;
    let engine = start_engine(SqliteStore::open("runs.db").await?).await?;
    let server = axum::serve(listener, routes(&engine));
    let stopped = async move {
        tokio::signal::ctrl_c().await.ok();
        engine.drain(Duration::from_secs(20)).await;
    };
    Ok(server.with_graceful_shutdown(stopped).await?)
}

#[test]
fn this_is_the_program_of_the_tutorial() {
    let page = include_str!("../../docs/embedding-tutorial.md");
    let (_, rest) = page.split_once("```rust,no_run\n").expect("a program");
    let (program, _) = rest.split_once("```").expect("its end");
    assert!(include_str!("reports.rs").contains(program));
}

#[tokio::test]
async fn it_reports_raises_an_alert_and_keeps_its_runs() -> Result<(), Error> {
    use datatask_core::RunQuery;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let folder = tempfile::TempDir::new()?;
    let file = folder.path().join("runs.db");
    let engine = start_engine(SqliteStore::open(&file).await?).await?;
    let (sender, mut alerts) = tokio::sync::mpsc::unbounded_channel();
    let forward = move |alert: Alert| std::future::ready(sender.send(alert).map_err(Into::into));
    let subscribers = engine.alerts();
    subscribers
        .subscribe("test", Filter::new(), forward)
        .await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let server = tokio::spawn(axum::serve(listener, routes(&engine)).into_future());

    for (request, expected) in [
        ("POST /reports/north", "\r\n\r\nsucceeded\n"),
        ("POST /reports/west", "\r\n\r\nfailed\n"),
        ("GET /jobs/api/schedules", "0 5 * * *"),
    ] {
        let mut stream = tokio::net::TcpStream::connect(address).await?;
        let request = format!("{request} HTTP/1.0\r\nHost: {address}\r\n\r\n");
        stream.write_all(request.as_bytes()).await?;
        let mut response = String::new();
        stream.read_to_string(&mut response).await?;
        assert!(response.contains(expected), "{response}");
    }
    let alert = tokio::time::timeout(Duration::from_secs(60), alerts.recv()).await?;
    let alert = alert.ok_or("no alert came")?;
    assert!(alert.message().contains("there is no shop west"));

    engine.drain(Duration::from_secs(20)).await;
    server.abort();
    let engine = start_engine(SqliteStore::open(&file).await?).await?;
    let runs = engine.runs(&RunQuery::new()).await?;
    let asked_for = runs.iter().filter(|run| run.schedule().is_none());
    assert_eq!(asked_for.count(), 2);
    Ok(())
}
