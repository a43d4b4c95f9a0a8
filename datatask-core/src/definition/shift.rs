//! Calendar arithmetic in `${{ }}`, such as `run.scheduled-date - 1d`.

use std::fmt;

use chrono::{DateTime, FixedOffset, Months, NaiveDate, TimeDelta};

use super::problem::quoted;
use super::schedule::Zone;

const UNITS: [(&str, Unit); 4] = [
    ("h", Unit::Hours),
    ("d", Unit::Days),
    ("w", Unit::Weeks),
    ("mo", Unit::Months),
];

/// One `+ 2w` or `- 1d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shift {
    amount: i32,
    unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    Hours,
    Days,
    Weeks,
    Months,
}

impl Shift {
    /// Reads the words that follow a date or a time.
    pub(super) fn parse_all<'a>(
        mut words: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<Self>, String> {
        let mut shifts = Vec::new();
        while let Some(operator) = words.next() {
            let sign = match operator {
                "+" => 1,
                "-" => -1,
                _ => return Err(Self::advice(operator)),
            };
            let span = words.next().unwrap_or_default();
            let (digits, unit) = span.split_at(span.bytes().take_while(u8::is_ascii_digit).count());
            let unit = UNITS.into_iter().find(|(name, _)| *name == unit);
            let (Ok(amount), Some((_, unit))) = (digits.parse::<i32>(), unit) else {
                return Err(Self::advice(span));
            };
            shifts.push(Self {
                amount: sign * amount,
                unit,
            });
        }
        Ok(shifts)
    }

    /// Reads one by itself, such as `-1d`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (sign, span) = match text.strip_prefix('-') {
            Some(span) => ("-", span),
            None => ("+", text.strip_prefix('+').unwrap_or(text)),
        };
        Self::parse_all([sign, span.trim_start()].into_iter())
            .ok()?
            .pop()
    }

    pub(crate) fn is_backwards(self) -> bool {
        self.amount < 0
    }

    pub(super) fn advice(found: &str) -> String {
        format!(
            "{} is not calendar arithmetic; write `+` or `-` between spaces, then a number with `d`, `w`, `mo` or `h`, such as `run.scheduled-date - 1d`",
            quoted(found)
        )
    }

    pub(super) fn is_in_hours(self) -> bool {
        self.unit == Unit::Hours
    }

    /// A day that the month lacks becomes its last. `None` past the end of the calendar.
    pub(crate) fn date(self, date: NaiveDate) -> Option<NaiveDate> {
        let amount = i64::from(self.amount);
        let months = Months::new(self.amount.unsigned_abs());
        match self.unit {
            Unit::Hours => None,
            Unit::Days => date.checked_add_signed(TimeDelta::try_days(amount)?),
            Unit::Weeks => date.checked_add_signed(TimeDelta::try_weeks(amount)?),
            Unit::Months if amount < 0 => date.checked_sub_months(months),
            Unit::Months => date.checked_add_months(months),
        }
    }

    /// Hours are elapsed time. The rest keep the time of day, and land where a daily tick would if
    /// the clocks skip or repeat it. With no zone, the offset stays.
    pub(crate) fn time(
        self,
        time: DateTime<FixedOffset>,
        zone: Option<&Zone>,
    ) -> Option<DateTime<FixedOffset>> {
        let shifted = if self.is_in_hours() || self.amount == 0 {
            let hours = TimeDelta::try_hours(self.amount.into())?;
            time.checked_add_signed(hours)?.to_utc()
        } else {
            let wall = self.date(time.date_naive())?.and_time(time.time());
            match zone {
                Some(zone) => zone.ticks_at(wall, true)?[0],
                None => wall.and_local_timezone(*time.offset()).single()?.to_utc(),
            }
        };
        let offset = zone.map_or(*time.offset(), |zone| zone.offset_at(shifted));
        Some(shifted.with_timezone(&offset))
    }
}

impl fmt::Display for Shift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operator = if self.amount < 0 { '-' } else { '+' };
        let unit = UNITS.iter().find(|(_, unit)| *unit == self.unit);
        let unit = unit.map_or("", |(name, _)| name);
        write!(f, "{operator} {}{unit}", self.amount.unsigned_abs())
    }
}
