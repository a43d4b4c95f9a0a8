//! Three engine processes on one PostgreSQL, and all that can go wrong with them.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use datatask_core::definition::{CatchUp, Overlap};
use datatask_core::{
    Engine, EngineBuilder, Manifest, Pipeline, Reason, RunQuery, RunState, Schedule,
    ScheduleRequest, Shutdown, Step, Store, from_fn,
};
use datatask_sql::PostgresStore;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::server::Server;
use crate::support::{Child, until};

const TEST: &str = "replicas::every_tick_has_one_run_and_every_run_ends";
const LEASE: Duration = Duration::from_secs(3);
/// A minute of the schedule passes in half a second.
const SPEED: i32 = 120;

#[derive(Clone, Serialize, Deserialize)]
struct Cluster {
    url: String,
    folder: PathBuf,
    started: DateTime<Utc>,
}

impl Cluster {
    async fn engine(&self, builder: EngineBuilder) -> Engine {
        let store = PostgresStore::connect(&self.url).await.unwrap();
        let started = self.started;
        let clock = move || started + (Utc::now() - started) * SPEED;
        let builder = builder.store(store).clock(clock).lease(LEASE);
        builder.start().await.unwrap()
    }

    /// While this file exists, the replica's steps do not end.
    fn hold(&self, replica: u32) -> PathBuf {
        self.folder.join(format!("hold-{replica}"))
    }

    /// The process and attempt of every launch.
    fn launches(&self) -> Vec<(u32, String)> {
        let text = fs::read_to_string(self.folder.join("launches")).unwrap_or_default();
        let launches = text.lines().filter_map(|line| line.split_once(' '));
        launches
            .map(|(pid, id)| (pid.parse().unwrap(), id.into()))
            .collect()
    }

    /// Waits until one of the replicas is stuck in a step, and gives it and the step's run.
    async fn catch_in_a_step(&self, replicas: &mut Vec<Child>) -> (Child, String) {
        let holds: Vec<_> = replicas.iter().map(|it| self.hold(it.0.id())).collect();
        holds.iter().for_each(|hold| fs::write(hold, "").unwrap());
        let seen = self.launches().len();
        until("a step is launched", async || self.launches().len() > seen).await;
        let (pid, attempt) = self.launches().swap_remove(seen);
        let others = holds.iter().filter(|hold| **hold != self.hold(pid));
        others.for_each(|hold| fs::remove_file(hold).unwrap());
        let caught = replicas.iter().position(|it| it.0.id() == pid).unwrap();
        let run = attempt.split('/').next().unwrap().to_owned();
        (replicas.remove(caught), run)
    }
}

fn note(file: &Path, line: &str) {
    let file = fs::File::options().create(true).append(true).open(file);
    file.unwrap().write_all(line.as_bytes()).unwrap();
}

async fn be_a_replica(cluster: Cluster) {
    let pid = std::process::id();
    let files = (cluster.folder.join("launches"), cluster.hold(pid));
    let executor = from_fn(move |attempt, context| {
        let (launches, hold) = files.clone();
        async move {
            note(&launches, &format!("{pid} {}\n", attempt.id()));
            context.log("working").await;
            sleep(Duration::from_millis(100)).await;
            while hold.exists() {
                sleep(Duration::from_millis(50)).await;
            }
        }
    });
    let builder = Engine::builder(executor).fire_schedules(true);
    let engine = cluster.engine(builder).await;
    note(&cluster.folder.join("ready"), ".");
    Child::released().await;
    engine.shutdown(Shutdown::Detach).await;
}

fn every_minute() -> ScheduleRequest {
    let task = Manifest::builder("task").interruption_retries(5);
    let task = task.retry_delay(Duration::ZERO).build().unwrap();
    let pipeline = Pipeline::builder("pipeline")
        .step(Step::new("first", &task))
        .step(Step::new("second", &task).after(["first"]));
    let schedule = Schedule::new("* * * * *").unwrap();
    let schedule = schedule
        .with_overlap(Overlap::Allow)
        .with_catch_up(CatchUp::All);
    ScheduleRequest::new("minutely", pipeline.build().unwrap(), schedule)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's programs"]
async fn every_tick_has_one_run_and_every_run_ends() {
    if let Some(cluster) = Child::role() {
        return be_a_replica(serde_json::from_str(&cluster).unwrap()).await;
    }
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let cluster = Cluster {
        url: server.url(),
        folder: folder.path().into(),
        started: Utc::now(),
    };
    let role = serde_json::to_string(&cluster).unwrap();
    let mut replicas = Vec::from([(); 3].map(|()| Child::spawn(TEST, &role)));
    let ready = || fs::read(cluster.folder.join("ready")).is_ok_and(|dots| dots.len() == 3);
    until("the replicas are up", async || ready()).await;

    // This engine only puts the schedule, and watches.
    let observer = cluster
        .engine(Engine::builder(from_fn(|_, _| async {})))
        .await;
    let store = PostgresStore::connect(&cluster.url).await.unwrap();
    let schedule = observer.schedules().put(every_minute()).await.unwrap();
    // A replica may have fired a tick before `put` returned.
    let next_tick = schedule.next_tick().unwrap().to_utc();
    let all = RunQuery::new().limit(usize::MAX);
    let ticks_go_on = async || {
        let count = async || store.runs(&all).await.unwrap().len();
        let before = count().await;
        until("more ticks fire", async || count().await >= before + 5).await;
    };
    let is_closed = async |run: &str| {
        let run = store.run(&run.parse().unwrap()).await.unwrap();
        !run.unwrap().progress.open
    };
    ticks_go_on().await;

    let (killed, orphan) = cluster.catch_in_a_step(&mut replicas).await;
    drop(killed);
    until("its run is finished", async || is_closed(&orphan).await).await;

    let (frozen, stolen) = cluster.catch_in_a_step(&mut replicas).await;
    frozen.signal(Signal::STOP);
    until("its run is finished", async || is_closed(&stolen).await).await;
    let journal = async || {
        store
            .journal(&stolen.parse().unwrap(), 0, 1000)
            .await
            .unwrap()
    };
    let before_thaw = journal().await;
    fs::remove_file(cluster.hold(frozen.0.id())).unwrap();
    frozen.signal(Signal::CONT);
    ticks_go_on().await;

    server.run("crash");
    sleep(LEASE + Duration::from_secs(1)).await;
    server.run("up");
    ticks_go_on().await;

    // The thawed replica must be able to carry on alone.
    replicas.remove(0).finish().await;
    ticks_go_on().await;
    observer.schedules().pause("minutely").await.unwrap();
    let open = RunQuery::new().open();
    until("every run ends", async || {
        store.runs(&open).await.unwrap().is_empty()
    })
    .await;
    frozen.finish().await;

    assert_eq!(journal().await, before_thaw);
    let mut runs_by_tick = BTreeMap::new();
    for run in store.runs(&all).await.unwrap() {
        assert_eq!(run.progress.state, RunState::Succeeded, "{run:?}");
        *runs_by_tick.entry(run.record.scheduled_time).or_insert(0) += 1;
    }
    let schedule = observer.schedules().get("minutely").await.unwrap();
    let first_tick = next_tick.min(*runs_by_tick.keys().next().unwrap());
    let ticks = (0..).map(|minutes| first_tick + TimeDelta::minutes(minutes));
    let ticks = ticks.take_while(|tick| *tick <= schedule.last_tick().unwrap());
    assert_eq!(runs_by_tick, ticks.map(|tick| (tick, 1)).collect());

    let mut attempts = HashSet::new();
    for (_, attempt) in cluster.launches() {
        assert!(attempts.insert(attempt.clone()), "{attempt} started twice");
    }
    for run in [orphan, stolen] {
        let status = observer
            .find_run(run)
            .await
            .unwrap()
            .status()
            .await
            .unwrap();
        let mut attempts = status.steps().iter().flat_map(|step| step.attempts());
        assert!(attempts.any(|it| it.reason() == Some(Reason::Interrupted)));
    }
}
