use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use datatask_core::alert::Filter;
use datatask_core::{
    Attempt, AttemptId, Context, Engine, Executor, ExecutorError, Outcome, Shutdown, async_trait,
};
use datatask_notify::Heartbeat;

use crate::receiver::Receiver;

#[derive(Clone, Default)]
struct Backend {
    is_down: Arc<AtomicBool>,
    failed_probes: Arc<AtomicUsize>,
}

#[async_trait]
impl Executor for Backend {
    async fn run(&self, _: Attempt, _: Context) -> Result<Outcome, ExecutorError> {
        Ok(Outcome::exited(0))
    }

    async fn release(&self, _: &AttemptId) -> Result<(), ExecutorError> {
        Ok(())
    }

    async fn probe(&self) -> Result<(), ExecutorError> {
        if self.is_down.load(Ordering::Relaxed) {
            self.failed_probes.fetch_add(1, Ordering::Relaxed);
            return Err(ExecutorError::transient("it is down"));
        }
        Ok(())
    }
}

#[tokio::test]
async fn it_beats_only_while_the_engine_is_healthy_and_ends_with_it() {
    let (mut receiver, backend) = (Receiver::start().await, Backend::default());
    backend.is_down.store(true, Ordering::Relaxed);
    let engine = Engine::builder(backend.clone()).start().await.unwrap();
    let heartbeat = Heartbeat::new(&format!("{}/ping", receiver.url)).unwrap();
    let beating = tokio::spawn(heartbeat.every(Duration::from_secs(1)).run(engine.clone()));
    while backend.failed_probes.load(Ordering::Relaxed) < 2 {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert!(receiver.take_all().is_empty());

    receiver.answer(StatusCode::BAD_GATEWAY);
    backend.is_down.store(false, Ordering::Relaxed);
    for _ in 0..2 {
        assert_eq!(receiver.next().await.uri, "/ping");
    }
    engine.shutdown(Shutdown::Detach).await;
    tokio::time::timeout(Duration::from_secs(120), beating)
        .await
        .unwrap()
        .unwrap();
}

#[tokio::test]
async fn it_does_not_beat_while_every_receiver_fails() {
    let (mut receiver, backend) = (Receiver::start().await, Backend::default());
    let engine = Engine::builder(backend).start().await.unwrap();
    let (alerts, subscriptions) = (engine.alerts(), engine.subscriptions());
    let fail = |_| async { Err("it is down".into()) };
    alerts.subscribe("down", Filter::new(), fail).await.unwrap();
    alerts.raise_test().await.unwrap();
    while engine.health().await.is_ok() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let heartbeat = Heartbeat::new(&receiver.url).unwrap();
    tokio::spawn(heartbeat.every(Duration::from_secs(1)).run(engine.clone()));
    tokio::time::sleep(Duration::from_millis(1500)).await;
    assert!(receiver.take_all().is_empty());

    subscriptions.remove("alerts/down").await.unwrap();
    assert_eq!(receiver.next().await.uri, "/");
}
