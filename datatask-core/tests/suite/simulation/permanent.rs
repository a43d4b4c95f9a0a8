//! Random runs with faults that never pass.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use datatask_core::store::StoreErrorKind;
use datatask_core::{Engine, RunHandle, RunQuery, RunState, Shutdown};
use tokio::time::sleep;

use super::scenario::Scenario;
use super::{alone, play, promises, results, seeds};
use crate::support::{FaultyStore, World, seconds};

async fn start(world: &World, scenario: &Scenario) -> (Engine, FaultyStore, RunHandle) {
    let (engine, store) = world.host();
    let engine = engine.pool("pool", 1).start().await.unwrap();
    let run = engine.run(scenario.pipeline().unwrap()).await.unwrap();
    (engine, store, run)
}

async fn all_closed(engine: &Engine) {
    while !engine
        .runs(&RunQuery::new().open())
        .await
        .unwrap()
        .is_empty()
    {
        seconds(1).await;
    }
}

#[test]
fn a_write_refused_at_any_point_fails_its_run_cleanly_and_no_other() {
    let mut failed = 0;
    for seed in seeds(5) {
        let scenario = Scenario::steady(seed, 6);
        let (calm, commits) = play(&scenario, None);
        for first_refused in 1..commits as u64 {
            // One refusal leaves room for clean-up steps, and a second does not.
            let refusals = 1 + first_refused as usize % 2;
            let status = alone(&scenario, format!("a refusal at {first_refused}"), async {
                let (world, bystanders) = (World::on(scenario.backend()), scenario.backend());
                let (engine, store) = world.host();
                let engine = engine
                    .pool("pool", 1)
                    .executor("other", bystanders.executor(store.life.clone()));
                let engine = engine.start().await.unwrap();
                let run = engine.run(scenario.pipeline().unwrap()).await.unwrap();
                let (id, alone_count) = (run.id().clone(), Arc::new(AtomicUsize::new(0)));
                // Each write is tried in its batch, and then by itself.
                store.refuse(StoreErrorKind::Refused, move |write| {
                    write.lease.run == id
                        && write.sequence >= first_refused
                        && alone_count.fetch_add(1, Ordering::Relaxed) < 2 * refusals
                });
                let bystander = datatask_core::Manifest::builder("s0").executor("other");
                let bystander = bystander
                    .timeout(Duration::from_secs(4))
                    .start_timeout(Duration::from_secs(4));
                let bystander = engine.run(bystander.build().unwrap()).await.unwrap();
                assert_eq!(bystander.wait().await.unwrap().message(), None);
                all_closed(&engine).await;
                let status = run.status().await.unwrap();
                promises::check_safety(&scenario, &world, &status);
                assert!(world.backend.is_clean());
                status
            });
            match status.message() {
                Some(message) => {
                    assert!(message.ends_with("no, never"), "{message}");
                    assert_eq!(status.state(), RunState::Failed);
                    failed += 1;
                }
                None => assert_eq!(results(&status), results(&calm)),
            }
        }
    }
    assert!(failed > 20, "only {failed} runs met a refusal");
}

#[test]
fn a_run_whose_journal_is_damaged_at_any_point_is_abandoned_and_launches_nothing() {
    for seed in seeds(30) {
        let scenario = Scenario::steady(seed, 6);
        alone(&scenario, "a damaged journal".to_owned(), async {
            let world = World::on(scenario.backend());
            let (first, _, run) = start(&world, &scenario).await;
            sleep(Duration::from_millis(seed % 30)).await;
            first.shutdown(Shutdown::Detach).await;
            world.damage(run.id()).await;
            let happened = world.backend.state().history.len();
            let second = world
                .host()
                .0
                .pool("pool", 1)
                .abandon_after(Duration::from_secs(90));
            all_closed(&second.start().await.unwrap()).await;
            assert_eq!(run.summary().await.unwrap().state(), RunState::Failed);
            assert_eq!(world.backend.state().history.len(), happened);
        });
    }
}

#[test]
fn a_live_engine_that_is_cut_off_at_any_point_changes_no_result() {
    for seed in seeds(40) {
        let scenario = Scenario::steady(seed, 6);
        let status = alone(&scenario, "an engine cut off".to_owned(), async {
            let world = World::on(scenario.backend());
            let (_first, store, run) = start(&world, &scenario).await;
            let second = world.host().0.pool("pool", 1).recover(true);
            let second = second.start().await.unwrap();
            sleep(Duration::from_millis(seed * 137 % 4000)).await;
            store.set_away(true);
            all_closed(&second).await;
            store.set_away(false);
            let status = run.wait().await.unwrap();
            seconds(30).await;
            promises::check_safety(&scenario, &world, &status);
            assert!(world.backend.is_clean());
            status
        });
        assert_eq!(results(&status), scenario.expected(), "{scenario:?}");
    }
}
