//! Crontabs, against known cases and against a daemon that wakes every minute.

use chrono::{DateTime, Datelike, NaiveDateTime, SecondsFormat, TimeDelta, Timelike, Utc};
use datatask_core::Schedule;
use fastrand::Rng;
use jiff::Timestamp;
use jiff::tz::TimeZoneDatabase;

const MINUTE: TimeDelta = TimeDelta::minutes(1);

fn ticks_after(schedule: &Schedule, time: DateTime<Utc>) -> impl Iterator<Item = DateTime<Utc>> {
    std::iter::successors(schedule.next_after(time), |tick| schedule.next_after(*tick))
}

#[test]
fn the_known_cases_hold() {
    let cases: Vec<Vec<&str>> = include_str!("cron.tsv")
        .lines()
        .skip(1)
        .map(|line| line.split('\t').collect())
        .collect();
    assert_eq!(cases.len(), 24);
    for case in cases {
        let answer =
            match Schedule::new(case[0]).and_then(|schedule| schedule.with_timezone(case[1])) {
                Ok(schedule) => {
                    let ticks = ticks_after(&schedule, case[2].parse().unwrap()).take(3);
                    ticks
                        .map(|tick| tick.to_rfc3339_opts(SecondsFormat::Secs, true))
                        .collect::<Vec<_>>()
                        .join(" ")
                }
                Err(_) => "error".to_owned(),
            };
        assert_eq!(answer, case[3], "{case:?}");
    }
}

#[test]
fn the_rarest_schedule_is_found_and_the_calendar_ends_quietly() {
    let leap_sundays = Schedule::new("0 0 29 2 */7").unwrap();
    let time = |text: &str| text.parse::<DateTime<Utc>>().unwrap();
    let (first, last) = (time("1976-02-29T00:00:00Z"), time("2088-02-29T00:00:00Z"));
    assert_eq!(
        leap_sundays.next_after(time("1900-07-01T00:00:00Z")),
        Some(first)
    );
    assert_eq!(
        leap_sundays.previous_before(time("2200-01-05T00:00:00Z")),
        Some(last)
    );
    assert_eq!(
        (
            leap_sundays.previous_before(first),
            leap_sundays.next_after(last)
        ),
        (None, None)
    );
    assert_eq!(leap_sundays.next_after(DateTime::<Utc>::MAX_UTC), None);
    assert_eq!(leap_sundays.previous_before(DateTime::<Utc>::MIN_UTC), None);
}

#[test]
fn the_last_day_of_the_month_follows_leap_years() {
    let schedule = Schedule::new("0 6 L * *").unwrap();
    let ticks = ticks_after(&schedule, "2028-01-01T00:00:00Z".parse().unwrap());
    let days: Vec<_> = ticks.take(14).map(|tick| tick.day()).collect();
    assert_eq!(
        days,
        [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31, 28]
    );
    for refused in [
        "0 6 L-2 * *",
        "0 6 1-L * *",
        "0 6 L/2 * *",
        "0 6 * * L",
        "0 6 L, * *",
    ] {
        assert!(Schedule::new(refused).is_err(), "{refused}");
    }
}

#[test]
fn a_schedule_keeps_its_settings_through_serde() {
    let text = r#"{"schedule":"@daily","timezone":"Asia/Tokyo","overlap":"skip","catch-up":"all"}"#;
    let schedule: Schedule = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_string(&schedule).unwrap(), text);
}

/// A field's text, with the values that it was made to mean.
struct Field(String, Vec<u32>);

impl Field {
    fn random(rng: &mut Rng, min: u32, max: u32, near: u32) -> Self {
        let (a, b, step) = (rng.u32(min..=max), rng.u32(min..=max), rng.usize(1..=4));
        let (low, high) = (a.min(b), a.max(b));
        match rng.u8(0..7) {
            0 | 1 => Self("*".into(), (min..=max).collect()),
            2 => Self(format!("*/{step}"), (min..=max).step_by(step).collect()),
            3 => Self(format!("{near}"), vec![near]),
            4 => Self(format!("{near},{a}"), vec![near, a]),
            5 => Self(format!("{low}-{high}"), (low..=high).collect()),
            _ => Self(
                format!("{low}-{high}/{step},{near}"),
                (low..=high).step_by(step).chain([near]).collect(),
            ),
        }
    }

    fn is_star(&self) -> bool {
        self.0.starts_with('*')
    }
}

fn is_due([minute, hour, day, month, weekday]: &[Field; 5], wall: NaiveDateTime) -> bool {
    let ends_month = (wall + TimeDelta::days(1)).day() == 1;
    let on_day = day.1.contains(&wall.day()) || (day.0.ends_with('L') && ends_month);
    let on_weekday = weekday
        .1
        .iter()
        .any(|number| number % 7 == wall.weekday().num_days_from_sunday());
    let on_date = if day.is_star() || weekday.is_star() {
        on_day && on_weekday
    } else {
        on_day || on_weekday
    };
    on_date
        && month.1.contains(&wall.month())
        && hour.1.contains(&wall.hour())
        && minute.1.contains(&wall.minute())
}

/// A job at a fixed time runs when the clock first reaches or passes it; others whenever it shows it.
fn model(fields: &[Field; 5], clock: &[(DateTime<Utc>, NaiveDateTime)]) -> Vec<DateTime<Utc>> {
    let is_fixed = !fields[0].is_star() && !fields[1].is_star();
    let mut reached = clock[0].1;
    let mut ticks = Vec::new();
    for &(time, wall) in &clock[1..] {
        let mut passed_a_tick = false;
        while reached < wall {
            reached += MINUTE;
            passed_a_tick |= is_due(fields, reached);
        }
        if if is_fixed {
            passed_a_tick
        } else {
            is_due(fields, wall)
        } {
            ticks.push(time);
        }
    }
    ticks
}

#[test]
fn ticks_match_a_minute_by_minute_model_around_clock_changes() {
    // Changes at night, at midnight, by half an hour, by two hours and by a whole day.
    let zones = [
        ("Europe/Paris", 2027),
        ("America/New_York", 2027),
        ("America/Santiago", 2027),
        ("America/Havana", 2025),
        ("Australia/Lord_Howe", 2027),
        ("Antarctica/Troll", 2027),
        ("Pacific/Apia", 2011),
    ];
    let mut rng = Rng::with_seed(1);
    let (mut changes, mut compared) = (0, 0);
    for (name, year) in zones {
        let zone = TimeZoneDatabase::bundled().get(name).unwrap();
        let offset = |time: DateTime<Utc>| {
            let offset = zone.to_offset(Timestamp::from_second(time.timestamp()).unwrap());
            TimeDelta::seconds(offset.seconds().into())
        };
        let new_year: DateTime<Utc> = format!("{year}-01-01T00:00:00Z").parse().unwrap();
        let half_hours = (0..365 * 48).map(|count| new_year + MINUTE * 30 * count);
        for change in half_hours.filter(|time| offset(*time) != offset(*time - MINUTE)) {
            changes += 1;
            let times = (-240..240).map(|minutes| change + MINUTE * minutes);
            let clock: Vec<_> = times
                .map(|time| (time, time.naive_utc() + offset(time)))
                .collect();
            for _ in 0..40 {
                let near = change.naive_utc() + offset(change - MINUTE) + MINUTE * rng.i32(-60..60);
                let fields = [
                    Field::random(&mut rng, 0, 59, near.minute()),
                    Field::random(&mut rng, 0, 23, near.hour()),
                    Field::random(&mut rng, 1, 31, near.day()),
                    Field::random(&mut rng, 1, 12, near.month()),
                    Field::random(&mut rng, 0, 7, near.weekday().number_from_monday()),
                ];
                compared += compare(&fields, name, &clock, &mut rng);
            }
        }
    }
    assert_eq!(changes, 15);
    assert!(compared > 10_000, "{compared}");
}

fn compare(
    fields: &[Field; 5],
    zone: &str,
    clock: &[(DateTime<Utc>, NaiveDateTime)],
    rng: &mut Rng,
) -> usize {
    let text = fields.each_ref().map(|field| field.0.as_str()).join(" ");
    let schedule = Schedule::new(&text).unwrap().with_timezone(zone).unwrap();
    let expected = model(fields, clock);
    let (start, end) = (clock[0].0, clock[clock.len() - 1].0);
    let ticks: Vec<_> = ticks_after(&schedule, start)
        .take_while(|tick| *tick <= end)
        .collect();
    assert_eq!(ticks, expected, "{schedule}");

    for _ in 0..20 {
        let time = clock[clock.len() / 2].0 + TimeDelta::seconds(30 * rng.i64(-300..300));
        if let Some(next) = expected.iter().find(|tick| **tick > time) {
            assert_eq!(
                schedule.next_after(time),
                Some(*next),
                "{schedule} after {time}"
            );
        }
        if let Some(previous) = expected.iter().rfind(|tick| **tick < time) {
            assert_eq!(
                schedule.previous_before(time),
                Some(*previous),
                "{schedule} before {time}"
            );
        }
    }
    expected.len()
}

#[test]
fn ticks_match_a_day_by_day_search_across_months_and_years() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..2000 {
        let time =
            DateTime::from_timestamp(30 * rng.i64(40_000_000..100_000_000), rng.u32(..2)).unwrap();
        let mut fields = [(0, 59), (0, 23), (1, 31), (1, 12), (0, 7)].map(|(min, max)| {
            let value = rng.u32(min..=max);
            Field::random(&mut rng, min, max, value)
        });
        match rng.u8(..8) {
            0 => fields[2] = Field("L".into(), Vec::new()),
            1 => fields[2].0.push_str(",L"),
            _ => {}
        }
        let text = fields.each_ref().map(|field| field.0.as_str()).join(" ");
        let ticks_on = |days: i64| {
            let date = time.date_naive() + TimeDelta::days(days);
            let at = |hour: &u32, minute: &u32| date.and_hms_opt(*hour, *minute, 0).unwrap();
            let hours = fields[1]
                .1
                .iter()
                .filter(|hour| is_due(&fields, at(hour, &fields[0].1[0])));
            let ticks = hours.flat_map(|hour| {
                fields[0]
                    .1
                    .iter()
                    .map(move |minute| at(hour, minute).and_utc())
            });
            ticks.collect::<Vec<_>>().into_iter()
        };
        let next = (0..15_000).find_map(|days| ticks_on(days).filter(|tick| *tick > time).min());
        let Ok(schedule) = Schedule::new(&text) else {
            assert_eq!(next, None, "{text} was refused");
            continue;
        };
        let previous =
            (0..15_000).find_map(|days| ticks_on(-days).filter(|tick| *tick < time).max());
        assert_eq!(
            (schedule.previous_before(time), schedule.next_after(time)),
            (previous, next),
            "{text} at {time}"
        );
    }
}
