//! What is known of every definition in the catalog, for searches across it.

use std::fmt::Write;
use std::sync::Arc;

use datatask_core::catalog::CatalogError;
use datatask_core::definition::{Outline, Task};
use datatask_core::{Catalog, Definition, Error, Reference};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tokio::sync::Mutex;

use crate::error::Result;

const READ_AT_ONCE: usize = 4;

/// Reading every file is slow, so the result is kept with the catalog's fingerprint.
#[derive(Default)]
pub(crate) struct CatalogIndex(Mutex<Option<(u64, Arc<[Indexed]>)>>);

pub(crate) struct Indexed {
    pub reference: Reference,
    /// Its reference, description and labels, in lower case.
    pub text: String,
    pub uses: Vec<Use>,
}

/// The step of `target` that runs `task`.
#[derive(Clone, Serialize)]
pub(crate) struct Use {
    pub task: Reference,
    target: Reference,
    step: String,
}

impl CatalogIndex {
    /// In the catalog's order.
    pub async fn read(&self, catalog: &dyn Catalog) -> Result<Arc<[Indexed]>> {
        let mut kept = self.0.lock().await;
        let fingerprint = catalog.fingerprint().await.map_err(Error::from)?;
        if let Some((known, all)) = &*kept
            && Some(*known) == fingerprint
        {
            return Ok(all.clone());
        }
        let snapshot = catalog.snapshot().await.map_err(Error::from)?;
        let catalog = snapshot.as_deref().unwrap_or(catalog);
        let all: Vec<_> = stream::iter(catalog.list().await.map_err(Error::from)?)
            .map(|reference| Indexed::read(catalog, reference))
            .buffered(READ_AT_ONCE)
            .try_collect()
            .await?;
        let all = Arc::<[_]>::from(all);
        *kept = fingerprint.map(|fingerprint| (fingerprint, all.clone()));
        Ok(all)
    }
}

impl Indexed {
    /// An invalid file is still found by its reference.
    async fn read(catalog: &dyn Catalog, reference: Reference) -> Result<Self> {
        let (mut text, mut uses) = (reference.to_string(), Vec::new());
        match catalog.get(&reference).await {
            Ok(entry) => {
                let outline = Outline::of(entry.definition());
                text.push('\n');
                text.push_str(&outline.description.unwrap_or_default());
                for (key, value) in outline.labels {
                    _ = write!(text, "\n{key}={value}");
                }
                uses = Use::all_in(&reference, entry.definition());
            }
            Err(CatalogError::Invalid(_) | CatalogError::NotFound { .. }) => {}
            Err(error) => return Err(Error::from(error).into()),
        }
        Ok(Self {
            reference,
            text: text.to_lowercase(),
            uses,
        })
    }
}

impl Use {
    fn all_in(target: &Reference, definition: &Definition) -> Vec<Self> {
        let Definition::Pipeline(pipeline) = definition else {
            return Vec::new();
        };
        let uses = pipeline
            .steps()
            .iter()
            .filter_map(|step| match step.task() {
                Task::Reference(task) | Task::Pipeline(task) => Some(Self {
                    task: task.clone(),
                    target: target.clone(),
                    step: step.name().to_owned(),
                }),
                _ => None,
            });
        uses.collect()
    }
}
