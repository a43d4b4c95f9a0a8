//! Shutting down without harming a step, and time that passes in a moment.

use std::time::Duration;

use datatask_core::{
    Engine, MemoryStore, RunQuery, RunState, Schedule, ScheduleRequest, Shutdown, from_fn,
};
use serde_json::json;
use tokio::time::Instant;

use crate::support::{World, pipeline, seconds, states};

fn functions(store: &MemoryStore) -> datatask_core::EngineBuilder {
    Engine::builder(from_fn(|_, _| seconds(10))).store(store.clone())
}

fn chain(script: &str) -> datatask_core::Pipeline {
    pipeline(json!({"tasks": [
        {"name": "a", "do": script},
        {"name": "b", "do": script, "after": ["a"]},
    ]}))
}

#[tokio::test(start_paused = true)]
async fn a_function_ends_unharmed_and_the_next_engine_runs_the_rest() {
    let store = MemoryStore::new();
    let engine = functions(&store).start().await.unwrap();
    let run = engine.run(chain("")).await.unwrap();
    seconds(3).await;
    let began = Instant::now();
    engine.drain_local(Duration::from_secs(60)).await;
    assert_eq!(began.elapsed().as_secs(), 7);
    assert_eq!(
        states(&run.status().await.unwrap()),
        "a=succeeded b=pending"
    );

    let next = functions(&store).start().await.unwrap();
    let began = Instant::now();
    let status = next.resume().await.unwrap()[0].wait().await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 10);
    assert!(status.is_success());
    assert!(status.steps().iter().all(|step| step.attempts().len() == 1));
}

#[tokio::test(start_paused = true)]
async fn one_that_outlasts_the_limit_is_interrupted() {
    let engine = functions(&MemoryStore::new()).start().await.unwrap();
    let run = engine.run(chain("")).await.unwrap();
    seconds(1).await;
    let began = Instant::now();
    engine.drain(Duration::from_secs(2)).await;
    assert_eq!(began.elapsed().as_secs(), 2);
    let step = run.step("a").await.unwrap();
    assert_eq!(step.attempts()[0].reason().unwrap().as_str(), "interrupted");
}

#[tokio::test(start_paused = true)]
async fn containers_are_awaited_only_by_a_whole_drain() {
    for (is_whole, expected) in [(true, 9), (false, 0)] {
        let world = World::new();
        let engine = world.engine().await;
        engine.run(chain("10s")).await.unwrap();
        seconds(1).await;
        let (began, limit) = (Instant::now(), Duration::from_secs(60));
        if is_whole {
            engine.drain(limit).await;
        } else {
            engine.drain_local(limit).await;
        }
        assert_eq!(began.elapsed().as_secs(), expected);
        assert_eq!(world.backend.started(), ["a"]);
    }
}

#[tokio::test(start_paused = true)]
async fn no_tick_is_fired_meanwhile_and_a_shutdown_escalates() {
    let world = World::new();
    let engine = world.host().0.fire_schedules(true).start().await.unwrap();
    let run = engine.run(chain("hang")).await.unwrap();
    let request = ScheduleRequest::new("s", chain("1s"), Schedule::new("* * * * *").unwrap());
    engine
        .schedules()
        .put(request.overlap_key("own"))
        .await
        .unwrap();
    seconds(1).await;
    tokio::join!(engine.drain(Duration::from_hours(1)), async {
        seconds(300).await;
        engine.shutdown(Shutdown::Cancel).await;
    });
    assert_eq!(engine.runs(&RunQuery::new()).await.unwrap().len(), 1);
    assert_eq!(run.status().await.unwrap().state(), RunState::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn a_simulated_month_is_timed_right_and_asks_little_of_the_store() {
    let world = World::new();
    let (host, store) = world.host();
    let host = host.simulated_clock("2027-01-01T00:00:00Z".parse().unwrap());
    let host = host
        .shared_pool("p", 1)
        .retention(Duration::from_hours(24 * 90));
    let engine = host.fire_schedules(true).start().await.unwrap();
    let (ends, mut ended) = tokio::sync::mpsc::unbounded_channel();
    let report = move |run| std::future::ready(ends.send(run).map_err(Into::into));
    engine
        .subscriptions()
        .on_run_end("ends", report)
        .await
        .unwrap();
    let request = ScheduleRequest::new("s", chain("100s"), Schedule::new("0 3 * * *").unwrap());
    engine.schedules().put(request.pool("p")).await.unwrap();

    let began = Instant::now();
    for day in 0..31 {
        let run = ended.recv().await.unwrap();
        assert_eq!(began.elapsed().as_secs(), day * 86_400 + 3 * 3600 + 200);
        assert_eq!(
            (run.finished_at().unwrap() - run.scheduled_time().to_utc()).num_seconds(),
            200
        );
        let step = engine
            .get_run(run.id())
            .await
            .unwrap()
            .step("b")
            .await
            .unwrap();
        let started = step.attempts()[0].started_at().unwrap();
        assert_eq!((started - run.scheduled_time().to_utc()).num_seconds(), 100);
    }
    assert!(store.calls() < 10_000, "{}", store.calls());
    assert_eq!(crate::support::faults(&engine).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_second_drain_does_not_extend_the_first() {
    let engine = World::new().engine().await;
    engine.run(chain("hang")).await.unwrap();
    seconds(1).await;
    let began = Instant::now();
    tokio::join!(engine.drain(Duration::from_secs(5)), async {
        seconds(1).await;
        engine.drain(Duration::from_secs(60)).await;
    });
    assert_eq!(began.elapsed().as_secs(), 5);
}
