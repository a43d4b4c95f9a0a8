//! One event, one run, for the right day.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use datatask_core::{
    BackfillRequest, CrossCheck, Engine, MemoryCatalog, RunQuery, RunRequest, RunSummary, Shutdown,
    Trigger,
};
use serde_json::{Value, json};

use crate::support::{World, catalog, faults, finish, pipeline, seconds};

fn ingest() -> Value {
    json!({"params": {"do": "1s"}, "tasks": [{"name": "a", "do": "${{ params.do }}", "produces": ["raw.a", "raw.b"]}]})
}

/// A pipeline that takes 100 seconds, with these keys.
fn consumer(mut keys: Value) -> Value {
    keys["tasks"] = json!([{"name": "a", "do": "100s"}]);
    keys
}

fn follows_ingest() -> MemoryCatalog {
    catalog(
        json!({"ingest": ingest(), "build": consumer(json!({"triggers": [{"run": "ingest"}]}))}),
    )
}

async fn firing(world: &World, catalog: &MemoryCatalog) -> Engine {
    let host = world.host().0.catalog(catalog.clone());
    host.fire_schedules(true).start().await.unwrap()
}

fn time(day: u32) -> DateTime<Utc> {
    format!("2026-06-{day:02}T03:00:00Z").parse().unwrap()
}

fn on(day: u32) -> RunRequest {
    RunRequest::new("ingest").scheduled_time(time(day))
}

/// Oldest first.
async fn runs(engine: &Engine, target: &str) -> Vec<RunSummary> {
    let query = RunQuery::new().target(target).limit(5000);
    Vec::from_iter(engine.runs(&query).await.unwrap().into_iter().rev())
}

/// Such as `1=succeeded 2=queued`, by the day of the month.
async fn days(engine: &Engine, target: &str) -> String {
    let word = |run: &RunSummary| format!("{}={}", run.scheduled_time().format("%-d"), run.state());
    Vec::from_iter(runs(engine, target).await.iter().map(word)).join(" ")
}

#[tokio::test(start_paused = true)]
async fn a_run_has_its_causes_time_and_each_leads_to_the_other() {
    let mut producer = ingest();
    producer["schedule"] = json!("0 0 29 2 *");
    producer["timezone"] = json!("America/New_York");
    let catalog = catalog(json!({
        "ingest": producer,
        "build": consumer(json!({"triggers": [{"run": "ingest"}]})),
        "east": consumer(json!({"triggers": [{"run": "ingest"}], "timezone": "Asia/Tokyo"})),
    }));
    let engine = firing(&World::new(), &catalog).await;
    let cause = finish(&engine, on(10)).await;

    let (build, east) = (
        &runs(&engine, "build").await[0],
        &runs(&engine, "east").await[0],
    );
    assert_eq!(build.trigger(), Trigger::Event);
    assert_eq!(
        build.scheduled_time().to_rfc3339(),
        "2026-06-09T23:00:00-04:00"
    );
    assert_eq!(
        east.scheduled_time().to_rfc3339(),
        "2026-06-10T12:00:00+09:00"
    );
    assert_eq!(
        json!(build)["triggered-by"],
        json!({"run": cause.id(), "target": "ingest"})
    );
    assert_eq!(cause.effects().await.unwrap().len(), 2);
    assert_eq!(engine.schedules().list().await.unwrap().len(), 1);
    let listed = engine.triggers().list().await.unwrap();
    assert_eq!(json!(listed[0])["triggers"], json!([{"run": "ingest"}]));
    assert_eq!(listed[0].last_tick(), Some(build.scheduled_time()));
}

#[tokio::test(start_paused = true)]
async fn only_a_whole_run_that_ends_in_the_state_counts() {
    let catalog = catalog(json!({
        "ingest": ingest(),
        "wrapper": {"tasks": [{"name": "sub", "pipeline": "ingest"}]},
        "build": consumer(json!({"triggers": [{"run": "ingest"}]})),
        "page": consumer(json!({"triggers": [{"run": "ingest", "state": "failed"}]})),
    }));
    let engine = firing(&World::new(), &catalog).await;
    finish(&engine, on(1).only("a")).await;
    finish(&engine, RunRequest::new("wrapper")).await;
    let failed = finish(&engine, on(2).param("do", "fail")).await;
    assert_eq!(days(&engine, "build").await, "");
    assert_eq!(days(&engine, "page").await, "2=running");

    let mend = datatask_core::RetryRequest::new().param("do", "1s");
    failed.retry_with(mend).await.unwrap();
    seconds(3).await;
    assert_eq!(days(&engine, "build").await, "2=running");
}

#[tokio::test(start_paused = true)]
async fn one_steps_datasets_start_one_run_as_the_step_ends() {
    let catalog = catalog(json!({
        "ingest": {"tasks": [
            {"name": "a", "do": "1s", "for-each": [1, 2, 3], "produces": ["raw.a", "raw.b", "other"]},
            {"name": "broken", "do": "fail", "produces": ["raw.c"]},
            {"name": "slow", "do": "hang"},
        ]},
        "build": consumer(json!({"triggers": [{"dataset": "raw.a"}, {"dataset": "raw.*"}], "overlap": "allow"})),
    }));
    let engine = firing(&World::new(), &catalog).await;
    let cause = engine.run(on(1)).await.unwrap();
    seconds(5).await;
    let causes = Vec::from_iter(
        runs(&engine, "build")
            .await
            .iter()
            .map(|it| json!(it.triggered_by())),
    );
    let expected =
        json!({"run": cause.id(), "target": "ingest", "step": "a", "datasets": ["raw.a", "raw.b"]});
    assert_eq!(causes, [expected]);
}

#[tokio::test(start_paused = true)]
async fn events_for_a_busy_target_follow_its_overlap() {
    for (keys, expected, dropped) in [
        (
            json!({}),
            "1=succeeded 3=succeeded 2=succeeded 4=succeeded",
            0,
        ),
        (
            json!({"coalesce": true}),
            "1=succeeded 3=cancelled 4=succeeded",
            1,
        ),
        (json!({"overlap": "skip"}), "1=succeeded", 4),
        (
            json!({"overlap": "replace"}),
            "1=cancelled 3=cancelled 2=cancelled 3=cancelled 4=succeeded",
            0,
        ),
        (
            json!({"overlap": "allow"}),
            "1=succeeded 3=succeeded 2=succeeded 3=succeeded 4=succeeded",
            0,
        ),
    ] {
        let triggers = json!([{"run": "ingest", "coalesce": keys["coalesce"]}]);
        let build = consumer(json!({"triggers": triggers, "overlap": keys["overlap"]}));
        let catalog = catalog(json!({"ingest": ingest(), "build": build}));
        let engine = firing(&World::new(), &catalog).await;
        for day in [1, 3, 2, 3, 4] {
            finish(&engine, on(day)).await;
        }
        seconds(1000).await;
        assert_eq!(days(&engine, "build").await, expected, "{keys}");
        let status = engine.triggers().get("build").await.unwrap();
        assert_eq!(status.dropped().len(), dropped, "{keys}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_is_not_folded_into_a_run_that_has_begun_or_is_being_cancelled() {
    let engine = firing(&World::new(), &follows_ingest()).await;
    finish(&engine, on(1)).await;
    finish(&engine, on(1)).await;
    let queued = runs(&engine, "build").await[1].id().clone();
    engine
        .get_run(&queued)
        .await
        .unwrap()
        .cancel()
        .await
        .unwrap();
    finish(&engine, on(1)).await;
    assert_eq!(
        days(&engine, "build").await,
        "1=running 1=cancelled 1=queued"
    );
}

#[tokio::test(start_paused = true)]
async fn a_new_trigger_starts_from_now_and_so_does_a_new_entry_of_an_old_one() {
    let catalog = catalog(json!({"ingest": ingest(), "other": ingest()}));
    let engine = firing(&World::new(), &catalog).await;
    let follow = async |triggers| {
        let build = consumer(json!({"triggers": triggers, "overlap": "allow"}));
        catalog.insert("build", pipeline(build)).unwrap();
        seconds(5).await;
    };
    finish(&engine, on(1)).await;
    follow(json!([{"run": "ingest"}])).await;
    engine.triggers().pause("build").await.unwrap();
    finish(&engine, on(2)).await;
    finish(&engine, RunRequest::new("other").scheduled_time(time(3))).await;
    follow(json!([{"run": "ingest"}, {"run": "other"}])).await;
    finish(&engine, RunRequest::new("other").scheduled_time(time(4))).await;
    engine.triggers().resume("build").await.unwrap();
    seconds(1).await;
    assert_eq!(days(&engine, "build").await, "2=running 4=running");
}

#[tokio::test(start_paused = true)]
async fn a_paused_broken_or_unattended_trigger_keeps_its_place_through_pruning() {
    let (world, catalog) = (World::new(), follows_ingest());
    let engine = firing(&world, &catalog).await;
    let paused = engine.acting_as("ada").triggers().pause("build").await;
    assert_eq!(paused.unwrap().paused_by(), Some("ada"));
    finish(&engine, on(1)).await;
    seconds(3600).await;
    assert_eq!(engine.prune(Duration::ZERO).await.unwrap(), 0);
    assert_eq!(faults(&engine).await, [""; 0]);

    let mut broken = consumer(json!({"triggers": [{"run": "ingest"}]}));
    broken["tasks"][0]["pool"] = json!("db");
    catalog.insert("build", pipeline(broken)).unwrap();
    engine.triggers().resume("build").await.unwrap();
    finish(&engine, on(2)).await;
    seconds(10).await;
    assert_eq!(faults(&engine).await, ["broken-schedule build"]);
    engine.shutdown(Shutdown::Detach).await;

    let other = world
        .host()
        .0
        .catalog(catalog.clone())
        .start()
        .await
        .unwrap();
    other.pools().set("db", 1).await.unwrap();
    other.schedules().sync().await.unwrap();
    finish(&other, on(3)).await;
    assert_eq!(faults(&other).await, ["blocked-schedule build"]);
    assert_eq!(days(&other, "build").await, "");

    let engine = firing(&world, &catalog).await;
    seconds(1200).await;
    assert_eq!(
        days(&engine, "build").await,
        "1=succeeded 2=succeeded 3=succeeded"
    );
    assert_eq!(faults(&engine).await, [""; 0]);
    assert_eq!(engine.prune(Duration::ZERO).await.unwrap(), 6);
}

#[tokio::test(start_paused = true)]
async fn events_that_were_pruned_unread_show_in_health_for_a_day() {
    let world = World::new();
    let engine = firing(&world, &follows_ingest()).await;
    engine.triggers().pause("build").await.unwrap();
    finish(&engine, on(1)).await;
    world.clock.set("2027-01-09T00:00:00Z");
    assert_eq!(engine.prune(Duration::ZERO).await.unwrap(), 1);
    engine.triggers().resume("build").await.unwrap();
    seconds(5).await;
    assert_eq!(faults(&engine).await, ["broken-schedule build"]);

    world.clock.set("2027-01-10T01:00:00Z");
    finish(&engine, on(2)).await;
    assert_eq!(days(&engine, "build").await, "2=running");
    assert_eq!(faults(&engine).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_backfill_and_its_retries_start_only_the_triggers_that_ask_but_catching_up_starts_all() {
    let mut producer = ingest();
    producer["schedule"] = json!("0 3 * * *");
    producer["catch-up"] = json!("all");
    let catalog = catalog(json!({
        "ingest": producer,
        "today": consumer(json!({"triggers": [{"run": "ingest"}, {"dataset": "raw.a"}], "overlap": "skip"})),
        "history": consumer(json!({"triggers": [{"run": "ingest", "backfills": true}]})),
        "after-history": consumer(json!({"triggers": [{"run": "history"}]})),
    }));
    let world = World::new();
    let engine = firing(&world, &catalog).await;
    let request = BackfillRequest::new("ingest", time(1)..time(2));
    let run = engine.backfill(request).await.unwrap().next().await;
    let run = run.unwrap().unwrap();
    run.wait().await.unwrap();
    let again = datatask_core::RetryRequest::new().from_step("a");
    run.retry_with(again).await.unwrap();
    seconds(600).await;
    assert_eq!(days(&engine, "history").await, "1=succeeded 1=succeeded");
    assert_eq!(days(&engine, "today").await, "");
    assert_eq!(days(&engine, "after-history").await, "");

    engine.shutdown(Shutdown::Detach).await;
    world.clock.set("2027-01-01T12:00:00Z");
    let engine = firing(&world, &catalog).await;
    seconds(600).await;
    assert_eq!(
        runs(&engine, "today").await[0]
            .scheduled_time()
            .to_rfc3339(),
        "2027-01-01T03:00:00+00:00"
    );
}

#[tokio::test(start_paused = true)]
async fn a_chain_stops_at_sixteen_runs() {
    let mut pipelines = json!({"p0": ingest()});
    for index in 1..20 {
        let triggers = json!([{"run": format!("p{}", index - 1)}]);
        pipelines[format!("p{index}")] =
            json!({"triggers": triggers, "tasks": [{"name": "a", "do": "1s"}]});
    }
    let engine = firing(&World::new(), &catalog(pipelines)).await;
    engine.run("p0").await.unwrap();
    seconds(60).await;
    assert_eq!(engine.runs(&RunQuery::new()).await.unwrap().len(), 16);
    let stopped = engine.triggers().get("p16").await.unwrap();
    assert!(stopped.dropped()[0].reason().contains("stops at 16 runs"));
}

#[tokio::test(start_paused = true)]
async fn a_cycle_or_a_missing_producer_is_found_and_stops_no_other_trigger() {
    let mut closing = ingest();
    closing["triggers"] = json!([{"run": "ingest"}, {"run": "b"}]);
    closing["tasks"][0]["produces"] = json!(["mart.a"]);
    let catalog = catalog(json!({
        "ingest": ingest(),
        "a": closing,
        "b": consumer(json!({"triggers": [{"dataset": "mart.*"}]})),
        "typo": consumer(json!({"triggers": [{"run": "injest"}]})),
        "sound": consumer(json!({"triggers": [{"run": "ingest"}, {"dataset": "raw.z"}]})),
    }));
    let check = CrossCheck::of(&catalog).await.unwrap();
    assert_eq!(check.problems("a")[0].path(), "triggers[1]");
    assert!(
        check.problems("b")[0]
            .message()
            .contains("cycle of triggers among a, b")
    );
    assert!(
        check.problems("typo")[0]
            .message()
            .contains("did you mean `ingest`?")
    );
    assert_eq!(check.problems("sound"), []);
    assert_eq!(check.warnings("sound")[0].path(), "triggers[1].dataset");
    assert_eq!(check.warnings("b"), []);

    let engine = firing(&World::new(), &catalog).await;
    finish(&engine, on(1)).await;
    assert_eq!(days(&engine, "sound").await, "1=running");
    assert_eq!(days(&engine, "a").await, "");
    assert_eq!(
        faults(&engine).await,
        ["a", "b", "typo"].map(|it| format!("broken-schedule {it}"))
    );
}

#[tokio::test(start_paused = true)]
async fn an_event_whose_run_cannot_start_for_now_waits_and_holds_up_no_other_target() {
    let catalog = follows_ingest();
    let mut pooled = consumer(json!({"triggers": [{"run": "ingest"}]}));
    pooled["tasks"][0]["pool"] = json!("db");
    catalog.insert("pooled", pipeline(pooled)).unwrap();
    let world = World::new();
    let pools = world.engine().await.pools();
    pools.set("db", 1).await.unwrap();
    let engine = firing(&world, &catalog).await;
    pools.remove("db").await.unwrap();
    finish(&engine, on(1)).await;
    seconds(30).await;
    assert_eq!(days(&engine, "build").await, "1=running");
    assert_eq!(faults(&engine).await, ["broken-schedule pooled"]);

    pools.set("db", 1).await.unwrap();
    seconds(70).await;
    assert_eq!(days(&engine, "pooled").await, "1=running");
    assert_eq!(faults(&engine).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn another_environments_run_starts_nothing() {
    let (world, catalog) = (World::new(), follows_ingest());
    let host = |name| world.host().0.catalog(catalog.clone()).environment(name);
    let prod = host("prod").fire_schedules(true).start().await.unwrap();
    finish(&host("dev").start().await.unwrap(), on(1)).await;
    finish(&prod, on(2)).await;
    assert_eq!(days(&prod, "build").await, "2=running");
}

#[tokio::test(start_paused = true)]
async fn a_trigger_goes_with_its_file_unless_it_is_paused() {
    let catalog = follows_ingest();
    let build = consumer(json!({"triggers": [{"run": "ingest"}]}));
    catalog.insert("kept", pipeline(build)).unwrap();
    let engine = firing(&World::new(), &catalog).await;
    engine.triggers().pause("kept").await.unwrap();
    for target in ["build", "kept"] {
        catalog
            .insert(target, pipeline(consumer(json!({}))))
            .unwrap();
    }
    seconds(5).await;
    assert_eq!(engine.triggers().list().await.unwrap()[0].id(), "kept");
    engine.triggers().resume("kept").await.unwrap();
    assert_eq!(engine.triggers().list().await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_trigger_whose_file_is_gone_keeps_its_place_for_an_hour() {
    for (absence, expected) in [(600, "1=running"), (4000, "")] {
        let catalog = follows_ingest();
        let engine = firing(&World::new(), &catalog).await;
        let build = catalog.remove(&"build".parse().unwrap()).unwrap();
        seconds(5).await;
        finish(&engine, on(1)).await;
        seconds(absence).await;
        assert_eq!(engine.triggers().list().await.unwrap(), []);
        assert_eq!(faults(&engine).await, [""; 0]);
        catalog.insert("build", build).unwrap();
        seconds(5).await;
        assert_eq!(days(&engine, "build").await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_backfills_events_displace_no_live_one() {
    for overlap in ["skip", "replace", "queue"] {
        let mut producer = ingest();
        producer["schedule"] = json!("0 3 * 6 *");
        let triggers = json!([{"run": "ingest", "backfills": true}]);
        let build = consumer(json!({"triggers": triggers, "overlap": overlap}));
        let engine = firing(
            &World::new(),
            &catalog(json!({"ingest": producer, "build": build})),
        )
        .await;
        finish(&engine, on(20)).await;
        let request = BackfillRequest::new("ingest", time(1)..time(3));
        engine.backfills().start(request).await.unwrap();
        seconds(150).await;
        finish(&engine, on(2)).await;
        seconds(1000).await;
        let expected = "20=succeeded 1=succeeded 2=succeeded 2=succeeded";
        assert_eq!(days(&engine, "build").await, expected, "{overlap}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_triggered_producer_has_the_periods_of_the_schedule_that_it_follows() {
    let mut source = ingest();
    source["schedule"] = json!("0 3 * 6 *");
    let waits = |wait| json!({"schedule": "0 5 * 6 *", "tasks": [{"name": "a", "wait": wait}]});
    let table = json!([{"name": "a", "do": "1s", "produces": ["table"]}]);
    let catalog = catalog(json!({
        "ingest": source,
        "build": {"triggers": [{"run": "ingest"}], "tasks": table},
        "by-run": waits(json!({"run": "build"})),
        "by-dataset": waits(json!({"dataset": "table"})),
    }));
    let engine = firing(&World::new(), &catalog).await;
    // Mended by hand on the 10th, after the consumers' ticks of that day.
    finish(
        &engine,
        on(10).scheduled_time(time(10) + TimeDelta::hours(7)),
    )
    .await;
    for target in ["by-run", "by-dataset"] {
        for day in [10, 11] {
            let request = RunRequest::new(target).scheduled_time(time(day) + TimeDelta::hours(2));
            engine.run(request).await.unwrap();
        }
        seconds(10).await;
        assert_eq!(
            days(&engine, target).await,
            "10=succeeded 11=running",
            "{target}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_triggered_consumer_waits_within_its_causes_period() {
    let mut source = ingest();
    source["schedule"] = json!("0 * * 6 *");
    let catalog = catalog(json!({
        "ingest": source,
        "other": ingest(),
        "build": {"triggers": [{"run": "ingest"}], "tasks": [{"name": "a", "wait": {"run": "other"}}]},
    }));
    let engine = firing(&World::new(), &catalog).await;
    let other = |time| RunRequest::new("other").scheduled_time(time);
    finish(&engine, other(time(10) - TimeDelta::hours(1))).await;
    finish(&engine, on(10)).await;
    assert_eq!(days(&engine, "build").await, "10=running");
    finish(&engine, other(time(10))).await;
    assert_eq!(days(&engine, "build").await, "10=succeeded");
}

#[tokio::test]
async fn a_wait_for_what_needs_the_waiter_is_warned_of() {
    let waits = |wait| json!({"tasks": [{"name": "a", "wait": wait}]});
    let catalog = catalog(json!({
        "first": waits(json!({"run": "follower"})),
        "follower": consumer(json!({"triggers": [{"run": "first"}]})),
        "parent": {"tasks": [{"name": "a", "pipeline": "child"}]},
        "child": waits(json!({"run": "parent"})),
        "own": {"tasks": [
            {"name": "a", "wait": {"dataset": "table"}},
            {"name": "b", "do": "1s", "after": ["a"], "produces": ["table"]},
        ]},
        "today": waits(json!({"run": "yesterday", "offset": "-1d"})),
        "yesterday": waits(json!({"run": "today"})),
    }));
    let check = CrossCheck::of(&catalog).await.unwrap();
    for target in ["first", "child", "own"] {
        assert!(
            check.warnings(target)[0]
                .message()
                .contains("may never end"),
            "{target}"
        );
    }
    for target in ["follower", "today", "yesterday"] {
        assert_eq!(check.warnings(target), []);
    }
}
