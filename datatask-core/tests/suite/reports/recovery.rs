//! Reports through a takeover, and as release 0.1.0 finds them.

use datatask_core::{LogQuery, RunId, Store};
use serde_json::Value;

use super::{ended, job, printing, states};
use crate::support::{Fault, World, log_text, seconds};

/// Each record of a run's journal, with its kind.
async fn records(world: &World, run: &RunId) -> Vec<(String, Value)> {
    let journal = world.store.journal(run, 0, 10_000).await.unwrap();
    let read = |entry: &Vec<u8>| serde_json::from_slice::<Vec<serde_json::Map<_, _>>>(entry);
    let records = journal.iter().flat_map(|entry| read(entry).unwrap());
    records.flatten().collect()
}

const LINES: [&str; 8] = [
    r#"@{"part": "a", "state": "running"}"#,
    r#"@{"part": "a", "state": "succeeded"}"#,
    "one",
    r#"@{"part": "b", "state": "running"}"#,
    "two",
    "@three",
    r#"@{"part": "b", "state": "failed"}"#,
    r#"@{"part": "c", "state": "blocked"}"#,
];

async fn assert_each_line_counts_once(world: &World, id: &RunId) {
    let engine = world.host().0.recover(true).start().await.unwrap();
    let run = engine.find_run(id).await.unwrap();
    let status = run.wait().await.unwrap();
    assert!(status.is_success());
    assert_eq!(status.warnings().len(), 1);
    let parts = run.parts("job").await.unwrap();
    assert_eq!(states(&parts), "a=succeeded b=failed c=blocked");
    let log = log_text(&run, LogQuery::new()).await;
    assert!(matches!(&log[..], [a, b, c] if a == "one" && b == "two" && c.ends_with("three")));
    let records = records(world, id).await;
    let stored = records
        .iter()
        .filter_map(|(_, it)| it["reported"]["parts"].as_array());
    assert_eq!(stored.map(Vec::len).sum::<usize>(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_takeover_after_any_line_loses_and_repeats_no_report() {
    for line in 0..=LINES.len() as u64 {
        let world = printing("90s", LINES);
        let (first, store) = world.host();
        let run = first.start().await.unwrap().run(job()).await.unwrap();
        seconds(line * 10 + 5).await;
        store.life.freeze();
        assert_each_line_counts_once(&world, run.id()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_commit_loses_and_repeats_no_report() {
    for fault in [Fault::CrashBefore, Fault::CrashAfter] {
        for commit in 2..10 {
            let world = printing("90s", LINES);
            let (first, store) = world.host();
            store.fail_at(commit, fault);
            let run = first.start().await.unwrap().run(job()).await.unwrap();
            store.life.frozen().await;
            assert_each_line_counts_once(&world, run.id()).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn reports_need_nothing_that_release_0_1_0_lacks() {
    let world = printing("ok", LINES);
    let (engine, store) = world.host();
    store.predate_values();
    let run = ended(engine.start().await.unwrap(), job()).await;
    assert_eq!(run.parts("job").await.unwrap().len(), 3);

    let header = world
        .store
        .run(run.id())
        .await
        .unwrap()
        .unwrap()
        .record
        .header;
    assert_eq!(
        serde_json::from_slice::<Value>(&header).unwrap()["format"],
        1
    );
    let released = include_str!("../../../src/golden/records-1.jsonl");
    let handle = world.backend.starts()[0].0.workload_name();
    for (kind, record) in records(&world, run.id()).await {
        assert!(released.contains(&format!("{{\"{kind}\":")), "{kind}");
        assert!(kind != "checkpointed" || record["handle"] == handle);
    }
}
