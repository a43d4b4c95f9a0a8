//! Log chunks.

use super::case::*;
use super::{Checked, checks};
use crate::AttemptId;
use crate::store::{LogChunk, LogCut};

checks![
    a_log_is_read_from_the_chunk_that_holds_a_line,
    each_attempt_has_its_own_log,
    a_chunk_that_is_already_there_is_left_as_it_is,
    a_read_stops_near_its_budget,
    a_cut_deletes_the_chunks_that_start_within_it,
];

async fn add(store: &Case, logs: &[LogChunk], cuts: &[LogCut]) -> Checked {
    let mut write = write("a", 1);
    (write.logs, write.cuts) = (logs.into(), cuts.into());
    store.apply(write).await
}

async fn a_log_is_read_from_the_chunk_that_holds_a_line(store: &Case) -> Checked {
    store.create(&["a"]).await?;
    let attempt = attempt("a");
    let mut chunks = [0..3, 3..4, 4..10, 10..12].map(|lines| chunk(&attempt, lines));
    chunks[1].cursor = Some(awkward_texts().concat());
    chunks[2].cursor = Some(String::new());
    chunks[3].data = every_byte(2 << 20);
    for added in [&chunks[..1], &chunks[1..3], &chunks[3..]] {
        add(store, added, &[]).await?;
        assert!(store.last_log_chunk(&attempt).await?.as_ref() == added.last());
    }
    for (from, first) in [
        (0, 0),
        (2, 0),
        (3, 1),
        (9, 2),
        (11, 3),
        (12, 4),
        (u64::MAX, 4),
    ] {
        let read = store.logs(&attempt, from, usize::MAX).await?;
        assert!(read == chunks[first..], "wrong chunks from line {from}");
    }
    Ok(())
}

async fn each_attempt_has_its_own_log(store: &Case) -> Checked {
    store.create(&["a", "b"]).await?;
    let mut steps = awkward_texts();
    steps.extend(["a", "b"].map(|last| noise(10_000) + last));
    let of_step = |step: &String| [1, u32::MAX].map(|n| AttemptId::new(id("a"), &**step, n));
    let attempts = steps.iter().flat_map(of_step).zip(1..);
    let chunks: Vec<_> = attempts.map(|(it, lines)| chunk(&it, 0..lines)).collect();
    add(store, &chunks, &[]).await?;
    let other_run = AttemptId::new(id("b"), "a", 1);
    let mut other = write("b", 1);
    other.cuts = vec![LogCut::new(other_run.clone(), 0..u64::MAX)];
    store.apply(other).await?;

    for chunk in chunks {
        let attempt = chunk.attempt.clone();
        assert_eq!(found(store.last_log_chunk(&attempt).await?), chunk);
        assert_eq!(store.whole_log(&attempt).await?, [chunk]);
    }
    for silent in [other_run, AttemptId::new(id("a"), "a", 2)] {
        assert_eq!(store.whole_log(&silent).await?, []);
        assert_eq!(store.last_log_chunk(&silent).await?, None);
    }
    Ok(())
}

async fn a_chunk_that_is_already_there_is_left_as_it_is(store: &Case) -> Checked {
    store.create(&["a"]).await?;
    let [first, rival, next] = [0..2, 0..1, 2..3].map(|lines| chunk(&attempt("a"), lines));
    add(store, std::slice::from_ref(&first), &[]).await?;
    add(store, &[rival, next.clone()], &[]).await?;
    assert_eq!(store.whole_log(&attempt("a")).await?, [first, next]);
    Ok(())
}

async fn a_read_stops_near_its_budget(store: &Case) -> Checked {
    store.create(&["a"]).await?;
    let attempt = attempt("a");
    let kilobyte = |number: u64| chunk(&attempt, number * 100..(number + 1) * 100);
    let chunks: Vec<_> = (0..200).map(kilobyte).collect();
    add(store, &chunks, &[]).await?;
    for (budget, least) in [(0, 1), (1, 1), (10_500, 11)] {
        let read = store.logs(&attempt, 150, budget).await?;
        let count = read.len();
        assert!(
            (least..least + 20).contains(&count),
            "{count} chunks for {budget} bytes"
        );
        assert!(read == chunks[1..=count]);
    }
    Ok(())
}

async fn a_cut_deletes_the_chunks_that_start_within_it(store: &Case) -> Checked {
    store.create(&["a"]).await?;
    let (attempt, other) = (attempt("a"), AttemptId::new(id("a"), "step", 2));
    let chunks = [0, 2, 4, 6, 8, 10].map(|first| chunk(&attempt, first..first + 2));
    let cut = |offsets| [LogCut::new(attempt.clone(), offsets)];
    let only = |kept: &[usize]| Vec::from_iter(kept.iter().map(|&at| chunks[at].clone()));
    add(store, &[chunk(&other, 2..4)], &[]).await?;
    add(store, &chunks[..3], &cut(20..20)).await?;
    assert_eq!(store.whole_log(&attempt).await?, only(&[0, 1, 2]));

    // It takes chunks of its own write too, and is safe to repeat.
    for _ in 0..2 {
        add(store, &chunks[3..], &cut(20..80)).await?;
        assert_eq!(store.whole_log(&attempt).await?, only(&[0, 4, 5]));
    }
    assert_eq!(store.logs(&attempt, 3, 1).await?[0], chunks[4]);
    assert_eq!(store.logs(&attempt, 0, 30).await?[..2], only(&[0, 4]));

    add(store, &[], &cut(81..u64::MAX)).await?;
    assert_eq!(found(store.last_log_chunk(&attempt).await?), chunks[4]);
    assert_eq!(store.whole_log(&other).await?.len(), 1);
    Ok(())
}
