//! Permits and cursors, among three engines of which one fails at any write.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use datatask_core::{Engine, EventCursor, RunQuery, RunRequest, Shutdown, Store};

use super::scenario::Scenario;
use super::{alone, seeds};
use crate::support::{Fault, Life, World, seconds};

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
    let world = World::on(scenario.backend());
    let handled = Handled::default();
    let (mut engines, mut stores) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        let (host, store) = world.host();
        let host = host.shared_pool("pool", 1).shared_pool("tenant/*", 2);
        let engine = host.recover(true).start().await.unwrap();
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
    seconds(20).await;

    assert!(world.backend.is_clean());
    assert!(world.backend.peak(|_| true) <= 2);
    assert!(world.backend.peak(|id| scenario.node_of(id.step()).pooled) <= 1);
    no_slot_is_lost(&world, last).await;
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
async fn no_slot_is_lost(world: &World, engine: &Engine) {
    let tasks = serde_json::json!([
        {"name": "a", "do": ""},
        {"name": "b", "do": "", "pool": "pool"},
    ]);
    let both = crate::support::pipeline(serde_json::json!({"tasks": tasks}));
    let run = engine
        .run(RunRequest::new(both).pool("tenant/acme"))
        .await
        .unwrap();
    seconds(8).await;
    let status = run.status().await.unwrap();
    assert!(
        status
            .steps()
            .iter()
            .all(|step| !step.attempts().is_empty())
    );
    run.force_cancel().await.unwrap();
    run.wait().await.unwrap();
    seconds(20).await;
    for ledger in world.store.values_with_prefix("permits:").await.unwrap() {
        let ledger: serde_json::Value = serde_json::from_slice(&ledger.data).unwrap();
        assert_eq!(ledger["holders"], serde_json::json!({}));
    }
}

#[test]
fn a_fault_at_any_write_overfills_no_pool_loses_no_slot_and_skips_no_event() {
    for seed in seeds(3) {
        let scenario = Scenario::steady(seed, 4);
        let play = |fault| alone(&scenario, format!("{fault:?}"), story(&scenario, fault));
        for write in 1..=play(None) {
            let late = (write % 4 == 0).then_some(Fault::LateReply);
            let faults = [Fault::CrashBefore, Fault::CrashAfter, Fault::LostReply];
            for fault in faults.into_iter().chain(late) {
                play(Some((write, fault)));
            }
        }
    }
}
