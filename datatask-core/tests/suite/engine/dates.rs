//! Calendar arithmetic, as a step sees it.

use chrono::{DateTime, Utc};
use datatask_core::{EngineBuilder, Manifest, RunRequest};

async fn value(zone: &str, time: &str, expression: &str) -> String {
    let task = Manifest::builder("a").schedule("@daily").timezone(zone);
    let task = task.cmd([format!("${{{{ {expression} }}}}")]).build();
    let task = match task {
        Ok(task) => task,
        Err(invalid) => return invalid.to_string(),
    };
    let request = RunRequest::new(task).scheduled_time(time.parse::<DateTime<Utc>>().unwrap());
    let dry_run = EngineBuilder::new()
        .assume_executor("any")
        .dry_run()
        .unwrap();
    let step = dry_run.preview(request).await.unwrap().remove(0);
    step.problem()
        .map_or_else(|| step.command()[0].clone(), str::to_owned)
}

#[tokio::test]
async fn dates_move_over_month_ends_and_leap_days_in_the_schedules_zone() {
    for (time, shift, expected) in [
        ("2027-03-01T00:30:00+01:00", "- 1d", "2027-02-28"),
        ("2028-03-01T00:30:00+01:00", "- 1d", "2028-02-29"),
        ("2027-01-01T00:00:00+01:00", "- 1w", "2026-12-25"),
        ("2027-03-31T12:00:00+02:00", "- 1mo", "2027-02-28"),
        ("2028-01-31T12:00:00+01:00", "+ 1mo", "2028-02-29"),
        ("2028-02-29T12:00:00+01:00", "+ 12mo", "2029-02-28"),
        ("2027-03-31T12:00:00+02:00", "+ 1d - 1mo", "2027-03-01"),
        // The day before had 23 hours.
        ("2027-03-29T00:30:00+02:00", "- 1d", "2027-03-28"),
    ] {
        let expression = format!("run.scheduled-date {shift}");
        assert_eq!(
            value("Europe/Paris", time, &expression).await,
            expected,
            "{time} {shift}"
        );
    }
}

#[tokio::test]
async fn days_keep_the_time_of_day_over_clock_changes_and_hours_do_not() {
    for (time, shift, expected) in [
        (
            "2027-03-28T06:00:00+02:00",
            "- 1d",
            "2027-03-27T06:00:00+01:00",
        ),
        (
            "2027-03-28T06:00:00+02:00",
            "- 24h",
            "2027-03-27T05:00:00+01:00",
        ),
        (
            "2027-10-31T06:00:00+01:00",
            "- 1d",
            "2027-10-30T06:00:00+02:00",
        ),
        (
            "2027-03-29T02:30:00+02:00",
            "- 1d",
            "2027-03-28T03:00:00+02:00",
        ),
        (
            "2027-11-01T02:30:00+01:00",
            "- 1d",
            "2027-10-31T02:30:00+02:00",
        ),
        (
            "2027-10-31T02:30:00+02:00",
            "+ 1h",
            "2027-10-31T02:30:00+01:00",
        ),
    ] {
        let expression = format!("run.scheduled-time {shift}");
        assert_eq!(
            value("Europe/Paris", time, &expression).await,
            expected,
            "{time} {shift}"
        );
    }
    let previous = value(
        "UTC",
        "2027-01-02T00:00:00Z",
        "run.previous-scheduled-time + 2h",
    )
    .await;
    assert_eq!(previous, "2027-01-01T02:00:00Z");
}

#[tokio::test]
async fn arithmetic_that_cannot_be_done_says_what_to_write() {
    for (expression, advice) in [
        ("run.scheduled-date-1d", "between spaces"),
        ("run.scheduled-date -1d", "between spaces"),
        ("run.scheduled-date - 1m", "`mo`"),
        ("run.scheduled-date -", "between spaces"),
        ("run.scheduled-date - 2h", "no hours"),
        ("run.scheduled-date + 2000000000w", "years 1 to 9999"),
        ("run.scheduled-time - 99999mo", "years 1 to 9999"),
    ] {
        let refusal = value("UTC", "2027-01-01T00:00:00Z", expression).await;
        assert!(refusal.contains(advice), "{expression}: {refusal}");
    }
}
