//! Probing whether a write would be stored.

use std::sync::Arc;

use super::case::*;
use super::{Checked, checks};
use crate::store::{RunQuery, Store, StoreError};

checks![
    a_probe_changes_nothing_that_a_reader_sees,
    probes_and_commits_do_not_disturb_each_other,
];

async fn everything(store: &Case) -> Result<String, StoreError> {
    let runs = (store.runs(&RunQuery::new()).await?, store.orphans().await?);
    let schedules = (store.schedules().await?, store.schedules_revision().await?);
    let feed = store.feed(0, usize::MAX).await?;
    let (plan, log) = (
        store.plan(&id("a")).await?,
        store.whole_log(&attempt("a")).await?,
    );
    Ok(format!("{runs:?} {schedules:?} {feed:?} {plan:?} {log:?}"))
}

async fn a_probe_changes_nothing_that_a_reader_sees(store: &Case) -> Checked {
    let empty = everything(store).await?;
    store.probe().await?;
    assert_eq!(everything(store).await?, empty);

    store.create(&["a"]).await?;
    store.create_run(&new_run("orphan"), ZERO).await?;
    let mut logged = append("a", 1, "entry");
    logged.logs.push(chunk(&attempt("a"), 0..2));
    store.apply(logged).await?;
    store.add_schedule("nightly").await?;
    let before = everything(store).await?;
    for _ in 0..3 {
        store.probe().await?;
    }
    assert_eq!(everything(store).await?, before);
    Ok(())
}

async fn probes_and_commits_do_not_disturb_each_other(store: &Case) -> Checked {
    store.create(&["a"]).await?;
    let task = |number, store: Arc<dyn Store>| async move {
        for sequence in 1..=5 {
            if number == 0 {
                let accepted = store.commit(&[append("a", sequence, "x")], LONG).await?;
                assert_eq!(accepted, [true]);
            } else {
                store.probe().await?;
            }
        }
        Ok(())
    };
    store.race(4, task).await?;
    assert_eq!(store.feed(0, usize::MAX).await?.entries.len(), 6);
    Ok(())
}
