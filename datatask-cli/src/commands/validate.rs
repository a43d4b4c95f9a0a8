//! `datatask validate`.

use std::collections::HashSet;

use clap::Args;
use console::Color;
use datatask_core::definition::Problem;
use datatask_core::{Error, Plan};
use serde::Serialize;

use crate::args::Global;
use crate::failure::{Exit, Failure, Result};
use crate::host::Workspace;
use crate::ui::{self, text};

#[derive(Args)]
pub struct Validate {
    /// The tasks and pipelines [default: all]
    #[arg(value_name = "REF")]
    references: Vec<String>,
}

#[derive(Default, Serialize)]
struct Report {
    valid: bool,
    checked: Vec<String>,
    invalid: Vec<String>,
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
    Missing { message: String },
}

impl Validate {
    pub async fn execute(mut self, global: &Global) -> Result<Exit> {
        let workspace = Workspace::fetch(global).await?;
        let catalog = workspace.snapshot().await?;
        let mut report = Report::default();
        if self.references.is_empty() {
            let all = catalog.list().await?;
            if all.is_empty() {
                return Err(Failure::invalid(workspace.is_empty_message()));
            }
            for reference in all {
                report.add(
                    reference.to_string(),
                    Plan::load(&*catalog, &reference).await,
                )?;
            }
        }
        for text in self.references.drain(..) {
            let plan = async { Plan::load(&*catalog, workspace.target(&text).await?).await };
            let plan = plan.await;
            report.add(text, plan)?;
        }
        report.valid = report.invalid.is_empty();
        let checked = text::counted(report.checked.len(), "definition");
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
}

impl Report {
    fn add(&mut self, name: String, plan: Result<Plan, Error>) -> Result<()> {
        if plan.is_err() {
            self.invalid.push(name.clone());
        }
        self.checked.push(name);
        let mut is_new = |problem: &&Problem| self.reported.insert(problem.to_string());
        match plan {
            Ok(plan) => {
                for warning in plan.warnings().iter().filter(&mut is_new) {
                    ui::warning(warning);
                    self.warnings.push(Finding::InFile(warning.clone()));
                }
            }
            Err(Error::Invalid(invalid)) => {
                for problem in invalid.problems().iter().filter(&mut is_new) {
                    ui::error(problem);
                    self.problems.push(Finding::InFile(problem.clone()));
                }
            }
            Err(Error::NotFound(message)) => {
                ui::error(&message);
                self.problems.push(Finding::Missing { message });
            }
            Err(unavailable) => return Err(unavailable.into()),
        }
        Ok(())
    }
}
