//! The five fields of a crontab, read as cronie reads them.

use std::str::FromStr;

use chrono::NaiveDate;

use crate::definition::Invalid;
use crate::definition::problem::quoted;

const NICKNAMES: [(&str, &str); 7] = [
    ("@hourly", "0 * * * *"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@weekly", "0 0 * * 0"),
    ("@monthly", "0 0 1 * *"),
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
];

struct Field {
    title: &'static str,
    min: u32,
    max: u32,
    /// Names for the values from `min` on, apart by spaces.
    names: &'static str,
}

const MINUTE: Field = Field {
    title: "minute",
    min: 0,
    max: 59,
    names: "",
};
const HOUR: Field = Field {
    title: "hour",
    min: 0,
    max: 23,
    names: "",
};
const DAY: Field = Field {
    title: "day of the month",
    min: 1,
    max: 31,
    names: "",
};
const MONTH: Field = Field {
    title: "month",
    min: 1,
    max: 12,
    names: "january february march april may june july august september october november december",
};
const WEEKDAY: Field = Field {
    title: "day of the week",
    min: 0,
    max: 7,
    names: "sunday monday tuesday wednesday thursday friday saturday",
};

/// Each field is a set of numbers, one bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Crontab {
    pub minutes: u64,
    pub hours: u32,
    pub days: u32,
    /// `L` is among the days.
    pub last_day: bool,
    pub months: u16,
    pub weekdays: u8,
    pub either_day: bool,
    fixed_time: bool,
}

impl Crontab {
    pub fn is_fixed_time(&self) -> bool {
        self.fixed_time
    }

    /// Every date falls on every weekday in some year, so only the day and month can rule it out.
    fn ever_fires(&self) -> bool {
        const LEAP_YEAR: i32 = 2000;
        let first_day = self.days.trailing_zeros();
        self.either_day
            || self.last_day
            || (1..=12).any(|month| {
                has(self.months, month)
                    && NaiveDate::from_ymd_opt(LEAP_YEAR, month, first_day).is_some()
            })
    }

    fn parse(text: &str) -> Result<Self, String> {
        if text.starts_with('@') {
            return match NICKNAMES
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(text))
            {
                Some((_, fields)) => Self::parse(fields),
                None => Err(format!(
                    "write five fields or one of {}",
                    NICKNAMES.map(|(name, _)| name).join(", ")
                )),
            };
        }
        let fields: Vec<&str> = text.split_whitespace().take(6).collect();
        let [minute, hour, day, month, weekday] = fields[..] else {
            return Err(if text.contains("TZ=") {
                "put the zone in `timezone`, and leave five fields here".to_owned()
            } else {
                "write five fields (minute, hour, day of the month, month, day of the week) and no seconds, such as `0 2 * * *`".to_owned()
            });
        };
        let weekdays = WEEKDAY.parse(weekday)?;
        let is_last_day = |part: &&str| part.eq_ignore_ascii_case("L");
        let numbered_days = day.split(',').filter(|part| !is_last_day(part));
        let crontab = Self {
            minutes: MINUTE.parse(minute)?,
            hours: HOUR.parse(hour)? as u32,
            days: DAY.parse_parts(numbered_days)? as u32,
            last_day: day.split(',').any(|part| is_last_day(&part)),
            months: MONTH.parse(month)? as u16,
            weekdays: (weekdays | weekdays >> 7) as u8,
            either_day: !day.starts_with('*') && !weekday.starts_with('*'),
            fixed_time: !minute.starts_with('*') && !hour.starts_with('*'),
        };
        if !crontab.ever_fires() {
            return Err(
                "it would never fire, as none of its months has such a day; choose an earlier day"
                    .to_owned(),
            );
        }
        Ok(crontab)
    }
}

impl FromStr for Crontab {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::parse(text.trim())
            .map_err(|why| Invalid::because(format!("{} is not a schedule: {why}", quoted(text))))
    }
}

impl Field {
    fn parse(&self, text: &str) -> Result<u64, String> {
        self.parse_parts(text.split(','))
    }

    fn parse_parts<'a>(&self, mut parts: impl Iterator<Item = &'a str>) -> Result<u64, String> {
        parts.try_fold(0, |set, part| Ok(set | self.parse_part(part)?))
    }

    fn parse_part(&self, part: &str) -> Result<u64, String> {
        let (range, step) = match part.split_once('/') {
            Some((range, step)) => (range, Some(self.step(step)?)),
            None => (part, None),
        };
        let (first, mut last) = match range.split_once('-') {
            Some((first, last)) => (self.value(first)?, self.value(last)?),
            None if range == "*" => (self.min, self.max),
            None if step.is_some() => (self.value(range)?, self.max),
            None => (self.value(range)?, self.value(range)?),
        };
        if self.title == WEEKDAY.title && last == 0 && first > 0 {
            last = 7;
        }
        if first > last {
            return Err(format!(
                "the {} range {} runs backwards; write `{first}-{},{}-{last}`",
                self.title,
                quoted(range),
                self.max,
                self.min
            ));
        }
        Ok((first..=last)
            .step_by(step.unwrap_or(1))
            .fold(0, |set, value| set | 1 << value))
    }

    /// A step longer than its field, such as `*/90` minutes, would not do what it seems to say.
    fn step(&self, text: &str) -> Result<usize, String> {
        let longest = (self.max - self.min + 1) as usize;
        text.parse()
            .ok()
            .filter(|step| (1..=longest).contains(step))
            .ok_or_else(|| {
                format!(
                    "the {} has a step of {}; write one from 1 to {longest}",
                    self.title,
                    quoted(text)
                )
            })
    }

    fn value(&self, text: &str) -> Result<u32, String> {
        let named = || {
            let is_named = |name: &str| {
                text.eq_ignore_ascii_case(name) || text.eq_ignore_ascii_case(&name[..3])
            };
            (self.min..)
                .zip(self.names.split_whitespace())
                .find(|(_, name)| is_named(name))
                .map(|(value, _)| value)
        };
        let value = text.parse().ok().or_else(named);
        value
            .filter(|value| (self.min..=self.max).contains(value))
            .ok_or_else(|| {
                let or_name = match self.names.get(..3) {
                    Some(name) => format!(", a name such as `{name}`"),
                    None if self.title == DAY.title => ", `L` by itself for the last".to_owned(),
                    None => String::new(),
                };
                format!(
                    "the {} is {}; write {} to {}{or_name} or `*`",
                    self.title,
                    quoted(text),
                    self.min,
                    self.max
                )
            })
    }
}

fn has(set: impl Into<u64>, value: u32) -> bool {
    set.into() >> value & 1 == 1
}
