//! Steps through the calendar with the `cron` crate.
//!
//! That crate counts weekdays from 1, needs both day fields to match, and mishandles clock changes.
//! So it is given plain numbers, one schedule for each day field that can match alone, and wall-clock
//! time dressed as UTC.

use std::ops::RangeInclusive;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};

use super::crontab::Crontab;

/// `cron` knows the years between these, and answers wrongly when asked from far outside them.
const START: NaiveDateTime = new_year(1970);
const END: NaiveDateTime = new_year(2101);

const fn new_year(year: i32) -> NaiveDateTime {
    NaiveDate::from_ymd_opt(year, 1, 1)
        .expect("a real date")
        .and_time(NaiveTime::MIN)
}

/// Made for one question and dropped, since it is many times the size of its crontab.
pub(super) struct Calendar(Vec<Days>);

/// One way for a day to be due.
struct Days {
    schedule: cron::Schedule,
    /// `cron` has no `L`, so the schedule gives each day that can end a month, and this sifts them.
    last_only: bool,
}

impl Days {
    fn admits(&self, time: &DateTime<Utc>) -> bool {
        !self.last_only || time.day() == u32::from(time.num_days_in_month())
    }
}

impl Calendar {
    pub fn new(crontab: &Crontab) -> Option<Self> {
        let minutes = list(crontab.minutes, 0..=59);
        let hours = list(crontab.hours.into(), 0..=23);
        let days = list(crontab.days.into(), 1..=31);
        let months = list(crontab.months.into(), 1..=12);
        let weekdays = list(u64::from(crontab.weekdays) << 1, 1..=7);
        let schedule = |days: &str, weekdays: &str| {
            cron::Schedule::try_from(format!("0 {minutes} {hours} {days} {months} {weekdays}")).ok()
        };
        let mut ways = Vec::new();
        let mut weekdays = weekdays.as_str();
        if crontab.either_day {
            ways.push(Days {
                schedule: schedule("*", weekdays)?,
                last_only: false,
            });
            weekdays = "*";
        }
        if crontab.days != 0 {
            ways.push(Days {
                schedule: schedule(&days, weekdays)?,
                last_only: false,
            });
        }
        if crontab.last_day {
            ways.push(Days {
                schedule: schedule("28-31", weekdays)?,
                last_only: true,
            });
        }
        Some(Self(ways))
    }

    /// The first matching minute strictly after `wall`.
    pub fn next_after(&self, wall: NaiveDateTime) -> Option<NaiveDateTime> {
        let from = wall.clamp(START - TimeDelta::seconds(1), END).and_utc();
        let next = self
            .0
            .iter()
            .filter_map(|days| days.schedule.after(&from).find(|time| days.admits(time)));
        next.min().map(|time| time.naive_utc())
    }

    /// The last matching minute strictly before `wall`.
    pub fn previous_before(&self, wall: NaiveDateTime) -> Option<NaiveDateTime> {
        let from = wall.clamp(START, END).and_utc();
        let previous = self
            .0
            .iter()
            .filter_map(|days| days.schedule.after(&from).rfind(|time| days.admits(time)));
        previous.max().map(|time| time.naive_utc())
    }
}

/// The members of a set of bits, or `*`, which `cron` handles without allocating.
fn list(set: u64, all: RangeInclusive<u32>) -> String {
    let is_member = |value: &u32| set >> value & 1 == 1;
    if all.clone().all(|value| is_member(&value)) {
        return "*".to_owned();
    }
    let members: Vec<String> = all
        .filter(is_member)
        .map(|value| value.to_string())
        .collect();
    members.join(",")
}
