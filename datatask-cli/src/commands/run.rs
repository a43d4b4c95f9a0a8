//! `datatask run`.

use std::collections::BTreeMap;

use clap::Args;
use datatask_core::{Plan, RunRequest, Target};
use serde_json::{Value, json};

use super::build::BuildFirst;
use super::follow::Follow;
use super::preview;
use crate::args::Global;
use crate::args::values::{self, Pair, Time};
use crate::failure::{Exit, Result};
use crate::host::{Checker, Execution, Host, State, Workspace};
use crate::remote::Server;
use crate::session::Shape;
use crate::signals::cancel_on_signals;

#[derive(Args)]
pub struct Run {
    /// The task or pipeline
    #[arg(value_name = "REF")]
    reference: String,
    /// Set a param (repeatable)
    #[arg(short, long, value_parser = values::pair, value_name = "NAME=VALUE")]
    param: Vec<Pair>,
    /// Label the run, to find it with `runs --label` (repeatable)
    #[arg(long, value_parser = values::pair, value_name = "KEY=VALUE")]
    label: Vec<Pair>,
    /// Run this step alone, with its overrides
    #[arg(long, value_name = "STEP")]
    only: Option<String>,
    /// The time that the run is for [default: now]
    #[arg(long, value_name = "TIME")]
    scheduled_time: Option<Time>,
    /// If a stored run has this key, show that one and start nothing
    #[arg(long)]
    key: Option<String>,
    /// From -100 to 100: higher goes first for a slot [default: that of the definitions]
    #[arg(long, value_parser = values::priority, allow_negative_numbers = true, value_name = "N")]
    priority: Option<i8>,
    /// Have every step take a slot in this shared pool, beside any pool of its own
    #[arg(long, value_name = "NAME")]
    run_pool: Option<String>,
    /// Show each step's image, command and variables, and start nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    follow: Follow,
    #[command(flatten)]
    build: BuildFirst,
    #[command(flatten)]
    execution: Execution,
}

impl Run {
    pub fn builds_first(&self) -> bool {
        self.build.is_wanted()
    }

    pub async fn execute(self, global: &Global) -> Result<Exit> {
        match Server::locate(global)? {
            Some(server) => self.start_on(&server).await,
            None => self.start_here(global).await,
        }
    }

    async fn start_on(&self, server: &Server) -> Result<Exit> {
        let shape = server.shape(&self.reference).await?;
        let body = json!({
            "target": self.reference,
            "params": BTreeMap::from_iter(self.param.clone()),
            "labels": BTreeMap::from_iter(self.label.clone()),
            "only": self.only,
            "scheduled-time": self.scheduled_time.map(|time| time.resolve(shape.schedule.as_ref())),
            "priority": self.priority,
        });
        if self.dry_run {
            let answer: Value = server.post("preview", &body).await?;
            preview::show(&shape, &answer["steps"])?;
            return Ok(Exit::Success);
        }
        let created = server.create("runs", &body, self.key.as_deref()).await?;
        self.follow.show_remote(server, created).await
    }

    async fn start_here(&self, global: &Global) -> Result<Exit> {
        let workspace = Workspace::fetch(global).await?;
        let state = State::locate(global)?;
        let mut request = self.request(workspace.target(&self.reference).await?, None);
        if let Some(step) = &self.only {
            request = request.only(step);
        }

        let mut checker = self.execution.checker(&workspace, &state).await?;
        let plan = checker
            .check(async |it| it.run(request.clone()).await)
            .await?;
        let request = self.request(plan.clone().into(), Some(&plan));
        if self.dry_run {
            let steps = checker.check(async |it| it.preview(request.clone()).await);
            preview::show(&Shape::of(&plan), &steps.await?)?;
            return Ok(Exit::Success);
        }

        let builds = self.build.find(&plan, &self.param).await?;

        let builder = self.execution.connect(&workspace).await?;
        // What only a backend refuses is found before a store is made.
        let mut checker = Checker::new(builder, Some(state.clone()))?;
        checker
            .check(async |it| it.run(request.clone()).await)
            .await?;
        builds
            .run(self.execution.backends.docker_network.as_deref())
            .await?;
        let work = async |host: &Host| {
            cancel_on_signals(&host.engine)?;
            let run = host.engine.run(request).await?;
            self.follow.show_local(host, run, &self.execution).await
        };
        state.open(checker.into_builder()).await?.with(work).await
    }

    /// The plan has the zone of a time with no offset.
    fn request(&self, target: Target, plan: Option<&Plan>) -> RunRequest {
        let mut request = RunRequest::new(target).params(self.param.iter().cloned());
        for (key, value) in &self.label {
            request = request.label(key, value);
        }
        if let Some(time) = self.scheduled_time {
            request = request
                .scheduled_time(time.resolve(plan.and_then(|plan| plan.definition().schedule())));
        }
        if let Some(key) = &self.key {
            request = request.key(key);
        }
        if let Some(priority) = self.priority {
            request = request.priority(priority);
        }
        if let Some(pool) = self.run_pool.as_ref().filter(|name| !name.is_empty()) {
            request = request.pool(pool);
        }
        request
    }
}
