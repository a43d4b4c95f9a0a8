//! Deleting old runs.

use super::case::*;
use super::{Checked, checks};
use crate::store::RunQuery;

checks![
    only_closed_runs_that_finished_before_the_time_are_pruned,
    a_pruned_run_leaves_nothing_behind,
    pruning_deletes_and_counts_any_number_of_runs,
    a_child_stays_for_as_long_as_its_parent,
];

async fn only_closed_runs_that_finished_before_the_time_are_pruned(store: &Case) -> Checked {
    store.create(&["running", "open", "old", "edge"]).await?;
    store.apply(end("open", 1, 0, true)).await?;
    store.apply(end("old", 1, 9, false)).await?;
    store.apply(end("edge", 1, 10, false)).await?;
    assert_eq!(store.prune(time(10)).await?, 1);
    assert_eq!(store.prune(time(10)).await?, 0);
    let left = store.list(RunQuery::new()).await?;
    assert_eq!(left, ["edge", "open", "running"]);
    Ok(())
}

async fn a_pruned_run_leaves_nothing_behind(store: &Case) -> Checked {
    for (run, finished) in [("kept", 5), ("a", 0)] {
        let mut new = keyed(run, run);
        new.record.labels.insert("team".into(), "data".into());
        store.create_run(&new, LONG).await?;
        let mut close = end(run, 1, finished, false);
        close.logs = vec![chunk(&attempt(run), 0..1)];
        store.apply(close).await?;
    }
    let position = store.get("a").await?.position;
    assert_eq!(store.prune(time(1)).await?, 1);
    assert_eq!(store.run(&id("a")).await?, None);
    assert_eq!(store.plan(&id("a")).await?, None);
    assert!(store.entries("a").await?.is_empty());
    assert_eq!(store.whole_log(&attempt("a")).await?, []);
    assert!(!store.accepts(append("a", 2, "late")).await?);
    assert_eq!(store.entries("kept").await?.len(), 2);
    assert_eq!(store.whole_log(&attempt("kept")).await?.len(), 1);

    assert_eq!(store.create_run(&keyed("b", "a"), LONG).await?, id("b"));
    assert!(store.get("b").await?.position > position);
    store.create(&["a"]).await?;
    assert_eq!(store.entries("a").await?, ["a"]);
    assert_eq!(store.last_log_chunk(&attempt("a")).await?, None);
    let labelled = RunQuery::new().label("team", "data");
    assert_eq!(store.list(labelled).await?, ["kept"]);
    Ok(())
}

async fn pruning_deletes_and_counts_any_number_of_runs(store: &Case) -> Checked {
    let mut ends = Vec::new();
    for number in 0..130 {
        let run = format!("run{number}");
        store.create(&[&run]).await?;
        ends.push(end(&run, 1, 0, false));
    }
    store.commit(&ends, LONG).await?;
    assert_eq!(store.prune(time(1)).await?, 130);
    assert_eq!(store.runs(&RunQuery::new()).await?, []);
    assert_eq!(store.feed(0, 10).await?.entries, []);
    Ok(())
}

async fn a_child_stays_for_as_long_as_its_parent(store: &Case) -> Checked {
    store.create(&["parent"]).await?;
    for (run, parent) in [
        ("child", "parent"),
        ("twin", "parent"),
        ("grandchild", "child"),
        ("orphan", "gone"),
    ] {
        let mut new = new_run(run);
        new.parent = Some(id(parent));
        assert_eq!(store.create_run(&new, LONG).await?, id(run));
        store.apply(end(run, 1, 0, false)).await?;
    }
    store.apply(end("parent", 1, 10, false)).await?;
    let early = store.prune(time(5)).await?;
    // A store that keeps no values is given no children, and need not know of them.
    assert!(
        early == 1 || !store.keeps_values(),
        "{early} runs were pruned"
    );
    assert_eq!(store.prune(time(11)).await?, 5 - early);
    Ok(())
}
