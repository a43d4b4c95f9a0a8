//! The keys of a definition that say when it runs by itself.

use std::time::Duration;

use super::{CatchUp, On, Overlap, Schedule, Zone};
use crate::definition::duration::{Span, check_timeout};
use crate::definition::json::{Object, WriteKeys};
use crate::definition::problem::{At, Problems};

const MAX_TRIGGERS: usize = 1000;

/// Keeps each key as it was given: `timezone` and the rest may stay in a file whose `schedule` is
/// blanked out, and builders may set them in any order.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::definition) struct Timing {
    schedule: Option<Schedule>,
    zone: Option<Zone>,
    overlap: Option<Overlap>,
    catch_up: Option<CatchUp>,
    pub deadline: Option<Duration>,
    pub triggers: Vec<On>,
}

impl Timing {
    pub fn schedule(&self) -> Option<&Schedule> {
        self.schedule.as_ref()
    }

    pub fn overlap(&self) -> Overlap {
        self.overlap.unwrap_or_default()
    }

    pub fn zone(&self) -> Option<&Zone> {
        self.zone.as_ref()
    }

    pub fn starts_by_itself(&self) -> bool {
        self.schedule.is_some() || !self.triggers.is_empty()
    }

    pub fn check(&self, at: &At<'_>, problems: &mut Problems) {
        check_timeout(self.deadline, &at.key("deadline"), problems);
        if self.deadline.is_some() && self.schedule.is_none() {
            let message = "a deadline counts from each tick; add a `schedule`, or remove this key";
            problems.add(&at.key("deadline"), message);
        }
        let at = at.key("triggers");
        if !self.triggers.is_empty() && self.schedule.is_some() {
            let message = "a definition has `schedule` or `triggers`; keep one, and with a schedule use `wait` steps";
            problems.add(&at, message);
        }
        if self.triggers.len() > MAX_TRIGGERS {
            problems.add(
                &at,
                "over the limit of 1,000 triggers; follow datasets with a `*`",
            );
        }
        for (index, on) in self.triggers.iter().enumerate() {
            on.check(&at.index(index), problems);
        }
    }

    pub fn is_known_to_first_release(&self) -> bool {
        self.schedule
            .iter()
            .all(Schedule::is_known_to_first_release)
            && self.zone.iter().all(Zone::is_known_to_first_release)
            && self.deadline.is_none()
            && self.triggers.is_empty()
    }

    pub fn set_schedule(&mut self, schedule: Schedule) {
        fn unless_default<T: Default + PartialEq>(value: T) -> Option<T> {
            (value != T::default()).then_some(value)
        }
        self.zone = unless_default(schedule.zone.clone()).or(self.zone.take());
        self.overlap = unless_default(schedule.overlap).or(self.overlap);
        self.catch_up = unless_default(schedule.catch_up).or(self.catch_up);
        self.schedule = Some(schedule);
        self.apply();
    }

    pub fn set_zone(&mut self, zone: Zone) {
        self.zone = Some(zone);
        self.apply();
    }

    pub fn set_overlap(&mut self, overlap: Overlap) {
        self.overlap = Some(overlap);
        self.apply();
    }

    pub fn set_catch_up(&mut self, catch_up: CatchUp) {
        self.catch_up = Some(catch_up);
        self.apply();
    }

    fn apply(&mut self) {
        if let Some(schedule) = &mut self.schedule {
            schedule.zone = self.zone.clone().unwrap_or_default();
            schedule.overlap = self.overlap.unwrap_or_default();
            schedule.catch_up = self.catch_up.unwrap_or_default();
        }
    }

    pub fn read(object: &mut Object<'_, '_>) -> Self {
        let mut timing = Self {
            schedule: object.get_with("schedule", |node, at, reader| reader.parse(node, at)),
            zone: object.get("timezone"),
            overlap: object.get("overlap"),
            catch_up: object.get("catch-up"),
            deadline: object.get_new("deadline").map(|Span(it)| it),
            triggers: object.get_new("triggers").unwrap_or_default(),
        };
        timing.apply();
        timing
    }

    pub fn write<M: WriteKeys>(&self, map: &mut M) -> Result<(), M::Error> {
        map.optional("schedule", self.schedule().map(Schedule::expression))?;
        map.optional("timezone", self.zone.as_ref())?;
        map.optional("overlap", self.overlap)?;
        map.optional("catch-up", self.catch_up)?;
        map.optional("deadline", self.deadline.map(Span))?;
        map.list("triggers", &self.triggers)
    }
}
