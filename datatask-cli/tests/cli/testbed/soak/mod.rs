//! The example platform's shapes on two replicas and PostgreSQL, under random faults. Every promise
//! is then checked. DATATASK_TEST_KILLS and DATATASK_TEST_SEED set how long, and which faults.

mod database;
mod evidence;
mod faults;
mod promises;
mod team;

use std::thread::sleep;
use std::time::{Duration, Instant};

use chrono::{Timelike, Utc};
use serde_json::json;

use self::database::Database;
use self::evidence::Evidence;
use self::faults::{Fault, Replicas};
use self::team::Team;
use super::witness::Witness;
use super::*;
use crate::alerts::receiver::{Answer, Receiver};
use crate::support::eventually;

const WORKSPACE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/cli/testbed/soak/workspace"
);
const PASSWORD: &str = "hunter2-of-the-soak";

/// How long what is under way may take once the faults have stopped, and then its aftermath.
const TIME_TO_END: Duration = Duration::from_secs(600);
const TIME_TO_SETTLE: Duration = Duration::from_secs(120);

fn write_workspace(bed: &Bed, witness: &Witness, receiver: &Receiver) {
    for file in std::fs::read_dir(WORKSPACE).unwrap().map(Result::unwrap) {
        let text = std::fs::read_to_string(file.path()).unwrap();
        let text = text.replace("NAME-OF-THE-BED", &bed.name);
        bed.project.write(file.file_name().to_str().unwrap(), text);
    }
    let is_docker = bed.executor == "docker";
    if is_docker {
        bed.project.write(".secrets/warehouse/password", PASSWORD);
    } else {
        bed.kubectl(&format!(
            "create secret generic warehouse --from-literal=password={PASSWORD}"
        ));
    }
    let config = json!({
        "pools": {"warehouse": 1},
        "vars": {"witness": witness.address(), "masked": is_docker.to_string()},
        "notify": [{"url": format!("{}/alerts", receiver.url), "targets": ["build"]}],
        "openlineage": {"url": format!("{}/lineage", receiver.url), "namespace": "soak"},
    });
    bed.project.write("datatask.yaml", config.to_string());
}

fn soak(executor: &'static str) {
    let wanted = setting("DATATASK_TEST_KILLS", Fault::KILLS_A_DECK as u64) as usize;
    let seed = setting("DATATASK_TEST_SEED", 1);
    let (database, mut witness) = (Database::start(), Witness::start());
    let receiver = Receiver::start(|_| Answer::Take);
    let bed = Bed::new(executor);
    write_workspace(&bed, &witness, &receiver);

    // So that the three schedules begin with the same tick.
    eventually("a minute was young", || Utc::now().second() < 40);
    let (began, mut random) = (Utc::now(), fastrand::Rng::with_seed(seed));
    let mut replicas = Replicas::start(&bed, &database, random.fork());
    let mut team = Team::start(replicas.any());
    while replicas.count(Fault::Kill) < wanted {
        for fault in Fault::deck(&mut random) {
            team.work(replicas.any());
            sleep(Duration::from_millis(random.u64(0..3000)));
            replicas.suffer(fault);
        }
    }
    let ticks = began..team.stop(replicas.any());
    let stopped = Instant::now();
    while team.finish(replicas.any()) && stopped.elapsed() < TIME_TO_END {
        sleep(Duration::from_secs(1));
    }

    // A trigger, a clean-up or a delivery may still be on its way. Nothing else mends with time.
    let ended = Instant::now();
    let evidence = loop {
        team.finish(replicas.any());
        let evidence = Evidence::gather(&mut replicas, &team, &mut witness, &receiver, &ticks);
        let broken = promises::broken(&evidence);
        if broken.is_empty() {
            break evidence;
        }
        if ended.elapsed() > TIME_TO_SETTLE {
            let file = evidence.save(executor);
            panic!("{}\nThe evidence is in {file}", broken.join("\n"));
        }
        sleep(Duration::from_secs(2));
    };
    promises::assert_that_each_check_can_fail(&evidence);
    let minutes = (Utc::now() - began).num_minutes();
    println!("{executor}, seed {seed}, {minutes} min: {replicas}; {evidence}");
}

#[test]
#[ignore = "needs the testbed and PostgreSQL's programs, and stops Docker"]
fn on_docker_every_promise_holds() {
    soak("docker");
}

#[test]
#[ignore = "needs the testbed and PostgreSQL's programs, and cuts the cluster off"]
fn on_kubernetes_every_promise_holds() {
    soak("kubernetes");
}
