//! Three servers fire one trigger, and are killed again and again. `SEED` gives other moments.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::postgres::with_database;
use crate::serve::Server;
use crate::support::*;

fn kill_replicas(project: &Project, producers: usize) {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let task = json!({"name": "t", "cmd": ["true"], "interruption-retries": 50, "retry-delay": 0});
    project.task("a/load", task.clone());
    let keys = json!({"triggers": [{"run": "a/load"}], "overlap": "allow"});
    project.task("a/build", with(task, keys));
    let start = || Server::start(project, "--lease 2s");
    let mut replicas = [start(), start(), start()];

    for started in 1..=producers {
        let response = replicas[random.usize(0..3)].run("a/load");
        assert!(response.starts_with("201"), "{response}");
        if started % 40 == 0 {
            sleep(Duration::from_millis(random.u64(0..60)));
            let victim = random.usize(0..3);
            replicas[victim].process.kill();
            replicas[victim] = start();
        }
    }

    let succeeded = |target: &str| -> Vec<Value> {
        let runs = project.json(&format!("runs {target} --status succeeded --limit 5000"));
        serde_json::from_value(runs).unwrap()
    };
    let mut done = 0;
    while done < producers {
        eventually("another consumer ended", || {
            succeeded("a/build").len() > done
        });
        done = succeeded("a/build").len();
    }
    // Longer than a lease, for a run that should not exist to show.
    sleep(Duration::from_secs(3));
    let times = |target, id: &str| {
        let pair = |run: &Value| {
            (
                run.pointer(id).unwrap().to_string(),
                run["scheduled-time"].clone(),
            )
        };
        BTreeMap::from_iter(succeeded(target).iter().map(pair))
    };
    assert_eq!(
        times("a/build", "/triggered-by/run"),
        times("a/load", "/id")
    );
    assert_eq!(
        column(&project.json("runs --limit 5000"), "id").len(),
        2 * producers
    );
}

#[test]
fn each_event_gives_one_run_through_kills_on_sqlite() {
    kill_replicas(&Project::new(), 120);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_thousand_events_give_a_thousand_runs_through_kills_on_postgresql() {
    with_database(|url| kill_replicas(&Project::new().env("DATATASK_STATE", url), 1000));
}
