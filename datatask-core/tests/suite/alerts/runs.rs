//! `failed`, `succeeded`, `recovered` and `approval`.

use datatask_core::alert::{AlertKind, Filter};
use datatask_core::report::{PartReport, PartState};
use datatask_core::{Context, Outcome, from_fn};
use datatask_core::{Decision, RunRequest, Store};
use serde_json::json;

use super::*;
use crate::support::{catalog, pipeline};

const START: &str = "2027-01-10T00:00:00Z";

fn on_day(day: u32, script: &str) -> RunRequest {
    let time: chrono::DateTime<chrono::Utc> =
        format!("2027-01-{day:02}T05:00:00Z").parse().unwrap();
    RunRequest::new(task("load", script)).scheduled_time(time)
}

#[tokio::test(start_paused = true)]
async fn a_failure_says_what_when_where_and_why_and_links_to_its_last_line() {
    let engine = simulated(&World::new(), START).start().await.unwrap();
    let inbox = Inbox::of(&engine).await;
    let steps = pipeline(json!({"labels": {"team": "sales"}, "tasks": [
        {"name": "allowed", "do": "fail", "allow-failure": true},
        {"name": "load", "do": "2s fail lines:30"},
        {"name": "blocked", "do": "ok", "after": ["load"]},
    ]}));
    let id = run(&engine, steps).await;

    let alert = inbox.one();
    assert_eq!(alert.title(), "test failed for 2027-01-10 00:00 UTC");
    assert_eq!(alert.details(), ["step load: exited with code 1"]);
    assert_eq!(
        alert.log(),
        Vec::from_iter((20..30).map(|n| format!("line {n}")))
    );
    let json = json!(alert);
    let url = format!("https://jobs.test/runs/{id}?step=load&attempt=1&line=30");
    assert_eq!(
        ["type", "target", "run", "url", "message", "labels"].map(|key| &json[key]),
        [
            &json!("failed"),
            &json!("test"),
            &json!(id),
            &json!(url),
            &json!(alert.message()),
            &json!({"team": "sales"})
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_failure_names_its_failed_parts_and_fits_a_message_whatever_the_job_wrote() {
    let job = from_fn(|_, context: Context| async move {
        context
            .report(PartReport::new("model.fine").state(PartState::Succeeded))
            .await;
        for index in 0..50 {
            let part = PartReport::new(format!("not_null_{index}")).kind("test");
            context
                .report(
                    part.state(PartState::Failed)
                        .message("3 rows\n".repeat(100)),
                )
                .await;
            context.log("é".repeat(5000)).await;
        }
        context
            .log("1% #\r".repeat(100) + "\x1b[31mred\x1b[0m\x07")
            .await;
        Outcome::exited(1)
    });
    let engine = Engine::builder(job).start().await.unwrap();
    let inbox = Inbox::of(&engine).await;
    run(&engine, task("dbt", "")).await;

    let alert = inbox.one();
    assert!(
        alert.details()[1].starts_with("test not_null_0: 3 rows 3 rows"),
        "{alert:?}"
    );
    assert_eq!(alert.details().last().unwrap(), "… and 46 more");
    assert_eq!(alert.log().last().unwrap(), "red");
    assert!(alert.message().chars().count() < 2000);
    assert_eq!(alert.url(), None);
}

#[tokio::test(start_paused = true)]
async fn a_child_raises_nothing_and_its_parent_tells_of_the_job_that_failed_in_it() {
    let catalog = catalog(json!({
        "lib/load": {"tasks": [{"name": "copy", "do": "fail lines:1"}]},
        "daily": {"tasks": [{"name": "orders", "pipeline": "lib/load"}]},
    }));
    let engine = simulated(&World::new(), START)
        .catalog(catalog)
        .start()
        .await
        .unwrap();
    let inbox = Inbox::of(&engine).await;
    run(&engine, "daily").await;

    let alert = inbox.one();
    assert_eq!(alert.target(), Some("daily"));
    assert_eq!(alert.details(), ["step orders > copy: exited with code 1"]);
    assert_eq!(alert.log(), ["line 0"]);
}

#[tokio::test(start_paused = true)]
async fn a_success_is_told_only_to_who_asks_and_a_cancel_to_nobody() {
    let engine = simulated(&World::new(), START).start().await.unwrap();
    let usual = Inbox::of(&engine).await;
    let filter = Filter::new().kind(AlertKind::Succeeded);
    let eager = Inbox::default().subscribe(&engine, "eager", filter).await;
    let cancelled = engine.run(task("slow", "hang")).await.unwrap();
    run(&engine, on_day(3, "ok")).await;
    cancelled.cancel().await.unwrap();
    minutes(5).await;

    assert_eq!(eager.titles(), ["load succeeded for 2027-01-03 05:00 UTC"]);
    assert_eq!(usual.titles(), NONE);
}

#[tokio::test(start_paused = true)]
async fn only_a_success_for_the_newest_failure_or_later_is_a_recovery_even_after_pruning() {
    let engine = simulated(&World::new(), START).start().await.unwrap();
    let inbox = Inbox::of(&engine).await;
    run(&engine, on_day(5, "fail")).await;
    minutes(60).await;
    run(&engine, on_day(3, "fail")).await;
    run(&engine, on_day(4, "ok")).await;
    assert_eq!(
        inbox.titles(),
        [
            "load failed for 2027-01-05 05:00 UTC",
            "load failed for 2027-01-03 05:00 UTC"
        ]
    );

    minutes(60).await;
    assert_eq!(engine.prune(Duration::ZERO).await.unwrap(), 3);
    run(&engine, on_day(5, "ok")).await;
    run(&engine, on_day(6, "ok")).await;
    run(&engine, on_day(7, "fail")).await;
    assert_eq!(
        inbox.titles(),
        [
            "load recovered for 2027-01-05 05:00 UTC",
            "load failed for 2027-01-07 05:00 UTC"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn one_step_by_itself_is_no_recovery() {
    let engine = simulated(&World::new(), START).start().await.unwrap();
    let inbox = Inbox::of(&engine).await;
    let steps =
        pipeline(json!({"tasks": [{"name": "a", "do": "ok"}, {"name": "b", "do": "fail"}]}));
    run(&engine, steps.clone()).await;
    run(&engine, RunRequest::new(steps).only("a")).await;
    assert_eq!(inbox.one().kind(), AlertKind::Failed);
}

#[tokio::test(start_paused = true)]
async fn each_approval_is_asked_for_once() {
    let engine = simulated(&World::new(), START).start().await.unwrap();
    let inbox = Inbox::of(&engine).await;
    let steps = pipeline(json!({"tasks": [
        {"name": "nap", "wait": {"for": "1m"}},
        {"name": "first", "approval": {"message": "Export ${{ run.scheduled-date }}?"}},
        {"name": "second", "approval": {"message": "Sure?"}, "after": ["first"]},
    ]}));
    let run = engine.run(steps).await.unwrap();
    minutes(5).await;
    let alert = inbox.one();
    assert_eq!(
        alert.message(),
        "test needs an approval for 2027-01-10 00:00 UTC\nstep first: Export 2027-01-10?\n\
         It fails at 2027-01-11 00:00 UTC unless someone decides."
    );
    assert!(alert.url().unwrap().ends_with("?step=first"));

    run.decide("first", Decision::approve("operator"))
        .await
        .unwrap();
    minutes(1).await;
    assert_eq!(inbox.one().details()[0], "step second: Sure?");
}

#[tokio::test(start_paused = true)]
async fn a_filter_goes_by_kind_target_and_label() {
    let engine = simulated(&World::new(), START).start().await.unwrap();
    let subscribe = async |name, filter| Inbox::default().subscribe(&engine, name, filter).await;
    let finance = subscribe("finance", Filter::new().target("finance/*").target("fx")).await;
    let sales = subscribe("sales", Filter::new().label("team", "sales")).await;
    let late = subscribe("late", Filter::new().kind(AlertKind::Late)).await;
    for (name, team) in [
        ("finance/close", "finance"),
        ("fx", "sales"),
        ("fx2", "other"),
    ] {
        run(
            &engine,
            RunRequest::new(task(name, "fail")).label("team", team),
        )
        .await;
    }
    let targets = |inbox: Inbox| {
        Vec::from_iter(
            inbox
                .take()
                .iter()
                .map(|it| it.target().unwrap().to_owned()),
        )
    };
    assert_eq!(targets(finance), ["finance/close", "fx"]);
    assert_eq!(targets(sales), ["fx"]);
    assert_eq!(targets(late), NONE);

    let (alerts, filter) = (engine.alerts(), Filter::new().target("*/close"));
    let error = alerts
        .subscribe("bad", filter, |_| async { Ok(()) })
        .await
        .unwrap_err();
    assert!(error.to_string().contains("matches nothing"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn nothing_is_stored_until_someone_subscribes_and_a_subscriber_starts_from_now() {
    let world = World::new();
    let engine = simulated(&world, START).start().await.unwrap();
    run(&engine, task("before", "fail")).await;
    assert!(world.store.values_with_prefix("").await.unwrap().is_empty());

    let first = Inbox::of(&engine).await;
    run(&engine, task("between", "fail")).await;
    let second = Inbox::default()
        .subscribe(&engine, "second", Filter::new())
        .await;
    run(&engine, task("after", "fail")).await;
    assert_eq!(
        (first.take().len(), second.one().target()),
        (2, Some("after"))
    );
}

#[tokio::test(start_paused = true)]
async fn what_a_child_asks_for_or_leaves_stale_goes_to_its_parents_receivers() {
    let load = json!({"name": "load", "do": "ok", "produces": [{"name": "raw", "max-age": "1h"}]});
    let catalog = catalog(json!({
        "lib/sign": {"tasks": [load, {"name": "ask", "approval": {"message": "Go?"}}]},
        "sales/daily": {"labels": {"team": "sales"}, "tasks": [{"name": "a", "pipeline": "lib/sign"}]},
    }));
    let builder = simulated(&World::new(), START).catalog(catalog);
    let engine = builder.start().await.unwrap();
    let filter = Filter::new().target("sales/*").label("team", "sales");
    let inbox = Inbox::default().subscribe(&engine, "sales", filter).await;
    let parent = engine.run("sales/daily").await.unwrap();
    minutes(5).await;
    let alert = inbox.one();
    assert_eq!(
        alert.title(),
        "sales/daily needs an approval for 2027-01-10 00:00 UTC"
    );
    let status = parent.status().await.unwrap();
    assert_eq!(alert.run(), status.step("a").unwrap().child());
    minutes(60).await;
    assert_eq!(inbox.one().dataset(), Some("raw"));
}
