//! A step's `poll`.

use std::time::Duration;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::definition::duration::{Span, check_delay};
use crate::definition::json::{Node, Object, Read, Reader};
use crate::definition::notes::Notes;
use crate::definition::problem::{At, Problems};

/// `EX_TEMPFAIL`.
const DEFAULT_CODE: u32 = 75;

/// Each try is an attempt, which the run keeps.
const SHORTEST: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Poll {
    pub every: Duration,
    pub exit_code: u32,
    notes: Notes,
}

impl Poll {
    pub(super) fn new(every: Duration, exit_code: u32) -> Self {
        Self {
            every,
            exit_code,
            notes: Notes::default(),
        }
    }

    pub(super) fn check(&self, at: &At<'_>, problems: &mut Problems) {
        self.notes.check(at, problems);
        if self.every < SHORTEST {
            let message = "write how long to pause between tries, such as `5m`; the least is `1s`";
            problems.add(&at.key("every"), message);
        }
        check_delay(Some(self.every), &at.key("every"), problems);
        if !(1..=255).contains(&self.exit_code) {
            let message = "write the code from 1 to 255 by which the task says \"not yet\"";
            problems.add(&at.key("exit-code"), message);
        }
    }
}

impl Read for Poll {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let mut object = Object::open(node, at, reader)?;
        Some(Self {
            every: object.get("every").map_or(Duration::ZERO, |Span(it)| it),
            exit_code: object.get("exit-code").unwrap_or(DEFAULT_CODE),
            notes: object.finish(),
        })
    }
}

impl Serialize for Poll {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("every", &Span(self.every))?;
        map.serialize_entry("exit-code", &self.exit_code)?;
        self.notes.write(&mut map)?;
        map.end()
    }
}
