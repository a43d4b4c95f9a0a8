//! `datatask build`, and the `--build` of other commands.

use std::collections::HashSet;

use clap::Args;
use console::Color;
use datatask_core::{Definition, Plan};
use datatask_docker::{BuildProgress, Built, DockerBuilder};
use serde::Serialize;

use crate::args::Global;
use crate::args::values::{self, Pair};
use crate::failure::{Exit, Failure, Result};
use crate::host::Workspace;
use crate::jobs::jobs;
use crate::ui::lines::LineWriter;
use crate::ui::screen::Footer;
use crate::ui::{self, text};

#[derive(Args)]
pub struct Build {
    /// A task, or a pipeline
    #[arg(value_name = "REF")]
    reference: String,
    /// Set a param that `image-destination` uses (repeatable)
    #[arg(short, long, value_parser = values::pair, value_name = "NAME=VALUE")]
    param: Vec<Pair>,
    /// The Docker network of the build's instructions
    #[arg(long, env = "DATATASK_DOCKER_NETWORK", value_name = "NAME")]
    docker_network: Option<String>,
    #[command(flatten)]
    options: BuildOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Build options")]
pub struct BuildOptions {
    /// Set an ARG of the Dockerfile (repeatable)
    #[arg(long, value_parser = values::pair, value_name = "NAME=VALUE")]
    build_arg: Vec<Pair>,
    /// Leave the image on the Docker daemon
    #[arg(long)]
    no_push: bool,
}

/// For a command that can build before it does its own work.
#[derive(Args)]
#[command(next_help_heading = "Build options")]
#[command(mut_arg("build_arg", |arg| arg.requires("build")), mut_arg("no_push", |arg| arg.requires("build")))]
pub struct BuildFirst {
    /// First build and push the image of each task that has code/Dockerfile
    #[arg(long)]
    build: bool,
    #[command(flatten)]
    options: BuildOptions,
}

/// The builds of a plan, each with the name of its task.
#[derive(Default)]
pub struct Builds(Vec<(String, datatask_docker::Build)>);

#[derive(Serialize)]
pub struct Image {
    task: String,
    #[serde(flatten)]
    built: Built,
}

impl Build {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let plan = Workspace::fetch(global)
            .await?
            .plan(&self.reference)
            .await?;
        plan.warnings().iter().for_each(ui::warning);
        let jobs = jobs(&plan);
        let is_known = |name: &str| {
            jobs.iter()
                .any(|(_, step)| step.manifest().params().contains(name))
        };
        if let Some((name, _)) = self.param.iter().find(|(name, _)| !is_known(name)) {
            return Err(Failure::invalid(format!(
                "no task of {} has a param `{name}`",
                plan.target()
            )));
        }
        let builds = self.options.find(&plan, &self.param).await?;
        if builds.0.is_empty() {
            return Err(Failure::invalid(nothing_to_build(&plan)));
        }
        ui::result(
            &builds.run(self.docker_network.as_deref()).await?,
            String::new,
        );
        Ok(Exit::Success)
    }
}

fn nothing_to_build(plan: &Plan) -> String {
    let lack = match plan.definition() {
        Definition::Manifest(_) => "has no code/Dockerfile beside its manifest",
        Definition::Pipeline(_) => "names no task that has code/Dockerfile",
    };
    format!("there is nothing to build: {} {lack}", plan.target())
}

impl BuildFirst {
    pub fn is_wanted(&self) -> bool {
        self.build
    }

    pub async fn find(&self, plan: &Plan, params: &[Pair]) -> Result<Builds> {
        if !self.build {
            return Ok(Builds::default());
        }
        let builds = self.options.find(plan, params).await?;
        if builds.0.is_empty() {
            ui::warning(nothing_to_build(plan));
        }
        Ok(builds)
    }
}

impl BuildOptions {
    async fn find(&self, plan: &Plan, params: &[Pair]) -> Result<Builds> {
        let mut builds = Vec::new();
        let mut seen = HashSet::new();
        for (plan, step) in jobs(plan) {
            let destination = step.manifest().image_destination();
            let is_inline =
                step.reference().is_none() && matches!(plan.definition(), Definition::Pipeline(_));
            // Inline manifests share the pipeline's folder, so code there need not be theirs.
            if is_inline && destination.is_none() {
                continue;
            }
            let Some(folder) = step.folder() else {
                continue;
            };
            if !seen.insert((folder, destination)) {
                continue;
            }
            let mut build =
                datatask_docker::Build::new(step.manifest(), folder).push(!self.no_push);
            if !build.has_code().await {
                continue;
            }
            let task = step
                .reference()
                .map_or(step.name(), |reference| reference.as_str());
            if destination.is_none() {
                return Err(Failure::invalid(format!(
                    "{task} has code/Dockerfile but no `image-destination`; set that to the tag to build"
                )));
            }
            for (name, value) in params {
                build = build.param(name, value);
            }
            for (name, value) in &self.build_arg {
                build = build.build_arg(name, value);
            }
            builds.push((task.to_owned(), build));
        }
        Ok(Builds(builds))
    }
}

impl Builds {
    pub async fn run(self, network: Option<&str>) -> Result<Vec<Image>> {
        let mut images = Vec::new();
        if self.0.is_empty() {
            return Ok(images);
        }
        let mut builder = DockerBuilder::connect().await?;
        if let Some(network) = network {
            builder = builder.network(network);
        }

        for (task, build) in self.0 {
            ui::action(Color::Cyan, "Building", &task);
            let built = builder.build(&build, show_progress()).await?;
            ui::action(
                Color::Green,
                if built.pushed { "Pushed" } else { "Built" },
                &built.image,
            );
            images.push(Image { task, built });
        }
        Ok(images)
    }
}

fn show_progress() -> impl FnMut(BuildProgress) + Send {
    let footer = Footer::new();
    let mut out = LineWriter::new(ui::progress_stream());
    out.label("");
    move |progress| match (&progress, &footer) {
        (BuildProgress::Transfer { .. }, None) => {}
        (BuildProgress::Transfer { .. }, Some(footer)) => {
            footer.show(vec![format!(
                "{:>12} {}",
                "Transferring",
                text::printable(&progress.to_string())
            )]);
        }
        _ => {
            out.foreign_text(&progress.to_string());
            out.flush();
        }
    }
}
