//! Permits and cursors, among three engines of which one fails at any write.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use datatask_core::{Engine, EventCursor, RunQuery, RunRequest, Shutdown};

use super::scenario::{Scenario, job};
use super::{alone, seeds};
use crate::support::{Backend, Fault, Job, Life, World, pipeline, seconds};

type Handled = Arc<Mutex<Vec<EventCursor>>>;

async fn subscribe(engine: &Engine, life: Life, handled: &Handled) {
    let handled = handled.clone();
    let note = move |event: datatask_core::Event| {
        let (life, handled) = (life.clone(), handled.clone());
        async move {
            life.alive().await;
            handled.lock().unwrap().push(event.cursor().unwrap());
            Ok(())
        }
    };
    engine.subscriptions().on_event("all", note).await.unwrap();
}

/// Returns how many writes the first engine made.
async fn story(scenario: &Scenario, fault: Option<(usize, Fault)>) -> usize {
    let seed = scenario.seed;
    let world = World::on(Backend::new(move |attempt| match attempt.var("DO") {
        Some(script) => Job::parse(script),
        None => job(seed, attempt.id().step(), attempt.id().number()),
    }));
    let handled = Handled::default();
    let (mut engines, mut stores) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        let (host, store) = world.host();
        let host = host.shared_pool("pool", 1).shared_pool("tenant/*", 2);
        let engine = host
            .lease(Duration::from_secs(3))
            .recover(true)
            .start()
            .await
            .unwrap();
        subscribe(&engine, store.life.clone(), &handled).await;
        seconds(1).await;
        engines.push(engine);
        stores.push(store);
    }
    let set_up = stores[0].commits();
    if let Some((write, fault)) = fault {
        stores[0].fail_at(set_up + write, fault);
    }
    for engine in &engines {
        let request = RunRequest::new(scenario.pipeline().unwrap()).pool("tenant/acme");
        engine.run(request).await.unwrap();
    }
    let last = &engines[2];
    while !last.runs(&RunQuery::new().open()).await.unwrap().is_empty() {
        seconds(1).await;
    }
    let writes = stores[0].commits() - set_up;

    assert!(world.backend.is_clean());
    assert!(world.backend.peak(|_| true) <= 2);
    assert!(world.backend.peak(|id| scenario.node_of(id.step()).pooled) <= 1);
    no_slot_is_lost(last).await;
    last.shutdown(Shutdown::Detach).await;
    let (mut stream, mut stored) = (last.events_after(EventCursor::START), Vec::new());
    while let Some(Ok(event)) = stream.next().await {
        stored.push(event.cursor().unwrap());
    }
    let mut handled = handled.lock().unwrap().clone();
    if fault.is_some() {
        let mut seen = HashSet::new();
        handled.retain(|cursor| seen.insert(*cursor));
    }
    assert_eq!(handled, stored);
    writes
}

/// A run that needs every slot at once gets them.
async fn no_slot_is_lost(engine: &Engine) {
    let both = pipeline(serde_json::json!({"tasks": [
        {"name": "a", "do": "hang"},
        {"name": "b", "do": "hang", "pool": "pool"},
    ]}));
    let run = engine
        .run(RunRequest::new(both).pool("tenant/acme"))
        .await
        .unwrap();
    seconds(5).await;
    assert_eq!(
        crate::support::states(&run.status().await.unwrap()),
        "a=running b=running"
    );
    run.force_cancel().await.unwrap();
    run.wait().await.unwrap();
    seconds(4).await;
}

#[test]
fn a_fault_at_any_write_overfills_no_pool_loses_no_slot_and_skips_no_event() {
    let others = [Fault::CrashBefore, Fault::LostReply, Fault::LateReply];
    for seed in seeds(2) {
        let scenario = Scenario::steady(seed + 2, 3);
        let play = |fault| alone(&scenario, format!("{fault:?}"), story(&scenario, fault));
        for write in 1..=play(None) {
            play(Some((write, Fault::CrashAfter)));
            play(Some((write, others[write % others.len()])));
        }
    }
}
