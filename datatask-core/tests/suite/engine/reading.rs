use std::time::Duration;

use datatask_core::{Engine, Error, EventCursor, LogQuery, LogStream, Manifest, from_fn};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use crate::support::{World, log_text, pipeline, seconds};

fn one_step(script: &str) -> datatask_core::Pipeline {
    pipeline(json!({"tasks": [{"name": "a", "do": script, "retries": 1}]}))
}

#[tokio::test(start_paused = true)]
async fn a_status_and_its_events_have_the_documented_shape() {
    let steps = json!({"tasks": [{"name": "test", "do": "fail"}, {"name": "build", "do": "ok", "dependance": ["test"]}]});
    let run = World::new()
        .engine()
        .await
        .run(pipeline(steps))
        .await
        .unwrap();
    let events: Vec<_> = run
        .events()
        .map_ok(|event| json!(event)["type"].take())
        .try_collect()
        .await
        .unwrap();
    assert_eq!(
        events,
        [
            "run-created",
            "run-started",
            "attempt-launched",
            "attempt-started",
            "attempt-finished",
            "step-finished",
            "step-finished",
            "run-finished"
        ]
    );
    let mut status = json!(run.wait().await.unwrap());
    for key in ["launched-at", "started-at", "finished-at"] {
        assert!(status["steps"][0]["attempts"][0][key].take().is_string());
    }
    let attempt = json!({"number": 1, "reason": "exit-code", "exit-code": 1, "message": "exited with code 1",
                         "launched-at": null, "started-at": null, "finished-at": null});
    assert_eq!(
        status["steps"],
        json!([{"name": "test", "state": "failed", "outputs": {}, "attempts": [attempt],
                "explanation": "exited with code 1"},
               {"name": "build", "state": "blocked", "outputs": {}, "attempts": [],
                "explanation": "not run, because test failed"}])
    );
    let keys = ["id", "target", "state", "scheduled-time"].map(|key| status[key].take());
    assert_eq!(
        Value::from(keys.to_vec()),
        json!([run.id(), "test", "failed", "2027-01-01T00:00:30Z"])
    );
}

#[tokio::test(start_paused = true)]
async fn the_feed_resumes_after_any_event_and_tells_a_reader_that_pruning_overtook() {
    let world = World::new();
    let (engine, reader) = (world.engine().await, world.engine().await);
    engine
        .run(one_step("ok"))
        .await
        .unwrap()
        .wait()
        .await
        .unwrap();
    let live = reader.events().await.unwrap();
    engine.run(one_step("fail|ok")).await.unwrap();
    let events: Vec<_> = live.take(10).try_collect().await.unwrap();
    for (index, event) in events.iter().enumerate() {
        let cursor: EventCursor = event.cursor().unwrap().to_string().parse().unwrap();
        let rest: Vec<_> = reader
            .events_after(cursor)
            .take(9 - index)
            .try_collect()
            .await
            .unwrap();
        assert_eq!(rest, events[index + 1..]);
    }

    seconds(10).await;
    assert_eq!(engine.prune(Duration::from_secs(5)).await.unwrap(), 2);
    let later = engine.run(one_step("ok")).await.unwrap();
    let mut overtaken = reader.events_after(events[0].cursor().unwrap());
    assert!(matches!(overtaken.next().await, Some(Err(Error::Lagged))));
    assert_eq!(overtaken.next().await.unwrap().unwrap().run(), later.id());
    assert_eq!(
        reader
            .events_after(EventCursor::START)
            .next()
            .await
            .unwrap()
            .unwrap()
            .run(),
        later.id()
    );
}

#[tokio::test(start_paused = true)]
async fn logs_are_followed_from_another_engine_through_retries_and_selected_afterwards() {
    let world = World::new();
    let id = world
        .engine()
        .await
        .run(one_step("5s fail lines:2|5s lines:3"))
        .await
        .unwrap()
        .id()
        .clone();
    let run = world
        .engine()
        .await
        .find_run(&id.as_str()[..6])
        .await
        .unwrap();
    let step = || LogQuery::new().step("a");
    assert_eq!(
        log_text(&run, step().follow(true)).await,
        ["line 0", "line 1", "line 0", "line 1", "line 2"]
    );
    assert_eq!(log_text(&run, LogQuery::new()).await.len(), 5);
    assert_eq!(log_text(&run, step()).await.len(), 3);
    assert_eq!(log_text(&run, step().attempt(1).tail(1)).await, ["line 1"]);
    for wrong in [step().attempt(3), LogQuery::new().step("b")] {
        assert!(matches!(
            run.logs(wrong).next().await,
            Some(Err(Error::NotFound(_)))
        ));
    }
}

#[tokio::test(start_paused = true)]
async fn a_line_can_be_read_while_its_step_runs_and_a_for_each_stands_for_its_instances() {
    let steps = json!({"tasks": [{"name": "each", "do": "100s lines:1", "for-each": [1, 2]}, {"name": "each2", "do": "lines:1"}]});
    let run = World::new()
        .engine()
        .await
        .run(pipeline(steps))
        .await
        .unwrap();
    let mut logs = run.logs(LogQuery::new().step("each").follow(true));
    assert_eq!(logs.next().await.unwrap().unwrap().0.step(), "each[0]");
    assert!(!run.summary().await.unwrap().state().is_final());
    assert_eq!(logs.count().await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_log_over_its_cap_keeps_its_head_and_tail_and_marks_the_cut() {
    let executor = from_fn(|_, context| async move {
        for line in 0..10_000 {
            context.log(format!("{line:01000}")).await;
        }
    });
    let engine = Engine::builder(executor)
        .max_log_bytes(2 << 20)
        .start()
        .await
        .unwrap();
    let run = engine
        .run(Manifest::builder("a").build().unwrap())
        .await
        .unwrap();
    run.wait().await.unwrap();
    let lines: Vec<_> = run
        .logs(LogQuery::new())
        .map_ok(|(_, line)| line)
        .try_collect()
        .await
        .unwrap();
    let (marks, kept): (Vec<_>, Vec<_>) = lines
        .iter()
        .partition(|line| line.stream() == LogStream::System);
    assert!((1700..2400).contains(&kept.len()), "{}", kept.len());
    assert!(
        kept.iter()
            .all(|line| line.text().parse() == Ok(line.number()))
    );
    assert_eq!(
        (kept[0].number(), kept.last().unwrap().number(), marks.len()),
        (0, 9999, 1)
    );
    assert!(
        marks[0]
            .text()
            .starts_with(&format!("… {} lines were cut", 10_000 - kept.len()))
    );
    let page = run.log_page("a", 1, 9990, 4).await.unwrap();
    assert_eq!(
        (page.lines().len(), page.next(), page.total()),
        (4, 9994, 10_000)
    );
}

#[tokio::test(start_paused = true)]
async fn retention_prunes_ended_runs_and_no_active_one() {
    let engine = World::new()
        .host()
        .0
        .retention(Duration::from_secs(60))
        .start()
        .await
        .unwrap();
    let (short, long) = (
        engine.run(one_step("ok")).await.unwrap(),
        engine.run(one_step("hang")).await.unwrap(),
    );
    seconds(55).await;
    assert!(short.summary().await.is_ok());
    seconds(20).await;
    assert!(
        matches!(short.summary().await, Err(Error::NotFound(_))) && long.summary().await.is_ok()
    );
    assert!(
        short.wait().await.unwrap().is_success(),
        "the handle that started it keeps the result"
    );
}
