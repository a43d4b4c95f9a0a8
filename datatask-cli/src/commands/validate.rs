//! `datatask validate`.

use std::collections::HashSet;

use clap::Args;
use console::Color;
use datatask_core::definition::{Kind, Problem, Task};
use datatask_core::{Catalog, CrossCheck, Definition, DryRun, Error, Plan};
use serde::Serialize;

use crate::args::{self, Global, typed_values};
use crate::failure::{Exit, Failure, Result};
use crate::host::{Checker, Execution, State, Workspace};
use crate::ui::{self, text};

#[derive(Args)]
pub struct Validate {
    /// The tasks and pipelines [default: all]
    #[arg(value_name = "REF")]
    references: Vec<String>,
    #[command(flatten)]
    execution: Execution,
}

#[derive(Default, Serialize)]
struct Report {
    valid: bool,
    checked: Vec<String>,
    invalid: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    environments: Vec<String>,
    problems: Vec<Finding>,
    warnings: Vec<Finding>,
    /// A task's problem is also that of each pipeline that names it, but is reported once.
    #[serde(skip)]
    reported: HashSet<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Finding {
    InFile(Problem),
    InEnvironment {
        environment: String,
        #[serde(flatten)]
        problem: Problem,
    },
    Missing {
        message: String,
    },
}

impl Validate {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let mut report = Report::default();
        let environments = args::environments::<Execution>()?;
        if environments.is_empty() {
            // Nothing is known of the host, unless the command line describes it.
            let is_described = ["executor", "pool"]
                .iter()
                .any(|id| !typed_values(id).is_empty());
            self.check(
                global,
                is_described.then_some(&self.execution),
                None,
                &mut report,
            )
            .await?;
        }
        for environment in environments {
            let execution = environment.options.with_settings(environment.settings);
            let name = environment.name.as_deref();
            let checked = self
                .check(&environment.global, Some(&execution), name, &mut report)
                .await;
            checked.inspect_err(|_| {
                if let Some(name) = name {
                    ui::note(format_args!("the environment `{name}` cannot be checked"));
                }
            })?;
            report.environments.extend(environment.name);
        }
        for names in [&mut report.checked, &mut report.invalid] {
            let mut seen = HashSet::new();
            names.retain(|name| seen.insert(name.clone()));
        }
        report.valid = report.invalid.is_empty();
        let mut checked = text::counted(report.checked.len(), "definition");
        if !report.environments.is_empty() {
            checked += &format!(" in {}", report.environments.join(", "));
        }
        ui::result(&report, || match report.invalid.len() {
            0 => ui::action_line(
                Color::Green,
                "Checked",
                format_args!("{checked}: no problems"),
            ),
            invalid => {
                let problems = text::counted(report.problems.len(), "problem");
                ui::action_line(
                    Color::Red,
                    "Checked",
                    format_args!("{checked}: {invalid} invalid, {problems}"),
                )
            }
        });
        Ok(if report.valid {
            Exit::Success
        } else {
            Exit::Invalid
        })
    }

    async fn check(
        &self,
        global: &Global,
        host: Option<&Execution>,
        environment: Option<&str>,
        report: &mut Report,
    ) -> Result<()> {
        let workspace = Workspace::fetch(global).await?;
        let catalog = workspace.snapshot().await?;
        // An environment's store may be on another machine.
        let state = State::locate(global).ok();
        let mut host = host
            .map(|host| host.validator(&workspace, state))
            .transpose()?;
        let mut links = Links {
            catalog: &*catalog,
            check: None,
        };
        if self.references.is_empty() {
            let all = catalog.list().await?;
            if all.is_empty() {
                return Err(Failure::invalid(workspace.is_empty_message()));
            }
            for reference in all {
                let plan = Plan::load(&*catalog, &reference).await;
                report
                    .add(
                        reference.as_str(),
                        plan,
                        &mut links,
                        host.as_mut(),
                        environment,
                    )
                    .await?;
            }
        }
        for text in &self.references {
            let plan = async { Plan::load(&*catalog, workspace.target(text).await?).await };
            report
                .add(text, plan.await, &mut links, host.as_mut(), environment)
                .await?;
        }
        Ok(())
    }
}

/// The check between definitions. It reads them all, so it waits for one that follows another.
struct Links<'a> {
    catalog: &'a dyn Catalog,
    check: Option<CrossCheck>,
}

impl Links<'_> {
    /// The problems and the warnings of `plan`.
    async fn of(&mut self, plan: &Plan) -> Result<(&[Problem], &[Problem])> {
        let follows = !plan.definition().triggers().is_empty()
            || plan.steps().any(|it| matches!(it.task(), Task::Wait(_)));
        if follows && self.check.is_none() {
            self.check = Some(CrossCheck::of(self.catalog).await?);
        }
        Ok(match self.check.as_ref().zip(plan.reference()) {
            Some((check, it)) => (check.problems(it.as_str()), check.warnings(it.as_str())),
            None => (&[], &[]),
        })
    }
}

/// A store that is out of reach, as production's is from CI, does not end the report.
async fn check_on_host(host: &mut Checker, plan: &Plan) -> Result<Plan, Error> {
    let validate = async |dry_run: DryRun| dry_run.validate(plan.clone()).await;
    match host.check(validate).await {
        Err(Error::Store(error)) => {
            ui::warning(format_args!("the store's pools cannot be read: {error}"));
            host.check(validate).await
        }
        result => result,
    }
}

impl Report {
    async fn add(
        &mut self,
        name: &str,
        plan: Result<Plan, Error>,
        links: &mut Links<'_>,
        host: Option<&mut Checker>,
        environment: Option<&str>,
    ) -> Result<()> {
        self.checked.push(name.to_owned());
        let plan = match plan {
            Ok(plan) => plan,
            Err(error) => return self.refuse(name, error, None),
        };
        let (problems, warnings) = links.of(&plan).await?;
        for warning in plan.warnings().iter().chain(warnings) {
            if self.reported.insert(warning.to_string()) {
                ui::warning(warning);
                self.warnings.push(Finding::InFile(warning.clone()));
            }
        }
        for problem in problems {
            self.invalid.push(name.to_owned());
            self.add_problem(problem.clone(), None);
        }
        // A service is deployed, so it never comes before an engine.
        let is_service =
            matches!(plan.definition(), Definition::Manifest(it) if it.kind() != Kind::Job);
        if let Some(host) = host
            && !is_service
            && let Err(error) = check_on_host(host, &plan).await
        {
            return self.refuse(name, error, environment);
        }
        Ok(())
    }

    fn refuse(&mut self, name: &str, error: Error, environment: Option<&str>) -> Result<()> {
        self.invalid.push(name.to_owned());
        match error {
            Error::Invalid(invalid) => {
                for problem in invalid.problems() {
                    self.add_problem(problem.clone(), environment);
                }
            }
            Error::NotFound(message) => {
                if self.reported.insert(message.clone()) {
                    ui::error(&message);
                    self.problems.push(Finding::Missing { message });
                }
            }
            unavailable => return Err(unavailable.into()),
        }
        Ok(())
    }

    fn add_problem(&mut self, problem: Problem, environment: Option<&str>) {
        let text = match environment {
            Some(name) => format!("{problem} (in the environment `{name}`)"),
            None => problem.to_string(),
        };
        if !self.reported.insert(text.clone()) {
            return;
        }
        ui::error(text);
        ui::source::show(&problem);
        self.problems.push(match environment.map(str::to_owned) {
            Some(environment) => Finding::InEnvironment {
                environment,
                problem,
            },
            None => Finding::InFile(problem),
        });
    }
}
