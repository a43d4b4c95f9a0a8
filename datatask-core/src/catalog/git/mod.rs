//! Definitions in Git repositories.

mod cache;
mod mirror;
mod objects;
mod program;
mod remote;
mod repository;
mod view;

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;

use super::{Catalog, CatalogError, Entry};
use crate::definition::{Invalid, Reference};
use mirror::Mirror;
pub use repository::Repository;
use view::View;

/// Serves `NAME/folder` from the Git repository called `NAME`, through the `git` program and the
/// user's own Git credentials. Cheap to clone.
///
/// A run reads each repository at one commit. When a remote cannot be fetched, its last good commit
/// goes on serving, with a [warning](Entry::warnings). After ten such fetches in a row, health shows it.
///
/// ```no_run
/// use datatask_core::catalog::{Catalog, Directory, GitCatalog};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let catalog = GitCatalog::builder(".datatask/git")
///     .repository("analytics=https://example.com/analytics.git#main".parse()?)
///     .fallback(Directory::new("workspace"))
///     .build()?;
/// let entry = catalog.get(&"analytics/dbt-run".parse()?).await?;
/// println!("{:?}", entry.revision());
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct GitCatalog {
    mirrors: Arc<[Arc<Mirror>]>,
    fallback: Option<Arc<dyn Catalog>>,
}

/// Builds a [`GitCatalog`].
#[must_use = "a builder does nothing until `build` is called"]
pub struct GitCatalogBuilder {
    cache: PathBuf,
    repositories: Vec<Repository>,
    fallback: Option<Arc<dyn Catalog>>,
    settings: Settings,
}

#[derive(Clone, Copy, Debug)]
struct Settings {
    max_age: Duration,
    fetch_timeout: Duration,
    keep: Duration,
    allow_unknown_keys: bool,
}

impl GitCatalog {
    /// Starts a catalog that keeps its checkouts in the folder `cache`, which processes may share.
    pub fn builder(cache: impl Into<PathBuf>) -> GitCatalogBuilder {
        let settings = Settings {
            max_age: Duration::from_secs(60),
            fetch_timeout: Duration::from_secs(5 * 60),
            keep: Duration::from_secs(30 * 24 * 3600),
            allow_unknown_keys: false,
        };
        GitCatalogBuilder {
            cache: cache.into(),
            repositories: Vec::new(),
            fallback: None,
            settings,
        }
    }

    /// Fetches every repository now, whatever its age: for a webhook, say.
    ///
    /// # Errors
    /// Names each repository that could not be fetched. The others are refreshed all the same.
    pub async fn refresh(&self) -> Result<(), CatalogError> {
        let results = join_all(self.mirrors.iter().map(|mirror| mirror.fetch(true))).await;
        let failure = |result: Result<mirror::Pin, CatalogError>| {
            result.map_or_else(|error| Some(error.to_string()), |pin| pin.stale)
        };
        let failures: Vec<String> = results.into_iter().filter_map(failure).collect();
        if failures.is_empty() {
            Ok(())
        } else {
            Err(CatalogError::unavailable(failures.join("\n")))
        }
    }

    fn view(&self) -> View {
        View::new(&self.mirrors, self.fallback.clone())
    }
}

impl GitCatalogBuilder {
    /// Adds a repository.
    pub fn repository(mut self, repository: Repository) -> Self {
        self.repositories.push(repository);
        self
    }

    /// Serves the references that start with no repository's name, unless a repository is named `.`.
    pub fn fallback(mut self, catalog: impl Catalog) -> Self {
        self.fallback = Some(Arc::new(catalog));
        self
    }

    /// How long after a fetch a request causes the next. The default is a minute.
    pub fn max_age(mut self, age: Duration) -> Self {
        self.settings.max_age = age;
        self
    }

    /// How long a fetch may take. The default is 5 minutes. A request waits for at most 10 seconds
    /// of it when there is an earlier commit to go on with.
    pub fn fetch_timeout(mut self, timeout: Duration) -> Self {
        self.settings.fetch_timeout = timeout;
        self
    }

    /// How long a superseded checkout is kept after it was last read. It must be longer than any
    /// run. The default is 30 days.
    pub fn keep_checkouts(mut self, time: Duration) -> Self {
        self.settings.keep = time;
        self
    }

    /// Makes unknown keys in the repositories [warnings](Entry::warnings) instead of errors.
    pub fn allow_unknown_keys(mut self, allow: bool) -> Self {
        self.settings.allow_unknown_keys = allow;
        self
    }

    /// Makes the catalog. Nothing is fetched until it is first asked.
    ///
    /// # Errors
    /// Two repositories share a name, or the cache's path is empty.
    pub fn build(self) -> Result<GitCatalog, Invalid> {
        let mut names = HashSet::new();
        if let Some(name) = self
            .repositories
            .iter()
            .map(Repository::name)
            .find(|name| !names.insert(*name))
        {
            return Err(Invalid::because(format!(
                "two repositories are named `{name}`; give each its own name"
            )));
        }
        let cache = std::path::absolute(&self.cache).map_err(|error| {
            Invalid::because(format!(
                "cannot keep repositories in `{}`: {error}",
                self.cache.display()
            ))
        })?;
        let mirror = |repository| Arc::new(Mirror::new(repository, &cache, self.settings));
        Ok(GitCatalog {
            mirrors: self.repositories.into_iter().map(mirror).collect(),
            fallback: self.fallback,
        })
    }
}

#[async_trait]
impl Catalog for GitCatalog {
    async fn get(&self, reference: &Reference) -> Result<Entry, CatalogError> {
        self.view().get(reference).await
    }

    async fn list(&self) -> Result<Vec<Reference>, CatalogError> {
        self.view().list().await
    }

    async fn snapshot(&self) -> Result<Option<Arc<dyn Catalog>>, CatalogError> {
        let fallback = match &self.fallback {
            Some(fallback) => fallback.snapshot().await?.or_else(|| self.fallback.clone()),
            None => None,
        };
        Ok(Some(Arc::new(View::new(&self.mirrors, fallback))))
    }

    async fn fingerprint(&self) -> Result<Option<u64>, CatalogError> {
        self.view().fingerprint().await
    }

    fn staleness(&self) -> Option<String> {
        let own = self.mirrors.iter().find_map(|mirror| mirror.staleness());
        own.or_else(|| self.fallback.as_ref()?.staleness())
    }
}

impl fmt::Debug for GitCatalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let repositories: Vec<&Repository> = self
            .mirrors
            .iter()
            .map(|mirror| &mirror.repository)
            .collect();
        f.debug_struct("GitCatalog")
            .field("repositories", &repositories)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for GitCatalogBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GitCatalogBuilder")
            .field("cache", &self.cache)
            .field("repositories", &self.repositories)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
