//! The datasets of one step: those of its own keys, and those of its task's.

use std::time::Duration;

use super::{Plan, StepId};
use crate::definition::datasets::{matches, validate_name};
use crate::definition::{DatasetKeys, Produces, quoted};
use crate::report::{DatasetReport, Subject};

#[derive(Clone, Copy)]
pub(crate) struct StepDatasets<'a>([&'a DatasetKeys; 2]);

impl<'a> StepDatasets<'a> {
    pub(super) fn of(plan: &'a Plan, step: StepId) -> Self {
        Self([
            plan.task(step).manifest.datasets(),
            plan.step(step).get_datasets(),
        ])
    }

    pub fn produces(self) -> impl Iterator<Item = &'a Produces> {
        self.0.into_iter().flat_map(|keys| &keys.produces)
    }

    /// Those that it updates by succeeding.
    pub fn declared(self) -> impl Iterator<Item = &'a str> {
        let whole = self.produces().filter(|entry| !entry.is_pattern());
        whole.map(Produces::name)
    }

    /// Those that admit what its job reports.
    pub fn patterns(self) -> impl Iterator<Item = &'a str> {
        let patterns = self.produces().filter(|entry| entry.is_pattern());
        patterns.map(Produces::name)
    }

    pub fn consumes(self) -> impl Iterator<Item = &'a String> {
        self.0.into_iter().flat_map(|keys| &keys.consumes)
    }

    /// That of the closest entry which has one.
    pub fn max_age(self, name: &str) -> Option<Duration> {
        let fits = |entry: &&Produces| entry.max_age().is_some() && matches(entry.name(), name);
        let closeness = |entry: &&Produces| (!entry.is_pattern(), entry.name().len());
        self.produces()
            .filter(fits)
            .max_by_key(closeness)?
            .max_age()
    }

    /// The error says why the job may not report this.
    #[allow(dead_code)]
    pub fn admit(self, report: &DatasetReport) -> Result<(), String> {
        let (name, is_admitted) = match &report.subject {
            Subject::Dataset(name) => (name, self.patterns().any(|it| matches(it, name))),
            Subject::Exposure(name) => (name, self.patterns().next().is_some()),
            Subject::Target(_) => return Err("write `part`, `dataset` or `exposure`".to_owned()),
        };
        let mut names = std::iter::once(name).chain(&report.from);
        names.try_for_each(|name| validate_name(name))?;
        if !is_admitted {
            return Err(format!(
                "`produces` does not admit {}; add a name that ends in `*`, such as `main.*`",
                quoted(name)
            ));
        }
        Ok(())
    }
}
