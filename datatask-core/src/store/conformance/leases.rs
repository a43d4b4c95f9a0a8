//! Leases, and the cancel requests that reach their holders.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::case::*;
use super::{Checked, checks};
use crate::RunState;
use crate::store::CancelRequest::{Cancel, Force, Supersede};

checks![
    a_lease_runs_out_on_the_stores_clock,
    a_lease_can_be_as_long_as_any,
    a_claim_fences_the_former_owner,
    a_lease_holds_past_its_time_until_it_is_claimed,
    renewing_answers_for_each_lease,
    only_open_runs_are_orphans_and_the_oldest_comes_first,
    the_strongest_cancel_request_is_kept,
    cancel_requests_last_until_the_run_ends,
];

async fn a_lease_runs_out_on_the_stores_clock(store: &Case) -> Checked {
    let ttl = Duration::from_millis(300);
    let started = Instant::now();
    store.create_run(&new_run("a"), ttl).await?;
    while store.orphans().await?.is_empty() {
        assert!(started.elapsed() < ttl * 100, "the lease does not run out");
        sleep(ttl / 10).await;
    }
    assert!(started.elapsed() > ttl * 9 / 10, "the lease ran out early");
    assert!(!store.get("a").await?.leased);
    assert_eq!(store.claim(&id("a"), LONG).await?, Some(lease("a", 2)));
    Ok(())
}

async fn a_lease_can_be_as_long_as_any(store: &Case) -> Checked {
    store.create_run(&new_run("a"), Duration::MAX).await?;
    assert!(store.get("a").await?.leased);
    assert_eq!(store.claim(&id("a"), LONG).await?, None);
    Ok(())
}

async fn a_claim_fences_the_former_owner(store: &Case) -> Checked {
    store.create_run(&new_run("a"), ZERO).await?;
    assert_eq!(store.claim(&id("a"), ZERO).await?, Some(lease("a", 2)));
    assert_eq!(store.claim(&id("a"), LONG).await?, Some(lease("a", 3)));
    assert_eq!(store.claim(&id("a"), LONG).await?, None);
    assert_eq!(store.claim(&id("unknown"), LONG).await?, None);

    let mut write = append("a", 1, "x");
    for epoch in [1, 2] {
        write.lease.epoch = epoch;
        assert!(!store.accepts(write.clone()).await?);
        assert_eq!(store.renew(&[lease("a", epoch)], ZERO).await?, [false]);
    }
    assert!(store.get("a").await?.leased);
    write.lease.epoch = 3;
    store.apply(write).await
}

async fn a_lease_holds_past_its_time_until_it_is_claimed(store: &Case) -> Checked {
    for run in ["renewed", "appended", "touched"] {
        store.create_run(&new_run(run), ZERO).await?;
    }
    assert_eq!(store.orphans().await?.len(), 3);
    assert_eq!(store.renew(&[lease("renewed", 1)], LONG).await?, [true]);
    store.apply(append("appended", 1, "x")).await?;
    store.apply(write("touched", 1)).await?;
    assert_eq!(store.orphans().await?, []);
    Ok(())
}

async fn renewing_answers_for_each_lease(store: &Case) -> Checked {
    store.create(&["a", "b", "c"]).await?;
    let leases = [("c", 1), ("unknown", 1), ("b", 2), ("a", 1), ("a", 2)];
    let leases = leases.map(|(run, epoch)| lease(run, epoch));
    let held = store.renew(&leases, ZERO).await?;
    assert_eq!(held, [true, false, false, true, false]);
    assert_eq!(ids(&store.orphans().await?), ["a", "c"]);
    Ok(())
}

async fn only_open_runs_are_orphans_and_the_oldest_comes_first(store: &Case) -> Checked {
    for run in ["z", "closed", "ended", "held", "a"] {
        store.create_run(&new_run(run), ZERO).await?;
    }
    let ends = [end("closed", 1, 0, false), end("ended", 1, 0, true)];
    store.commit(&ends, ZERO).await?;
    store.renew(&[lease("held", 1)], LONG).await?;
    let orphans = store.orphans().await?;
    assert_eq!(ids(&orphans), ["z", "ended", "a"]);
    assert_eq!(orphans[0], store.get("z").await?);
    assert_eq!(store.claim(&id("closed"), LONG).await?, None);
    assert!(store.claim(&id("ended"), LONG).await?.is_some());

    store.apply(end("held", 1, 0, false)).await?;
    assert!(!store.get("held").await?.leased);
    Ok(())
}

async fn the_strongest_cancel_request_is_kept(store: &Case) -> Checked {
    store.create(&["a", "b"]).await?;
    for (request, kept) in [
        (Supersede, Supersede),
        (Cancel, Cancel),
        (Supersede, Cancel),
        (Force, Force),
        (Cancel, Force),
    ] {
        store.request_cancel(&id("a"), request).await?;
        assert_eq!(store.cancel_requests().await?, [(id("a"), kept)]);
    }
    Ok(())
}

async fn cancel_requests_last_until_the_run_ends(store: &Case) -> Checked {
    store.request_cancel(&id("a"), Force).await?;
    let mut queued = new_run("a");
    queued.progress.state = RunState::Queued;
    store.create_run(&queued, LONG).await?;
    assert_eq!(store.cancel_requests().await?, []);

    store.request_cancel(&id("a"), Cancel).await?;
    let mut start = append("a", 1, "start");
    start.progress = Some(new_run("a").progress);
    assert_eq!(store.commit(&[start], ZERO).await?, [true]);
    let lease = found(store.claim(&id("a"), LONG).await?);
    assert_eq!(store.cancel_requests().await?, [(id("a"), Cancel)]);

    let mut end = end("a", 2, 0, true);
    end.lease = lease;
    store.apply(end).await?;
    assert_eq!(store.cancel_requests().await?, []);
    store.request_cancel(&id("a"), Force).await?;
    assert_eq!(store.cancel_requests().await?, []);
    Ok(())
}
