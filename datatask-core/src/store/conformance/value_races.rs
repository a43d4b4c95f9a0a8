//! Writers of values that race each other, or give up halfway.

use std::time::Duration;

use futures_util::future::poll_immediate;
use tokio::time::timeout;

use super::case::*;
use super::{Checked, checks};
use crate::store::{StoredValue, ValueWrite};

checks![
    one_of_racing_writers_of_a_value_wins,
    racing_writes_of_values_in_any_order_lose_no_update,
    a_deletion_of_an_absent_value_guards_the_other_writes,
    a_reader_of_values_sees_whole_writes,
    a_dropped_write_of_values_is_applied_whole_or_not_at_all,
    writes_of_values_that_are_left_unpolled_hold_up_no_other,
];

const RACERS: usize = 6;
const ROUNDS: usize = 10;
const KEYS: [&str; 3] = ["a", "b", "c"];

fn put_all(version: u64, data: &[u8]) -> [ValueWrite; 3] {
    KEYS.map(|key| ValueWrite::new(key, version, Some(data.to_vec())))
}

/// The version and data that all of [`KEYS`] share, since they are only written together.
#[track_caller]
fn shared(values: &[StoredValue]) -> (u64, Vec<u8>) {
    let first = found(values.first());
    let is_same = |value: &StoredValue| value.version == first.version && value.data == first.data;
    assert!(
        values.len() == KEYS.len() && values.iter().all(is_same),
        "a part of a write of values is visible"
    );
    (first.version, first.data.clone())
}

/// The number and version of the one racer that won.
#[track_caller]
fn winner(results: &[Option<u64>]) -> (usize, u64) {
    let won = |(racer, version): (usize, &Option<u64>)| Some((racer, (*version)?));
    let winners: Vec<_> = results.iter().enumerate().filter_map(won).collect();
    assert_eq!(winners.len(), 1, "exactly one of {results:?} must win");
    winners[0]
}

async fn one_of_racing_writers_of_a_value_wins(store: &Case) -> Checked {
    for _ in 0..ROUNDS {
        // The first race creates the value, and the second replaces it.
        let mut version = 0;
        for _ in 0..2 {
            let race = store.race(RACERS, |racer, store| async move {
                let write = put_value("a", version, &racer.to_string());
                store.write_values(&[write]).await
            });
            let (racer, written) = winner(&race.await?);
            let expected = StoredValue::new("a", written, racer.to_string().into());
            assert_eq!(store.get_values(&["a"]).await?, [expected]);
            version = written;
        }
        let race = store.race(RACERS, |_, store| async move {
            store.write_values(&[delete_value("a", version)]).await
        });
        winner(&race.await?);
    }
    Ok(())
}

async fn racing_writes_of_values_in_any_order_lose_no_update(store: &Case) -> Checked {
    store.apply_values(&put_all(0, &[])).await?;
    let race = store.race(RACERS, |racer, store| async move {
        let mut wins = 0;
        // Each loss is another racer's win, so this many tries are enough.
        for _ in 0..RACERS * ROUNDS {
            let (version, mut data) = shared(&store.values(&KEYS.map(String::from)).await?);
            data.push(0);
            let mut writes = put_all(version, &data);
            writes.rotate_left(racer % KEYS.len());
            if racer % 2 == 1 {
                writes.reverse();
            }
            wins += usize::from(store.write_values(&writes).await?.is_some());
            if wins == ROUNDS {
                break;
            }
        }
        Ok(wins)
    });
    assert_eq!(race.await?, [ROUNDS; RACERS]);
    let (_, data) = shared(&store.get_values(&KEYS).await?);
    assert_eq!(data.len(), RACERS * ROUNDS, "an update was lost");
    Ok(())
}

/// A store that only locks the rows that exist lets both racers win.
async fn a_deletion_of_an_absent_value_guards_the_other_writes(store: &Case) -> Checked {
    for round in 0..ROUNDS {
        let race = store.race(2, |racer, store| async move {
            let own = put_value(&format!("{round}/{racer}"), 0, "x");
            let other = delete_value(&format!("{round}/{}", 1 - racer), 0);
            store.write_values(&[own, other]).await
        });
        winner(&race.await?);
        let left = store.values_with_prefix(&format!("{round}/")).await?;
        assert_eq!(left.len(), 1);
    }
    Ok(())
}

async fn a_reader_of_values_sees_whole_writes(store: &Case) -> Checked {
    let first = store.apply_values(&put_all(0, &[])).await?;
    let race = store.race(3, |racer, store| async move {
        let mut version = first;
        for round in 0..40 {
            if racer == 0 {
                version = found(store.write_values(&put_all(version, &[round])).await?);
            } else {
                shared(&store.values(&KEYS.map(String::from)).await?);
                shared(&store.values_with_prefix("").await?);
            }
        }
        Ok(())
    });
    race.await?;
    Ok(())
}

async fn a_dropped_write_of_values_is_applied_whole_or_not_at_all(store: &Case) -> Checked {
    let mut version = store.apply_values(&put_all(0, &[])).await?;
    for round in 0..24 {
        let data = vec![round; 50_000];
        let writes = put_all(version, &data);
        let write = store.write_values(&writes);
        if round % 4 == 0 {
            drop(poll_immediate(write).await);
        } else {
            drop(timeout(Duration::from_micros(u64::from(round) * 100), write).await);
        }
        shared(&store.get_values(&KEYS).await?);
        // Either this or the dropped write is applied.
        store.write_values(&writes).await?;
        let (stored_version, stored) = shared(&store.get_values(&KEYS).await?);
        assert!(
            stored == data,
            "neither the write nor its repeat was applied"
        );
        version = stored_version;
    }
    Ok(())
}

async fn writes_of_values_that_are_left_unpolled_hold_up_no_other(store: &Case) -> Checked {
    let version = store.apply_values(&put_all(0, &[])).await?;
    let writes = put_all(version, b"x");
    let mut left = Vec::new();
    for _ in 0..20 {
        let mut call = store.write_values(&writes);
        if poll_immediate(&mut call).await.is_none() {
            left.push(call);
        }
    }
    let Ok(answer) = timeout(Duration::from_secs(30), store.write_values(&writes)).await else {
        panic!("it waits for {} calls that nobody polls", left.len());
    };
    answer.map(drop)
}
