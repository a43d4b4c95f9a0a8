//! When a task or pipeline runs by itself.

mod calendar;
mod crontab;
mod on;
mod rules;
mod timing;
mod zone;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use chrono::{DateTime, FixedOffset, NaiveDateTime, Utc};
use serde::{Deserialize, Serialize};

use super::Invalid;
use calendar::Calendar;
use crontab::Crontab;
pub use on::On;
pub use rules::TimeZoneRules;
pub(super) use timing::Timing;
pub(crate) use zone::Zone;

keyword_enum! {
    /// What a tick does when a run of its target is still active.
    #[derive(Default)]
    Overlap {
        /// It waits for that run to end. Only the newest tick waits.
        #[default]
        Queue = "queue",
        /// It is dropped.
        Skip = "skip",
        /// It runs alongside.
        Allow = "allow",
        /// It cancels that run, and takes its place.
        Replace = "replace",
    }
}

keyword_enum! {
    /// Which of the ticks that were missed while no engine ran are made up for.
    #[derive(Default)]
    CatchUp {
        /// The most recent.
        #[default]
        Latest = "latest",
        /// None of them.
        None = "none",
        /// Each of the last 1,000, as a backfill.
        All = "all",
    }
}

/// A five-field crontab in a time zone, with what to do about overlapping and missed ticks.
///
/// A job at a fixed time (neither its minute nor its hour starts with `*`) runs once on both
/// daylight-saving days: at the end of a skipped hour, and on the first pass of a repeated one.
/// Other jobs follow real time.
///
/// ```
/// use datatask_core::definition::Schedule;
///
/// let nightly = Schedule::new("30 2 * * mon-fri")?.with_timezone("Europe/Paris")?;
/// let next = nightly.next_after("2027-01-02T00:00:00Z".parse()?);
/// assert_eq!(next, Some("2027-01-04T01:30:00Z".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Written", try_from = "Written")]
pub struct Schedule {
    expression: Arc<str>,
    crontab: Crontab,
    zone: Zone,
    overlap: Overlap,
    catch_up: CatchUp,
}

impl Schedule {
    /// Reads five fields, or `@daily` and the like, in UTC. One that never fires is an error.
    pub fn new(expression: &str) -> Result<Self, Invalid> {
        Ok(Self {
            crontab: expression.parse()?,
            expression: expression.trim().into(),
            zone: Zone::default(),
            overlap: Overlap::default(),
            catch_up: CatchUp::default(),
        })
    }

    /// Sets the time zone, by its IANA name.
    pub fn with_timezone(mut self, name: &str) -> Result<Self, Invalid> {
        self.zone = name.parse()?;
        Ok(self)
    }

    /// Sets what a tick does when a run is still active.
    pub fn with_overlap(mut self, overlap: Overlap) -> Self {
        self.overlap = overlap;
        self
    }

    /// Sets which missed ticks are made up for.
    pub fn with_catch_up(mut self, catch_up: CatchUp) -> Self {
        self.catch_up = catch_up;
        self
    }

    /// The crontab, as it was written.
    pub fn expression(&self) -> &str {
        &self.expression
    }

    /// The time zone's IANA name.
    pub fn timezone(&self) -> &str {
        self.zone.name()
    }

    /// What a tick does when a run is still active.
    pub fn overlap(&self) -> Overlap {
        self.overlap
    }

    /// Which missed ticks are made up for.
    pub fn catch_up(&self) -> CatchUp {
        self.catch_up
    }

    /// The first tick strictly after `time`. `None` if there is none up to the year 2100.
    pub fn next_after(&self, time: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let mut wall = self.zone.wall_times_near(time)?.0;
        let calendar = Calendar::new(&self.crontab)?;
        let mut best = None;
        loop {
            let Some(next) = calendar.next_after(wall) else {
                return best;
            };
            wall = next;
            let Some([first, last]) = self.zone.ticks_at(wall, self.crontab.is_fixed_time()) else {
                continue;
            };
            best = [first, last]
                .into_iter()
                .filter(|tick| *tick > time)
                .chain(best)
                .min();
            // First passes are in order, so no later wall time can do better.
            if first > time {
                return best;
            }
        }
    }

    /// The last tick strictly before `time`. `None` if there is none since 1970.
    pub fn previous_before(&self, time: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let mut wall = self.zone.wall_times_near(time)?.1;
        let calendar = Calendar::new(&self.crontab)?;
        let mut best = None;
        loop {
            let Some(previous) = calendar.previous_before(wall) else {
                return best;
            };
            wall = previous;
            let Some([first, last]) = self.zone.ticks_at(wall, self.crontab.is_fixed_time()) else {
                continue;
            };
            best = [first, last]
                .into_iter()
                .filter(|tick| *tick < time)
                .chain(best)
                .max();
            if last < time {
                return best;
            }
        }
    }

    pub(super) fn is_known_to_first_release(&self) -> bool {
        !self.crontab.last_day && self.zone.is_known_to_first_release()
    }

    /// `time` as clocks in the schedule's zone show it.
    pub fn local(&self, time: DateTime<Utc>) -> DateTime<FixedOffset> {
        time.with_timezone(&self.zone.offset_at(time))
    }

    /// When clocks in the schedule's zone show `wall`. As for a tick, a time that comes twice is its
    /// first pass, and one that is skipped is the end of the gap. `None` beyond the year 9999.
    pub fn resolve_local(&self, wall: NaiveDateTime) -> Option<DateTime<Utc>> {
        self.zone.ticks_at(wall, true).map(|[first, _]| first)
    }
}

impl FromStr for Schedule {
    type Err = Invalid;

    fn from_str(expression: &str) -> Result<Self, Invalid> {
        Self::new(expression)
    }
}

try_from_text!(Schedule);

/// The crontab, and the zone unless it is UTC.
impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.zone == Zone::default() {
            f.write_str(&self.expression)
        } else {
            write!(f, "{} ({})", self.expression, self.zone)
        }
    }
}

/// A schedule by itself has the same four keys as in a file.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct Written {
    schedule: Arc<str>,
    #[serde(default)]
    timezone: Zone,
    #[serde(default)]
    overlap: Overlap,
    #[serde(default)]
    catch_up: CatchUp,
}

impl From<Schedule> for Written {
    fn from(schedule: Schedule) -> Self {
        Self {
            schedule: schedule.expression,
            timezone: schedule.zone,
            overlap: schedule.overlap,
            catch_up: schedule.catch_up,
        }
    }
}

impl TryFrom<Written> for Schedule {
    type Error = Invalid;

    fn try_from(written: Written) -> Result<Self, Invalid> {
        Ok(Self {
            zone: written.timezone,
            overlap: written.overlap,
            catch_up: written.catch_up,
            ..Self::new(&written.schedule)?
        })
    }
}
