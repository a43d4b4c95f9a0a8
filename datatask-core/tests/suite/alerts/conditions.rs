//! `stale`, `broken` and `stranded`.

use datatask_core::alert::AlertKind;
use datatask_core::definition::Produces;
use datatask_core::{Directory, Shutdown};
use serde_json::json;

use super::*;
use crate::support::catalog;

#[tokio::test(start_paused = true)]
async fn a_dataset_is_stale_once_each_time_that_it_passes_its_max_age() {
    let engine = simulated(&World::new(), "2027-01-10T00:00:00Z")
        .start()
        .await
        .unwrap();
    let inbox = Inbox::of(&engine).await;
    let orders = Produces::new("raw.orders").with_max_age(Duration::from_hours(2));
    let load = Manifest::builder("load")
        .produces([orders])
        .produces(["ageless"])
        .build()
        .unwrap();
    run(&engine, load.clone()).await;
    minutes(119).await;
    assert_eq!(inbox.titles(), NONE);
    minutes(2).await;
    let alert = inbox.one();
    assert_eq!(
        alert.message(),
        "The dataset raw.orders is stale\nIts newest data is for 2027-01-10 00:00 UTC, from load.\n\
         It passed its max-age at 2027-01-10 02:00 UTC."
    );
    assert_eq!(alert.url(), Some("https://jobs.test/datasets/raw.orders"));

    minutes(24 * 60).await;
    assert_eq!(inbox.titles(), NONE);
    run(&engine, load).await;
    minutes(121).await;
    assert_eq!(inbox.one().dataset(), Some("raw.orders"));
}

#[tokio::test(start_paused = true)]
async fn a_broken_file_is_told_of_once_and_again_when_it_breaks_again() {
    let workspace = tempfile::tempdir().unwrap();
    let write = |more: &str| {
        let text = format!(r#"{{"name": "t", "schedule": "@daily"{more}}}"#);
        std::fs::create_dir_all(workspace.path().join("daily")).unwrap();
        std::fs::write(workspace.path().join("daily/manifest.json"), text).unwrap();
    };
    write("");
    let builder = World::new()
        .host()
        .0
        .catalog(Directory::new(workspace.path()));
    let engine = builder.fire_schedules(true).start().await.unwrap();
    let inbox = Inbox::of(&engine).await;

    for (keys, word) in [(r#", "cmdd": []"#, "cmdd"), (r#", "pool": "lake""#, "lake")] {
        write(keys);
        minutes(16).await;
        let alert = inbox.one();
        assert_eq!(alert.title(), "daily cannot start its runs");
        assert!(
            alert.kind() == AlertKind::Broken && alert.message().contains(word),
            "{alert:?}"
        );
        write("");
        minutes(2).await;
    }
    assert_eq!(inbox.titles(), NONE);
}

#[tokio::test(start_paused = true)]
async fn a_trigger_that_cannot_start_its_runs_is_broken() {
    let catalog = catalog(json!({
        "ingest": {"tasks": [{"name": "a", "do": "ok"}]},
        "report": {"triggers": [{"run": "ingest"}], "tasks": [{"name": "a", "do": "ok", "pool": "lake"}]},
    }));
    let builder = World::new().host().0.catalog(catalog).fire_schedules(true);
    let engine = builder.start().await.unwrap();
    let inbox = Inbox::of(&engine).await;
    run(&engine, "ingest").await;
    minutes(2).await;
    let alert = inbox.one();
    assert_eq!(alert.title(), "report cannot start its runs");
    assert!(alert.message().contains("lake"), "{alert:?}");
}

#[tokio::test(start_paused = true)]
async fn a_run_is_stranded_only_once_a_deploy_would_have_taken_it() {
    let mut world = World::new();
    let leave = async |world: &World, name| {
        let engine = world.engine().await;
        let run = engine.run(task(name, "hang")).await.unwrap();
        seconds(5).await;
        engine.shutdown(Shutdown::Detach).await;
        run.id().clone()
    };
    let stranded = leave(&world, "old").await;
    world.backend.scope = "elsewhere";
    let watcher = world.engine().await;
    let inbox = Inbox::of(&watcher).await;
    leave(&world, "deployed").await;
    seconds(90).await;
    let _next = world.host().0.recover(true).start().await.unwrap();
    assert_eq!(inbox.titles(), NONE);

    minutes(20).await;
    let alert = inbox.one();
    assert_eq!(
        (alert.kind(), alert.run()),
        (AlertKind::Stranded, Some(&stranded))
    );
    assert!(alert.details()[0].contains("here"), "{alert:?}");
    assert!(
        alert
            .message()
            .ends_with(&format!("datatask cancel --abandon {stranded}"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_file_that_was_never_readable_is_broken_and_belongs_to_the_environment_that_fires() {
    let (world, workspace) = (World::new(), tempfile::tempdir().unwrap());
    let file = workspace.path().join("daily.task.yaml");
    std::fs::write(&file, "schedule: '@daily'\nretriez: 3").unwrap();
    let host = |name: &str| {
        world
            .host()
            .0
            .environment(name)
            .url(format!("https://{name}.test"))
    };
    let dev = host("dev").start().await.unwrap();
    let of_dev = Inbox::of(&dev).await;
    let prod = host("prod").catalog(Directory::new(workspace.path()));
    let prod = prod.fire_schedules(true).start().await.unwrap();
    let of_prod = Inbox::default()
        .subscribe(&prod, "prod", Filter::new())
        .await;
    minutes(2).await;
    let alert = of_prod.one();
    assert_eq!(alert.title(), "daily (prod) cannot start its runs");
    assert!(alert.message().contains("retriez"), "{alert:?}");
    assert_eq!(
        alert.url(),
        Some("https://prod.test/schedules?search=daily")
    );
    assert_eq!(of_dev.titles(), NONE);

    // The engine that raises alerts from now on knows that it was told of.
    dev.shutdown(Shutdown::Detach).await;
    minutes(20).await;
    assert_eq!(of_prod.titles(), NONE);
    assert_eq!(prod.health().await.faults()[0].subject(), "daily");
    std::fs::write(&file, "schedule: '@daily'").unwrap();
    minutes(2).await;
    assert!(
        prod.health()
            .await
            .faults()
            .iter()
            .all(|it| it.subject() != "daily")
    );
}
