//! Fetches from a catalog what a plan is made from.

mod target;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use self::target::Kind;
use crate::catalog::{CatalogError, Entry};
use crate::definition::{Problem, Task};
use crate::offload::offload;
use crate::plan::{Locate, MAX_PROBLEMS, Plan, Source, Sources};
use crate::{Catalog, Definition, Error, Invalid, Reference};
pub use target::Target;

impl Plan {
    /// Loads `target` and every task that it names, and checks that they fit together.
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
        let tasks = loader.tasks(&root, only.as_deref()).await?;
        let sources = Sources {
            reference,
            root,
            tasks,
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
    Ok(offload(steps, move || Plan::checked(sources, warnings)).await?)
}

struct Loader<'a> {
    catalog: &'a dyn Catalog,
    revisions: BTreeMap<String, String>,
    warnings: Vec<Problem>,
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

    async fn tasks(
        &mut self,
        root: &Source<Definition>,
        only: Option<&str>,
    ) -> Result<BTreeMap<Reference, Source<crate::Manifest>>, Error> {
        let mut tasks = BTreeMap::new();
        let Definition::Pipeline(pipeline) = &root.definition else {
            return Ok(tasks);
        };
        let (mut seen, mut problems) = (HashSet::new(), Vec::new());
        for (index, step) in pipeline.steps().iter().enumerate() {
            let Task::Reference(reference) = step.task() else {
                continue;
            };
            if only.is_some_and(|only| only != step.name()) || !seen.insert(reference) {
                continue;
            }
            let here = |message| root.problem(format!("tasks[{index}].namespacetask"), message);
            match self.catalog.get(reference).await {
                Ok(entry) => match entry.definition() {
                    Definition::Manifest(manifest) => {
                        tasks.insert(reference.clone(), self.source(&entry, manifest.clone()));
                    }
                    Definition::Pipeline(_) => problems.push(here(format!(
                        "`{reference}` is a pipeline, and a step can only run a task; copy its steps here"
                    ))),
                },
                Err(CatalogError::Invalid(invalid)) => problems.extend_from_slice(invalid.problems()),
                Err(missing @ CatalogError::NotFound { .. }) => problems.push(here(missing.to_string())),
                Err(unavailable) => return Err(unavailable.into()),
            }
            if problems.len() >= MAX_PROBLEMS {
                break;
            }
        }
        if let Some(locate) = &root.locate {
            locate(&mut problems);
        }
        Invalid::unless_empty(problems)?;
        Ok(tasks)
    }
}
