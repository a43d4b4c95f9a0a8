//! Queries for runs.

use fastrand::Rng;

use super::case::*;
use super::{Checked, checks};
use crate::RunState::{self, Cancelled, Failed, Queued, Running, Succeeded};
use crate::store::{NewRun, RunQuery};

checks![
    runs_are_paged_newest_first,
    random_queries_find_exactly_the_runs_that_match,
    queries_take_text_literally,
    runs_are_found_by_time_among_thousands,
];

const STATES: [RunState; 5] = [Queued, Running, Succeeded, Failed, Cancelled];

async fn runs_are_paged_newest_first(store: &Case) -> Checked {
    for (run, created) in [("c", 3), ("a", 9), ("e", 1), ("b", 1), ("d", 0)] {
        let mut new = new_run(run);
        new.record.created_at = time(created);
        store.create_run(&new, LONG).await?;
    }
    let mut query = RunQuery::new().limit(2);
    for expected in [&["d", "b"][..], &["e", "a"], &["c"]] {
        let page = store.runs(&query).await?;
        assert_eq!(ids(&page), expected);
        query = query.before_position(found(page.last()).position);
    }
    assert_eq!(store.runs(&query).await?, []);
    assert_eq!(store.runs(&RunQuery::new().limit(0)).await?, []);
    let all = RunQuery::new().limit(usize::MAX).before_position(u64::MAX);
    assert_eq!(store.runs(&all).await?.len(), 5);
    Ok(())
}

fn word(random: &mut Rng) -> &'static str {
    ["a", "ab", "z"][random.usize(..3)]
}

fn random_query(random: &mut Rng, last_position: u64) -> RunQuery {
    let mut query = RunQuery::new();
    for _ in 0..random.u8(1..5) {
        query = match random.u8(..12) {
            0 => query.target(word(random)),
            1 | 2 => query.state(STATES[random.usize(..5)]),
            3 => query.label(word(random), word(random)),
            4 => query.id_prefix(word(random)),
            5 => query.created_from(time(random.i64(0..10))),
            6 => query.created_before(time(random.i64(0..10))),
            7 => query.scheduled_from(time(random.i64(0..10))),
            8 => query.scheduled_before(time(random.i64(0..10))),
            9 => query.before_position(random.u64(..=last_position)),
            10 => query.open(),
            _ => query.limit(random.usize(1..5)),
        };
    }
    query
}

fn matches(query: &RunQuery, position: u64, run: &NewRun) -> bool {
    let (record, progress) = (&run.record, &run.progress);
    let has_label = |(name, value)| record.labels.get(name) == Some(value);
    let prefix = query.id_prefix.as_deref().unwrap_or("");
    query.target.iter().all(|target| *target == record.target)
        && (query.states.is_empty() || query.states.contains(&progress.state))
        && (progress.open || !query.open)
        && query.labels.iter().all(has_label)
        && record.id.as_str().starts_with(prefix)
        && query.created_from.is_none_or(|it| record.created_at >= it)
        && query.created_before.is_none_or(|it| record.created_at < it)
        && (query.scheduled_from).is_none_or(|it| record.scheduled_time >= it)
        && (query.scheduled_before).is_none_or(|it| record.scheduled_time < it)
        && query.before_position.is_none_or(|it| position < it)
}

async fn random_queries_find_exactly_the_runs_that_match(store: &Case) -> Checked {
    let random = &mut Rng::with_seed(7);
    let mut runs = Vec::new();
    for number in 0..60 {
        let name = format!("{}{number}", word(random));
        let mut run = new_run(&name);
        run.record.target = word(random).into();
        run.record.created_at = time(random.i64(0..10));
        run.record.scheduled_time = time(random.i64(0..10));
        for _ in 0..random.u8(..5) {
            let labels = &mut run.record.labels;
            labels.insert(word(random).into(), word(random).into());
        }
        store.create_run(&run, LONG).await?;
        run.progress.state = STATES[random.usize(..5)];
        run.progress.open = !run.progress.state.is_final() || random.bool();
        let mut write = append(&name, 1, "x");
        write.progress = Some(run.progress.clone());
        store.apply(write).await?;
        runs.push((store.get(&name).await?.position, run));
    }
    for _ in 0..300 {
        let query = random_query(random, found(runs.last()).0);
        let expected: Vec<_> = (runs.iter().rev())
            .filter(|(position, run)| matches(&query, *position, run))
            .map(|(_, run)| run.record.id.to_string())
            .take(query.limit)
            .collect();
        assert_eq!(store.list(query.clone()).await?, expected, "{query:?}");
    }
    Ok(())
}

async fn queries_take_text_literally(store: &Case) -> Checked {
    let mut texts = awkward_texts();
    texts.extend(["a", "b"].map(|last| noise(10_000) + last));
    for (number, text) in texts.iter().enumerate() {
        let mut run = new_run(&format!("run{number}"));
        run.record.target.clone_from(text);
        run.record.labels = [(text.clone(), "=".into()), ("k".into(), text.clone())].into();
        store.create_run(&run, LONG).await?;
    }
    let all = RunQuery::new;
    for (number, text) in texts.iter().enumerate() {
        for query in [
            all().target(text),
            all().label(text, "="),
            all().label("k", text),
        ] {
            assert_eq!(store.list(query).await?, [format!("run{number}")]);
        }
        let by_prefix = store.list(all().id_prefix(text)).await?;
        assert_eq!(
            by_prefix.len(),
            if text.is_empty() { texts.len() } else { 0 }
        );
    }
    for query in [
        all().label("a=", ""),
        all().id_prefix("RUN"),
        all().id_prefix("run1\0"),
    ] {
        assert_eq!(store.runs(&query).await?, []);
    }
    assert_eq!(store.list(all().id_prefix("run9")).await?, ["run9"]);
    Ok(())
}

async fn runs_are_found_by_time_among_thousands(store: &Case) -> Checked {
    store.add_schedule("s").await?;
    let mut tick = store.tick("s").await?;
    for number in 0..2600 {
        let mut run = new_run(&number.to_string());
        run.record.created_at = time(number);
        // One is a backfill of long ago.
        run.record.scheduled_time = time(if number == 2000 { -1 } else { number });
        tick.runs.push(run);
    }
    assert!(store.commit_tick(&tick, LONG).await?);
    let ends: Vec<_> = (1..600).map(|n| end(&n.to_string(), 1, 0, false)).collect();
    let two = || RunQuery::new().limit(2);
    for (query, expected) in [
        (two().created_before(time(2303)), ["2302", "2301"]),
        (two().created_from(time(1)), ["2599", "2598"]),
        (
            two().created_from(time(254)).created_before(time(256)),
            ["255", "254"],
        ),
        (two().scheduled_before(time(1)), ["2000", "0"]),
        (
            two().target("job").scheduled_before(time(2560)),
            ["2559", "2558"],
        ),
    ] {
        assert_eq!(store.list(query).await?, expected);
    }
    store.commit(&ends, LONG).await?;
    store.prune(time(1)).await?;
    let oldest = RunQuery::new().created_before(time(601));
    assert_eq!(store.list(oldest).await?, ["600", "0"]);
    Ok(())
}
