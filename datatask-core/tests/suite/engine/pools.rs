//! Pools that engines share through their store.

use std::time::Duration;

use datatask_core::store::ValueWrite;
use datatask_core::{
    Engine, Error, Pipeline, RunHandle, RunQuery, RunRequest, RunState, Schedule, ScheduleRequest,
    Shutdown, Store,
};
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::{World, faults, pipeline, seconds, states};

/// `count` steps that each do `script` in `pool`.
pub fn fan(count: usize, script: &str, pool: &str) -> Pipeline {
    let items = Vec::from_iter(0..count);
    pipeline(json!({"tasks": [{"name": "s", "do": script, "for-each": items, "pool": pool}]}))
}

pub async fn all_succeed(runs: &[RunHandle]) {
    for status in join_all(runs.iter().map(RunHandle::wait)).await {
        assert!(status.unwrap().is_success());
    }
}

async fn used(engine: &Engine) -> Vec<String> {
    let pools = engine.pools().list().await.unwrap();
    let in_use = pools.iter().filter(|pool| pool.used() > 0);
    in_use
        .map(|it| format!("{}={}", it.name(), it.used()))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn the_limit_holds_across_engines_and_their_runs_take_turns() {
    let world = World::new();
    let mut runs = Vec::new();
    for _ in 0..3 {
        let engine = world.engine().await;
        engine.pools().set("warehouse", 2).await.unwrap();
        runs.push(engine.run(fan(6, "1s", "warehouse")).await.unwrap());
    }
    let began = Instant::now();
    all_succeed(&runs).await;
    assert_eq!(world.backend.peak(|_| true), 2);
    assert!(
        began.elapsed() < Duration::from_secs(11),
        "slots stood idle"
    );
    let starts = world.backend.starts();
    for run in &runs {
        let early = starts[3..12].iter().filter(|(id, _)| id.run() == run.id());
        assert!((2..=4).contains(&early.count()));
    }
    seconds(1).await;
    assert_eq!(
        world.store.values_with_prefix("permits:").await.unwrap(),
        []
    );
}

#[tokio::test(start_paused = true)]
async fn an_idle_tenant_starts_at_once_behind_anothers_thousand_steps() {
    let world = World::new();
    let engine = world.host().0.max_parallel(8).start().await.unwrap();
    engine.pools().set("tenant/*", 2).await.unwrap();
    let busy = RunRequest::new(fan(1000, "120s", "")).pool("tenant/busy");
    let busy = engine.run(busy).await.unwrap();
    seconds(5).await;

    let asked = Instant::now();
    let idle = RunRequest::new(fan(1, "1s", "")).pool("tenant/idle");
    let idle = engine.run(idle).await.unwrap();
    assert!(idle.wait().await.unwrap().is_success());
    assert!(world.backend.starts()[2].1 - asked < Duration::from_millis(100));
    assert_eq!(used(&engine).await, ["tenant/busy=2"]);
    let waiting = busy.step("s[7]").await.unwrap();
    assert_eq!(
        waiting.waiting(),
        Some("waiting for a slot in the pool `tenant/busy`")
    );
}

#[tokio::test(start_paused = true)]
async fn the_longest_match_gives_the_size_and_the_store_wins_over_the_host() {
    for (pool, expected) in [("a/b/c", 1), ("a/b/d", 2), ("a/x", 3), ("b", 4), ("own", 5)] {
        let world = World::new();
        let host = world.host().0.shared_pool("a/*", 9).shared_pool("own", 5);
        let engine = host.start().await.unwrap();
        for (name, slots) in [("a/b/c", 1), ("a/b/*", 2), ("a/*", 3), ("*", 4)] {
            engine.pools().set(name, slots).await.unwrap();
        }
        all_succeed(&[engine.run(fan(12, "1s", pool)).await.unwrap()]).await;
        assert_eq!(world.backend.peak(|_| true), expected, "{pool}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_local_pool_wins_for_its_name_and_holds_no_whole_run() {
    let world = World::new();
    let engine = world.host().0.pool("p", 3).start().await.unwrap();
    engine.pools().set("p", 1).await.unwrap();
    all_succeed(&[engine.run(fan(6, "1s", "p")).await.unwrap()]).await;
    assert_eq!(world.backend.peak(|_| true), 3);
    let refused = engine
        .run(RunRequest::new(fan(1, "1s", "")).pool("p"))
        .await;
    assert!(refused.unwrap_err().to_string().contains("`p` is local"));
}

#[tokio::test(start_paused = true)]
async fn waiting_spends_no_timeout() {
    let world = World::new();
    let engine = world.host().0.shared_pool("p", 1).start().await.unwrap();
    let tasks = json!([{
        "name": "s", "do": "8s", "for-each": [1, 2, 3], "pool": "p",
        "timeout": "10s", "start-timeout": "1s",
    }]);
    all_succeed(&[engine.run(pipeline(json!({"tasks": tasks}))).await.unwrap()]).await;
}

#[tokio::test(start_paused = true)]
async fn a_step_takes_its_runs_pool_and_its_own_together_and_crossed_pools_do_not_deadlock() {
    let world = World::new();
    let mut runs = Vec::new();
    for (of_run, of_step) in [("a", "b"), ("b", "a"), ("a", "a"), ("c", "b")] {
        let engine = world.host().0.shared_pool("*", 1).start().await.unwrap();
        let request = RunRequest::new(fan(4, "1s", of_step)).pool(of_run);
        runs.push(engine.run(request).await.unwrap());
    }
    all_succeed(&runs).await;
    for sharing in [[0, 1, 2], [0, 1, 3]] {
        let ids = sharing.map(|index| runs[index].id());
        assert_eq!(world.backend.peak(|id| ids.contains(&id.run())), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_that_needs_two_pools_is_not_starved_by_those_that_need_one() {
    let world = World::new();
    let engine = world.host().0.shared_pool("*", 1).start().await.unwrap();
    engine.run(fan(100, "700ms", "tenant")).await.unwrap();
    engine.run(fan(100, "1100ms", "warehouse")).await.unwrap();
    seconds(1).await;
    let began = Instant::now();
    let both = RunRequest::new(fan(1, "1s", "warehouse")).pool("tenant");
    all_succeed(&[engine.run(both).await.unwrap()]).await;
    assert!(began.elapsed() < Duration::from_secs(6));
}

#[tokio::test(start_paused = true)]
async fn a_size_can_change_while_steps_wait_and_a_missing_one_shows_in_health() {
    let world = World::new();
    let (engine, admin) = (world.engine().await, world.engine().await);
    admin.pools().set("p", 1).await.unwrap();
    let run = engine.run(fan(9, "10s", "p")).await.unwrap();
    seconds(1).await;
    admin.pools().set("p", 3).await.unwrap();
    seconds(1).await;
    assert_eq!(used(&admin).await, ["p=3"]);

    assert!(admin.pools().remove("p").await.unwrap());
    seconds(60).await;
    assert_eq!(world.backend.starts().len(), 3);
    assert_eq!(faults(&engine).await, ["pool p"]);
    let refused = engine.run(fan(1, "1s", "p")).await.unwrap_err().to_string();
    assert!(
        refused.contains("tasks[0].pool") && refused.contains("no pool `p`"),
        "{refused}"
    );

    admin.pools().set("p", 2).await.unwrap();
    all_succeed(&[run]).await;
    assert_eq!(faults(&engine).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_permit_outlives_its_engine_until_the_run_is_abandoned() {
    let world = World::new();
    let (first, store) = world.host();
    let first = first.shared_pool("p", 1).start().await.unwrap();
    let lost = first.run(fan(2, "hang", "p")).await.unwrap();
    seconds(1).await;
    store.life.freeze();

    let second = world.host().0.shared_pool("p", 1).start().await.unwrap();
    let waiting = second.run(fan(1, "1s", "p")).await.unwrap();
    seconds(600).await;
    assert_eq!(world.backend.starts().len(), 1);

    second
        .get_run(lost.id())
        .await
        .unwrap()
        .abandon()
        .await
        .unwrap();
    all_succeed(&[waiting]).await;
    assert_eq!(world.backend.peak(|_| true), 1);
}

#[tokio::test(start_paused = true)]
async fn a_permit_is_held_until_its_workload_is_removed() {
    let world = World::new();
    let engine = world.host().0.shared_pool("p", 1).start().await.unwrap();
    let run = engine.run(fan(2, "1s", "p")).await.unwrap();
    while run
        .step("s[0]")
        .await
        .unwrap()
        .attempts()
        .iter()
        .all(|it| it.finished_at().is_none())
    {
        sleep(Duration::from_millis(1)).await;
    }
    world.backend.state().is_away = true;
    seconds(100).await;
    assert_eq!(
        states(&run.status().await.unwrap()),
        "s=running s[0]=succeeded s[1]=pending"
    );
    world.backend.state().is_away = false;
    all_succeed(&[run]).await;
}

#[tokio::test(start_paused = true)]
async fn a_dead_engines_place_in_the_line_lapses() {
    let world = World::new();
    let live = world.host().0.shared_pool("p", 1).start().await.unwrap();
    let run = live.run(fan(3, "5s", "p")).await.unwrap();
    seconds(1).await;
    let (dead, store) = world.host();
    let dead = dead.shared_pool("p", 1).start().await.unwrap();
    dead.run(RunRequest::new(fan(5, "1s", "p")).priority(100))
        .await
        .unwrap();
    seconds(1).await;
    store.life.freeze();
    let began = Instant::now();
    all_succeed(&[run]).await;
    assert!(began.elapsed() < Duration::from_secs(17));
}

#[tokio::test(start_paused = true)]
async fn an_engine_that_wakes_after_losing_a_run_keeps_no_slot() {
    let world = World::new();
    let (first, store) = world.host();
    let first = first.shared_pool("p", 1).start().await.unwrap();
    let tasks = json!([
        {"name": "a", "do": "20s", "pool": "p"},
        {"name": "b", "do": "hang", "after": ["a"]},
    ]);
    first.run(pipeline(json!({"tasks": tasks}))).await.unwrap();
    seconds(1).await;
    store.life.freeze();
    let second = world.host().0.shared_pool("p", 1).recover(true);
    let second = second.start().await.unwrap();
    seconds(40).await;
    store.life.thaw();
    seconds(20).await;
    assert_eq!(used(&second).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_runs_clean_up_does_not_wait_behind_the_steps_that_it_dropped() {
    let world = World::new();
    let engine = world.host().0.shared_pool("p", 1).start().await.unwrap();
    engine.run(fan(100, "10s", "p")).await.unwrap();
    let tasks = json!([
        {"name": "s", "do": "10s", "for-each": Vec::from_iter(0..50)},
        {"name": "tidy", "do": "1s", "after": ["s"], "run-if": "always"},
    ]);
    let run = RunRequest::new(pipeline(json!({"tasks": tasks}))).pool("p");
    let run = engine.run(run).await.unwrap();
    seconds(35).await;
    run.cancel().await.unwrap();
    let began = Instant::now();
    let status = run.wait().await.unwrap();
    assert!(states(&status).ends_with("tidy=succeeded"));
    assert!(began.elapsed() < Duration::from_secs(25));
}

#[tokio::test(start_paused = true)]
async fn neither_a_busy_engine_nor_a_run_at_its_own_limit_hoards_slots() {
    let world = World::new();
    let host = || world.host().0.shared_pool("p", 10);
    let busy = host().max_parallel(1).start().await.unwrap();
    busy.run(fan(20, "hang", "p")).await.unwrap();
    let other = host().start().await.unwrap();
    let tasks = json!([{"name": "s", "do": "hang", "for-each": [1, 2, 3, 4], "pool": "p"}]);
    let limited = pipeline(json!({"max-parallel": 2, "tasks": tasks}));
    other.run(limited).await.unwrap();
    seconds(5).await;
    assert_eq!(used(&other).await, ["p=4"]);

    busy.shutdown(Shutdown::Detach).await;
    assert_eq!(used(&other).await, ["p=3"]);
}

#[tokio::test(start_paused = true)]
async fn a_schedule_and_a_retry_keep_their_runs_in_the_pool() {
    let world = World::new();
    let host = world.host().0.shared_pool("tenant/*", 1);
    let engine = host.fire_schedules(true).start().await.unwrap();
    let hourly = Schedule::new("0 * * * *").unwrap();
    let request = ScheduleRequest::new("acme", fan(3, "fail", ""), hourly);
    let unknown = engine.schedules().put(request.clone().pool("other")).await;
    assert!(matches!(unknown, Err(Error::Invalid(_))));
    let put = engine.schedules().put(request.pool("tenant/acme")).await;
    assert_eq!(put.unwrap().pool(), Some("tenant/acme"));
    seconds(3600).await;

    let tick = &engine.runs(&RunQuery::new()).await.unwrap()[0];
    let retry = engine
        .get_run(tick.id())
        .await
        .unwrap()
        .retry()
        .await
        .unwrap();
    assert_eq!(retry.wait().await.unwrap().state(), RunState::Failed);
    assert_eq!(
        (world.backend.starts().len(), world.backend.peak(|_| true)),
        (6, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_damaged_ledger_holds_up_only_its_pool_until_its_size_is_set() {
    let world = World::new();
    let damage = ValueWrite::new("permits:p", 0, Some(b"{x".to_vec()));
    world.store.write_values(&[damage]).await.unwrap();
    let engine = world.host().0.shared_pool("*", 1).start().await.unwrap();
    let held_up = engine.run(fan(1, "1s", "p")).await.unwrap();
    all_succeed(&[engine.run(fan(2, "1s", "q")).await.unwrap()]).await;
    assert_eq!(faults(&engine).await, ["pool p"]);
    engine.pools().set("p", 1).await.unwrap();
    all_succeed(&[held_up]).await;
}

#[tokio::test(start_paused = true)]
async fn a_store_that_keeps_no_values_runs_as_before_and_refuses_the_rest_up_front() {
    let world = World::new();
    let (host, store) = world.host();
    store.predate_values();
    let engine = host.pool("local", 1).start().await.unwrap();
    all_succeed(&[engine.run(fan(2, "1s", "local")).await.unwrap()]).await;
    assert!(engine.health().await.is_ok());
    let errors = [
        engine.pools().set("p", 1).await.unwrap_err(),
        engine.run(fan(1, "1s", "p")).await.unwrap_err(),
        engine
            .subscriptions()
            .on_event("s", |_| async { Ok(()) })
            .await
            .unwrap_err(),
    ];
    for error in errors {
        assert!(matches!(error, Error::Invalid(_)));
        assert!(
            error.to_string().contains("the store keeps no values"),
            "{error}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_name_or_size_is_refused() {
    let pools = World::new().engine().await.pools();
    for (name, slots) in [("", 1), ("a\nb", 1), ("a*", 1), ("*/a", 1), ("p", 10_001)] {
        let result = pools.set(name, slots).await;
        assert!(matches!(result, Err(Error::Invalid(_))), "{name}");
    }
    assert_eq!(pools.list().await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_draining_engine_gives_back_the_slots_that_it_will_not_use() {
    let world = World::new();
    let host = || world.host().0.shared_pool("p", 1);
    let draining = host().max_parallel(1).start().await.unwrap();
    let tasks = json!([
        {"name": "a", "do": "1s"},
        {"name": "busy", "do": "hang", "after": ["a"]},
        {"name": "tidy", "do": "1s", "after": ["a"], "pool": "p", "run-if": "always"},
    ]);
    let waiting = draining.run(pipeline(json!({"tasks": tasks}))).await;
    seconds(2).await;
    assert_eq!(used(&draining).await, ["p=1"]);

    let other = host().start().await.unwrap();
    tokio::join!(draining.drain(Duration::from_hours(1)), async {
        let began = Instant::now();
        all_succeed(&[other.run(fan(1, "1s", "p")).await.unwrap()]).await;
        assert_eq!(began.elapsed().as_secs(), 1);
        draining.shutdown(Shutdown::Cancel).await;
    });
    let status = waiting.unwrap().status().await.unwrap();
    assert_eq!(states(&status), "a=succeeded busy=cancelled tidy=succeeded");
    assert_eq!(used(&other).await, [""; 0]);
}
