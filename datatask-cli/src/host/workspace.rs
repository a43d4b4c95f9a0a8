//! Where definitions come from.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use datatask_core::catalog::{Entry, GitCatalog, Repository};
use datatask_core::{Catalog, Directory, Error, Plan, Reference, Target};

use crate::args::Global;
use crate::failure::{Failure, Result};
use crate::ui;

/// The name of a repository that stands in for the workspace's folder.
const ROOT: &str = ".";

/// How long a command waits for the newest commit, when it has an older one to go on with.
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

/// The workspace's folder, behind any Git repositories.
pub struct Workspace {
    directory: Directory,
    repository_names: Vec<String>,
    git: Option<GitCatalog>,
    pub catalog: Arc<dyn Catalog>,
}

impl Workspace {
    /// With the newest commit of each repository.
    pub async fn fetch(global: &Global) -> Result<Self> {
        let workspace = Self::open(global)?;
        if let Some(git) = &workspace.git {
            // A failure is reported by whatever then needs that repository.
            let _ = tokio::time::timeout(FETCH_TIMEOUT, git.refresh()).await;
        }
        Ok(workspace)
    }

    /// Fetches in the background from now on, so that no request waits for a remote.
    pub fn keep_fetching(&self, pause: Duration) {
        let Some(git) = self.git.clone() else {
            return;
        };
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(pause).await;
                // The catalog warns of a failure, and goes on with the last good commit.
                let _ = git.refresh().await;
            }
        });
    }

    /// Reads nothing yet. A repository is fetched when first needed, and then only on request.
    pub fn open(global: &Global) -> Result<Self> {
        let directory = Directory::new(root(global)?).allow_unknown_keys(global.allow_unknown_keys);
        let given = global.repository.iter().filter(|text| !text.is_empty());
        let repositories: Vec<Repository> =
            given.map(|text| text.parse()).collect::<Result<_, _>>()?;
        let mut workspace = Self {
            repository_names: repositories
                .iter()
                .map(|one| one.name().to_owned())
                .collect(),
            git: None,
            catalog: Arc::new(directory.clone()),
            directory,
        };
        if !repositories.is_empty() {
            ui::source::disable();
            let mut builder = GitCatalog::builder(git_cache(global)?)
                .allow_unknown_keys(global.allow_unknown_keys)
                .max_age(Duration::MAX)
                .fallback(workspace.directory.clone());
            for repository in repositories {
                builder = builder.repository(repository);
            }
            let git = builder.build()?;
            workspace.catalog = Arc::new(git.clone());
            workspace.git = Some(git);
        }
        Ok(workspace)
    }

    pub fn is_empty_message(&self) -> String {
        const FILES: &str = "*.task.yaml, *.pipeline.yaml, manifest.json or pipeline.json";
        if self.has_repository(ROOT) {
            return format!("the repository has no {FILES}");
        }
        let root = self.directory.root();
        let root = root.canonicalize().unwrap_or_else(|_| root.to_owned());
        format!(
            "no folder in {} has a {FILES}; -C names the workspace, and `datatask init` starts one",
            root.display()
        )
    }

    fn has_repository(&self, name: &str) -> bool {
        self.repository_names.iter().any(|known| known == name)
    }

    /// The reference that a REF means, or `None` for a path that has none.
    async fn reference(&self, text: &str) -> Result<Option<Reference>, Error> {
        if self.has_repository(ROOT) {
            // References lead to the repository, so a local file has none.
            let path = Path::new(text);
            let is_path = path.is_absolute() || text.starts_with('.') || path.is_file();
            return Ok(if is_path { None } else { Some(text.parse()?) });
        }
        if self.has_repository(text.split('/').next().unwrap_or_default()) {
            return Ok(Some(text.parse()?));
        }
        Ok(self.directory.resolve(text).await?)
    }

    pub async fn target(&self, text: &str) -> Result<Target, Error> {
        Ok(match self.reference(text).await? {
            Some(reference) => reference.into(),
            None => self.directory.load(text).await?.into(),
        })
    }

    /// The definition alone, without the tasks that it names.
    pub async fn entry(&self, text: &str) -> Result<Entry, Error> {
        Ok(match self.reference(text).await? {
            Some(reference) => self.catalog.get(&reference).await?,
            None => self.directory.load(text).await?,
        })
    }

    pub async fn plan(&self, text: &str) -> Result<Plan, Error> {
        Plan::load(&*self.catalog, self.target(text).await?).await
    }

    /// What the runs, the schedule or the service of a REF are stored under. Its file may be gone,
    /// or it may have been defined by another host.
    pub async fn stored_name(&self, text: &str) -> String {
        let name = match self.reference(text).await {
            Ok(Some(reference)) => Some(reference.to_string()),
            Ok(None) => self
                .plan(text)
                .await
                .ok()
                .map(|plan| plan.target().to_owned()),
            Err(_) => None,
        };
        name.unwrap_or_else(|| text.to_owned())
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
    if root.is_dir() {
        return Ok(root);
    }
    Err(Failure::invalid(format!(
        "the workspace {} is not a folder; give -C the folder that holds your tasks and pipelines",
        root.display()
    )))
}

/// Apart from the state, which may be a database, and which reading a definition must not create.
fn git_cache(global: &Global) -> Result<PathBuf> {
    if let Some(folder) = &global.git_cache {
        return Ok(folder.clone());
    }
    let caches = match std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from) {
        Some(folder) if folder.is_absolute() => Some(folder),
        _ => std::env::home_dir().map(|home| home.join(".cache")),
    };
    let caches = caches.ok_or_else(|| {
        Failure::invalid("there is no home folder for checkouts; set --git-cache")
    })?;
    Ok(caches.join("datatask/git"))
}
