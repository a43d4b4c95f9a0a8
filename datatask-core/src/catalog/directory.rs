//! A workspace on disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

use super::file::{self, MANIFEST, PIPELINE};
use super::workspace::{Workspace, refuse};
use super::{Catalog, CatalogError, Entry, blocking};
use crate::definition::file_name::yaml_stem;
use crate::definition::{ParseOptions, Reference};

const NOTHING_HERE: &str =
    "there is no manifest.json or pipeline.json at this path, and no .task.yaml or .pipeline.yaml";

/// A catalog in a folder: `analytics/dbt-run` is `analytics/dbt-run.task.yaml` or `.pipeline.yaml`,
/// or `analytics/dbt-run/manifest.json` or `pipeline.json`. Files are read on each request, and no
/// link can lead out of the folder.
///
/// ```no_run
/// use datatask_core::{Catalog, Directory};
///
/// # async fn example() -> Result<(), datatask_core::catalog::CatalogError> {
/// let workspace = Directory::new("workspace");
/// for reference in workspace.list().await? {
///     println!("{reference}: {}", workspace.get(&reference).await?.definition().name());
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Directory {
    root: Arc<Path>,
    options: ParseOptions,
}

impl Directory {
    /// The workspace at `root`. Nothing is read yet.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self {
            root: root.into().into(),
            options: ParseOptions::new(),
        }
    }

    /// Makes unknown keys [warnings](Entry::warnings) instead of errors.
    #[must_use]
    pub fn allow_unknown_keys(mut self, allow: bool) -> Self {
        self.options = self.options.allow_unknown_keys(allow);
        self
    }

    /// The workspace's folder, as it was given.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The reference that a person means: `target` itself if the workspace has it, or else the one
    /// whose folder or file is at that path, from the current directory.
    ///
    /// `None` is a path that exists but that no reference names, such as one outside the
    /// workspace: [`load`](Self::load) reads it.
    ///
    /// # Errors
    /// `target` is neither an existing path nor well formed as a reference.
    pub async fn resolve(&self, target: &str) -> Result<Option<Reference>, CatalogError> {
        let target = target.to_owned();
        self.in_workspace(move |workspace, _| {
            let as_reference = target.parse::<Reference>();
            let is_plainly_a_path = target == "." || target.starts_with("./");
            if let Ok(reference) = &as_reference
                && !is_plainly_a_path
                && defining_file(&workspace.root().join(reference.as_str())).is_some()
            {
                return Ok(Some(reference.clone()));
            }
            let path = Path::new(&target);
            let file = match defining_file(path) {
                _ if path.is_file() => path.to_owned(),
                Some(file) => file,
                None if as_reference.is_err() && !target.trim().is_empty() => {
                    return Err(refuse(&target, NOTHING_HERE));
                }
                None => return Ok(Some(as_reference?)),
            };
            let stem = match file.file_name().and_then(|name| name.to_str()) {
                Some(MANIFEST | PIPELINE) => "",
                Some(name) if let Some(stem) = yaml_stem(name) => stem,
                _ => return Ok(None),
            };
            let folder = folder_of(&file)
                .canonicalize()
                .map_err(CatalogError::unavailable)?;
            let inside = folder
                .strip_prefix(workspace.root())
                .ok()
                .and_then(Path::to_str);
            Ok(inside.and_then(|inside| format!("./{inside}/{stem}").parse().ok()))
        })
        .await
    }

    /// Reads a definition's folder, or a JSON or YAML file of any name, wherever it is. The path is trusted.
    pub async fn load(&self, path: impl Into<PathBuf>) -> Result<Entry, CatalogError> {
        let (path, options) = (path.into(), self.options.clone());
        blocking(move || {
            let shown = path.display().to_string();
            let absent = || refuse(&shown, NOTHING_HERE);
            if path.exists() && !path.is_dir() {
                let folder = folder_of(&path).canonicalize().map_err(|_| absent())?;
                return Ok(file::read(&path, &shown, &options)?.with_folder(folder));
            }
            let file = defining_file(&path).ok_or_else(absent)?;
            let stem = file.file_name().and_then(|name| yaml_stem(name.to_str()?));
            let folder = folder_of(&file);
            let entry = Workspace::open(folder, folder)?.read(stem.unwrap_or("."), &options)?;
            entry.ok_or_else(absent)
        })
        .await
    }

    async fn in_workspace<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace, &Self) -> Result<T, CatalogError> + Send + 'static,
    ) -> Result<T, CatalogError> {
        let this = self.clone();
        blocking(move || work(&Workspace::open(&this.root, &this.root)?, &this)).await
    }
}

fn defining_file(path: &Path) -> Option<PathBuf> {
    file::candidates(path)
        .into_iter()
        .find(|file| file.exists())
}

fn folder_of(file: &Path) -> &Path {
    file.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

#[async_trait]
impl Catalog for Directory {
    async fn get(&self, reference: &Reference) -> Result<Entry, CatalogError> {
        let reference = reference.clone();
        self.in_workspace(move |workspace, this| {
            workspace
                .read(reference.as_str(), &this.options)?
                .ok_or_else(|| {
                    let folder = workspace.root().join(reference.as_str());
                    let place = format!(
                        "the workspace (looked for {MANIFEST} and {PIPELINE} in {}, and for a .task.yaml or .pipeline.yaml of that name)",
                        folder.display()
                    );
                    CatalogError::not_found(
                        &reference,
                        &place,
                        &workspace.list().unwrap_or_default(),
                    )
                })
        })
        .await
    }

    async fn list(&self) -> Result<Vec<Reference>, CatalogError> {
        self.in_workspace(|workspace, _| workspace.list()).await
    }

    async fn fingerprint(&self) -> Result<Option<u64>, CatalogError> {
        self.in_workspace(|workspace, _| workspace.fingerprint().map(Some))
            .await
    }
}
