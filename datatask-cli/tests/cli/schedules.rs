//! `schedule` and `backfill`.

use serde_json::json;

use crate::support::*;

const DAYS: &str = "backfill a/daily --from 2026-03-28 --to 2026-03-31";
const TICKS: [&str; 3] = [
    "2026-03-28T02:30:00+01:00",
    "2026-03-29T03:00:00+02:00",
    "2026-03-30T02:30:00+02:00",
];

/// `a/daily` fails on the 29th, until the gate `mended` is open.
fn daily() -> Project {
    let project = Project::new();
    let work = r#"echo $DATATASK_SCHEDULED_TIME >>"$GATES/ran"
        case $DATATASK_SCHEDULED_TIME in *-29T*) [ -e "$GATES/mended" ];; esac"#;
    project.task(
        "a/daily",
        with(
            script(work),
            json!({"schedule": "30 2 * * *", "timezone": "Europe/Paris"}),
        ),
    );
    project
}

#[test]
fn next_prints_one_time_a_line_in_the_schedules_zone() {
    let (project, line) = (
        daily(),
        "schedule next a/daily --after 2026-03-28T00:00:00Z --count 3",
    );
    assert_eq!(project.ok(line).out, TICKS.join("\n") + "\n");
    assert_eq!(project.json(line), json!(TICKS));
}

#[test]
fn a_schedule_can_be_paused_before_any_server_has_read_it() {
    let project = daily();
    assert_says(
        &project.ok("schedule list").out,
        &["a/daily", "30 2 * * *", "active", "not yet read"],
    );
    assert_eq!(project.json("schedule pause a/daily")["paused"], true);
    assert_says(&project.ok("schedule list").out, &["a/daily", "paused"]);
    assert_says(
        &project.ok("schedule resume ./a/daily").out,
        &["Resumed a/daily; its next tick is"],
    );
}

#[test]
fn looking_from_another_workspace_removes_no_schedule() {
    let project = daily();
    project.ok("schedule pause a/daily");
    project.task(
        ".other/b/hourly",
        with(script("true"), json!({"schedule": "@hourly"})),
    );
    let elsewhere = "-C .other --state .datatask schedule";
    assert_says(
        &project.ok(&format!("{elsewhere} list")).out,
        &["a/daily", "not in these files", "b/hourly"],
    );
    assert_says(
        &project.exits(2, &format!("{elsewhere} pause b/hourly")).err,
        &["follows other files"],
    );
    assert_eq!(project.json("schedule list")[0]["paused"], true);
}

#[test]
fn a_backfill_runs_each_tick_once_oldest_first_and_goes_past_a_failure() {
    let project = daily();
    let ran = || std::fs::read_to_string(project.path("ran")).unwrap();
    assert_eq!(
        project
            .ok(&format!("{DAYS} --dry-run --executor docker"))
            .out,
        TICKS.join("\n") + "\n"
    );
    assert!(!project.path(".datatask").exists());

    let report = project.exits(1, &format!("{DAYS} --json")).json();
    assert_eq!(
        column(&report["runs"], "state"),
        ["succeeded", "failed", "succeeded"]
    );
    assert_eq!(project.json(DAYS), json!({"ticks": [], "runs": []}));
    assert_eq!(ran(), TICKS.join("\n") + "\n");

    project.open_gate("mended");
    assert_eq!(
        project.json(&format!("{DAYS} --rerun failed"))["ticks"],
        json!([TICKS[1]])
    );
    assert_says(
        &project.ok(&format!("{DAYS} --rerun all --max-runs 3")).out,
        &["Backfilled 3 of 3 ticks"],
    );
    assert_eq!(ran().lines().count(), 7);
}

#[test]
fn a_signal_cancels_a_backfills_run_and_starts_no_more() {
    let project = Project::new();
    project.task(
        "a/daily",
        with(script(&wait_at("go")), json!({"schedule": "@daily"})),
    );
    project.start(DAYS).says("| waiting").signal("INT").exits(1);
    assert_eq!(column(&project.json("runs"), "state"), ["cancelled"]);
}

#[test]
fn a_backfill_shows_more_runs_at_once_than_the_store_has_connections() {
    let project = Project::new();
    project.task(
        "a/hourly",
        with(script("echo hi"), json!({"schedule": "@hourly"})),
    );
    let output = project.ok("backfill a/hourly --from 2026-03-01 --to 2026-03-03 --max-runs 16");
    assert_eq!(output.out.matches("/script | hi\n").count(), 48);
}

#[test]
fn a_hosts_schedule_is_backfilled_by_its_id_with_its_params_and_zone() {
    use datatask_core::{Directory, EngineBuilder, Schedule, ScheduleRequest};

    let project = Project::new();
    project.task(
        "a/report",
        with(script("true"), json!({"params": {"tenant": "none"}})),
    );
    block_on(async {
        let store = datatask_sql::SqliteStore::open(project.path(".datatask/runs.db"));
        let builder = EngineBuilder::new().catalog(Directory::new(project.path("")));
        let engine = builder.store(store.await.unwrap()).start().await.unwrap();
        let daily = Schedule::new("@daily")
            .unwrap()
            .with_timezone("Asia/Tokyo")
            .unwrap();
        for tenant in ["acme", "zenith"] {
            let request = ScheduleRequest::new(tenant, "a/report", daily.clone());
            engine
                .schedules()
                .put(request.param("tenant", tenant))
                .await
                .unwrap();
        }
    });
    let days = "backfill --from 2026-03-02 --to 2026-03-04";
    for tenant in ["acme", "zenith"] {
        let report = project.json(&format!("{days} --schedule-id {tenant}"));
        assert_eq!(
            report["ticks"],
            json!(["2026-03-02T00:00:00+09:00", "2026-03-03T00:00:00+09:00"])
        );
        assert_eq!(report["runs"][1]["params"]["tenant"], tenant);
    }
    assert_says(
        &project.ok(&format!("{days} --schedule-id acme")).err,
        &["nothing to run"],
    );
    assert_says(
        &project
            .exits(2, &format!("{days} --schedule-id nobody"))
            .err,
        &["nobody"],
    );
    project.exits(2, days);
    project.exits(2, &format!("{days} a/report --schedule-id acme"));
}

#[test]
fn a_backfill_says_that_it_waits_for_a_live_run() {
    let project = Project::new();
    project.task(
        "a/daily",
        with(script(&wait_at("go")), json!({"schedule": "@daily"})),
    );
    let mut live = project.start("run a/daily");
    live.says("waiting");
    let mut backfill = project.start(DAYS);
    backfill.says("warning: the backfill waits for run");
    assert_eq!(column(&project.json("runs"), "trigger"), ["manual"]);
    project.open_gate("go");
    live.exits(0);
    assert_says(&backfill.exits(0).out, &["3 of 3 ticks"]);
}
