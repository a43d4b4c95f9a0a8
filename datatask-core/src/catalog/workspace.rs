//! Definitions in a tree of folders, which nothing can lead out of. Every call here blocks.

use std::collections::HashSet;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::{CatalogError, Entry};
use crate::definition::{Invalid, ParseOptions, Problem, Reference};

pub(super) const MANIFEST: &str = "manifest.json";
pub(super) const PIPELINE: &str = "pipeline.json";
const MAX_FILE_BYTES: u64 = 64 << 20;

pub(super) struct Workspace {
    /// With every symbolic link resolved.
    root: PathBuf,
    /// What messages call the root.
    shown: PathBuf,
}

impl Workspace {
    pub fn open(root: &Path, shown: &Path) -> Result<Self, CatalogError> {
        let resolved = root
            .canonicalize()
            .and_then(|root| fs::read_dir(&root).map(|_| root));
        let root = resolved.map_err(|error| {
            CatalogError::unavailable(format!(
                "cannot open the workspace {}: {error}",
                shown.display()
            ))
        })?;
        Ok(Self {
            root,
            shown: shown.to_owned(),
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The definition in `folder`, a reference's text, if there is one.
    pub fn read(
        &self,
        folder: &str,
        options: &ParseOptions,
    ) -> Result<Option<Entry>, CatalogError> {
        let Some(resolved_folder) = self.resolve(Path::new(folder))? else {
            return Ok(None);
        };
        let find = |name| {
            let file = Path::new(folder).join(name);
            Ok::<_, CatalogError>(self.resolve(&file)?.map(|resolved| (name, file, resolved)))
        };
        let (name, file, resolved) = match (find(MANIFEST)?, find(PIPELINE)?) {
            (None, None) => return Ok(None),
            (Some(only), None) | (None, Some(only)) => only,
            (Some(_), Some(_)) => {
                let why = "this folder holds both manifest.json and pipeline.json; move one to a folder of its own";
                return Err(refuse(&self.show(Path::new(folder)), why));
            }
        };
        Ok(Some(
            read_file(&resolved, name, &self.show(&file), options)?.with_folder(resolved_folder),
        ))
    }

    fn resolve(&self, path: &Path) -> Result<Option<PathBuf>, CatalogError> {
        match self.root.join(path).canonicalize() {
            Ok(resolved) if resolved.starts_with(&self.root) => Ok(Some(resolved)),
            Ok(_) => Err(refuse(
                &self.show(path),
                "a symbolic link leads out of the workspace; put the files themselves here",
            )),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(unreadable(&self.show(path), &error)),
        }
    }

    fn show(&self, path: &Path) -> String {
        let parts = self.shown.components().chain(path.components());
        let path: PathBuf = parts
            .filter(|part| *part != std::path::Component::CurDir)
            .collect();
        if path.as_os_str().is_empty() {
            ".".to_owned()
        } else {
            path.display().to_string()
        }
    }

    pub fn list(&self) -> Result<Vec<Reference>, CatalogError> {
        let mut references: Vec<Reference> = self
            .files()?
            .into_iter()
            .map(|(reference, _)| reference)
            .collect();
        references.dedup();
        Ok(references)
    }

    pub fn fingerprint(&self) -> Result<u64, CatalogError> {
        let mut hasher = DefaultHasher::new();
        for (_, file) in self.files()? {
            file.hash(&mut hasher);
            if let Ok(metadata) = fs::metadata(&file) {
                (metadata.len(), metadata.modified().ok()).hash(&mut hasher);
                // Tools that deploy files often keep or fix their modification times.
                #[cfg(unix)]
                {
                    use std::os::unix::fs::MetadataExt;
                    (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()).hash(&mut hasher);
                }
            }
        }
        Ok(hasher.finish())
    }

    /// Every definition's file, in order.
    fn files(&self) -> Result<Vec<(Reference, PathBuf)>, CatalogError> {
        let mut files = Vec::new();
        let mut followed = HashSet::new();
        let mut pending = vec![(".".to_owned(), self.root.clone())];
        while let Some((path, folder)) = pending.pop() {
            let Ok(reference) = path.parse::<Reference>() else {
                continue;
            };
            let mut children = match fs::read_dir(&folder)
                .and_then(Iterator::collect::<io::Result<Vec<_>>>)
            {
                Ok(children) => children,
                Err(error) if is_absent(&error) || error.kind() == ErrorKind::PermissionDenied => {
                    tracing::debug!(folder = %folder.display(), %error, "skipping a folder");
                    continue;
                }
                Err(error) => return Err(unreadable(&self.show(Path::new(&path)), &error)),
            };
            children.sort_by_cached_key(fs::DirEntry::file_name);
            let holds = |name: &str| {
                children
                    .binary_search_by(|child| child.file_name().as_os_str().cmp(name.as_ref()))
                    .is_ok()
            };
            for name in [MANIFEST, PIPELINE].into_iter().filter(|name| holds(name)) {
                files.push((reference.clone(), folder.join(name)));
            }
            for child in &children {
                let (Ok(name), Ok(kind)) = (child.file_name().into_string(), child.file_type())
                else {
                    continue;
                };
                if kind.is_file() || is_skipped(&name, holds) {
                    continue;
                }
                if kind.is_dir() {
                    pending.push((format!("{path}/{name}"), child.path()));
                } else if let Some(target) = self.hidden_target(&child.path())
                    && !folder.starts_with(&target)
                    && followed.insert(target.clone())
                {
                    pending.push((format!("{path}/{name}"), target));
                }
            }
        }
        files.sort();
        Ok(files)
    }

    /// Where a link leads, if that is in a hidden folder of the workspace, as in a mounted ConfigMap.
    /// Any other folder is listed under its own name, and listing it twice would double its schedule.
    fn hidden_target(&self, link: &Path) -> Option<PathBuf> {
        let target = link.canonicalize().ok()?;
        let is_hidden = target
            .strip_prefix(&self.root)
            .ok()?
            .iter()
            .any(|part| part.as_encoded_bytes().starts_with(b"."));
        is_hidden.then_some(target)
    }
}

/// Whether a folder holds other things than definitions, which may be called `manifest.json` too.
fn is_skipped(name: &str, has_sibling: impl Fn(&str) -> bool) -> bool {
    match name {
        "code" => has_sibling(MANIFEST) || has_sibling(PIPELINE),
        "target" => has_sibling("dbt_project.yml") || has_sibling("Cargo.toml"),
        "node_modules" | "dbt_packages" | "site-packages" => true,
        // No reference can spell the last two.
        _ => name.starts_with('.') || name.contains('\\') || name.trim() != name,
    }
}

/// Reads one file. Its `name` says which kind it is; under any other name, its keys do.
pub(super) fn read_file(
    path: &Path,
    name: &str,
    shown: &str,
    options: &ParseOptions,
) -> Result<Entry, CatalogError> {
    let metadata = fs::metadata(path).map_err(|error| unreadable(shown, &error))?;
    // Opening a pipe would wait for ever.
    if !metadata.is_file() {
        return Err(refuse(
            shown,
            "this is not a regular file; replace it with one",
        ));
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(refuse(
            shown,
            "the file is over the limit of 64 MiB; split it",
        ));
    }
    let mut json = Vec::with_capacity(metadata.len() as usize);
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut json))
        .map_err(|error| unreadable(shown, &error))?;
    let options = options.clone().file(shown);
    let entry: Entry = match name {
        MANIFEST => options.manifest(json)?.into(),
        PIPELINE => options.pipeline(json)?.into(),
        _ => options.definition(json)?.into(),
    };
    Ok(entry.with_file(shown))
}

fn is_absent(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename
    )
}

pub(super) fn refuse(shown: &str, why: &str) -> CatalogError {
    Invalid::new(vec![Problem::new("", why).in_file(shown)]).into()
}

fn unreadable(shown: &str, error: &io::Error) -> CatalogError {
    CatalogError::unavailable(format!("cannot read {shown}: {error}"))
}
