//! The datasets of one step: those of its own keys, and those of its task's.

use std::time::Duration;

use super::{Plan, StepId};
use crate::definition::datasets::matches;
use crate::definition::{DatasetKeys, Produces};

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
}
