//! What a plan is made from, which is also what a store keeps of it, as JSON.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::definition::{Definition, Invalid, Manifest, Pipeline, Problem, Reference, Schedule};
use crate::format::Unreadable;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sources {
    #[serde(rename = "reference", default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<Reference>,
    #[serde(rename = "root")]
    pub root: Source<Definition>,
    #[serde(rename = "tasks")]
    pub tasks: BTreeMap<Reference, Source<Manifest>>,
    /// Those that its steps run as children, at any depth. Their tasks are among `tasks`.
    #[serde(
        rename = "pipelines",
        default,
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub pipelines: BTreeMap<Reference, Source<Pipeline>>,
    /// The schedule of each task or pipeline whose runs its steps wait for.
    #[serde(
        rename = "producers",
        default,
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub producers: BTreeMap<Reference, Option<Schedule>>,
    /// The one step to run, with no dependencies or conditions.
    #[serde(rename = "only", default, skip_serializing_if = "Option::is_none")]
    pub only: Option<String>,
    #[serde(
        rename = "revisions",
        default,
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub revisions: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Source<T> {
    #[serde(rename = "definition")]
    pub definition: T,
    #[serde(rename = "file", default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(rename = "folder", default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<Arc<Path>>,
    #[serde(skip)]
    pub locate: Option<Locate>,
}

/// Gives the problems that lie in one file their lines and columns.
pub(crate) type Locate = Arc<dyn Fn(&mut [Problem]) + Send + Sync>;

impl Sources {
    pub fn place(&self, problems: &mut [Problem]) {
        let of_tasks = self.tasks.values().map(|task| &task.locate);
        let of_pipelines = self.pipelines.values().map(|it| &it.locate);
        for locate in of_tasks
            .chain(of_pipelines)
            .chain([&self.root.locate])
            .flatten()
        {
            locate(problems);
        }
    }

    pub fn locate(&self, invalid: Invalid) -> Invalid {
        let mut problems = invalid.problems().to_vec();
        self.place(&mut problems);
        Invalid::new(problems)
    }

    /// A definition that names no task in a catalog.
    pub fn of(root: Source<Definition>) -> Self {
        Self {
            reference: None,
            root,
            tasks: BTreeMap::new(),
            pipelines: BTreeMap::new(),
            producers: BTreeMap::new(),
            only: None,
            revisions: BTreeMap::new(),
        }
    }

    /// The lowest stored format that can hold it.
    pub fn format(&self) -> u32 {
        let tasks = self.tasks.values().map(|task| task.definition.format());
        tasks.fold(self.root.definition.format(), u32::max)
    }

    /// Fails for a folder whose path is not UTF-8.
    pub fn encode(&self) -> Result<Vec<u8>, Invalid> {
        serde_json::to_vec(self)
            .map_err(|error| Invalid::because(format!("cannot store the plan: {error}")))
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        serde_json::from_slice(bytes).map_err(|error| Unreadable::damaged("a run's plan", error))
    }
}

impl Source<Definition> {
    /// A definition that is in no file.
    pub fn of(definition: Definition) -> Self {
        Self {
            definition,
            file: None,
            folder: None,
            locate: None,
        }
    }
}

impl Source<Pipeline> {
    pub fn to_root(&self) -> Source<Definition> {
        Source {
            definition: self.definition.clone().into(),
            file: self.file.clone(),
            folder: self.folder.clone(),
            locate: self.locate.clone(),
        }
    }
}

impl<T> Source<T> {
    pub fn problem(&self, path: impl Into<String>, message: impl Into<String>) -> Problem {
        let problem = Problem::new(path, message);
        match &self.file {
            Some(file) => problem.in_file(file),
            None => problem,
        }
    }
}
