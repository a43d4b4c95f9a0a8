use std::fs;
use std::path::Path;

use datatask_core::{Directory, Engine, RunQuery};

use crate::support::{World, seconds};

fn write(workspace: &Path, reference: &str, text: &str) {
    fs::create_dir_all(workspace.join(reference)).unwrap();
    fs::write(workspace.join(reference).join("manifest.json"), text).unwrap();
}

async fn counts(engine: &Engine) -> [usize; 2] {
    let count = async |target| {
        engine
            .runs(&RunQuery::new().target(target))
            .await
            .unwrap()
            .len()
    };
    [count("a").await, count("b").await]
}

#[tokio::test(start_paused = true)]
async fn files_are_followed_without_a_restart_and_a_broken_one_stops_no_other() {
    const MINUTELY: &str = r#"{"name": "t", "schedule": "* * * * *"}"#;
    let workspace = tempfile::tempdir().unwrap();
    write(workspace.path(), "a", MINUTELY);
    write(workspace.path(), "never-valid", "{");
    let builder = World::new()
        .host()
        .0
        .catalog(Directory::new(workspace.path()));
    let engine = builder.fire_schedules(true).start().await.unwrap();
    seconds(60).await;
    assert_eq!(counts(&engine).await, [1, 0]);

    write(
        workspace.path(),
        "a",
        r#"{"name": "t", "schedule": "* * * * *", "cmdd": []}"#,
    );
    write(workspace.path(), "b", MINUTELY);
    seconds(60).await;
    assert_eq!(counts(&engine).await, [1, 1]);
    let broken = engine.schedules().get("a").await.unwrap();
    assert!(
        broken.problem().unwrap().contains("cmdd") && broken.dropped()[0].reason().contains("cmdd")
    );
    assert_eq!(engine.schedules().sync().await.unwrap().len(), 2);

    engine.schedules().pause("b").await.unwrap();
    write(workspace.path(), "a", MINUTELY);
    write(
        workspace.path(),
        "b",
        r#"{"name": "renamed", "schedule": "*/1 * * * *"}"#,
    );
    seconds(60).await;
    assert_eq!(counts(&engine).await, [2, 1]);
    assert_eq!(engine.schedules().get("a").await.unwrap().problem(), None);

    write(workspace.path(), "a", r#"{"name": "t", "schedule": ""}"#);
    fs::remove_dir_all(workspace.path().join("b")).unwrap();
    seconds(60).await;
    assert_eq!(counts(&engine).await, [2, 1]);
    assert_eq!(engine.schedules().list().await.unwrap().len(), 1);
    let resumed = engine.schedules().resume("b").await.unwrap();
    assert_eq!(resumed.next_tick(), None);
    assert_eq!(engine.schedules().list().await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_pause_outlasts_its_files_absence() {
    const MINUTELY: &str = r#"{"name": "t", "schedule": "* * * * *"}"#;
    let workspace = tempfile::tempdir().unwrap();
    write(workspace.path(), "a", MINUTELY);
    let builder = World::new()
        .host()
        .0
        .catalog(Directory::new(workspace.path()));
    let engine = builder.fire_schedules(true).start().await.unwrap();
    engine.schedules().pause("a").await.unwrap();

    fs::remove_dir_all(workspace.path().join("a")).unwrap();
    seconds(60).await;
    let kept = engine.schedules().get("a").await.unwrap();
    assert!(kept.problem().unwrap().starts_with("no file has"));

    write(workspace.path(), "a", MINUTELY);
    seconds(120).await;
    let back = engine.schedules().get("a").await.unwrap();
    assert_eq!((back.paused(), back.problem()), (true, None));
    assert_eq!(counts(&engine).await, [0, 0]);

    engine.schedules().resume("a").await.unwrap();
    seconds(60).await;
    assert_eq!(counts(&engine).await, [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn an_engine_with_no_catalog_removes_no_files_schedule() {
    let (world, workspace) = (World::new(), tempfile::tempdir().unwrap());
    write(
        workspace.path(),
        "a",
        r#"{"name": "t", "schedule": "@daily"}"#,
    );
    let builder = world.host().0.catalog(Directory::new(workspace.path()));
    let schedules = builder.start().await.unwrap().schedules();
    schedules.sync().await.unwrap();
    schedules.pause("a").await.unwrap();
    world.engine().await.schedules().sync().await.unwrap();
    assert!(schedules.get("a").await.unwrap().paused());
}
