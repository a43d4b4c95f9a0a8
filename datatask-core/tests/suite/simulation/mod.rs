//! Seeded random runs, with crashes, checked against the promises. `DATATASK_SEEDS` multiplies
//! how many there are.

mod chains;
mod families;
mod permanent;
mod promises;
mod scenario;
mod shared;

use std::collections::BTreeMap;
use std::time::Duration;

use datatask_core::{RunQuery, RunStatus, StepState};
use tokio::time::{sleep, timeout};

use self::scenario::Scenario;
use crate::support::{Fault, World, seconds};

fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("DATATASK_SEEDS").map_or(1, |factor| factor.parse().unwrap())
}

/// Plays a scenario on a runtime of its own, and counts the first engine's commits.
fn play(scenario: &Scenario, fault: Option<(usize, Fault)>) -> (RunStatus, usize) {
    alone(scenario, format!("{fault:?}"), simulate(scenario, fault))
}

fn alone<T>(scenario: &impl std::fmt::Debug, fault: String, story: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let story = async { timeout(Duration::from_hours(2), story).await };
    let played = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        runtime.block_on(story).expect("the run hangs")
    }));
    played.unwrap_or_else(|_| panic!("with {fault} in {scenario:?}"))
}

async fn simulate(scenario: &Scenario, fault: Option<(usize, Fault)>) -> (RunStatus, usize) {
    let world = World::on(scenario.backend());
    let (first, store) = world.host();
    store.set_slow(scenario.seed % 2 == 1);
    fault
        .into_iter()
        .for_each(|(commit, fault)| store.fail_at(commit, fault));
    let first = first.pool("pool", 1).start().await.unwrap();
    let second = world
        .host()
        .0
        .pool("pool", 1)
        .recover(true)
        .start()
        .await
        .unwrap();
    let owned = first.run(scenario.pipeline().unwrap()).await.unwrap();
    let run = second.find_run(owned.id()).await.unwrap();
    if let Some((after, force)) = scenario.cancel {
        sleep(after).await;
        if force {
            run.force_cancel().await
        } else {
            run.cancel().await
        }
        .unwrap();
    }
    let status = tokio::select! {
        status = owned.wait() => status.unwrap(),
        () = store.life.frozen() => {
            run.wait().await.unwrap();
            // A crash after the run's end leaves its clean-up for the next owner.
            while !second.runs(&RunQuery::new().open()).await.unwrap().is_empty() {
                seconds(1).await;
            }
            run.wait().await.unwrap()
        }
    };
    promises::check(scenario, &world, &run, &status).await;
    (status, store.commits())
}

fn results(status: &RunStatus) -> BTreeMap<String, (StepState, usize)> {
    status
        .steps()
        .iter()
        .map(|step| {
            (
                step.name().to_owned(),
                (step.state(), step.attempts().len()),
            )
        })
        .collect()
}

#[test]
fn random_graphs_end_as_the_format_says() {
    for seed in seeds(200) {
        let scenario = Scenario::steady(seed, 12);
        assert_eq!(
            results(&play(&scenario, None).0),
            scenario.expected(),
            "{scenario:#?}"
        );
    }
}

#[test]
fn the_promises_hold_through_timeouts_fail_fast_and_cancels() {
    let stopped = seeds(300).filter(|&seed| {
        play(&Scenario::stormy(seed, 12), None)
            .0
            .message()
            .is_some()
    });
    assert!(
        stopped.count() > 100,
        "too few runs were cut short to show anything"
    );
}

#[test]
fn a_crash_at_any_commit_changes_nothing() {
    for seed in seeds(6) {
        let scenario = Scenario::steady(seed, 6);
        let (calm, commits) = play(&scenario, None);
        for commit in 1..=commits {
            for fault in [Fault::CrashBefore, Fault::CrashAfter, Fault::LostReply] {
                let (status, _) = play(&scenario, Some((commit, fault)));
                assert_eq!(
                    results(&status),
                    results(&calm),
                    "{fault:?} at {commit} in {scenario:#?}"
                );
                assert!(
                    status
                        .steps()
                        .iter()
                        .zip(calm.steps())
                        .all(|(step, calm)| step.outputs() == calm.outputs())
                );
            }
        }
    }
}

#[test]
fn a_crash_at_any_commit_of_a_run_that_is_cut_short_keeps_the_promises() {
    for seed in seeds(6) {
        let scenario = Scenario::stormy(seed, 6);
        for commit in 1..=play(&scenario, None).1 {
            for fault in [Fault::CrashBefore, Fault::CrashAfter] {
                assert!(play(&scenario, Some((commit, fault))).0.state().is_final());
            }
        }
    }
}
