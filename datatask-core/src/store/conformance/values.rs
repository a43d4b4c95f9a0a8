//! Versioned values, one caller at a time.

use std::collections::HashSet;

use super::case::*;
use super::{Checked, checks};
use crate::store::{StoreError, StoreErrorKind, StoredValue, ValueWrite};

checks![
    a_value_is_written_only_at_its_stored_version,
    a_key_never_repeats_a_version_even_after_it_was_deleted,
    values_are_written_all_or_none,
    values_keep_any_bytes,
    many_values_are_written_and_read_at_once,
    keys_of_values_are_compared_and_ordered_by_their_bytes,
    a_prefix_is_plain_text,
    a_write_with_an_invalid_key_is_refused_whole,
    values_and_the_rest_of_the_store_leave_each_other_alone,
];

fn value(key: &str, version: u64, data: &str) -> StoredValue {
    StoredValue::new(key, version, data.into())
}

/// Takes the place of each check of values, for a store that says that it keeps none.
pub(super) async fn calls_fail_without_values(store: &Case) -> Checked {
    let failed = [
        store.write_values(&[put_value("a", 0, "x")]).await.is_err(),
        store.values(&["a".into()]).await.is_err(),
        store.values_with_prefix("").await.is_err(),
    ];
    assert!(
        !failed.contains(&false),
        "a method for values answers, though `keeps_values` is false"
    );
    Ok(())
}

async fn a_value_is_written_only_at_its_stored_version(store: &Case) -> Checked {
    assert_eq!(store.get_values(&["a"]).await?, []);
    assert_eq!(store.write_values(&[put_value("a", 1, "x")]).await?, None);
    let first = store.apply_values(&[put_value("a", 0, "one")]).await?;
    assert_eq!(store.get_values(&["a"]).await?, [value("a", first, "one")]);

    let second = store.apply_values(&[put_value("a", first, "two")]).await?;
    for stale in [0, first, u64::MAX] {
        assert_eq!(
            store.write_values(&[put_value("a", stale, "x")]).await?,
            None
        );
        assert_eq!(store.write_values(&[delete_value("a", stale)]).await?, None);
    }
    let found = store.get_values(&["a", "absent", "a"]).await?;
    assert_eq!(found, [value("a", second, "two")]);
    assert_eq!(store.values(&[]).await?, []);

    store.apply_values(&[delete_value("a", second)]).await?;
    assert_eq!(
        store.write_values(&[put_value("a", second, "x")]).await?,
        None
    );
    assert_eq!(store.values_with_prefix("").await?, []);
    Ok(())
}

async fn a_key_never_repeats_a_version_even_after_it_was_deleted(store: &Case) -> Checked {
    let mut seen = HashSet::new();
    for _ in 0..4 {
        let created = store.apply_values(&[put_value("a", 0, "same")]).await?;
        let rewritten = store
            .apply_values(&[put_value("a", created, "same")])
            .await?;
        assert!(
            seen.insert(created) && seen.insert(rewritten),
            "a version came back"
        );
        store.apply_values(&[delete_value("a", rewritten)]).await?;
    }
    Ok(())
}

async fn values_are_written_all_or_none(store: &Case) -> Checked {
    let first = ["a", "b", "other"].map(|key| put_value(key, 0, "old"));
    let old = store.apply_values(&first).await?;
    let before = ["a", "b", "other"].map(|key| value(key, old, "old"));
    let writes = [
        put_value("a", old, "new"),
        delete_value("b", old),
        put_value("c", 0, "new"),
        delete_value("absent", 0),
    ];
    for stale in 0..writes.len() {
        let mut writes = writes.clone();
        writes[stale].version += 1;
        assert_eq!(store.write_values(&writes).await?, None);
        assert_eq!(store.values_with_prefix("").await?, before);
    }
    store.apply_values(&[]).await?;
    let new = store.apply_values(&writes).await?;
    let after = [
        value("a", new, "new"),
        value("c", new, "new"),
        value("other", old, "old"),
    ];
    assert_eq!(store.values_with_prefix("").await?, after);
    Ok(())
}

async fn values_keep_any_bytes(store: &Case) -> Checked {
    let mut version = 0;
    for length in [0, 1, 256, 1 << 20, 0] {
        let write = ValueWrite::new("a", version, Some(every_byte(length)));
        version = store.apply_values(&[write]).await?;
        let expected = [StoredValue::new("a", version, every_byte(length))];
        let found = store.get_values(&["a"]).await?;
        assert!(found == expected, "a value of {length} bytes changed");
    }
    Ok(())
}

async fn many_values_are_written_and_read_at_once(store: &Case) -> Checked {
    let keys: Vec<_> = (0..2000).map(|number| format!("k{number:04}")).collect();
    let writes: Vec<_> = keys.iter().map(|key| put_value(key, 0, key)).collect();
    let version = store.apply_values(&writes).await?;
    let expected: Vec<_> = keys.iter().map(|key| value(key, version, key)).collect();
    assert!(store.values_with_prefix("k").await? == expected);
    let keys: Vec<_> = keys.iter().map(String::as_str).collect();
    assert!(store.get_values(&keys).await? == expected);
    Ok(())
}

/// Stores awkward keys, each as its own data, and gives them in order.
async fn store_awkward_keys(store: &Case) -> Result<Vec<StoredValue>, StoreError> {
    let mut keys = awkward_texts();
    keys.retain(|key| !key.contains('\0'));
    let patterns = [
        "a%b", "a_b", "a\\b", "a*", "a?", "a[b]", "ab", "axb", "B", "b",
    ];
    // The neighbours of the gap and of the end of Unicode, and where UTF-16 sorts otherwise.
    let edges = [
        "a\x7f",
        "a\u{80}",
        "\u{d7ff}",
        "\u{d7ff}a",
        "\u{e000}",
        "\u{ffff}",
        "\u{10000}",
        "a\u{10ffff}",
        "a\u{10ffff}z",
        "\u{10ffff}",
        "\u{10ffff}\u{10ffff}a",
    ];
    keys.extend(patterns.into_iter().chain(edges).map(String::from));
    keys.extend([noise(2047) + "a", noise(2047) + "b", "🦀".repeat(512)]);
    let mut values = Vec::new();
    for key in &keys {
        let version = store.apply_values(&[put_value(key, 0, key)]).await?;
        values.push(value(key, version, key));
    }
    values.sort_by(|a, b| a.key.cmp(&b.key));
    Ok(values)
}

async fn keys_of_values_are_compared_and_ordered_by_their_bytes(store: &Case) -> Checked {
    let values = store_awkward_keys(store).await?;
    assert_eq!(store.values_with_prefix("").await?, values);
    for value in values {
        assert_eq!(store.get_values(&[&value.key]).await?, [value]);
    }
    assert_eq!(store.get_values(&["a\0", &noise(3000)]).await?, []);
    Ok(())
}

async fn a_prefix_is_plain_text(store: &Case) -> Checked {
    let values = store_awkward_keys(store).await?;
    let long = noise(2047);
    let others = ["a%", "a_", "a\\", "a[", "a\0", "e", "日", "absent", &long];
    for prefix in values.iter().map(|value| &*value.key).chain(others) {
        let mut expected = values.clone();
        expected.retain(|value| value.key.starts_with(prefix));
        let found = store.values_with_prefix(prefix).await?;
        assert_eq!(found, expected, "with the prefix {prefix:?}");
    }
    Ok(())
}

async fn a_write_with_an_invalid_key_is_refused_whole(store: &Case) -> Checked {
    for key in ["a", "b\0", &noise(2049), &"é".repeat(1025)] {
        let writes = [put_value("a", 0, "x"), put_value(key, 0, "y")];
        let kind = store.write_values(&writes).await.map_err(|it| it.kind());
        assert_eq!(kind, Err(StoreErrorKind::Refused), "with the key {key:?}");
    }
    assert_eq!(store.values_with_prefix("").await?, []);
    store.apply_values(&[put_value("a", 0, "x")]).await?;
    Ok(())
}

async fn values_and_the_rest_of_the_store_leave_each_other_alone(store: &Case) -> Checked {
    store.create(&["a"]).await?;
    store.apply(end("a", 1, 0, false)).await?;
    let schedule = store.add_schedule("a").await?;
    let revision = store.schedules_revision().await?;
    let head = store.feed(0, 0).await?.head;

    let version = store.apply_values(&[put_value("a", 0, "x")]).await?;
    assert_eq!(store.schedules().await?, [schedule]);
    assert_eq!(store.schedules_revision().await?, revision);
    assert_eq!(store.feed(0, 0).await?.head, head);

    store.probe().await?;
    assert!(store.remove_schedule("a").await?);
    assert_eq!(store.prune(time(1)).await?, 1);
    let left = store.values_with_prefix("").await?;
    assert_eq!(left, [value("a", version, "x")]);
    Ok(())
}
