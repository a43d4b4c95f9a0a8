//! A definition, with where it was found.

use std::path::{Path, PathBuf};

use super::Locator;
use crate::definition::{Definition, Parsed, Problem};

/// What a [`Catalog`](super::Catalog) has for a reference.
#[derive(Clone, Debug)]
pub struct Entry {
    definition: Definition,
    file: Option<String>,
    folder: Option<PathBuf>,
    revision: Option<(String, String)>,
    warnings: Vec<Problem>,
    locator: Option<Locator>,
}

impl Entry {
    /// A definition that comes from no file.
    pub fn new(definition: impl Into<Definition>) -> Self {
        Self {
            definition: definition.into(),
            file: None,
            folder: None,
            revision: None,
            warnings: Vec::new(),
            locator: None,
        }
    }

    /// Sets the file's name, as messages should show it.
    pub fn with_file(mut self, file: impl Into<String>) -> Self {
        self.file = Some(file.into());
        self
    }

    /// Sets the folder that holds the file. It must last as long as the runs that use it.
    pub fn with_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// Sets the repository's name and the commit.
    pub fn with_revision(
        mut self,
        repository: impl Into<String>,
        commit: impl Into<String>,
    ) -> Self {
        self.revision = Some((repository.into(), commit.into()));
        self
    }

    /// Adds a warning about the definition as a whole.
    pub fn with_warning(mut self, message: impl Into<String>) -> Self {
        self.warnings.push(Problem::new("", message));
        self
    }

    pub(super) fn with_locator(mut self, locator: Locator) -> Self {
        self.locator = Some(locator);
        self
    }

    /// For a definition that was read from a file by one of this crate's catalogs.
    pub(crate) fn locator(&self) -> Option<&Locator> {
        self.locator.as_ref()
    }

    /// The task or pipeline.
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// The file's name, for messages.
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    /// The folder that holds the file.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// The repository's name and the commit that it was read at.
    pub fn revision(&self) -> Option<(&str, &str)> {
        let (repository, commit) = self.revision.as_ref()?;
        Some((repository, commit))
    }

    /// What was wrong, but not enough to refuse it.
    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }
}

impl<T: Into<Definition>> From<Parsed<T>> for Entry {
    fn from(parsed: Parsed<T>) -> Self {
        let (definition, warnings) = parsed.into_parts();
        Self {
            warnings,
            ..Self::new(definition)
        }
    }
}
