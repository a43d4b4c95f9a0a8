//! `datatask serve`.

mod access;
mod descriptors;
mod monitoring;
mod notifying;
mod stopping;

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use clap::builder::FalseyValueParser;
use clap::{ArgAction, Args};
use console::Color;
use datatask_core::service::Deployer;
use datatask_core::{Engine, EngineBuilder};
use datatask_web::Dashboard;
use serde_json::json;
use tokio::net::TcpListener;

use super::service::deployer::{self, Publishing};
use crate::args::{self, Global, values};
use crate::failure::{Exit, Failure, Result};
use crate::host::{Backend, Execution, Host, State, Workspace};
use crate::signals::Signals;
use crate::{http, ui};
use access::Access;
use monitoring::Metrics;
use notifying::Notifying;

type Deployers = Vec<(&'static str, Arc<dyn Deployer>)>;

#[derive(Args)]
pub struct Serve {
    /// Where the dashboard listens. Any address but loopback needs a token or users
    #[arg(long, env = "DATATASK_LISTEN", default_value = "127.0.0.1:8080", value_parser = address, value_name = "ADDRESS:PORT")]
    listen: SocketAddr,
    /// Also answer to this host name (repeatable)
    #[arg(
        long,
        env = "DATATASK_ALLOW_HOST",
        value_delimiter = ',',
        value_name = "NAME"
    )]
    allow_host: Vec<String>,
    /// Let the dashboard and the API change nothing; schedules still fire
    #[arg(long, env = "DATATASK_READ_ONLY", value_parser = FalseyValueParser::new())]
    read_only: bool,
    /// Whether to fire schedules. Runs are recovered and started by hand either way
    #[arg(long, env = "DATATASK_SCHEDULES", default_value = "true", action = ArgAction::Set, value_name = "BOOL")]
    schedules: bool,
    /// How often Git repositories are fetched
    #[arg(long, env = "DATATASK_FETCH_EVERY", default_value = "60s", value_parser = pause, value_name = "DURATION")]
    fetch_every: Duration,
    /// Fail each run that this engine cannot take, once it has had no engine for this long [default: never]
    #[arg(long, env = "DATATASK_ABANDON_AFTER", value_parser = values::duration, value_name = "DURATION")]
    abandon_after: Option<Duration>,
    /// How long process steps get to end after SIGTERM or Ctrl-C; a second signal ends the wait
    #[arg(long, env = "DATATASK_DRAIN", default_value = "0s", value_parser = values::duration, value_name = "DURATION")]
    drain: Duration,
    #[command(flatten)]
    execution: Execution,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let first = text.to_socket_addrs().ok().and_then(|mut all| all.next());
    first.ok_or("write an address and a port, such as 127.0.0.1:8080")
}

fn pause(text: &str) -> Result<Duration, &'static str> {
    let pause = values::duration(text)?;
    if pause.as_secs() == 0 {
        return Err("make it a second or more");
    }
    Ok(pause)
}

/// Done before the engine starts, so that no step is launched under a size that the file replaces.
async fn store_pools(state: State) -> Result<()> {
    let pools = args::settings().pools;
    if pools.is_empty() {
        return Ok(());
    }
    let work = async |host: &Host| {
        for (name, slots) in &pools {
            host.engine.pools().set(name, *slots).await?;
        }
        Ok(())
    };
    state.open(EngineBuilder::new()).await?.with(work).await
}

impl Serve {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let notifying = Notifying::read(&args::settings())?;
        let access = Access::read(global, self.listen)?;
        descriptors::raise_limit();
        let workspace = Workspace::fetch(global).await?;
        let state = State::locate(global)?;
        self.execution.checker(&workspace, &state).await?;
        let mut builder = self.execution.connect(&workspace).await?;
        let deployers = self.deployers().await;
        let cannot_listen = |error| {
            Failure::unavailable(format!("cannot listen on {}: {error}", self.listen))
                .hint("--listen takes another address")
        };
        let listener = TcpListener::bind(self.listen)
            .await
            .map_err(cannot_listen)?;
        let url = format!("http://{}", listener.local_addr().map_err(cannot_listen)?);
        let metrics = Metrics::install()?;
        if let Some(age) = self.execution.retention() {
            builder = builder.retention(age);
        }
        if let Some(time) = self.abandon_after {
            builder = builder.abandon_after(time);
        }

        workspace.keep_fetching(self.fetch_every);
        let signals = Signals::listen()?;
        store_pools(state.clone()).await?;
        let host = state
            .open(builder.recover(true).fire_schedules(self.schedules))
            .await?;
        let work = async |host: &Host| {
            notifying.start(&host.engine).await?;
            let dashboard = access.apply_to(self.dashboard(&host.anonymous, deployers));
            let router = dashboard.into_router().merge(metrics.routes(&host.engine));
            tokio::spawn(http::serve(
                listener,
                router,
                descriptors::max_connections(),
            ));
            ui::result(&json!({ "url": url }), || {
                ui::action_line(Color::Green, "Serving", &url)
            });
            if !self.schedules {
                tracing::info!("schedules are off, so this engine fires none");
            }
            stopping::until_time_to_detach(&host.engine, signals, self.drain).await;
            Ok(Exit::Success)
        };
        host.with(work).await
    }

    /// The dashboard only reads services, so it needs no options for publishing them.
    async fn deployers(&self) -> Deployers {
        let options = &self.execution.backends;
        let mut deployers = Vec::new();
        for &backend in options
            .executor
            .iter()
            .filter(|it| **it != Backend::Process)
        {
            match deployer::connect(options, backend, &Publishing::default()).await {
                Ok(deployer) => deployers.push((backend.name(), deployer.into())),
                // Running jobs takes fewer permissions.
                Err(failure) => {
                    tracing::info!("the dashboard will show no services: {}", failure.message())
                }
            }
        }
        deployers
    }

    fn dashboard(&self, engine: &Engine, deployers: Deployers) -> Dashboard {
        let mut dashboard = Dashboard::new(engine.clone());
        for (name, deployer) in deployers {
            dashboard = dashboard.deployer(name, deployer);
        }
        for host in self.allow_host.iter().filter(|host| !host.is_empty()) {
            dashboard = dashboard.allow_host(host);
        }
        dashboard.read_only(self.read_only)
    }
}
