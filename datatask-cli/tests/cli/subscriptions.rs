//! `subscription`, on the store of a host that embeds the library.

use std::sync::mpsc;
use std::time::Duration;

use datatask_core::EngineBuilder;
use datatask_sql::SqliteStore;
use serde_json::json;

use crate::support::*;

#[test]
fn a_stuck_subscription_is_listed_skipped_and_removed() {
    let project = Project::new();
    project.task("a/poison", script("true"));
    project.task("a/sound", script("true"));
    let (handled, targets) = mpsc::channel();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _engine = runtime.block_on(async {
        let store = SqliteStore::open(project.path(".datatask/runs.db")).await;
        let engine = EngineBuilder::new()
            .store(store.unwrap())
            .start()
            .await
            .unwrap();
        let subscriptions = engine.subscriptions();
        let subscribed = subscriptions.on_run_end("billing", move |run| {
            let handled = handled.clone();
            async move {
                if run.target() == "a/poison" {
                    return Err("the ledger refuses it".into());
                }
                Ok(handled.send(run.target().to_owned())?)
            }
        });
        subscribed.await.unwrap();
        engine
    });
    assert_says(
        &project.exits(2, "subscription skip billing").err,
        &["not stuck"],
    );

    project.ok("run a/poison");
    project.ok("run a/sound");
    eventually("it is stuck", || {
        project.json("subscription list")[0]["problem"].is_string()
    });
    assert_has_keys(&project.json("subscription list")[0], &["name", "cursor"]);
    assert_says(
        &project.ok("subscription list").out,
        &["PROBLEM", "billing", "the ledger refuses it"],
    );
    assert_eq!(
        project.json("subscription skip billing"),
        json!({"skipped": "billing"})
    );
    assert_eq!(
        targets.recv_timeout(Duration::from_secs(180)).unwrap(),
        "a/sound"
    );

    assert_eq!(
        project.json("subscription remove billing"),
        json!({"removed": "billing"})
    );
    assert_says(&project.ok("subscription list").err, &["no subscriptions"]);
}
