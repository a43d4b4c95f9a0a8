//! A step's `wait`.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::definition::duration::{Span, check_delay};
use crate::definition::json::{Node, Object, Read, Reader};
use crate::definition::notes::Notes;
use crate::definition::problem::{At, Problems, quoted};
use crate::definition::template;

/// A step that only waits. It holds no slot meanwhile, and its time is kept through restarts.
///
/// ```
/// use datatask_core::{Step, Wait};
/// use std::time::Duration;
///
/// let settle = Step::new("settle", Wait::duration(Duration::from_secs(600)));
/// let morning = Step::new("morning", Wait::until("${{ run.scheduled-time + 6h }}"));
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Wait(Box<(WaitFor, Notes)>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum WaitFor {
    Duration(Duration),
    Time(String),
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

    fn of(what: WaitFor) -> Self {
        Self(Box::new((what, Notes::default())))
    }

    pub(crate) fn what(&self) -> &WaitFor {
        &self.0.0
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
        self.0.1.check(at, problems);
        match self.what() {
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
        if object.has("for") == object.has("until") {
            object.refuse(
                "for",
                "a wait needs either `for` or `until`; write exactly one",
            );
        }
        let duration = object.get("for").map(|Span(it)| WaitFor::Duration(it));
        let time = object.get("until").map(WaitFor::Time);
        let notes = object.finish();
        Some(Self(Box::new((duration.or(time)?, notes))))
    }
}

impl Serialize for Wait {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match self.what() {
            WaitFor::Duration(duration) => map.serialize_entry("for", &Span(*duration))?,
            WaitFor::Time(text) => map.serialize_entry("until", text)?,
        }
        self.0.1.write(&mut map)?;
        map.end()
    }
}
