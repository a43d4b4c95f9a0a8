//! Creating runs, and reading them back.

use chrono::{DateTime, TimeDelta};

use super::case::*;
use super::{Checked, checks};
use crate::RunState;
use crate::store::{FeedPage, RunQuery};

checks![
    an_empty_store_has_nothing,
    a_run_reads_back_as_it_was_created,
    empty_bytes_stay_empty,
    times_are_kept_to_the_microsecond,
    a_taken_id_changes_nothing,
    a_taken_key_returns_its_run,
    distinct_keys_make_distinct_runs,
];

async fn an_empty_store_has_nothing(store: &Case) -> Checked {
    assert_eq!(store.run(&id("a")).await?, None);
    assert_eq!(store.plan(&id("a")).await?, None);
    assert_eq!(store.runs(&RunQuery::new()).await?, []);
    assert_eq!(store.orphans().await?, []);
    assert_eq!(store.cancel_requests().await?, []);
    assert!(store.entries("a").await?.is_empty());
    assert_eq!(store.feed(0, 10).await?, FeedPage::default());
    assert_eq!(store.whole_log(&attempt("a")).await?, []);
    assert_eq!(store.last_log_chunk(&attempt("a")).await?, None);
    assert_eq!(store.schedule("a").await?, None);
    assert_eq!(store.schedules().await?, []);
    assert_eq!(store.prune(time(0)).await?, 0);
    assert!(store.commit(&[], LONG).await?.is_empty());
    assert!(store.renew(&[], LONG).await?.is_empty());
    Ok(())
}

async fn a_run_reads_back_as_it_was_created(store: &Case) -> Checked {
    let mut new = keyed("a", "key");
    new.record.target = awkward_texts().concat();
    new.record.scheduled_time = time(-60);
    let label = |text: String| (text.clone(), text);
    new.record.labels = awkward_texts().into_iter().map(label).collect();
    new.record.header = every_byte(300);
    new.progress.state = RunState::Queued;
    new.progress.started_at = Some(time(1));
    new.plan = every_byte(3 << 20);
    new.entry = every_byte(700);
    assert_eq!(store.create_run(&new, LONG).await?, id("a"));

    let stored = store.get("a").await?;
    assert_eq!(stored.record, new.record);
    assert_eq!(stored.progress, new.progress);
    assert!(stored.position > 0 && stored.leased, "{stored:?}");
    assert_eq!(store.runs(&RunQuery::new()).await?, [stored]);
    assert!(store.plan(&id("a")).await? == Some(new.plan));
    assert_eq!(store.journal(&id("a"), 0, 10).await?, [new.entry]);
    assert_eq!(store.renew(&[lease("a", 1)], LONG).await?, [true]);
    Ok(())
}

async fn empty_bytes_stay_empty(store: &Case) -> Checked {
    let mut new = new_run("a");
    new.entry.clear();
    store.create_run(&new, LONG).await?;
    store.apply(append("a", 1, "")).await?;
    assert_eq!(store.get("a").await?.record, new.record);
    assert_eq!(store.plan(&id("a")).await?, Some(Vec::new()));
    assert_eq!(store.entries("a").await?, ["", ""]);
    assert_eq!(store.feed(0, 10).await?.entries.len(), 2);
    Ok(())
}

async fn times_are_kept_to_the_microsecond(store: &Case) -> Checked {
    let days = |days| DateTime::UNIX_EPOCH + TimeDelta::days(days);
    for (run, base) in [("a", time(0)), ("b", days(-400)), ("c", days(2_900_000))] {
        let kept = base + TimeDelta::microseconds(123_457);
        let given = kept + TimeDelta::nanoseconds(999);
        let mut new = new_run(run);
        (new.record.created_at, new.record.scheduled_time) = (given, given);
        store.create_run(&new, LONG).await?;
        let mut write = end(run, 1, 0, false);
        let progress = found(write.progress.as_mut());
        (progress.started_at, progress.finished_at) = (Some(given), Some(given));
        store.apply(write).await?;

        let stored = store.get(run).await?;
        assert_eq!(stored.record.created_at, kept);
        assert_eq!(stored.record.scheduled_time, kept);
        assert_eq!(stored.progress.started_at, Some(kept));
        assert_eq!(stored.progress.finished_at, Some(kept));
    }
    Ok(())
}

async fn a_taken_id_changes_nothing(store: &Case) -> Checked {
    store.create_run(&new_run("a"), ZERO).await?;
    let (before, feed) = (store.get("a").await?, store.feed(0, 10).await?);
    let mut again = keyed("a", "key");
    again.record.target = "other".into();
    again.record.labels.insert("team".into(), "data".into());
    again.plan = "other".into();
    assert_eq!(store.create_run(&again, LONG).await?, id("a"));

    assert_eq!(store.get("a").await?, before);
    assert_eq!(store.plan(&id("a")).await?, Some(Vec::new()));
    assert_eq!(store.feed(0, 10).await?, feed);
    let labelled = RunQuery::new().label("team", "data");
    assert!(store.list(labelled).await?.is_empty());
    assert_eq!(store.create_run(&keyed("b", "key"), LONG).await?, id("b"));
    Ok(())
}

async fn a_taken_key_returns_its_run(store: &Case) -> Checked {
    store.create_run(&keyed("a", "key"), LONG).await?;
    assert_eq!(store.create_run(&keyed("b", "key"), LONG).await?, id("a"));
    store.apply(end("a", 1, 0, false)).await?;
    assert_eq!(store.create_run(&keyed("c", "key"), LONG).await?, id("a"));
    assert_eq!(store.list(RunQuery::new()).await?, ["a"]);
    assert_eq!(store.feed(0, 10).await?.entries.len(), 2);
    Ok(())
}

async fn distinct_keys_make_distinct_runs(store: &Case) -> Checked {
    let mut keys = awkward_texts();
    keys.extend(["a", "b"].map(|last| noise(1023) + last));
    for (number, key) in keys.iter().enumerate() {
        let run = format!("run{number}");
        assert_eq!(store.create_run(&keyed(&run, key), LONG).await?, id(&run));
        assert_eq!(store.create_run(&keyed("b", key), LONG).await?, id(&run));
    }
    Ok(())
}
