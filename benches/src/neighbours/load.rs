//! The heavy things that an engine is given. Each checks that it did its work.

use std::net::SocketAddr;
use std::pin::Pin;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use datatask_core::{Directory, Engine, Reason, RunState, StepState, StepStatus};
use datatask_web::Dashboard;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::definitions::{self, INSTANCES, LAYER, TARGET};
use crate::workspace::Workspace;
use crate::{http, log_page, queued, work};

/// A load is begun again until it has lasted this long, which is more than one renewal of leases.
const LEAST_TIME: Duration = Duration::from_secs(8);
const READERS: usize = 20;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Load {
    /// 10,000 instances that name gathered outputs
    Gather,
    /// starting a 30,000-step chain of far references
    FarChain,
    /// 1,000 queued runs
    Queued,
    /// 20 readers of log pages of a 100,000-step run
    LogReaders,
    /// 20 readers of the status of a 100,000-step run
    StatusReaders,
    /// laying out 2,000 steps with 4,000 edges
    Layout,
}

type Work = Pin<Box<dyn Future<Output = Result<()>> + Send>>;

impl Load {
    /// An engine, and the work that loads it. None of that is done until it is polled.
    pub async fn prepare(self, workspace: &Workspace) -> Result<(Engine, Work)> {
        let builder = work::engine(&workspace.database()).await?;
        let builder = builder.catalog(Directory::new(workspace.root()));
        let engine = match self {
            Self::Queued => queued::start_with_queues(builder).await?,
            _ => builder.start().await?,
        };
        let work: Work = match self {
            Self::Gather => {
                definitions::gather(workspace)?;
                Box::pin(repeat(engine.clone(), run_gather))
            }
            Self::FarChain => {
                definitions::far_chain(workspace)?;
                Box::pin(repeat(engine.clone(), start_and_cancel))
            }
            Self::Queued => Box::pin(async {
                tokio::time::sleep(LEAST_TIME).await;
                Ok(())
            }),
            Self::LogReaders => {
                let path = log_page::path_of_log(work::large_run(&engine).await?.as_str());
                let address = serve(&engine).await?;
                let read = move |page| log_page::time_page(address, &path, page).map(drop);
                Box::pin(clients(READERS, read))
            }
            Self::StatusReaders => {
                let path = format!("/api/runs/{}", work::large_run(&engine).await?);
                let address = serve(&engine).await?;
                let read = move |_| read_steps(address, &path, work::LARGE_RUN_STEPS);
                Box::pin(clients(READERS, read))
            }
            Self::Layout => {
                definitions::two_layers(workspace)?;
                let path = format!("/api/graph?target={TARGET}");
                let address = serve(&engine).await?;
                Box::pin(clients(1, move |_| read_steps(address, &path, 2 * LAYER)))
            }
        };
        Ok((engine, work))
    }
}

async fn repeat<F: Future<Output = Result<()>>>(
    engine: Engine,
    once: impl Fn(Engine) -> F,
) -> Result<()> {
    let began = Instant::now();
    while began.elapsed() < LEAST_TIME {
        once(engine.clone()).await?;
    }
    Ok(())
}

/// The gathered list is too long for a variable, so each instance that names it is refused.
async fn run_gather(engine: Engine) -> Result<()> {
    let status = engine.run(TARGET).await?.wait().await?;
    let (mut succeeded, mut refused) = (0, 0);
    for step in status.steps() {
        succeeded +=
            usize::from(step.instance_of().is_some() && step.state() == StepState::Succeeded);
        refused += usize::from(is_refused(step));
    }
    ensure!(
        succeeded == INSTANCES && refused == INSTANCES,
        "{succeeded} instances succeeded, and {refused} were refused"
    );
    Ok(())
}

fn is_refused(step: &StepStatus) -> bool {
    let reason = step.attempts().last().and_then(|last| last.reason());
    reason == Some(Reason::BadInput)
}

async fn start_and_cancel(engine: Engine) -> Result<()> {
    let run = engine.run(TARGET).await?;
    run.force_cancel().await?;
    let state = run.wait().await?.state();
    ensure!(state == RunState::Cancelled, "the chain is {state}");
    Ok(())
}

async fn serve(engine: &Engine) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let router = Dashboard::new(engine.clone()).into_router();
    tokio::spawn(async { axum::serve(listener, router).await });
    Ok(address)
}

/// Each client has a thread, and makes one request after another. `request` is told how many it has made.
async fn clients(
    count: usize,
    request: impl Fn(usize) -> Result<()> + Clone + Send + 'static,
) -> Result<()> {
    let began = Instant::now();
    let mut clients = JoinSet::new();
    for _ in 0..count {
        let request = request.clone();
        let mut turns = (0..).take_while(move |_| began.elapsed() < LEAST_TIME);
        clients.spawn_blocking(move || turns.try_for_each(request));
    }
    clients.join_all().await.into_iter().collect()
}

/// The body is only measured, since parsing it would take more CPU than the server does.
fn read_steps(address: SocketAddr, path: &str, steps: usize) -> Result<()> {
    let body = http::get(address, path)?;
    let least = steps * r#"{"name":"a0"}"#.len();
    ensure!(
        body.len() > least && body.ends_with('}'),
        "{path} has only {} bytes",
        body.len()
    );
    Ok(())
}
