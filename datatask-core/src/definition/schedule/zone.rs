//! Between wall-clock times and real ones.

use std::fmt;
use std::str::FromStr;

use chrono::{
    DateTime, FixedOffset, MappedLocalTime, NaiveDateTime, Offset, TimeDelta, TimeZone, Utc,
};
use chrono_tz::{GapInfo, TZ_VARIANTS, Tz};

use crate::definition::Invalid;
use crate::definition::problem::{closest, quoted};

/// An IANA time zone; UTC by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::definition) struct Zone(Tz);

impl Zone {
    pub fn name(self) -> &'static str {
        self.0.name()
    }

    pub fn offset_at(self, time: DateTime<Utc>) -> FixedOffset {
        self.0.offset_from_utc_datetime(&time.naive_utc()).fix()
    }

    /// The earliest and latest readings of `time` under the offsets in force within a day of it.
    pub fn wall_times_near(self, time: DateTime<Utc>) -> Option<(NaiveDateTime, NaiveDateTime)> {
        let reading = |days| {
            let offset = self.offset_at(time.checked_add_signed(TimeDelta::days(days))?);
            time.naive_utc().checked_add_offset(offset)
        };
        let (before, now, after) = (reading(-1)?, reading(0)?, reading(1)?);
        Some((before.min(now).min(after), before.max(now).max(after)))
    }

    /// The first and last tick of a job that is due at `wall`; usually they are the same.
    pub fn ticks_at(self, wall: NaiveDateTime, is_fixed_time: bool) -> Option<[DateTime<Utc>; 2]> {
        match self.0.from_local_datetime(&wall) {
            MappedLocalTime::Single(only) => Some([only.to_utc(); 2]),
            MappedLocalTime::Ambiguous(first, _) if is_fixed_time => Some([first.to_utc(); 2]),
            MappedLocalTime::Ambiguous(first, second) => Some([first.to_utc(), second.to_utc()]),
            MappedLocalTime::None if is_fixed_time => {
                Some([GapInfo::new(&wall, &self.0)?.end?.to_utc(); 2])
            }
            MappedLocalTime::None => None,
        }
    }
}

impl FromStr for Zone {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        name.trim().parse().map(Self).map_err(|_| {
            let names = || TZ_VARIANTS.iter().map(|zone| zone.name());
            let is_city = |zone: &&str| {
                zone.rsplit('/')
                    .next()
                    .is_some_and(|city| city.eq_ignore_ascii_case(name))
            };
            let fix = match names().find(is_city).or_else(|| closest(name, names())) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "write an IANA name, such as `Europe/Paris` or `UTC`".to_owned(),
            };
            Invalid::because(format!("{} is not a time zone; {fix}", quoted(name)))
        })
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

written_as_text!(Zone);
