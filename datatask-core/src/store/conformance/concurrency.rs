//! Callers that race each other, or give up halfway.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::{poll_immediate, try_join_all};
use tokio::time::{sleep, timeout};

use super::case::*;
use super::{Checked, checks};
use crate::store::{CancelRequest, RunQuery, ScheduleRecord};

checks![
    racing_creations_with_one_key_make_one_run,
    a_crowd_of_creations_each_get_their_own_run_though_the_first_gives_up,
    one_of_racing_claims_wins,
    a_claimer_sees_every_write_that_was_accepted_before_it,
    batches_that_overlap_in_any_order_all_succeed,
    a_reader_of_the_feed_misses_nothing_and_sees_whole_commits,
    one_of_racing_puts_and_ticks_wins,
    racing_ticks_of_one_target_do_not_overlap,
    no_cancel_request_outlives_its_run,
    racing_prunes_count_each_run_once,
    a_dropped_commit_is_applied_whole_or_not_at_all,
    calls_that_are_left_unpolled_hold_up_no_other,
];

const RACERS: usize = 6;
const ROUNDS: usize = 10;

fn count(wins: &[bool]) -> usize {
    wins.iter().filter(|won| **won).count()
}

async fn racing_creations_with_one_key_make_one_run(store: &Case) -> Checked {
    for round in 0..ROUNDS {
        let race = store.race(RACERS, |racer, store| async move {
            let new = keyed(&format!("round{round}racer{racer}"), &round.to_string());
            store.create_run(&new, LONG).await
        });
        assert_eq!(HashSet::<_>::from_iter(race.await?).len(), 1);
    }
    assert_eq!(store.runs(&RunQuery::new()).await?.len(), ROUNDS);
    Ok(())
}

async fn a_crowd_of_creations_each_get_their_own_run_though_the_first_gives_up(
    store: &Case,
) -> Checked {
    let new = |number: usize| {
        let mut new = keyed(&format!("run{number}"), &number.to_string());
        new.plan = number.to_string().into_bytes();
        new
    };
    let (quitter, crowd) = (new(0), Vec::from_iter((1..200).map(new)));
    let mut first = store.create_run(&quitter, LONG);
    let _ = poll_immediate(&mut first).await;
    let rest = try_join_all(crowd.iter().map(|new| store.create_run(new, LONG)));
    let (ids, ()) = tokio::join!(rest, async { drop(first) });
    for (id, new) in ids?.iter().zip(&crowd) {
        assert_eq!(*id, new.record.id);
        assert_eq!(store.plan(id).await?.as_ref(), Some(&new.plan));
    }
    Ok(())
}

async fn one_of_racing_claims_wins(store: &Case) -> Checked {
    store.create(&["a"]).await?;
    for epoch in 1..=ROUNDS as u64 {
        store.renew(&[lease("a", epoch)], ZERO).await?;
        let race = store.race(RACERS, |_, store| async move {
            store.claim(&id("a"), LONG).await
        });
        let won: Vec<_> = race.await?.into_iter().flatten().collect();
        assert_eq!(won, [lease("a", epoch + 1)]);
    }
    Ok(())
}

async fn a_claimer_sees_every_write_that_was_accepted_before_it(store: &Case) -> Checked {
    for round in 0..ROUNDS {
        let run = format!("run{round}");
        store.create_run(&new_run(&run), ZERO).await?;
        let race = store.race(2, |racer, store| {
            let run = run.clone();
            async move {
                if racer == 1 {
                    found(store.claim(&id(&run), LONG).await?);
                    return Ok(store.journal(&id(&run), 0, 100).await?.len() as u64);
                }
                let mut length = 1;
                while length < 50 && store.commit(&[append(&run, length, "x")], ZERO).await?[0] {
                    length += 1;
                }
                Ok(length)
            }
        });
        let lengths = race.await?;
        assert_eq!(lengths[0], lengths[1], "written, and seen by the claimer");
    }
    Ok(())
}

async fn batches_that_overlap_in_any_order_all_succeed(store: &Case) -> Checked {
    let runs = ["a", "b", "c", "d", "e", "f"];
    store.create(&runs).await?;
    for sequence in 1..=ROUNDS as u64 {
        let race = store.race(RACERS, |racer, store| async move {
            let mut runs = runs;
            runs.rotate_left(racer);
            match racer % 3 {
                0 => store.renew(&runs.map(|run| lease(run, 1)), LONG).await,
                _ => {
                    let writes = runs.map(|run| append(run, sequence, "x"));
                    store.commit(&writes, LONG).await
                }
            }
        });
        assert_eq!(race.await?, [[true; 6]; RACERS]);
    }
    let entries = store.feed(0, usize::MAX).await?.entries;
    assert_eq!(entries.len(), runs.len() * (ROUNDS + 1));
    Ok(())
}

async fn a_reader_of_the_feed_misses_nothing_and_sees_whole_commits(store: &Case) -> Checked {
    let writing = Arc::new(AtomicUsize::new(RACERS - 1));
    let race = store.race(RACERS, |racer, store| {
        let writing = Arc::clone(&writing);
        async move {
            let mut seen = Vec::new();
            if racer > 0 {
                let runs = ["a", "b"].map(|run| format!("{run}{racer}"));
                let written = async {
                    for run in &runs {
                        store.create_run(&new_run(run), LONG).await?;
                    }
                    for sequence in 1..40 {
                        let pair = runs.each_ref().map(|run| append(run, sequence, "pair"));
                        store.commit(&pair, LONG).await?;
                        tokio::task::yield_now().await;
                    }
                    Ok(seen)
                };
                let written = written.await;
                writing.fetch_sub(1, Ordering::SeqCst);
                return written;
            }
            let (mut after, mut head) = (0, 0);
            loop {
                let is_last = writing.load(Ordering::SeqCst) == 0;
                let page = store.feed(after, usize::MAX).await?;
                let paired = page.entries.iter().filter(|it| it.entry == b"pair");
                assert!(paired.count() % 2 == 0, "half a commit is visible");
                assert!(page.entries.iter().all(|it| it.position > head));
                after = page.entries.last().map_or(after, |last| last.position);
                assert!(page.head >= after);
                head = page.head;
                seen.extend(page.entries);
                if is_last {
                    return Ok(seen);
                }
                tokio::task::yield_now().await;
            }
        }
    });
    let seen = race.await?.swap_remove(0);
    assert_eq!(seen.len(), (RACERS - 1) * 2 * 40);
    assert!(seen == store.feed(0, usize::MAX).await?.entries);
    Ok(())
}

async fn one_of_racing_puts_and_ticks_wins(store: &Case) -> Checked {
    for round in 0..ROUNDS {
        let name = format!("schedule{round}");
        let added = store.race(RACERS, |_, store| {
            let schedule = ScheduleRecord::new(&name, "job");
            async move { store.put_schedule(&schedule).await }
        });
        assert_eq!(count(&added.await?), 1);

        let (schedule, tick) = (
            found(store.schedule(&name).await?),
            store.tick(&name).await?,
        );
        let changed = store.race(RACERS, |racer, store| {
            let (schedule, tick) = (schedule.clone(), tick.clone());
            async move {
                match (racer + round) % 3 {
                    0 => store.put_schedule(&schedule).await,
                    _ => store.commit_tick(&tick, LONG).await,
                }
            }
        });
        assert_eq!(count(&changed.await?), 1);
    }
    Ok(())
}

async fn racing_ticks_of_one_target_do_not_overlap(store: &Case) -> Checked {
    for racer in 0..RACERS {
        store.add_schedule(&racer.to_string()).await?;
    }
    for round in 0..ROUNDS {
        let mut ticks = Vec::new();
        for racer in 0..RACERS {
            let mut tick = store.tick(&racer.to_string()).await?;
            tick.active = Some(Vec::new());
            tick.runs = vec![new_run(&format!("tick{round}racer{racer}"))];
            ticks.push(tick);
        }
        let race = store.race(RACERS, |racer, store| {
            let tick = ticks[racer].clone();
            async move {
                if racer != round {
                    return store.commit_tick(&tick, LONG).await;
                }
                store
                    .create_run(&new_run(&format!("manual{round}")), LONG)
                    .await?;
                Ok(false)
            }
        });
        let fired = count(&race.await?);
        let active = store.list(RunQuery::new().open()).await?;
        assert_eq!(active.len(), fired + usize::from(round < RACERS));
        let newer = &active[..active.len() - 1];
        assert!(
            newer.iter().all(|run| run.starts_with("manual")),
            "{active:?}"
        );
        for run in active {
            store.apply(end(&run, 1, 0, false)).await?;
        }
    }
    Ok(())
}

async fn no_cancel_request_outlives_its_run(store: &Case) -> Checked {
    for round in 0..ROUNDS {
        store.create(&[&format!("run{round}")]).await?;
        let race = store.race(RACERS, |racer, store| async move {
            let run = format!("run{round}");
            if racer == round % RACERS {
                store.commit(&[end(&run, 1, 0, true)], LONG).await.map(drop)
            } else {
                store.request_cancel(&id(&run), CancelRequest::Cancel).await
            }
        });
        race.await?;
    }
    assert_eq!(store.cancel_requests().await?, []);
    Ok(())
}

async fn racing_prunes_count_each_run_once(store: &Case) -> Checked {
    for number in 0..70 {
        let run = format!("run{number}");
        store.create(&[&run]).await?;
        store.apply(end(&run, 1, 0, false)).await?;
    }
    let race = store.race(RACERS, |_, store| async move { store.prune(time(1)).await });
    assert_eq!(race.await?.iter().sum::<u64>(), 70);
    let page = store.feed(0, 10).await?;
    assert_eq!((page.entries.len(), page.pruned_through), (0, page.head));
    Ok(())
}

async fn a_dropped_commit_is_applied_whole_or_not_at_all(store: &Case) -> Checked {
    store.create(&["a", "b"]).await?;
    let rounds = 24;
    for round in 0..rounds {
        let writes = ["a", "b"].map(|run| {
            let mut write = append(run, round + 1, "x");
            write.logs = vec![chunk(&attempt(run), round * 9000..(round + 1) * 9000)];
            write
        });
        let commit = store.commit(&writes, LONG);
        if round % 4 == 0 {
            drop(futures_util::future::poll_immediate(commit).await);
        } else {
            drop(timeout(Duration::from_micros(round * 100), commit).await);
        }
        sleep(Duration::from_millis(round % 3)).await;
        assert!(store.feed(0, usize::MAX).await?.entries.len() % 2 == 0);
        // Had an entry gone in without its chunk, the repeat would not mend that.
        assert_eq!(store.commit(&writes, LONG).await?, [true, true]);
    }
    for run in ["a", "b"] {
        assert_eq!(store.entries(run).await?.len() as u64, rounds + 1);
        assert_eq!(store.whole_log(&attempt(run)).await?.len() as u64, rounds);
    }
    Ok(())
}

async fn calls_that_are_left_unpolled_hold_up_no_other(store: &Case) -> Checked {
    let query = RunQuery::new();
    let mut left = Vec::new();
    for _ in 0..50 {
        let mut call = store.runs(&query);
        if poll_immediate(&mut call).await.is_none() {
            left.push(call);
        }
    }
    let answer = timeout(Duration::from_secs(30), store.runs(&query)).await;
    assert!(
        answer.is_ok(),
        "it waits for {} calls that nobody polls",
        left.len()
    );
    Ok(())
}
