//! Definitions that the host holds itself.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;

use super::{Catalog, CatalogError, Entry};
use crate::definition::{Definition, Invalid, Reference};

/// A catalog in memory. Clones share their definitions, so a host can edit it while an engine runs.
///
/// ```
/// use datatask_core::Manifest;
/// use datatask_core::catalog::MemoryCatalog;
///
/// let catalog = MemoryCatalog::new();
/// catalog.insert("etl/load", Manifest::builder("load").image("loader:2").build()?)?;
/// # Ok::<(), datatask_core::Invalid>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct MemoryCatalog(Arc<Mutex<Contents>>);

#[derive(Clone, Debug, Default)]
struct Contents {
    /// Shared with snapshots, and copied on the first edit after one.
    definitions: Arc<BTreeMap<Reference, Definition>>,
    edits: u64,
}

impl MemoryCatalog {
    /// An empty catalog.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a definition, or replaces the one with that reference.
    ///
    /// # Errors
    /// The reference is not valid.
    pub fn insert(
        &self,
        reference: impl TryInto<Reference, Error: Into<Invalid>>,
        definition: impl Into<Definition>,
    ) -> Result<(), Invalid> {
        let (reference, definition) =
            (reference.try_into().map_err(Into::into)?, definition.into());
        self.edit(|definitions| definitions.insert(reference, definition));
        Ok(())
    }

    /// Removes a definition, and returns it. Runs in flight keep theirs.
    pub fn remove(&self, reference: &Reference) -> Option<Definition> {
        self.edit(|definitions| definitions.remove(reference))
    }

    fn edit<T>(&self, change: impl FnOnce(&mut BTreeMap<Reference, Definition>) -> T) -> T {
        let mut contents = self.contents();
        contents.edits += 1;
        change(Arc::make_mut(&mut contents.definitions))
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Catalog for MemoryCatalog {
    async fn get(&self, reference: &Reference) -> Result<Entry, CatalogError> {
        let definitions = &self.contents().definitions;
        let entry = definitions.get(reference).cloned().map(Entry::new);
        entry.ok_or_else(|| {
            CatalogError::not_found(reference, "the catalog in memory", definitions.keys())
        })
    }

    async fn list(&self) -> Result<Vec<Reference>, CatalogError> {
        Ok(self.contents().definitions.keys().cloned().collect())
    }

    async fn snapshot(&self) -> Result<Option<Arc<dyn Catalog>>, CatalogError> {
        Ok(Some(Arc::new(Self(Arc::new(Mutex::new(
            self.contents().clone(),
        ))))))
    }

    async fn fingerprint(&self) -> Result<Option<u64>, CatalogError> {
        Ok(Some(self.contents().edits))
    }
}
