//! What hosts see of a run can be read back from its JSON.

use std::fmt::Debug;

use datatask_core::{
    Event, EventCursor, EventKind, Reason, RunRequest, RunStatus, RunSummary, StepState,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::support::{World, pipeline, states};

/// Also with a key of a later release in the objects at `pointers`.
fn assert_reads_back<T>(value: &T, pointers: &[&str])
where
    T: Serialize + DeserializeOwned + PartialEq + Debug,
{
    let text = serde_json::to_string(value).unwrap();
    assert_eq!(&serde_json::from_str::<T>(&text).unwrap(), value);
    let mut json: Value = serde_json::from_str(&text).unwrap();
    for pointer in pointers {
        json.pointer_mut(pointer).unwrap()["from-a-later-release"] = json!({"a": [1]});
    }
    assert_eq!(&serde_json::from_value::<T>(json).unwrap(), value);
}

#[tokio::test(start_paused = true)]
async fn a_status_its_summary_and_its_events_read_back_equal() {
    let steps = pipeline(
        json!({"schedule": "@daily", "timezone": "Asia/Kolkata", "tasks": [
            {"name": "plain", "do": ""},
            {"name": "each", "do": "", "for-each": [null, 1.5, "a", {"b": [true]}]},
            {"name": "allowed", "do": "fail", "retries": 1, "allow-failure": true},
            {"name": "broken", "do": "fail"},
            {"name": "blocked", "do": "", "after": ["broken"]},
        ]}),
    );
    let engine = World::new().engine().await;
    let request = RunRequest::new(steps).label("team", "sales");
    let run = engine.run(request).await.unwrap();
    assert_reads_back(&run.status().await.unwrap(), &[]);
    let status = run.wait().await.unwrap();
    assert_eq!(status.step("each[0]").unwrap().item(), Some(&Value::Null));
    assert_reads_back(&status, &["", "/steps/0", "/steps/0/attempts/0"]);
    assert_reads_back(status.summary(), &[""]);

    let mut events = engine.events_after(EventCursor::START);
    loop {
        let event = events.next().await.unwrap().unwrap();
        assert!(event.cursor().is_some());
        assert_reads_back(&event, &[""]);
        if matches!(event.kind(), EventKind::RunFinished { .. }) {
            break;
        }
    }
}

#[test]
fn what_the_first_release_wrote_is_read() {
    let run = r#"{"id": "39fscaf3ywzbte4p", "target": "sessions", "state": "failed", "trigger": "manual",
        "scheduled-time": "2027-01-01T01:00:00+01:00", "created-at": "2027-01-01T00:00:00Z",
        "started-at": "2027-01-01T00:00:00Z", "finished-at": "2027-01-01T00:00:02.500Z",
        "params": {"data": "bad"}, "labels": {}, "position": 1, "warnings": [], "steps": [
        {"name": "test", "state": "failed", "outputs": {}, "attempts": [
            {"number": 1, "reason": "exit-code", "exit-code": 1, "message": "exited with code 1",
             "launched-at": "2027-01-01T00:00:00Z", "started-at": null, "finished-at": "2027-01-01T00:00:02.500Z"}]},
        {"name": "build", "state": "blocked", "outputs": {}, "attempts": []}]}"#;
    let status: RunStatus = serde_json::from_str(run).unwrap();
    assert_eq!(states(&status), "test=failed build=blocked");
    let reason = status.steps()[0].attempts()[0].reason();
    assert_eq!(reason, Some(Reason::ExitCode));
    assert_eq!(
        serde_json::to_value(&status).unwrap(),
        serde_json::from_str::<Value>(run).unwrap()
    );
    let summary: RunSummary = serde_json::from_str(run).unwrap();
    assert_eq!(&summary, status.summary());

    let event = r#"{"run": "39fscaf3ywzbte4p", "time": "2027-01-01T00:00:02.500Z",
        "type": "step-finished", "step": "build", "state": "blocked", "kept": false}"#;
    let event: Event = serde_json::from_str(event).unwrap();
    assert!(matches!(
        event.kind(),
        EventKind::StepFinished {
            state: StepState::Blocked,
            ..
        }
    ));
}
