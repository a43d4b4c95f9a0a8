//! Commits, and what fences them.

use super::case::*;
use super::{Checked, checks};
use crate::RunState;
use crate::store::{LogCut, RunProgress, RunWrite};

checks![
    a_commit_appends_and_sets_progress,
    a_journal_is_read_in_pages,
    a_refused_write_changes_nothing,
    a_refused_write_does_not_affect_the_others,
    a_repeated_write_is_accepted_and_changes_nothing,
    the_closing_write_can_be_repeated,
    a_large_batch_reaches_the_right_runs,
];

/// The write, with a change of every other kind.
fn with_everything(mut write: RunWrite) -> RunWrite {
    let attempt = attempt(write.lease.run.as_str());
    if write.entry.is_some() {
        write.progress = Some(RunProgress::new(RunState::Failed));
    }
    write.logs = vec![chunk(&attempt, 1..2)];
    write.cuts = vec![LogCut::new(attempt, 0..10)];
    write
}

async fn a_commit_appends_and_sets_progress(store: &Case) -> Checked {
    store.create(&["a"]).await?;
    let mut progress = RunProgress::new(RunState::Running);
    progress.started_at = Some(time(5));
    let mut start = append("a", 1, "start");
    start.progress = Some(progress.clone());
    store.apply(start).await?;
    store.apply(write("a", 2)).await?;
    store.apply(append("a", 2, "step")).await?;
    assert_eq!(store.get("a").await?.progress, progress);

    let close = end("a", 3, 9, false);
    store.apply(close.clone()).await?;
    assert_eq!(Some(store.get("a").await?.progress), close.progress);
    assert_eq!(store.entries("a").await?, ["a", "start", "step", "end"]);
    Ok(())
}

async fn a_journal_is_read_in_pages(store: &Case) -> Checked {
    store.create(&["a", "b"]).await?;
    for sequence in 1..12 {
        let writes = ["b", "a"].map(|run| append(run, sequence, &format!("{run}{sequence}")));
        store.commit(&writes, LONG).await?;
    }
    let run = id("a");
    assert_eq!(store.journal(&run, 9, 2).await?, [&b"a9"[..], b"a10"]);
    assert_eq!(store.journal(&run, 11, 5).await?, [b"a11"]);
    for (from, limit) in [(12, 5), (u64::MAX, usize::MAX), (0, 0)] {
        assert!(store.journal(&run, from, limit).await?.is_empty());
    }
    Ok(())
}

async fn a_refused_write_changes_nothing(store: &Case) -> Checked {
    store.create(&["a"]).await?;
    let mut first = append("a", 1, "one");
    first.logs = vec![chunk(&attempt("a"), 0..1)];
    store.apply(first.clone()).await?;
    store.commit(&[append("a", 2, "two")], ZERO).await?;
    let (run, feed) = (store.get("a").await?, store.feed(0, 10).await?);

    let mut wrong_epoch = append("a", 3, "x");
    wrong_epoch.lease.epoch = 2;
    let mut repeated_at_wrong_epoch = append("a", 2, "two");
    repeated_at_wrong_epoch.lease.epoch = 0;
    let wrong_sequences = [1, 4, u64::MAX].map(|sequence| append("a", sequence, "x"));
    let others = [
        wrong_epoch,
        repeated_at_wrong_epoch,
        write("a", 2),
        write("a", 4),
    ];
    for write in wrong_sequences.into_iter().chain(others) {
        let write = with_everything(write);
        assert!(!store.accepts(write.clone()).await?, "accepted {write:?}");
        assert_eq!(store.get("a").await?, run);
        assert_eq!(store.feed(0, 10).await?, feed);
        assert_eq!(store.whole_log(&attempt("a")).await?, first.logs);
    }
    Ok(())
}

async fn a_refused_write_does_not_affect_the_others(store: &Case) -> Checked {
    store.create(&["a", "b", "c"]).await?;
    let writes = [("unknown", 1), ("c", 1), ("b", 7), ("a", 1)]
        .map(|(run, sequence)| with_everything(append(run, sequence, "x")));
    let verdicts = store.commit(&writes, LONG).await?;
    assert_eq!(verdicts, [false, true, false, true]);
    for (run, added) in [("a", 1), ("b", 0), ("c", 1)] {
        assert_eq!(store.entries(run).await?.len(), 1 + added);
        assert_eq!(store.whole_log(&attempt(run)).await?.len(), added);
    }
    assert_eq!(store.run(&id("unknown")).await?, None);
    assert_eq!(store.whole_log(&attempt("unknown")).await?, []);
    Ok(())
}

async fn a_repeated_write_is_accepted_and_changes_nothing(store: &Case) -> Checked {
    store.create(&["a"]).await?;
    let mut first = append("a", 1, "one");
    first.logs = vec![chunk(&attempt("a"), 0..1)];
    store.apply(first.clone()).await?;
    let (run, feed) = (store.get("a").await?, store.feed(0, 10).await?);
    for again in [first.clone(), with_everything(append("a", 1, "other"))] {
        store.apply(again).await?;
        assert_eq!(store.get("a").await?, run);
        assert_eq!(store.feed(0, 10).await?, feed);
        assert_eq!(store.whole_log(&attempt("a")).await?, first.logs);
    }
    store.apply(append("a", 2, "two")).await?;
    assert_eq!(store.entries("a").await?, ["a", "one", "two"]);
    Ok(())
}

async fn the_closing_write_can_be_repeated(store: &Case) -> Checked {
    store.create(&["a"]).await?;
    store.apply(end("a", 1, 0, false)).await?;
    store.apply(end("a", 1, 0, false)).await?;
    assert_eq!(store.entries("a").await?, ["a", "end"]);
    assert_eq!(store.prune(time(1)).await?, 1);
    Ok(())
}

async fn a_large_batch_reaches_the_right_runs(store: &Case) -> Checked {
    let runs: Vec<_> = (0..150).map(|number| format!("run{number}")).collect();
    let mut writes = Vec::new();
    for (length, run) in (1..).zip(&runs) {
        store.create(&[run]).await?;
        let mut write = append(run, 1, &run.repeat(2));
        write.logs = vec![chunk(&attempt(run), 0..length)];
        writes.push(write);
    }
    assert_eq!(store.commit(&writes, LONG).await?, [true; 150]);
    for (run, write) in runs.iter().zip(writes) {
        assert_eq!(store.entries(run).await?, [run.clone(), run.repeat(2)]);
        assert_eq!(store.whole_log(&attempt(run)).await?, write.logs);
    }
    Ok(())
}
