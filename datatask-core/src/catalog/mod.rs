//! From a [`Reference`] to its definition.

mod directory;
mod entry;
mod error;
mod file;
mod git;
mod memory;
mod workspace;

use std::sync::Arc;

use async_trait::async_trait;

use crate::definition::Reference;
pub use directory::Directory;
pub use entry::Entry;
pub use error::CatalogError;
pub(crate) use file::Locator;
pub use git::{GitCatalog, GitCatalogBuilder, Repository};
pub use memory::MemoryCatalog;

/// Where an engine finds the tasks and pipelines that references name.
///
/// ```
/// use std::collections::BTreeMap;
///
/// use datatask_core::catalog::{CatalogError, Entry};
/// use datatask_core::{Catalog, Definition, Reference, async_trait};
///
/// /// The JSON of each definition, and a number that goes up with each edit.
/// struct Table {
///     rows: BTreeMap<Reference, String>,
///     version: u64,
/// }
///
/// #[async_trait]
/// impl Catalog for Table {
///     async fn get(&self, reference: &Reference) -> Result<Entry, CatalogError> {
///         let missing = || CatalogError::not_found(reference, "the table", self.rows.keys());
///         let json = self.rows.get(reference).ok_or_else(missing)?;
///         Ok(Entry::new(Definition::from_json(json)?))
///     }
///
///     async fn list(&self) -> Result<Vec<Reference>, CatalogError> {
///         Ok(self.rows.keys().cloned().collect())
///     }
///
///     async fn fingerprint(&self) -> Result<Option<u64>, CatalogError> {
///         Ok(Some(self.version))
///     }
/// }
/// ```
#[async_trait]
pub trait Catalog: Send + Sync + 'static {
    /// The definition as it is now.
    async fn get(&self, reference: &Reference) -> Result<Entry, CatalogError>;

    /// Every reference, in order, including those whose definition is invalid.
    async fn list(&self) -> Result<Vec<Reference>, CatalogError>;

    /// A view pinned to one revision, for planning one run. `None` if it has no revisions.
    async fn snapshot(&self) -> Result<Option<Arc<dyn Catalog>>, CatalogError> {
        Ok(None)
    }

    /// A number that is cheap to get, and changes when any definition may have. `None` if unknown.
    ///
    /// Without one, an engine that fires schedules reads every definition at each look for changes,
    /// as often as every two seconds.
    async fn fingerprint(&self) -> Result<Option<u64>, CatalogError> {
        Ok(None)
    }

    /// Why it has been serving definitions that may be out of date, if it has. Health shows this.
    fn staleness(&self) -> Option<String> {
        None
    }
}

#[async_trait]
impl<C: Catalog + ?Sized> Catalog for Arc<C> {
    async fn get(&self, reference: &Reference) -> Result<Entry, CatalogError> {
        C::get(self, reference).await
    }

    async fn list(&self) -> Result<Vec<Reference>, CatalogError> {
        C::list(self).await
    }

    async fn snapshot(&self) -> Result<Option<Arc<dyn Catalog>>, CatalogError> {
        C::snapshot(self).await
    }

    async fn fingerprint(&self) -> Result<Option<u64>, CatalogError> {
        C::fingerprint(self).await
    }

    fn staleness(&self) -> Option<String> {
        C::staleness(self)
    }
}

/// Keeps file IO, and the parsing of large files, off the runtime's threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, CatalogError> + Send + 'static,
) -> Result<T, CatalogError> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(CatalogError::unavailable)?
}
