//! Fetches from a catalog what a plan is made from.

mod cross_check;
mod target;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use self::target::Kind;
use crate::On;
use crate::catalog::{CatalogError, Entry};
use crate::definition::{Problem, Task};
use crate::offload::offload;
use crate::plan::{Locate, MAX_PROBLEMS, Plan, Source, Sources};
use crate::{Catalog, Definition, Error, Invalid, Manifest, Pipeline, Reference, Schedule};
pub use cross_check::CrossCheck;
pub use target::Target;

impl Plan {
    /// Loads `target` and every task and pipeline that it names, and checks that they fit together.
    ///
    /// This is all the validation that needs no executor and no params.
    ///
    /// ```
    /// use datatask_core::catalog::MemoryCatalog;
    /// use datatask_core::{Pipeline, Plan, Step};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
    /// let pipeline = Pipeline::builder("nightly").step(Step::new("build", "dbt/run")).build()?;
    /// let error = Plan::load(&MemoryCatalog::new(), pipeline).await.unwrap_err();
    /// assert!(error.to_string().starts_with("tasks[0].namespacetask"));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Error::NotFound`] for the target itself, [`Error::Invalid`] with every problem found in
    /// any of the files, or [`Error::Catalog`].
    pub async fn load(catalog: &dyn Catalog, target: impl Into<Target>) -> Result<Self, Error> {
        Self::load_only(catalog, target.into(), None).await
    }

    /// With `only`, the plan is that step alone.
    pub(crate) async fn load_only(
        catalog: &dyn Catalog,
        target: Target,
        only: Option<String>,
    ) -> Result<Self, Error> {
        if let Kind::Plan(plan) = target.0 {
            return match only {
                None => Ok(plan),
                only => {
                    checked(
                        Sources {
                            only,
                            ..plan.sources().clone()
                        },
                        plan.warnings().to_vec(),
                    )
                    .await
                }
            };
        }
        let snapshot = catalog.snapshot().await?;
        let mut loader = Loader {
            catalog: snapshot.as_deref().unwrap_or(catalog),
            revisions: BTreeMap::new(),
            warnings: Vec::new(),
            tasks: BTreeMap::new(),
            pipelines: BTreeMap::new(),
            producers: BTreeMap::new(),
        };
        let (reference, root) = match target.0 {
            Kind::Reference(text) => {
                let reference: Reference = text.parse()?;
                let entry = loader.catalog.get(&reference).await?;
                (
                    Some(reference),
                    loader.source(&entry, entry.definition().clone()),
                )
            }
            Kind::Entry(entry) => (None, loader.source(&entry, entry.definition().clone())),
            Kind::Definition(definition) => (None, Source::of(definition)),
            Kind::Plan(plan) | Kind::Refreshed(plan) => (None, plan.sources().root.clone()),
        };
        loader.load_family(&root, only.as_deref()).await?;
        let sources = Sources {
            reference,
            root,
            tasks: loader.tasks,
            pipelines: loader.pipelines,
            producers: loader.producers,
            only,
            revisions: loader.revisions,
        };
        checked(sources, loader.warnings).await
    }
}

async fn checked(sources: Sources, warnings: Vec<Problem>) -> Result<Plan, Error> {
    let steps = match &sources.root.definition {
        Definition::Pipeline(pipeline) => pipeline.steps().len(),
        Definition::Manifest(_) => 1,
    };
    Ok(offload(steps, move || {
        Plan::checked(sources, warnings, chrono::Utc::now())
    })
    .await?)
}

/// The most runs that one event leads to, its own included.
pub(crate) const MAX_CHAIN: usize = 16;

struct Loader<'a> {
    catalog: &'a dyn Catalog,
    revisions: BTreeMap<String, String>,
    warnings: Vec<Problem>,
    tasks: BTreeMap<Reference, Source<Manifest>>,
    pipelines: BTreeMap<Reference, Source<Pipeline>>,
    producers: BTreeMap<Reference, Option<Schedule>>,
}

impl Loader<'_> {
    fn source<T>(&mut self, entry: &Entry, definition: T) -> Source<T> {
        if let Some((repository, commit)) = entry.revision() {
            self.revisions
                .insert(repository.to_owned(), commit.to_owned());
        }
        self.warnings.extend_from_slice(entry.warnings());
        Source {
            definition,
            file: entry.file().map(str::to_owned),
            folder: entry.folder().map(Arc::from),
            locate: entry
                .locator()
                .cloned()
                .map(|locator| -> Locate { Arc::new(move |problems| locator.place(problems)) }),
        }
    }

    /// Loads each definition once, so a cycle ends here, and is reported when the plan is laid out.
    async fn load_family(
        &mut self,
        root: &Source<Definition>,
        only: Option<&str>,
    ) -> Result<(), Error> {
        let mut rest = self.load_steps(root, only).await?;
        while let Some(child) = rest.pop() {
            rest.extend(self.load_steps(&child, None).await?);
        }
        Ok(())
    }

    /// The schedule whose times a producer's runs have: its own, or that of the one target it follows.
    async fn schedule_behind(&self, mut entry: Entry) -> Result<Option<Schedule>, Error> {
        for _ in 0..MAX_CHAIN {
            let sources =
                BTreeSet::from_iter(entry.definition().triggers().iter().map(On::producer));
            let followed = match Vec::from_iter(sources)[..] {
                [Some(only)] => only.parse::<Reference>().ok(),
                _ => None,
            };
            let Some(followed) = followed else {
                break;
            };
            entry = match self.catalog.get(&followed).await {
                Ok(entry) => entry,
                Err(CatalogError::NotFound { .. }) => break,
                Err(CatalogError::Invalid(invalid)) => return Err(invalid.into()),
                Err(unavailable) => return Err(unavailable.into()),
            };
        }
        Ok(entry.definition().schedule().cloned())
    }

    /// Returns the pipelines that are new.
    async fn load_steps(
        &mut self,
        parent: &Source<Definition>,
        only: Option<&str>,
    ) -> Result<Vec<Source<Definition>>, Error> {
        let Definition::Pipeline(pipeline) = &parent.definition else {
            return Ok(Vec::new());
        };
        let (mut seen, mut problems, mut children) = (HashSet::new(), Vec::new(), Vec::new());
        for (index, step) in pipeline.steps().iter().enumerate() {
            let (key, reference) = match step.task() {
                Task::Reference(it) if !self.tasks.contains_key(it) => ("namespacetask", it),
                Task::Pipeline(it) if !self.pipelines.contains_key(it) => ("pipeline", it),
                Task::Wait(wait) => match wait.producer() {
                    Some(it) if !self.producers.contains_key(it) => ("wait.run", it),
                    _ => continue,
                },
                _ => continue,
            };
            if only.is_some_and(|only| only != step.name()) || !seen.insert((key, reference)) {
                continue;
            }
            let here = |message| parent.problem(format!("tasks[{index}].{key}"), message);
            match self.catalog.get(reference).await {
                Ok(entry) if matches!(step.task(), Task::Wait(_)) => {
                    let schedule = self.schedule_behind(entry).await?;
                    self.producers.insert(reference.clone(), schedule);
                }
                Ok(entry) => match (entry.definition(), step.task().is_job()) {
                    (Definition::Manifest(manifest), true) => {
                        let source = self.source(&entry, manifest.clone());
                        self.tasks.insert(reference.clone(), source);
                    }
                    (Definition::Pipeline(child), false) => {
                        let source = self.source(&entry, child.clone());
                        children.push(source.to_root());
                        self.pipelines.insert(reference.clone(), source);
                    }
                    (Definition::Pipeline(_), true) => problems.push(here(format!(
                        "`{reference}` is a pipeline; name it under `pipeline` instead"
                    ))),
                    (Definition::Manifest(_), false) => problems.push(here(format!(
                        "`{reference}` is a task; name it under `task` instead"
                    ))),
                },
                Err(CatalogError::Invalid(invalid)) => {
                    problems.extend_from_slice(invalid.problems())
                }
                Err(missing @ CatalogError::NotFound { .. }) => {
                    problems.push(here(missing.to_string()))
                }
                Err(unavailable) => return Err(unavailable.into()),
            }
            if problems.len() >= MAX_PROBLEMS {
                break;
            }
        }
        if let Some(locate) = &parent.locate {
            locate(&mut problems);
        }
        Invalid::unless_empty(problems)?;
        Ok(children)
    }
}
