//! Three servers are killed again and again, and their receiver fails, stalls and answers 429.
//! `SEED` gives other moments.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use super::configured;
use super::receiver::{Answer, Receiver, Request};
use crate::postgres::with_database;
use crate::serve::Server;
use crate::support::*;

const KILLS: usize = 12;
const RUNS: usize = 3 * KILLS;

/// Each alert of a message: the message itself, or those that it folds.
fn members(request: &Request) -> Vec<Value> {
    let alert = request.json();
    match alert["alerts"].as_array().unwrap() {
        folded if folded.is_empty() => vec![alert],
        folded => folded.clone(),
    }
}

fn run_of(alert: &Value) -> String {
    alert["run"].as_str().unwrap().to_owned()
}

fn kill_replicas(project: Project) {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let is_mended = Arc::new(AtomicBool::new(false));
    let (mended, mut dice) = (is_mended.clone(), random.fork());
    let mut first = [Answer::Fail, Answer::SlowDown, Answer::Take, Answer::Stall].into_iter();
    let receiver = Receiver::start(move |path| match first.as_slice() {
        _ if path == "/steady" => Answer::Take,
        [_, ..] => first.next().unwrap(),
        [] if mended.load(Ordering::Relaxed) => Answer::Take,
        [] => match dice.u8(0..10) {
            0..2 => Answer::Fail,
            2..4 => Answer::SlowDown,
            4 => Answer::Stall,
            _ => Answer::Take,
        },
    });
    let url = &receiver.url;
    let config = format!("notify: [{{url: '{url}/shaky'}}, {{url: '{url}/steady'}}]");
    let project = configured(project, &config);
    for index in 0..RUNS {
        let task = with(
            script("sleep 0.2; exit 1"),
            json!({"interruption-retries": 0}),
        );
        project.task(&format!("a/job-{index}"), task);
    }
    let start = || Server::start(&project, "--lease 2s");
    let mut replicas = [start(), start(), start()];

    for round in 0..KILLS {
        for (index, replica) in replicas.iter().enumerate() {
            let response = replica.run(&format!("a/job-{}", 3 * round + index));
            assert!(response.starts_with("201"), "{response}");
        }
        sleep(Duration::from_millis(random.u64(200..2500)));
        let victim = random.usize(0..3);
        replicas[victim].process.kill();
        replicas[victim] = start();
    }
    is_mended.store(true, Ordering::Relaxed);

    let runs = BTreeSet::from_iter(column(&project.json("runs --limit 1000"), "id"));
    assert_eq!(runs.len(), RUNS);
    eventually("every alert was delivered", || {
        let alerts = project.json("alerts --limit 1000");
        let alerts = alerts.as_array().unwrap();
        let is_sent = |alert: &Value| column(&alert["deliveries"], "state") == ["delivered"; 2];
        alerts.len() >= RUNS && alerts.iter().all(is_sent)
    });
    assert_eq!(
        column(&project.json("alerts --limit 1000"), "type"),
        ["failed"; RUNS]
    );
    for path in ["/shaky", "/steady"] {
        let (mut ids, mut taken) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeSet::new());
        for request in receiver.requests(path) {
            for alert in members(&request) {
                let id = (
                    request.headers["webhook-id"].clone(),
                    alert["id"].to_string(),
                );
                ids.entry(run_of(&alert)).or_default().insert(id);
                taken.extend((request.answer == Answer::Take).then(|| run_of(&alert)));
            }
        }
        assert_eq!(taken, runs, "{path}");
        assert!(ids.values().all(|ids| ids.len() == 1), "{path}: {ids:#?}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_alert_arrives_under_one_id_through_kills_on_postgresql() {
    with_database(|url| kill_replicas(Project::new().env("DATATASK_STATE", url)));
}
