//! Three servers share a pool of two, and are killed again and again. `SEED` gives other moments.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::postgres::with_database;
use crate::serve::Server;
use crate::support::*;

const KILLS: usize = 8;

/// Each workload locks one of two files, which the kernel unlocks only when the workload is gone.
const TAKE_A_LOCK: &str = r#"
exec 8>>"$GATES/lock-1" 9>>"$GATES/lock-2"
flock -n 8 || flock -n 9 || echo >>"$GATES/third-workloads"
"#;

/// A workload whose engine is killed lives on, with its lock, until another engine kills it.
/// The one that takes the `bait` names its engine as the next to be killed.
const WORK: &str = r#"
if [ ! -e "$GATES/killed-$REPLICA" ] && rm "$GATES/bait" 2>/dev/null; then touch "$GATES/killed-$REPLICA"; fi
sleep 0.2
while [ -e "$GATES/killed-$REPLICA" ]; do sleep 0.05; done
"#;

struct Replica {
    server: Server,
    /// The file that tells its workloads that it is killed.
    mark: String,
}

impl Replica {
    fn start(project: &Project, number: u32) -> Self {
        let variable = format!("REPLICA={number}");
        Self {
            server: Server::start_under(&["env", &variable], project, "--lease 2s"),
            mark: format!("killed-{number}"),
        }
    }

    fn run(&self, target: &str) {
        let response = self.server.run(target);
        assert!(response.starts_with("201"), "{response}");
    }
}

fn lines(project: &Project, file: &str) -> usize {
    let text = fs::read_to_string(project.path(file)).unwrap_or_default();
    text.lines().count()
}

fn write_tasks(project: &Project) {
    let keys = json!({"pool": "db", "interruption-retries": 50, "retry-delay": 0});
    let task = |text: &str| with(script(&format!("{TAKE_A_LOCK}{text}")), keys.clone());
    project.task("a/work", task(WORK));
    let meet = format!(r#"echo >>"$GATES/met"; {}"#, wait_at("part"));
    project.task("a/meet", task(&meet));
}

fn all_succeed(project: &Project, count: usize) {
    let states = || column(&project.json("runs --limit 1000"), "state");
    eventually("every run ended", || {
        states().iter().all(|it| it != "running" && it != "queued")
    });
    assert_eq!(states(), vec!["succeeded"; count]);
}

fn kill_replicas(project: &Project) {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    write_tasks(project);
    project.ok("pool set db 2");
    let mut names = 0..;
    let mut start = || Replica::start(project, names.next().unwrap());
    let mut replicas = [start(), start(), start()];

    for round in 0..KILLS {
        // A blind kill seldom hits a workload, so every other one is aimed.
        let is_aimed = round % 2 == 0;
        if is_aimed {
            project.write("bait", "");
        }
        for replica in &replicas {
            replica.run("a/work");
        }
        let is_marked = |replica: &Replica| project.path(&replica.mark).exists();
        if is_aimed {
            eventually("a workload took the bait", || {
                replicas.iter().any(is_marked)
            });
        }
        sleep(Duration::from_millis(random.u64(0..1000)));
        let blind = random.usize(0..3);
        let victim = replicas.iter().position(is_marked).unwrap_or(blind);
        project.write(&replicas[victim].mark, "");
        replicas[victim].server.process.kill();
        replicas[victim] = start();
    }
    all_succeed(project, 3 * KILLS);

    replicas[0].run("a/meet");
    replicas[1].run("a/meet");
    eventually("both slots were used at once", || {
        lines(project, "met") >= 2
    });
    assert_eq!(project.json("pool list")[0]["used"], 2);
    project.open_gate("part");
    all_succeed(project, 3 * KILLS + 2);
    assert_eq!(lines(project, "third-workloads"), 0);
}

#[test]
fn a_pool_holds_through_kills_on_sqlite() {
    kill_replicas(&Project::new());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_pool_holds_through_kills_on_postgresql() {
    with_database(|url| kill_replicas(&Project::new().env("DATATASK_STATE", url)));
}
