//! `datatask deploy`, `undeploy` and `service`.

pub mod deployer;

use clap::{Args, Subcommand};
use console::Color;
use datatask_core::service::{Deployer, Replica, Service, ServiceError, ServiceStatus};
use datatask_core::{Definition, Manifest};
use serde::Deserialize;
use serde_json::json;

use super::build::BuildFirst;
use crate::args::Global;
use crate::args::values::{self, Pair};
use crate::failure::{Exit, Failure, Result};
use crate::host::{BackendOptions, Workspace};
use crate::remote::Server;
use crate::ui::lines::LineWriter;
use crate::ui::screen::Stream;
use crate::ui::table::table;
use crate::ui::{self, text};
use deployer::Publishing;

#[derive(Args)]
pub struct Deploy {
    /// A manifest whose `type` is `deployment` or `service`
    #[arg(value_name = "REF")]
    reference: String,
    /// Set a param (repeatable)
    #[arg(short, long, value_parser = values::pair, value_name = "NAME=VALUE")]
    param: Vec<Pair>,
    #[command(flatten)]
    build: BuildFirst,
    #[command(flatten)]
    backends: BackendOptions,
    #[command(flatten)]
    publishing: Publishing,
}

#[derive(Args)]
pub struct Undeploy {
    #[command(flatten)]
    service: Named,
}

#[derive(Subcommand)]
pub enum Inspect {
    /// Show its replicas and addresses
    Status(Named),
    /// Print the last lines of each replica
    Logs {
        /// How many lines of each
        #[arg(short = 'n', long, default_value = "100", value_parser = values::count, value_name = "N")]
        tail: usize,
        /// Put its time before each line
        #[arg(short, long)]
        timestamps: bool,
        #[command(flatten)]
        service: Named,
    },
}

#[derive(Args)]
pub struct Named {
    /// The service; its manifest need not exist any more
    #[arg(value_name = "REF")]
    reference: String,
    #[command(flatten)]
    backends: BackendOptions,
}

impl Deploy {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let plan = Workspace::fetch(global)
            .await?
            .plan(&self.reference)
            .await?;
        plan.warnings().iter().for_each(ui::warning);
        let id = plan.target();
        let Definition::Manifest(manifest) = plan.definition() else {
            return Err(Failure::invalid(format!(
                "{id} is a pipeline, which is run, not deployed"
            )));
        };
        let service = Service::new(id, manifest.clone(), self.param.iter().cloned().collect());
        let service = service.map_err(|invalid| {
            Failure::from(invalid).hint(format!("that is in the manifest of {id}"))
        })?;
        let builds = self.build.find(&plan, &self.param).await?;
        let backend = deployer::choose(&self.backends, manifest.executor())?;
        let deployer = deployer::connect(&self.backends, backend, &self.publishing).await?;
        builds.run(self.backends.docker_network.as_deref()).await?;

        ui::action(
            Color::Cyan,
            "Deploying",
            format_args!("{id} on {}", backend.name()),
        );
        let deployed = deployer.deploy(&service).await?;
        deployed.warnings.iter().for_each(ui::warning);
        let verb = if deployed.changed {
            "Deployed"
        } else {
            "Unchanged"
        };
        ui::result(&deployed, || {
            ui::action_line(Color::Green, verb, headline(id, &deployed.status))
        });
        Ok(Exit::Success)
    }
}

impl Undeploy {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let (id, deployer, place) = self.service.find(global).await?;
        let removed = deployer.undeploy(&id).await?;
        ui::result(&json!({ "removed": removed }), || {
            if removed {
                ui::action_line(Color::Green, "Removed", format_args!("{id} from {place}"))
            } else {
                ui::action_line(
                    Color::Yellow,
                    "Unchanged",
                    format_args!("{id} is not deployed on {place}"),
                )
            }
        });
        Ok(Exit::Success)
    }
}

impl Inspect {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        match self {
            Self::Status(service) => print_status(global, &service).await?,
            Self::Logs {
                tail,
                timestamps,
                service,
            } => print_logs(global, &service, tail, timestamps).await?,
        }
        Ok(Exit::Success)
    }
}

async fn print_status(global: &Global, service: &Named) -> Result<()> {
    let (id, status) = service.status(global).await?;
    let status = status.ok_or_else(|| ServiceError::NotDeployed(id.clone()))?;
    ui::result(&status, || {
        let headings = ["REPLICA", "STATE", "RESTARTS", "DETAIL"];
        let replicas = table(headings, status.replicas.iter().map(row));
        format!("{}\n\n{replicas}", text::printable(&headline(&id, &status)))
    });
    Ok(())
}

async fn print_logs(global: &Global, service: &Named, tail: usize, timestamps: bool) -> Result<()> {
    let (id, deployer, _) = service.find(global).await?;
    let logs = deployer.logs(&id, tail).await?;
    if ui::is_json() {
        ui::json(&logs);
        return Ok(());
    }
    let mut out = LineWriter::new(Stream::Out).timestamps(timestamps);
    for (replica, lines) in &logs {
        if logs.len() > 1 {
            out.label(replica);
        }
        for line in lines {
            out.log(line);
        }
    }
    Ok(())
}

impl Named {
    /// The service's id, and its status if it is deployed.
    async fn status(&self, global: &Global) -> Result<(String, Option<ServiceStatus>)> {
        #[derive(Deserialize)]
        struct Answer {
            status: Option<ServiceStatus>,
        }
        if let Some(server) = Server::locate(global)? {
            let query = [("target", &self.reference)];
            let answer: Answer = server.get("service", &query).await?;
            return Ok((self.reference.clone(), answer.status));
        }
        let (id, deployer, _) = self.find(global).await?;
        let status = deployer.status(&id).await?;
        Ok((id, status))
    }

    /// The service's id, its deployer, and the name of that backend.
    async fn find(&self, global: &Global) -> Result<(String, Box<dyn Deployer>, &'static str)> {
        let workspace = Workspace::fetch(global).await?;
        let id = workspace.stored_name(&self.reference).await;
        let entry = workspace.entry(&self.reference).await.ok();
        let manifest = entry.as_ref().and_then(|entry| match entry.definition() {
            Definition::Manifest(manifest) => Some(manifest),
            Definition::Pipeline(_) => None,
        });
        let backend = deployer::choose(&self.backends, manifest.and_then(Manifest::executor))?;
        let deployer = deployer::connect(&self.backends, backend, &Publishing::default()).await?;
        Ok((id, deployer, backend.name()))
    }
}

fn headline(id: &str, status: &ServiceStatus) -> String {
    let ready = status
        .replicas
        .iter()
        .filter(|replica| replica.ready)
        .count();
    let at = if status.addresses.is_empty() {
        ""
    } else {
        ", at "
    };
    format!(
        "{id}: {ready} of {} ready{at}{}",
        status.desired,
        status.addresses.join(", ")
    )
}

fn row(replica: &Replica) -> [String; 4] {
    [
        replica.name.clone(),
        if replica.ready { "ready" } else { "not ready" }.to_owned(),
        replica.restarts.to_string(),
        replica.message.clone().unwrap_or_default(),
    ]
}
