//! `datatask retry`.

use std::collections::BTreeMap;

use clap::Args;
use datatask_core::{Plan, RetryRequest, RunSummary};
use serde_json::json;

use super::follow::Follow;
use crate::args::Global;
use crate::args::values::{self, Pair};
use crate::failure::{Exit, Result};
use crate::host::{Backend, Execution, Host, State, Workspace};
use crate::jobs::jobs;
use crate::remote::Server;
use crate::session::Session;
use crate::signals::cancel_on_signals;

#[derive(Args)]
pub struct Retry {
    /// An id, a unique prefix, or `last`
    run: String,
    /// Also run this step again, and all that is downstream of it
    #[arg(long, value_name = "STEP")]
    from: Option<String>,
    /// Change a param, and also run again the steps that it changes (repeatable)
    #[arg(short, long, value_parser = values::pair, value_name = "NAME=VALUE")]
    param: Vec<Pair>,
    /// If a stored run has this key, show that one and start nothing
    #[arg(long)]
    key: Option<String>,
    #[command(flatten)]
    follow: Follow,
    #[command(flatten)]
    execution: Execution,
}

impl Retry {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        match Server::locate(global)? {
            Some(server) => self.start_on(&server).await,
            None => self.start_here(global).await,
        }
    }

    async fn start_on(&self, server: &Server) -> Result<Exit> {
        let earlier = Session::Remote(server.clone()).find(&self.run).await?;
        let path = format!("runs/{}/retry", earlier.id());
        let body = json!({
            "from": self.from,
            "params": BTreeMap::from_iter(self.param.clone()),
            "executor": self.new_executor(),
        });
        let created = server.create(&path, &body, self.key.as_deref()).await?;
        self.follow.show_remote(server, created).await
    }

    async fn start_here(&self, global: &Global) -> Result<Exit> {
        let workspace = Workspace::fetch(global).await?;
        let state = State::locate(global)?;
        let request = self.request();
        let check = async |host: &Host| {
            let run = host.find(&self.run).await?;
            let allowed = self.allowed_backends(&run.summary().await?);
            let mut checker = self
                .execution
                .checker_on(&allowed, &workspace, &state)
                .await?;
            let plan = checker
                .check(async |it| it.retry(&run, request.clone()).await)
                .await?;
            Ok((run.id().clone(), needed_backends(allowed, &plan)))
        };
        let (id, backends) = State::read(global).await?.with(check).await?;

        let builder = self.execution.connect_to(&backends, &workspace).await?;
        let work = async |host: &Host| {
            cancel_on_signals(&host.engine)?;
            let run = host.engine.get_run(&id).await?.retry_with(request).await?;
            self.follow.show_local(host, run, &self.execution).await
        };
        state.open(builder).await?.with(work).await
    }

    fn request(&self) -> RetryRequest {
        let mut request = RetryRequest::new();
        if let Some(step) = &self.from {
            request = request.from_step(step);
        }
        for (name, value) in &self.param {
            request = request.param(name, value);
        }
        if let Some(key) = &self.key {
            request = request.key(key);
        }
        if let Some(name) = self.new_executor() {
            request = request.executor(name);
        }
        request
    }

    /// Only `--executor` on the command line moves a run.
    fn new_executor(&self) -> Option<&'static str> {
        let options = &self.execution.backends;
        let first = options.executor.first().map(|backend| backend.name());
        first.filter(|_| options.is_executor_typed())
    }

    /// The run's own and those of the options. The first is for the tasks that name none.
    fn allowed_backends(&self, run: &RunSummary) -> Vec<Backend> {
        let options = &self.execution.backends;
        let mut lists = [Backend::used_by(run), options.executor.clone()];
        if options.is_executor_typed() {
            lists.reverse();
        }
        let mut allowed = Vec::new();
        for backend in lists.concat() {
            if !allowed.contains(&backend) {
                allowed.push(backend);
            }
        }
        allowed
    }
}

/// The first, and those that a task names, even a child pipeline's. The others need not be reachable.
fn needed_backends(mut allowed: Vec<Backend>, plan: &Plan) -> Vec<Backend> {
    let default = allowed.first().map(|backend| backend.name());
    let jobs = jobs(plan);
    allowed.retain(|backend| {
        let name = Some(backend.name());
        name == default
            || jobs
                .iter()
                .any(|(_, step)| step.manifest().executor() == name)
    });
    allowed
}
