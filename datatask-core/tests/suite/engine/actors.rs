//! History says who started, cancelled and paused.

use std::time::Duration;

use datatask_core::{Schedule, ScheduleRequest, Store};
use serde_json::json;

use crate::support::{World, pipeline, seconds};

#[tokio::test(start_paused = true)]
async fn a_run_names_who_started_it_and_who_first_cancelled_it() {
    let world = World::new();
    let (owner, other) = (world.engine().await, world.engine().await);
    let hangs = pipeline(json!({"tasks": [{"name": "a", "do": "hang"}]}));
    let run = owner.acting_as("ada\n").run(hangs).await.unwrap();
    for name in ["grace", "alan"] {
        let theirs = other.acting_as(name).get_run(run.id()).await.unwrap();
        theirs.cancel().await.unwrap();
    }
    for status in [run.wait().await.unwrap(), run.status().await.unwrap()] {
        assert_eq!(json!(status)["started-by"], "ada ");
        assert_eq!(json!(status)["cancelled-by"], "grace");
    }

    let retry = other
        .get_run(run.id())
        .await
        .unwrap()
        .retry()
        .await
        .unwrap();
    retry.cancel().await.unwrap();
    let status = retry.wait().await.unwrap();
    assert_eq!(
        (status.summary().started_by(), status.cancelled_by()),
        (None, None)
    );

    seconds(1).await;
    assert_eq!(owner.prune(Duration::ZERO).await.unwrap(), 2);
    assert_eq!(world.store.values_with_prefix("").await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_schedule_names_who_paused_it_until_it_is_resumed() {
    let engine = World::new().engine().await;
    let task = pipeline(json!({"tasks": [{"name": "a", "do": ""}]}));
    let request = ScheduleRequest::new("daily", task, Schedule::new("@daily").unwrap());
    engine.schedules().put(request.clone()).await.unwrap();
    for name in ["ada", "grace"] {
        engine
            .acting_as(name)
            .schedules()
            .pause("daily")
            .await
            .unwrap();
    }
    assert_eq!(
        engine.schedules().put(request).await.unwrap().paused_by(),
        Some("ada")
    );
    assert_eq!(
        engine
            .schedules()
            .resume("daily")
            .await
            .unwrap()
            .paused_by(),
        None
    );
}
