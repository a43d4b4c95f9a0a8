//! A step's `wait`.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::definition::duration::{Span, check_delay};
use crate::definition::json::{Node, Object, Read, Reader, WriteKeys};
use crate::definition::notes::Notes;
use crate::definition::problem::{At, Problems, quoted};
use crate::definition::{Invalid, Reference, Shift, datasets, template};

/// A step that only waits. It holds no slot meanwhile, and its time is kept through restarts.
///
/// ```
/// use datatask_core::{Step, Wait};
/// use std::time::Duration;
///
/// let sales = Step::new("sales", Wait::run("sales/ingest").with_offset("-1d"));
/// let settle = Step::new("settle", Wait::duration(Duration::from_secs(600)));
/// let morning = Step::new("morning", Wait::until("${{ run.scheduled-time + 6h }}"));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Wait(Box<Fields>);

#[derive(Clone, Debug, PartialEq)]
struct Fields {
    what: WaitFor,
    offset: Option<String>,
    notes: Notes,
    /// Why the reference that a builder was given is none.
    refusal: Option<Invalid>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum WaitFor {
    Duration(Duration),
    Time(String),
    Run(Reference),
    Dataset(String),
}

impl Wait {
    /// `for`: this long, from when the step's turn comes.
    pub fn duration(duration: Duration) -> Self {
        Self::of(WaitFor::Duration(duration))
    }

    /// `until`: a time in RFC 3339, which may take `${{ }}`. One that has passed ends the wait at once.
    pub fn until(time: impl Into<String>) -> Self {
        Self::of(WaitFor::Time(time.into()))
    }

    /// `run`: a success of the catalog's task or pipeline `reference`, for the period in which this
    /// run's scheduled time lies. It fails after a day, unless the step has a `timeout`.
    pub fn run(reference: impl AsRef<str>) -> Self {
        match reference.as_ref().parse() {
            Ok(reference) => Self::of(WaitFor::Run(reference)),
            Err(refusal) => {
                let mut wait = Self::duration(Duration::ZERO);
                wait.0.refusal = Some(refusal);
                wait
            }
        }
    }

    /// `dataset`: an update of this dataset, for the period in which this run's scheduled time lies.
    /// It fails after a day, unless the step has a `timeout`.
    pub fn dataset(name: impl Into<String>) -> Self {
        Self::of(WaitFor::Dataset(name.into()))
    }

    /// Sets `offset`, by which a wait for a run or a dataset shifts the scheduled time: `-1d`, `-1w`, `-1mo`, `2h`.
    pub fn with_offset(mut self, offset: impl Into<String>) -> Self {
        self.0.offset = Some(offset.into());
        self
    }

    /// The task or pipeline whose run it waits for.
    pub(crate) fn producer(&self) -> Option<&Reference> {
        match self.what() {
            WaitFor::Run(reference) => Some(reference),
            _ => None,
        }
    }

    /// The dataset whose update it waits for.
    pub(crate) fn dataset_name(&self) -> Option<&str> {
        match self.what() {
            WaitFor::Dataset(name) => Some(name),
            _ => None,
        }
    }

    pub(crate) fn is_for_data(&self) -> bool {
        matches!(self.what(), WaitFor::Run(_) | WaitFor::Dataset(_))
    }

    fn of(what: WaitFor) -> Self {
        Self(Box::new(Fields {
            what,
            offset: None,
            notes: Notes::default(),
            refusal: None,
        }))
    }

    pub(crate) fn what(&self) -> &WaitFor {
        &self.0.what
    }

    pub(crate) fn offset(&self) -> Option<Shift> {
        Shift::parse(self.0.offset.as_deref()?)
    }

    pub(crate) fn parse_time(text: &str) -> Result<DateTime<Utc>, String> {
        let time = DateTime::parse_from_rfc3339(text.trim()).map_err(|_| {
            let text = quoted(text);
            format!(
                "{text} is not a time; write one with its offset, such as `2027-01-31T06:00:00Z`"
            )
        });
        time.map(|time| time.to_utc())
    }

    pub(super) fn check(&self, at: &At<'_>, problems: &mut Problems) {
        self.0.notes.check(at, problems);
        if let Some(refusal) = &self.0.refusal {
            return problems.add(&at.key("run"), refusal);
        }
        match &self.0.offset {
            Some(_) if !self.is_for_data() => {
                problems.add(
                    &at.key("offset"),
                    "only a wait for a `run` or a `dataset` takes this key; remove it",
                );
            }
            Some(text) if self.offset().is_none() => problems.add(
                &at.key("offset"),
                format_args!(
                    "{} is not an offset; write a number with `d`, `w`, `mo` or `h`, such as `-1d`",
                    quoted(text)
                ),
            ),
            _ => {}
        }
        match self.what() {
            WaitFor::Run(_) => {}
            WaitFor::Dataset(name) => datasets::check_name(name, &at.key("dataset"), problems),
            WaitFor::Duration(duration) => check_delay(Some(*duration), &at.key("for"), problems),
            WaitFor::Time(text) if template::is_template(text) => {}
            WaitFor::Time(text) => {
                if let Err(message) = Self::parse_time(text) {
                    problems.add(&at.key("until"), message);
                }
            }
        }
    }
}

impl Read for Wait {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let mut object = Object::open(node, at, reader)?;
        if ["run", "dataset", "for", "until"]
            .into_iter()
            .filter(|key| object.has(key))
            .count()
            != 1
        {
            object.refuse(
                "run",
                "a wait needs one of `run`, `dataset`, `for` and `until`; write exactly one",
            );
        }
        let run = object.get("run").map(WaitFor::Run);
        let dataset = object.get("dataset").map(WaitFor::Dataset);
        let duration = object.get("for").map(|Span(it)| WaitFor::Duration(it));
        let time = object.get("until").map(WaitFor::Time);
        Some(Self(Box::new(Fields {
            offset: object.get("offset"),
            notes: object.finish(),
            what: run.or(dataset).or(duration).or(time)?,
            refusal: None,
        })))
    }
}

impl Serialize for Wait {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match self.what() {
            WaitFor::Duration(duration) => map.serialize_entry("for", &Span(*duration))?,
            WaitFor::Time(text) => map.serialize_entry("until", text)?,
            WaitFor::Run(reference) => map.serialize_entry("run", reference.as_str())?,
            WaitFor::Dataset(name) => map.serialize_entry("dataset", name)?,
        }
        map.optional("offset", self.0.offset.as_ref())?;
        self.0.notes.write(&mut map)?;
        map.end()
    }
}
