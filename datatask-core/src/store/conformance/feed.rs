//! The feed of all journals.

use super::case::*;
use super::{Checked, checks};

checks![
    the_feed_interleaves_journals_in_the_order_of_writing,
    the_feed_marks_what_was_pruned_and_never_reuses_a_position,
];

async fn the_feed_interleaves_journals_in_the_order_of_writing(store: &Case) -> Checked {
    store.create(&["b", "a"]).await?;
    for (run, sequence) in [("a", 1), ("a", 2), ("b", 1), ("a", 3)] {
        let entry = format!("{run}{sequence}");
        store.apply(append(run, sequence, &entry)).await?;
    }
    store.apply(write("b", 2)).await?;

    let all = store.feed(0, usize::MAX).await?;
    let seen = all.entries.iter().map(|it| (it.run.clone(), &it.entry[..]));
    let expected = ["b", "a", "a1", "a2", "b1", "a3"].map(|it| (id(&it[..1]), it.as_bytes()));
    assert_eq!(seen.collect::<Vec<_>>(), expected);
    let positions: Vec<_> = all.entries.iter().map(|entry| entry.position).collect();
    assert!(positions[0] > 0 && positions.is_sorted_by(|a, b| a < b));
    assert_eq!((all.head, all.pruned_through), (positions[5], 0));

    for (seen, after) in (1..).zip(positions) {
        let page = store.feed(after, 2).await?;
        assert_eq!(page.entries, all.entries[seen..6.min(seen + 2)]);
        assert_eq!(page.head, all.head);
    }
    for (after, limit) in [(0, 0), (u64::MAX, 10)] {
        let page = store.feed(after, limit).await?;
        assert_eq!((page.entries.len(), page.head), (0, all.head));
    }
    Ok(())
}

async fn the_feed_marks_what_was_pruned_and_never_reuses_a_position(store: &Case) -> Checked {
    store.create(&["kept", "a", "b"]).await?;
    store.apply(end("a", 1, 5, false)).await?;
    store.apply(append("kept", 1, "x")).await?;
    store.apply(end("b", 1, 0, false)).await?;
    let before = store.feed(0, 10).await?;

    // The run with the last entry goes first, so the second round must not lower the mark.
    for (cutoff, left) in [(1, 4), (6, 2)] {
        assert_eq!(store.prune(time(cutoff)).await?, 1);
        let page = store.feed(0, 10).await?;
        assert_eq!(page.entries.len(), left);
        assert!(page.entries.iter().all(|it| before.entries.contains(it)));
        assert_eq!((page.head, page.pruned_through), (before.head, before.head));
    }
    assert_eq!(store.feed(0, 2).await?.entries.len(), 2);

    store.apply(append("kept", 2, "y")).await?;
    let page = store.feed(before.head, 10).await?;
    assert_eq!(page.entries.len(), 1);
    assert_eq!(page.entries[0].entry, b"y");
    assert_eq!(page.head, page.entries[0].position);
    assert_eq!(page.pruned_through, before.head);
    Ok(())
}
