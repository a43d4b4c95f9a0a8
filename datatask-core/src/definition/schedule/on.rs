//! An entry of `triggers`.

use std::fmt;

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::definition::json::{Node, Object, Read, Reader, WriteKeys};
use crate::definition::notes::Notes;
use crate::definition::problem::{At, Problems};
use crate::definition::{Reference, datasets};
use crate::state::RunState;

/// An entry of `triggers`: an event after which a task or pipeline of the catalog runs, for that
/// event's scheduled time.
///
/// ```
/// use datatask_core::{Manifest, On};
///
/// let export = Manifest::builder("export")
///     .trigger(On::run("sales/ingest"))
///     .trigger(On::dataset("raw.rates").with_coalesce(true))
///     .build()?;
/// # Ok::<(), datatask_core::Invalid>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct On {
    run: Option<String>,
    dataset: Option<String>,
    state: Option<RunState>,
    backfills: bool,
    coalesce: bool,
    notes: Notes,
}

impl On {
    /// `run`: the end of each whole run of the catalog's task or pipeline `reference`.
    pub fn run(reference: impl Into<String>) -> Self {
        let text = reference.into();
        let run = text.parse().map_or(text, |it: Reference| it.to_string());
        Self::new(Some(run), None)
    }

    /// `dataset`: the end of each step that updated it. A final `*` stands for the rest of a name.
    pub fn dataset(name: impl Into<String>) -> Self {
        Self::new(None, Some(name.into()))
    }

    fn new(run: Option<String>, dataset: Option<String>) -> Self {
        Self {
            run,
            dataset,
            state: None,
            backfills: false,
            coalesce: false,
            notes: Notes::default(),
        }
    }

    /// Sets `state`: the one in which the run must end, instead of `succeeded`.
    pub fn with_state(mut self, state: RunState) -> Self {
        self.state = Some(state);
        self
    }

    /// Sets `backfills`: whether a backfill's runs count.
    pub fn with_backfills(mut self, backfills: bool) -> Self {
        self.backfills = backfills;
        self
    }

    /// Sets `coalesce`: whether only the latest scheduled time waits behind an active run.
    pub fn with_coalesce(mut self, coalesce: bool) -> Self {
        self.coalesce = coalesce;
        self
    }

    /// The task or pipeline whose runs it follows.
    pub(crate) fn producer(&self) -> Option<&str> {
        self.run.as_deref()
    }

    /// The name or pattern of the datasets that it follows.
    pub(crate) fn pattern(&self) -> Option<&str> {
        self.dataset.as_deref()
    }

    pub(crate) fn state(&self) -> RunState {
        self.state.unwrap_or(RunState::Succeeded)
    }

    pub(crate) fn takes_backfills(&self) -> bool {
        self.backfills
    }

    pub(crate) fn coalesces(&self) -> bool {
        self.coalesce
    }

    pub(crate) fn without_notes(&self) -> Self {
        Self {
            notes: Notes::default(),
            ..self.clone()
        }
    }

    /// Tells what it follows apart from anything else. It is stored.
    pub(crate) fn source(&self) -> String {
        match self.producer() {
            Some(run) => format!("{}:{run}", self.state()),
            None => format!("dataset:{}", self.pattern().unwrap_or_default()),
        }
    }

    pub(super) fn check(&self, at: &At<'_>, problems: &mut Problems) {
        self.notes.check(at, problems);
        match (&self.run, &self.dataset) {
            (Some(run), None) => {
                if let Err(refusal) = run.parse::<Reference>() {
                    problems.add(&at.key("run"), refusal);
                }
                if !self.state().is_final() {
                    let message = "no run ends so; write `succeeded`, `failed` or `cancelled`";
                    problems.add(&at.key("state"), message);
                }
            }
            (None, Some(name)) => {
                datasets::check_pattern(name, &at.key("dataset"), problems);
                if self.state.is_some() {
                    let message = "only a trigger on a `run` takes this key; remove it";
                    problems.add(&at.key("state"), message);
                }
            }
            _ => problems.add(at, "a trigger needs `run` or `dataset`; write exactly one"),
        }
    }
}

/// Such as `sales/ingest succeeded` or `raw.orders updated`.
impl fmt::Display for On {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.producer() {
            Some(run) => write!(f, "{run} {}", self.state()),
            None => write!(f, "{} updated", self.pattern().unwrap_or_default()),
        }
    }
}

impl Read for On {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let mut object = Object::open(node, at, reader)?;
        Some(Self {
            run: object
                .get("run")
                .and_then(|text: String| Self::run(text).run),
            dataset: object.get("dataset"),
            state: object.get_with("state", |node, at, reader| {
                let word = reader.text(node, at)?.trim().to_ascii_lowercase();
                reader.accept(at, word.parse::<RunState>())
            }),
            backfills: object.get("backfills").unwrap_or_default(),
            coalesce: object.get("coalesce").unwrap_or_default(),
            notes: object.finish(),
        })
    }
}

impl Read for Vec<On> {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        reader.list(node, at, || On::dataset("*"))
    }
}

impl Serialize for On {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.optional("run", self.producer())?;
        map.optional("dataset", self.pattern())?;
        map.optional("state", self.state)?;
        map.flag("backfills", self.backfills)?;
        map.flag("coalesce", self.coalesce)?;
        self.notes.write(&mut map)?;
        map.end()
    }
}

/// For what was checked in its definition and then stored or sent. Its notes are left out.
impl<'de> Deserialize<'de> for On {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Written {
            run: Option<String>,
            dataset: Option<String>,
            state: Option<RunState>,
            backfills: bool,
            coalesce: bool,
        }
        let written = Written::deserialize(deserializer)?;
        Ok(Self {
            run: written.run,
            dataset: written.dataset,
            state: written.state,
            backfills: written.backfills,
            coalesce: written.coalesce,
            notes: Notes::default(),
        })
    }
}
