use std::time::Duration;

use chrono::Utc;

use super::*;
use crate::RunState;
use crate::store::conformance::Suite;
use crate::store::{RunProgress, RunRecord};

const TTL: Duration = Duration::from_secs(60);

async fn create(store: &MemoryStore, plan_bytes: usize) -> RunId {
    let record = RunRecord::new(RunId::random(), "job", Utc::now());
    let mut run = NewRun::new(record, RunProgress::new(RunState::Running));
    run.key = Some(run.record.id.to_string());
    run.plan = vec![0; plan_bytes];
    store.create_run(&run, TTL).await.unwrap()
}

async fn close(store: &MemoryStore, runs: &[RunId]) {
    let write = |run: &RunId| {
        let mut write = RunWrite::new(Lease::new(run.clone(), 1), 1);
        write.entry = Some(Vec::new());
        write.progress = Some(RunProgress::new(RunState::Succeeded));
        write.progress.as_mut().unwrap().open = false;
        write
    };
    let writes: Vec<_> = runs.iter().map(write).collect();
    assert!(!store.commit(&writes, TTL).await.unwrap().contains(&false));
}

async fn stored(store: &MemoryStore) -> Vec<RunId> {
    let runs = store.runs(&RunQuery::new()).await.unwrap();
    runs.into_iter().rev().map(|run| run.record.id).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn it_conforms() {
    let suite = Suite::new(|| async { MemoryStore::new() });
    suite.require_values().run_all().await;
}

#[tokio::test]
#[should_panic(expected = "racing_prunes_count_each_run_once: assertion")]
async fn the_suite_fails_a_store_that_loses_runs() {
    let suite = Suite::new(|| async { MemoryStore::new().max_closed_runs(0) });
    suite.run("racing_prunes_count_each_run_once").await;
}

#[tokio::test(start_paused = true)]
async fn leases_follow_a_paused_clock() {
    let store = MemoryStore::new();
    let run = create(&store, 0).await;
    tokio::time::advance(TTL - Duration::from_millis(1)).await;
    assert_eq!(store.claim(&run, TTL).await.unwrap(), None);
    tokio::time::advance(Duration::from_millis(1)).await;
    assert!(store.claim(&run, TTL).await.unwrap().is_some());
}

#[tokio::test]
async fn the_oldest_closed_runs_are_forgotten_and_open_ones_are_not() {
    let store = MemoryStore::new().max_closed_runs(2);
    let mut runs = vec![create(&store, 0).await];
    for last in 1..=1000 {
        runs.push(create(&store, 0).await);
        close(&store, &runs[last..]).await;
    }
    runs.drain(1..999);
    assert_eq!(stored(&store).await, runs);
    let feed = store.feed(0, usize::MAX).await.unwrap();
    assert_eq!((feed.entries.len(), feed.pruned_through), (5, 1997));
    assert!(store.lock().runs.bookkeeping() < 30);
}

#[tokio::test]
async fn large_runs_are_forgotten_sooner_but_not_by_the_commit_that_closes_them() {
    let store = MemoryStore::new().max_closed_bytes(150_000);
    let mut runs = Vec::new();
    for _ in 0..3 {
        runs.push(create(&store, 100_000).await);
    }
    close(&store, &runs[..2]).await;
    assert_eq!(stored(&store).await, runs);
    close(&store, &runs[2..]).await;
    assert_eq!(stored(&store).await, runs[2..]);
}

#[tokio::test]
async fn the_oldest_log_chunks_go_but_an_open_run_keeps_its_last() {
    let store = MemoryStore::new().max_log_bytes(35_000);
    let attempt = |run| AttemptId::new(run, "step", 1);
    let quiet = attempt(create(&store, 0).await);
    let loud = attempt(create(&store, 0).await);
    let log = async |attempt: &AttemptId, line: u64| {
        let mut write = RunWrite::new(Lease::new(attempt.run().clone(), 1), 1);
        let data = vec![0; 10_000];
        write.logs = vec![LogChunk::new(
            attempt.clone(),
            line..line + 1,
            line * 10_000,
            data,
        )];
        store.commit(&[write], TTL).await.unwrap();
    };
    let lines = async |attempt| {
        let chunks = store.logs(attempt, 0, usize::MAX).await.unwrap();
        Vec::from_iter(chunks.iter().map(|chunk| chunk.lines.start))
    };
    log(&quiet, 0).await;
    for line in 0..10 {
        log(&loud, line).await;
    }
    assert_eq!(
        (lines(&quiet).await, lines(&loud).await),
        (vec![0], vec![8, 9])
    );

    close(&store, &[quiet.run().clone()]).await;
    log(&loud, 10).await;
    assert_eq!(
        (lines(&quiet).await, lines(&loud).await),
        (vec![], vec![8, 9, 10])
    );
}
