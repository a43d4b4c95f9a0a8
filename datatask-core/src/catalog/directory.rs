//! A workspace on disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

use super::workspace::{MANIFEST, PIPELINE, Workspace, read_file, refuse};
use super::{Catalog, CatalogError, Entry, blocking};
use crate::definition::{ParseOptions, Reference};

/// A catalog in a folder: `analytics/dbt-run` is `analytics/dbt-run/manifest.json`, or its
/// `pipeline.json`. Files are read on each request, and no link can lead out of the folder.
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
            let holds_definition = |folder: &Path| {
                [MANIFEST, PIPELINE]
                    .iter()
                    .any(|name| folder.join(name).exists())
            };
            let is_plainly_a_path = target == "." || target.starts_with("./");
            if let Ok(reference) = &as_reference
                && !is_plainly_a_path
                && holds_definition(&workspace.root().join(reference.as_str()))
            {
                return Ok(Some(reference.clone()));
            }
            let path = Path::new(&target);
            let folder = match path.file_name() {
                Some(name) if path.is_file() && (name == MANIFEST || name == PIPELINE) => {
                    folder_of(path)
                }
                _ if path.is_file() => return Ok(None),
                _ if holds_definition(path) => path,
                _ if as_reference.is_err() && !target.trim().is_empty() => {
                    return Err(refuse(
                        &target,
                        "there is no manifest.json or pipeline.json at this path",
                    ));
                }
                _ => return Ok(Some(as_reference?)),
            };
            let folder = folder.canonicalize().map_err(CatalogError::unavailable)?;
            let inside = folder
                .strip_prefix(workspace.root())
                .ok()
                .and_then(Path::to_str);
            Ok(inside.and_then(|inside| format!("./{inside}").parse().ok()))
        })
        .await
    }

    /// Reads a definition's folder, or a JSON file of any name, wherever it is. The path is trusted.
    pub async fn load(&self, path: impl Into<PathBuf>) -> Result<Entry, CatalogError> {
        let (path, options) = (path.into(), self.options.clone());
        blocking(move || {
            let shown = path.display().to_string();
            let absent = || {
                refuse(
                    &shown,
                    "there is no manifest.json or pipeline.json at this path",
                )
            };
            if path.is_dir() {
                return Workspace::open(&path, &path)?
                    .read(".", &options)?
                    .ok_or_else(absent);
            }
            let folder = folder_of(&path)
                .canonicalize()
                .ok()
                .filter(|_| path.exists())
                .ok_or_else(absent)?;
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            Ok(read_file(&path, &name, &shown, &options)?.with_folder(folder))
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
                        "the workspace (looked for {MANIFEST} and {PIPELINE} in {})",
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
