//! Parsers for the values of options.

use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use datatask_core::{EngineBuilder, Error, Schedule};

pub type Pair = (String, String);

pub fn pair(text: &str) -> Result<Pair, &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("write it as NAME=VALUE"),
    }
}

pub fn pool(text: &str) -> Result<(String, usize), &'static str> {
    let parsed = pair(text).and_then(|(name, slots)| Ok((name, count(&slots)?)));
    parsed.or(Err("write it as NAME=N, with N of 1 or more"))
}

/// Asks the engine, whose rules these are.
pub fn check_shared_pool(name: &str, slots: usize) -> Result<(), String> {
    let builder = EngineBuilder::new().shared_pool(name, slots);
    let Err(Error::Invalid(invalid)) = builder.dry_run() else {
        return Ok(());
    };
    // Any other problem, such as missing time zone rules, is for the command to report.
    match invalid.problems().iter().find(|it| it.path() == "pool") {
        Some(problem) => Err(problem.message().to_owned()),
        None => Ok(()),
    }
}

pub fn priority(text: &str) -> Result<i8, &'static str> {
    let priority = text.parse().ok().filter(|it| (-100..=100).contains(it));
    priority.ok_or("write a whole number from -100 to 100, where higher goes first")
}

/// An address that links can start with. The empty text is none.
pub fn url(text: &str) -> Result<String, &'static str> {
    let rest = text
        .strip_prefix("https://")
        .or(text.strip_prefix("http://"));
    let is_address =
        rest.is_some_and(|rest| !rest.is_empty() && !rest.contains(char::is_whitespace));
    if !is_address && !text.is_empty() {
        return Err("write an address such as `https://jobs.example.com`");
    }
    Ok(text.to_owned())
}

/// The name of a user of `serve`. It must not pass for a command that works on the store itself.
pub fn user_name(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() || text.len() > 256 || text.contains(char::is_control) {
        return Err("write a name of 1 to 256 bytes, with no control character");
    }
    if text.starts_with("local:") {
        return Err("`local:` marks those who work on the store itself; choose another name");
    }
    Ok(text.to_owned())
}

pub fn count(text: &str) -> Result<usize, &'static str> {
    let count = text.parse::<i32>().ok().filter(|count| *count > 0);
    count
        .map(|count| count as usize)
        .ok_or("write a whole number from 1 to 2147483647")
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // To humantime `5M` is five months, where many mean minutes.
        Err(_) if text.contains('M') => None,
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration.ok_or("write `90s`, `5m`, `1h30m`, `7d` or a number of seconds")
}

/// How old runs must be to be deleted. People mean days by a bare `30`, so it needs a unit.
pub fn age(text: &str) -> Result<Duration, &'static str> {
    let is_bare = text.parse::<f64>().is_ok_and(|number| number != 0.0);
    let age = duration(text).ok().filter(|_| !is_bare);
    age.ok_or("write it with its unit, such as `30d`, `12h` or `90s`")
}

/// A time, or the one that long ago.
pub fn time_or_age(text: &str) -> Result<Time, &'static str> {
    let ago = |age| Utc::now().checked_sub_signed(TimeDelta::from_std(age).ok()?);
    // A bare `2026` is more likely a year than a number of seconds.
    let age = duration(text).ok().filter(|_| text.parse::<f64>().is_err());
    (text
        .parse()
        .ok()
        .or_else(|| age.and_then(ago).map(Time::Exact)))
    .ok_or("write a time such as `2027-01-31` or `2027-01-31T06:00:00Z`, or an age such as `12h`")
}

/// An instant, or a reading of the clock in a zone that is known only later.
#[derive(Clone, Copy, Debug)]
pub enum Time {
    Exact(DateTime<Utc>),
    Wall(NaiveDateTime),
}

impl Time {
    /// A time with no offset is in the zone of `schedule`, or else in UTC.
    pub fn resolve(self, schedule: Option<&Schedule>) -> DateTime<Utc> {
        let wall = match self {
            Self::Exact(time) => return time,
            Self::Wall(wall) => wall,
        };
        let local = schedule.and_then(|schedule| schedule.resolve_local(wall));
        local.unwrap_or(wall.and_utc())
    }
}

impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let midnight = |date: NaiveDate| date.and_time(NaiveTime::MIN);
        let wall = || {
            (text.parse())
                .or_else(|_| NaiveDateTime::parse_from_str(text, "%Y-%m-%dT%H:%M"))
                .or_else(|_| text.parse().map(midnight))
        };
        let time = match text {
            "now" => Ok(Self::Exact(Utc::now())),
            _ => (text.parse().map(Self::Exact)).or_else(|_| wall().map(Self::Wall)),
        };
        let has_plain_year = text == "now" || text.find('-') == Some(4);
        (time.ok().filter(|_| has_plain_year))
            .ok_or("write `2027-01-31T06:00:00Z`, `2027-01-31T06:00`, `2027-01-31` or `now`")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_without_an_offset_is_in_the_schedules_zone() {
        let paris = Schedule::new("@daily")
            .unwrap()
            .with_timezone("Europe/Paris")
            .unwrap();
        for (text, expected) in [
            ("2026-03-02", "2026-03-01T23:00:00+00:00"),
            ("2026-03-02T00:00:00Z", "2026-03-02T00:00:00+00:00"),
            ("2026-03-29T02:30", "2026-03-29T01:00:00+00:00"),
            ("2026-10-25T02:30:00", "2026-10-25T00:30:00+00:00"),
        ] {
            let time = text.parse::<Time>().unwrap().resolve(Some(&paris));
            assert_eq!(time.to_rfc3339(), expected);
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        for text in ["26-03-02", "+262142-12-31", "2026-02-30", "03/02/2026"] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
        for text in ["5M", "-1", "nan", ""] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
