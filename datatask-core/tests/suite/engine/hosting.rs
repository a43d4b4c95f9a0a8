//! The engine as a guest in someone else's process.

use datatask_core::{
    Engine, EngineBuilder, LogQuery, Manifest, Outcome, Pipeline, RunHandle, RunQuery, RunState,
    Schedules, Step, Store, from_fn,
};
use serde_json::json;

use crate::support::{World, log_text, pipeline, seconds, states};

fn shareable<T: Clone + Send + Sync + 'static>() {}
const _: [fn(); 3] = [
    shareable::<Engine>,
    shareable::<RunHandle>,
    shareable::<Schedules>,
];

#[tokio::test]
async fn a_panic_fails_its_attempt_alone_and_executors_mix_by_name() {
    async fn no_outcome() -> Outcome {
        panic!("no outcome")
    }
    let builder = Engine::builder(from_fn(|_, _| async {}));
    let engine = builder
        .executor("shaky", from_fn(|_, _| no_outcome()))
        .start()
        .await
        .unwrap();
    let task = |executor| Manifest::builder("t").executor(executor).build().unwrap();
    let steps = Pipeline::builder("p")
        .step(Step::new("bad", task("shaky")))
        .step(Step::new("good", task("")))
        .build()
        .unwrap();
    let status = engine.run(steps).await.unwrap().wait().await.unwrap();
    assert_eq!(states(&status), "bad=failed good=succeeded");
    assert_eq!(
        status.steps()[0].attempts()[0].message(),
        Some("the executor panicked: no outcome")
    );
}

#[tokio::test(start_paused = true)]
async fn a_run_outlives_its_handles_and_the_engines_tasks_end_with_it() {
    let world = World::new();
    let engine = world.host().0.fire_schedules(true).start().await.unwrap();
    let id = engine
        .run(pipeline(json!({"tasks": [{"name": "a", "do": "1m"}]})))
        .await
        .unwrap()
        .id()
        .clone();
    drop(engine);
    seconds(70).await;
    assert_eq!(
        world.store.run(&id).await.unwrap().unwrap().progress.state,
        RunState::Succeeded
    );
    assert_eq!(
        tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks(),
        0
    );
}

#[tokio::test(start_paused = true)]
async fn an_engine_with_no_executor_reads_and_cancels_but_starts_nothing() {
    let world = World::new();
    let steps = pipeline(json!({"tasks": [{"name": "a", "do": "hang"}]}));
    let run = world.engine().await.run(steps.clone()).await.unwrap();
    let reader = EngineBuilder::new()
        .store(world.store.clone())
        .start()
        .await
        .unwrap();
    assert!(
        reader
            .run(steps)
            .await
            .unwrap_err()
            .to_string()
            .contains("no executor")
    );
    let listed = reader
        .runs(&RunQuery::new().state(RunState::Running))
        .await
        .unwrap();
    reader
        .find_run(listed[0].id())
        .await
        .unwrap()
        .cancel()
        .await
        .unwrap();
    assert_eq!(run.wait().await.unwrap().state(), RunState::Cancelled);
}

#[tokio::test]
async fn a_secret_that_an_executor_masks_reaches_neither_log_nor_journal() {
    let executor = from_fn(|_, context| async move {
        context.mask("hunter2");
        context.log("using hunter2").await;
        Outcome::failed(datatask_core::Reason::ExitCode, "hunter2 is wrong")
            .with_output("tried", "hunter2")
    });
    let run = Engine::builder(executor)
        .start()
        .await
        .unwrap()
        .run(Manifest::builder("a").build().unwrap())
        .await
        .unwrap();
    let status = json!(run.wait().await.unwrap()).to_string();
    assert!(status.contains("*** is wrong") && !status.contains("hunter2"));
    assert_eq!(log_text(&run, LogQuery::new()).await, ["using ***"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn large_chains_and_fan_outs_run_side_by_side_on_threads() {
    let engine = Engine::builder(from_fn(|_, _| tokio::task::yield_now()))
        .start()
        .await
        .unwrap();
    let task = Manifest::builder("t").build().unwrap();
    let mut runs = Vec::new();
    for parent in [|step: usize| step - 1, |_| 0] {
        let later = (1..5000)
            .map(|step| Step::new(step.to_string(), &task).after([parent(step).to_string()]));
        let steps = Pipeline::builder("large")
            .step(Step::new("0", &task))
            .steps(later)
            .build()
            .unwrap();
        runs.push(engine.run(steps).await.unwrap());
    }
    for run in runs {
        let status = run.wait().await.unwrap();
        assert!(
            status.is_success() && status.steps().iter().all(|step| step.attempts().len() == 1)
        );
        assert!(run.status().await.unwrap() == status);
    }
}
