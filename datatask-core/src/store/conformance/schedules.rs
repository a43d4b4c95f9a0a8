//! Putting and removing schedules.

use std::collections::HashSet;

use super::case::*;
use super::{Checked, checks};
use crate::store::ScheduleRecord;

checks![
    a_schedule_is_put_only_over_the_version_that_was_read,
    an_id_never_has_a_version_twice,
    schedules_are_ordered_by_the_bytes_of_their_ids,
    the_revision_follows_puts_and_removals_but_not_ticks,
];

async fn a_schedule_is_put_only_over_the_version_that_was_read(store: &Case) -> Checked {
    let first = store.add_schedule("s").await?;
    assert!(first.version > 0);
    let mut edited = first.clone();
    edited.target = awkward_texts().concat();
    (edited.spec, edited.progress) = (every_byte(5000), every_byte(300));
    assert!(store.put_schedule(&edited).await?);
    edited.version = found(store.schedule("s").await?).version;

    let mut unknown = edited.clone();
    unknown.id = "unknown".into();
    for stale in [first, ScheduleRecord::new("s", "job"), unknown] {
        assert!(!store.put_schedule(&stale).await?, "put {stale:?}");
    }
    assert_eq!(store.schedules().await?, [edited.clone()]);
    assert!(store.remove_schedule("s").await?);
    assert!(!store.remove_schedule("s").await?);
    assert!(!store.put_schedule(&edited).await?);
    assert_eq!(store.schedule("s").await?, None);
    Ok(())
}

async fn an_id_never_has_a_version_twice(store: &Case) -> Checked {
    let mut versions = HashSet::new();
    for _ in 0..3 {
        let added = store.add_schedule("s").await?;
        assert!(store.put_schedule(&added).await?);
        let tick = store.tick("s").await?;
        assert!(store.commit_tick(&tick, LONG).await?);
        versions.extend([added.version, tick.version, store.tick("s").await?.version]);
        store.remove_schedule("s").await?;
    }
    assert_eq!(versions.len(), 9);
    Ok(())
}

async fn schedules_are_ordered_by_the_bytes_of_their_ids(store: &Case) -> Checked {
    let mut names = awkward_texts();
    names.extend(["b", "a"].map(|last| noise(511) + last));
    let mut added = Vec::new();
    for name in names {
        let schedule = store.add_schedule(&name).await?;
        assert_eq!(schedule.id, name);
        added.push(schedule);
    }
    assert!(store.remove_schedule("%").await?);
    added.retain(|schedule| schedule.id != "%");
    added.sort_by(|a, b| a.id.cmp(&b.id));
    assert_eq!(store.schedules().await?, added);
    Ok(())
}

async fn the_revision_follows_puts_and_removals_but_not_ticks(store: &Case) -> Checked {
    let mut seen = HashSet::from([store.schedules_revision().await?]);
    let added = store.add_schedule("s").await?;
    assert!(seen.insert(store.schedules_revision().await?));
    assert!(store.put_schedule(&added).await?);
    let revision = store.schedules_revision().await?;
    assert!(seen.insert(revision));

    assert!(store.commit_tick(&store.tick("s").await?, LONG).await?);
    assert!(!store.put_schedule(&added).await?);
    assert!(!store.remove_schedule("unknown").await?);
    assert_eq!(store.schedules_revision().await?, revision);

    store.remove_schedule("s").await?;
    assert!(seen.insert(store.schedules_revision().await?));
    Ok(())
}
