use std::sync::Arc;
use std::time::Duration;

use datatask_core::{
    Attempt, AttemptId, Context, Engine, Executor, ExecutorError, Outcome, RunRequest, async_trait,
};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::support::{pipeline, seconds};

/// Each step takes ten seconds. The image `hangs` is never fetched, and `panics` does that.
#[derive(Clone, Default)]
struct Fetcher {
    asked_for: Arc<Mutex<Vec<String>>>,
    hanging: Arc<Mutex<()>>,
}

#[async_trait]
impl Executor for Fetcher {
    async fn run(&self, _: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        context.started();
        sleep(Duration::from_secs(10)).await;
        Ok(Outcome::success().with_output("tag", "1"))
    }

    async fn release(&self, _: &AttemptId) -> Result<(), ExecutorError> {
        Ok(())
    }

    async fn prefetch(&self, image: &str) {
        self.asked_for.lock().await.push(image.to_owned());
        assert_ne!(image, "panics");
        if image == "hangs" {
            let _hanging = self.hanging.lock().await;
            std::future::pending::<()>().await;
        }
    }
}

fn step(name: &str, after: &str, image: &str) -> Value {
    json!({"name": name, "after": [after], "manifest": {"name": name, "image": image}})
}

fn after_first(mut steps: Vec<Value>) -> RunRequest {
    steps.push(json!({"name": "first", "manifest": {"name": "first", "image": "first"}}));
    RunRequest::new(pipeline(json!({"params": {"tag": "7"}, "tasks": steps})))
}

#[tokio::test(start_paused = true)]
async fn the_images_that_are_sure_to_be_needed_are_fetched_in_order_during_the_first_step() {
    let with = |mut step: Value, key: &str, value: Value| {
        step[key] = value;
        step
    };
    let tagged = |name, after, tag: &str| {
        let mut step = step(name, after, "app:${{ params.tag }}");
        step["manifest"]["params"] = json!({"tag": null});
        with(step, "params", json!({"tag": tag}))
    };
    let mut never = step("never", "first", "never");
    never["manifest"]["image-pull-policy"] = json!("Never");
    let request = after_first(vec![
        step("fourth", "third", "second"),
        tagged("third", "second", "${{ params.tag }}"),
        step("second", "first", "second"),
        tagged("unknown", "first", "${{ steps.first.outputs.tag }}"),
        with(step("mend", "first", "mend"), "run-if", json!("failure")),
        with(
            step("maybe", "first", "maybe"),
            "when",
            json!({"input": "a", "in": ["b"]}),
        ),
        never,
    ]);
    let fetcher = Fetcher::default();
    let engine = Engine::builder(fetcher.clone()).start().await.unwrap();
    let run = engine.run(request).await.unwrap();
    seconds(5).await;
    assert_eq!(*fetcher.asked_for.lock().await, ["second", "app:7"]);
    assert!(run.wait().await.unwrap().is_success());
    assert_eq!(fetcher.asked_for.lock().await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_fetch_that_panics_or_hangs_holds_up_no_step_and_ends_with_its_run() {
    let fetcher = Fetcher::default();
    let engine = Engine::builder(fetcher.clone()).start().await.unwrap();
    let request = after_first(vec![step("b", "first", "panics"), step("c", "b", "hangs")]);
    let run = engine.run(request).await.unwrap();
    seconds(5).await;
    assert!(fetcher.hanging.try_lock().is_err());
    assert!(run.wait().await.unwrap().is_success());
    seconds(1).await;
    assert!(fetcher.hanging.try_lock().is_ok());
}

#[tokio::test(start_paused = true)]
async fn nothing_is_fetched_for_a_step_that_a_layer_may_refuse() {
    let fetcher = Fetcher::default();
    let executor = fetcher.clone().around(|attempt, _, next| next.run(attempt));
    let engine = Engine::builder(executor).start().await.unwrap();
    let run = engine.run(after_first(vec![step("b", "first", "b")])).await;
    assert!(run.unwrap().wait().await.unwrap().is_success());
    assert!(fetcher.asked_for.lock().await.is_empty());
}
