//! All that a new run is made from, and the rules for each part of it.

use std::collections::BTreeMap;

use chrono::{DateTime, Datelike, SecondsFormat, Utc};

use crate::definition::template::Place;
use crate::definition::{MAX_TEXT_BYTES, PRIORITIES, Problem, closest};
use crate::run::{Header, Reuse, Time};
use crate::{Invalid, Plan, RunId, Schedule, Trigger};

pub(super) const MAX_KEY_BYTES: usize = 512;
const MAX_LABELS: usize = 64;

pub(super) struct Submission {
    pub plan: Plan,
    /// Its `params` are those that were passed, until it is prepared.
    pub header: Header,
    pub labels: BTreeMap<String, String>,
    pub key: Option<String>,
    /// For the tasks that name none, instead of the engine's default.
    pub executor: Option<String>,
    pub reuse: Option<Reuse>,
    pub warnings: Vec<String>,
    pub queued: bool,
    /// It is stored only to take up its id, and runs nothing.
    pub is_cancelled: bool,
}

impl Submission {
    /// A run for `time`, as `schedule` sees that time.
    pub fn new(
        plan: Plan,
        trigger: Trigger,
        time: DateTime<Utc>,
        schedule: Option<&Schedule>,
    ) -> Self {
        let time = Time::from(time).to_utc();
        let mut header = Header::new(
            trigger,
            schedule.map_or(time.fixed_offset(), |schedule| schedule.local(time)),
        );
        header.previous_scheduled_time =
            schedule.and_then(|schedule| Some(schedule.local(schedule.previous_before(time)?)));
        header.timezone = zone_of(schedule);
        Self::with_header(plan, header)
    }

    pub fn with_header(plan: Plan, header: Header) -> Self {
        Self {
            plan,
            header,
            labels: BTreeMap::new(),
            key: None,
            executor: None,
            reuse: None,
            warnings: Vec::new(),
            queued: false,
            is_cancelled: false,
        }
    }
}

pub(super) fn zone_of(schedule: Option<&Schedule>) -> Option<String> {
    let zone = schedule
        .map(Schedule::timezone)
        .filter(|zone| *zone != "UTC");
    zone.map(str::to_owned)
}

/// The stored form of a host's key, which can never be that of a tick.
pub(super) fn host_key(key: Option<String>) -> Result<Option<String>, Invalid> {
    key.map(|key| check_name("key", &key).map(|()| format!("key:{key}")))
        .transpose()
}

/// The key of a tick, whether a schedule fires it or a backfill does.
pub(super) fn tick_key(schedule: &str, tick: DateTime<Utc>) -> String {
    let schedule = &schedule[..schedule.floor_char_boundary(900)];
    format!(
        "tick:{schedule}:{}",
        tick.to_rfc3339_opts(SecondsFormat::Secs, true)
    )
}

/// Checks text that stores index.
pub(super) fn check_name(what: &str, text: &str) -> Result<(), Invalid> {
    if text.is_empty() || text.len() > MAX_KEY_BYTES || text.contains(char::is_control) {
        let message = "make it 1 to 512 bytes of text, with no control character";
        return Err(Invalid::new(vec![Problem::new(what, message)]));
    }
    Ok(())
}

/// Jobs and stores are given the time in RFC 3339, whose years have four digits.
pub(super) fn check_time(time: DateTime<Utc>) -> Result<(), Invalid> {
    if !(1..=9999).contains(&time.year()) {
        let message = format!("its year is {}; give one from 1 to 9999", time.year());
        return Err(Invalid::new(vec![Problem::new("scheduled-time", message)]));
    }
    Ok(())
}

pub(super) fn check_priority(priority: Option<i8>) -> Result<(), Invalid> {
    if priority.is_some_and(|priority| !PRIORITIES.contains(&priority)) {
        let message = "make it a number from -100 to 100";
        return Err(Invalid::new(vec![Problem::new("priority", message)]));
    }
    Ok(())
}

pub(super) fn check_labels(labels: &BTreeMap<String, String>) -> Result<(), Invalid> {
    if labels.len() > MAX_LABELS {
        return Err(Invalid::because("over the limit of 64 labels a run"));
    }
    for (key, value) in labels {
        check_name("labels", key)?;
        if !value.is_empty() {
            check_name(&format!("labels.{key}"), value)?;
        }
    }
    Ok(())
}

/// Checks the params that were passed, and adds the defaults of the rest.
pub(super) fn fill_params(plan: &Plan, header: &mut Header, id: &RunId) -> Result<(), Invalid> {
    let declared = plan.definition().params();
    let facts = header.facts(id.clone(), plan.target());
    let mut problems = Vec::new();
    let mut report = |name: &str, message: String| {
        problems.push(plan.problem(format!("params.{name}"), message))
    };
    for (name, value) in &header.params {
        if !declared.contains(name) {
            let names: Vec<_> = declared.iter().map(|(name, _)| name).collect();
            let fix = match closest(name, names.iter().copied()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None if names.is_empty() => "it takes none".to_owned(),
                None => format!("it takes: {}", names.join(", ")),
            };
            report(name, format!("{} has no such param; {fix}", plan.target()));
        } else if value.contains('\0') || value.len() >= MAX_TEXT_BYTES {
            report(
                name,
                "no program can be given a NUL, or over 128 KiB; pass an address instead"
                    .to_owned(),
            );
        }
    }
    for (name, default) in declared.iter() {
        if header.params.contains_key(name) {
            continue;
        }
        let default =
            default.ok_or_else(|| "this param is required; pass a value for it".to_owned());
        match default
            .and_then(|default| Place::VALUE.expand(default, |variable| facts.value(variable)))
        {
            Ok(value) => {
                header.params.insert(name.to_owned(), value.into_owned());
            }
            Err(message) => report(name, message),
        }
    }
    Invalid::unless_empty(problems)
}
