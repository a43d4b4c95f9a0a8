//! Random nested pipelines with waits, approvals and cancels, with a crash at every commit.

use std::collections::HashSet;
use std::time::Duration;

use datatask_core::{Decision, Engine, RunId, RunQuery, RunState, RunStatus, StepState};
use fastrand::Rng;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{alone, seeds};
use crate::support::{Fault, World, catalog, seconds};

#[derive(Debug)]
struct Family {
    pipelines: Value,
    /// When to cancel, and whether by force.
    cancel: Option<(Duration, bool)>,
    /// How long the person takes over each look at the open runs.
    pause: Duration,
}

impl Family {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut pipelines = json!({});
        for level in 0..3 {
            let steps = Vec::from_iter((0..3).map(|index| step(level, index, &mut random)));
            pipelines[format!("level-{level}")] = json!({"tasks": steps});
        }
        Self {
            pipelines,
            cancel: (seed % 2 == 1)
                .then(|| (Duration::from_millis(random.u64(..4000)), seed % 4 == 3)),
            pause: Duration::from_millis(random.u64(700..2500)),
        }
    }
}

fn step(level: usize, index: usize, random: &mut Rng) -> Value {
    let mut step = match random.u8(..5) {
        _ if level < 2 && index == level => json!({"pipeline": format!("level-{}", level + 1)}),
        0 => json!({"wait": {"for": format!("{}ms", random.u32(1..2000))}}),
        1 | 2 => json!({"approval": {}, "timeout": "2s", "allow-failure": true}),
        3 => json!({"do": "300ms later|ok", "poll": {"every": "1s"}}),
        _ => json!({"do": if random.bool() { "500ms" } else { "fail" }}),
    };
    step["name"] = json!(format!("s{index}"));
    if index > 0 && random.bool() {
        step["after"] = json!([format!("s{}", index - 1)]);
        step["run-if"] = json!(if random.bool() { "always" } else { "success" });
    }
    step
}

/// Approves whatever waits, until no run is open. Returns the approvals that were accepted.
async fn approve_all(engine: &Engine, pause: Duration) -> HashSet<(RunId, String)> {
    let mut accepted = HashSet::new();
    loop {
        sleep(pause).await;
        let open = engine.runs(&RunQuery::new().open()).await.unwrap();
        if open.is_empty() {
            return accepted;
        }
        for run in open {
            let run = engine.get_run(run.id()).await.unwrap();
            for step in run
                .status()
                .await
                .unwrap()
                .steps()
                .iter()
                .filter(|it| it.decidable())
            {
                if run
                    .decide(step.name(), Decision::approve("ada"))
                    .await
                    .is_ok()
                {
                    assert!(accepted.insert((run.id().clone(), step.name().to_owned())));
                }
            }
        }
    }
}

/// Returns how many commits the first engine made.
async fn story(family: &Family, fault: Option<(usize, Fault)>) -> usize {
    let world = World::new();
    let (first, store) = world.host();
    if let Some((commit, fault)) = fault {
        store.fail_at(commit, fault);
    }
    let first = first
        .catalog(catalog(family.pipelines.clone()))
        .max_parallel(1);
    let first = first.lease(Duration::from_secs(3)).start().await.unwrap();
    let second = world
        .host()
        .0
        .max_parallel(1)
        .recover(true)
        .start()
        .await
        .unwrap();
    let root = second
        .get_run(first.run("level-0").await.unwrap().id())
        .await
        .unwrap();
    let cancel = async {
        if let Some((after, force)) = family.cancel {
            sleep(after).await;
            if force {
                root.force_cancel().await
            } else {
                root.cancel().await
            }
            .unwrap();
        }
    };
    let (accepted, ()) = tokio::join!(approve_all(&second, family.pause), cancel);
    seconds(1).await;

    let mut all = Vec::new();
    for run in second.runs(&RunQuery::new()).await.unwrap() {
        all.push(
            second
                .get_run(run.id())
                .await
                .unwrap()
                .status()
                .await
                .unwrap(),
        );
    }
    check(&all, &accepted);
    assert!(world.backend.is_clean());
    let starts = world.backend.starts();
    assert_eq!(
        HashSet::<_>::from_iter(starts.iter().map(|(id, _)| id)).len(),
        starts.len()
    );
    store.commits()
}

fn check(all: &[RunStatus], accepted: &HashSet<(RunId, String)>) {
    let mut children = 0;
    for (run, step) in all
        .iter()
        .flat_map(|run| run.steps().iter().map(move |step| (run, step)))
    {
        let was_accepted = accepted.contains(&(run.id().clone(), step.name().to_owned()));
        let was_decided = step.outputs().get("by").is_some();
        assert!(
            was_accepted == was_decided || (was_accepted && step.state() == StepState::Cancelled),
            "{step:?}"
        );
        let Some(id) = step.child() else {
            continue;
        };
        children += 1;
        let child = all.iter().find(|it| it.id() == id).unwrap();
        assert_eq!(
            child.summary().scheduled_time(),
            run.summary().scheduled_time()
        );
        assert!(child.summary().finished_at() <= step.attempts()[0].finished_at());
        assert_eq!(step.state() == StepState::Succeeded, child.is_success());
        assert!(child.state() != RunState::Cancelled || run.state() == RunState::Cancelled);
    }
    assert_eq!(children, all.len() - 1, "a child was started twice");
}

#[test]
fn a_fault_at_any_commit_starts_no_child_twice_and_loses_no_decision() {
    let others = [Fault::CrashBefore, Fault::LostReply, Fault::LateReply];
    for seed in seeds(8) {
        let family = Family::new(seed);
        let play = |fault| alone(&family, format!("{fault:?}"), story(&family, fault));
        for commit in 1..=play(None) {
            play(Some((commit, Fault::CrashAfter)));
            play(Some((commit, others[commit % others.len()])));
        }
    }
}
