//! Where definitions come from.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datatask_core::catalog::{GitCatalog, Repository};
use datatask_core::{Catalog, Directory, Plan, Reference, Target};

use crate::args::Global;
use crate::failure::{Failure, Result};

/// The workspace's folder, behind any Git repositories.
pub struct Workspace {
    directory: Directory,
    repository_names: Vec<String>,
    pub catalog: Arc<dyn Catalog>,
}

impl Workspace {
    pub fn open(global: &Global) -> Result<Self> {
        let directory = Directory::new(root(global)?).allow_unknown_keys(global.allow_unknown_keys);
        let given = global.repository.iter().filter(|text| !text.is_empty());
        let repositories: Vec<Repository> =
            given.map(|text| text.parse()).collect::<Result<_, _>>()?;
        let repository_names = repositories
            .iter()
            .map(|one| one.name().to_owned())
            .collect();
        let catalog: Arc<dyn Catalog> = if repositories.is_empty() {
            Arc::new(directory.clone())
        } else {
            let git = GitCatalog::builder(git_cache(global)?)
                .allow_unknown_keys(global.allow_unknown_keys)
                .fallback(directory.clone());
            Arc::new(
                repositories
                    .into_iter()
                    .fold(git, |git, one| git.repository(one))
                    .build()?,
            )
        };
        Ok(Self {
            directory,
            repository_names,
            catalog,
        })
    }

    pub fn root(&self) -> &Path {
        self.directory.root()
    }

    /// The reference that a REF means, or `None` for a path that has none.
    pub async fn reference(&self, text: &str) -> Result<Option<Reference>> {
        let first = text.split('/').next();
        match self
            .repository_names
            .iter()
            .any(|name| Some(&**name) == first)
        {
            true => Ok(Some(text.parse()?)),
            false => Ok(self.directory.resolve(text).await?),
        }
    }

    pub async fn target(&self, text: &str) -> Result<Target> {
        Ok(match self.reference(text).await? {
            Some(reference) => reference.into(),
            None => self.directory.load(text).await?.into(),
        })
    }

    pub async fn plan(&self, text: &str) -> Result<Plan> {
        Ok(Plan::load(&*self.catalog, self.target(text).await?).await?)
    }

    /// The catalog at one commit of each repository, for reading many definitions.
    pub async fn snapshot(&self) -> Result<Arc<dyn Catalog>> {
        Ok(self
            .catalog
            .snapshot()
            .await?
            .unwrap_or_else(|| self.catalog.clone()))
    }
}

pub fn root(global: &Global) -> Result<&Path> {
    let root = global.workspace.as_deref().unwrap_or(Path::new("."));
    match root.is_dir() {
        true => Ok(root),
        false => Err(Failure::invalid(format!(
            "the workspace {} is not a folder; give -C the folder that holds your repositories",
            root.display()
        ))),
    }
}

/// Apart from the state, which may be a database, and which reading a definition must not create.
fn git_cache(global: &Global) -> Result<PathBuf> {
    let caches = || {
        let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        (chosen.filter(|folder| folder.is_absolute()))
            .or_else(|| Some(std::env::home_dir()?.join(".cache")))
    };
    (global.git_cache.clone())
        .or_else(|| Some(caches()?.join("datatask/git")))
        .ok_or_else(|| Failure::invalid("there is no home folder for checkouts; set --git-cache"))
}
