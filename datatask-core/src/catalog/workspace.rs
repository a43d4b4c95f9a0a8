//! Definitions in a tree of folders, which nothing can lead out of. Every call here blocks.

use std::collections::HashSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::file::{self, MANIFEST, PIPELINE};
use super::{CatalogError, Entry};
use crate::definition::file_name::yaml_stem;
use crate::definition::{Invalid, ParseOptions, Problem, Reference};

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

    /// The definition at `path`, a reference's text, if there is one.
    pub fn read(&self, path: &str, options: &ParseOptions) -> Result<Option<Entry>, CatalogError> {
        let path = Path::new(path);
        // Refuses a link to a folder outside, whether or not that holds a definition.
        self.resolve(path)?;
        let mut found = Vec::new();
        for file in file::candidates(path) {
            if let Some(resolved) = self.resolve(&file)? {
                found.push((file, resolved));
            }
        }
        let (file, resolved) = match &found[..] {
            [] => return Ok(None),
            [only] => only,
            [(first, _), (second, _), ..]
                if second.ends_with(PIPELINE) && first.ends_with(MANIFEST) =>
            {
                let why = "this folder holds both manifest.json and pipeline.json; move one to a folder of its own";
                return Err(refuse(&self.show(path), why));
            }
            [(first, _), (second, _), ..] => {
                let why = format!(
                    "{} defines the same reference; rename or remove one",
                    self.show(first)
                );
                return Err(refuse(&self.show(second), &why));
            }
        };
        let Some(folder) = self.resolve(file.parent().unwrap_or(path))? else {
            return Ok(None);
        };
        Ok(Some(
            file::read(resolved, &self.show(file), options)?.with_folder(folder),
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
            let known_files = files.len();
            for name in [MANIFEST, PIPELINE].into_iter().filter(|name| holds(name)) {
                files.push((reference.clone(), folder.join(name)));
            }
            for child in &children {
                if let Some(stem) = child.file_name().to_str().and_then(yaml_stem)
                    && !is_unlisted(stem)
                    && let Ok(reference) = format!("{path}/{stem}").parse()
                    && !child.path().is_dir()
                {
                    files.push((reference, child.path()));
                }
            }
            let holds_definition = files.len() > known_files;
            for child in &children {
                let (Ok(name), Ok(kind)) = (child.file_name().into_string(), child.file_type())
                else {
                    continue;
                };
                if kind.is_file() || is_skipped(&name, holds_definition, holds) {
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
fn is_skipped(name: &str, is_beside_definition: bool, has_sibling: impl Fn(&str) -> bool) -> bool {
    match name {
        "code" => is_beside_definition,
        "target" => has_sibling("dbt_project.yml") || has_sibling("Cargo.toml"),
        "node_modules" | "dbt_packages" | "site-packages" => true,
        _ => is_unlisted(name),
    }
}

/// A hidden name, or one that no reference can spell.
fn is_unlisted(name: &str) -> bool {
    name.starts_with('.') || name.contains('\\') || name.trim() != name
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

pub(super) fn unreadable(shown: &str, error: &io::Error) -> CatalogError {
    CatalogError::unavailable(format!("cannot read {shown}: {error}"))
}
