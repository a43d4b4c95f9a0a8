//! `kill -9` of the host at random moments. DATATASK_TEST_KILLS and DATATASK_TEST_SEED set how.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use super::witness::Witness;
use super::*;
use crate::support::*;

const STEPS: [&str; 4] = ["first", "left", "right", "last"];
const LINES: usize = 20;

fn write_pipeline(bed: &Bed, witness: &Witness) {
    let witness = witness.address();
    // The last pause is for containerd, which may drop what is written just before an exit.
    let work = format!(
        r#"echo "$DATATASK_RUN_ID $DATATASK_STEP" | nc {witness}
        for line in $(seq {LINES}); do echo $line; usleep 40000; done; usleep 300000"#
    );
    let more = json!({"image-source": BUSYBOX, "labels": {"test": bed.name}});
    bed.project.task("a/work", with(script(&work), more));
    let needs: [&[&str]; 4] = [&[], &["first"], &["first"], &["left", "right"]];
    let step =
        |(name, after)| json!({"name": name, "namespacetask": "a/work", "dependance": after});
    bed.project
        .pipeline("a/flow", STEPS.iter().zip(needs).map(step).collect());
}

fn survives_kills(executor: &'static str) {
    let (wanted, seed) = (
        setting("DATATASK_TEST_KILLS", 4),
        setting("DATATASK_TEST_SEED", 1),
    );
    let bed = Bed::new(executor);
    let (project, mut witness) = (&bed.project, Witness::start());
    write_pipeline(&bed, &witness);

    let (mut random, mut kills, mut is_open) = (fastrand::Rng::with_seed(seed), 0, false);
    while kills < wanted {
        let mut host = project.start(if is_open {
            "resume --lease 300ms"
        } else {
            "run a/flow --lease 300ms"
        });
        // Counted from when it holds a run, so that a slow machine does not waste its kills.
        eventually("the host got to work", || {
            host.has_ended() || !host.so_far().out.is_empty()
        });
        sleep(Duration::from_millis(random.u64(0..2000)));
        is_open = !host.has_ended();
        match is_open {
            true => host.kill(),
            false => drop(host.exits(0)),
        }
        kills += u64::from(is_open);
    }
    project.ok("resume --lease 300ms");

    let (runs, mut expected) = (
        column(&project.json("runs --limit 10000"), "id"),
        Vec::new(),
    );
    for run in &runs {
        let status = project.json(&format!("status {run}"));
        assert_eq!(status["state"], "succeeded", "{status:#}");
        for step in STEPS {
            let log = project.ok(&format!("logs {run} {step}")).out;
            assert_eq!(
                log,
                (1..=LINES)
                    .map(|line| format!("{line}\n"))
                    .collect::<String>(),
                "{run} {step}"
            );
            expected.push(format!("{run} {step}"));
        }
    }
    let mut effects = witness.lines();
    effects.sort();
    expected.sort();
    assert_eq!(effects, expected);
    assert_eq!(bed.leftovers(), "");
    println!(
        "{executor}: {kills} kills over {} runs, with seed {seed}",
        runs.len()
    );
}

#[test]
#[ignore = "needs the testbed"]
fn on_docker_each_step_runs_once_with_its_whole_log_however_the_host_is_killed() {
    survives_kills("docker");
}

#[test]
#[ignore = "needs the testbed"]
fn on_kubernetes_each_step_runs_once_with_its_whole_log_however_the_host_is_killed() {
    survives_kills("kubernetes");
}
