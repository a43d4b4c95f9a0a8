//! Spans, and a function's `tracing` events in its step's log.

use std::sync::Once;

use datatask_core::executor::StepLogLayer;
use datatask_core::{Context, Engine, Executor, LogQuery, Manifest, Outcome, from_fn};
use tracing::{Instrument, Span, info, warn};
use tracing_subscriber::Registry;
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::support::log_text;

/// Global, since a call site that another test's thread reaches first may miss a scoped one.
fn subscribe() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let only_ours = tracing_subscriber::filter::filter_fn(|it| {
            it.is_span() || it.target() == module_path!()
        });
        let subscriber = Registry::default().with(StepLogLayer::new().with_filter(only_ours));
        tracing::subscriber::set_global_default(subscriber).unwrap();
    });
}

async fn log_of(executor: impl Executor) -> Vec<String> {
    subscribe();
    let engine = Engine::builder(executor).start().await.unwrap();
    let run = engine
        .run(Manifest::builder("a").build().unwrap())
        .await
        .unwrap();
    info!("the host's own");
    let status = run.wait().await.unwrap();
    assert!(status.is_success(), "{status:?}");
    log_text(&run, LogQuery::new()).await
}

#[tokio::test]
async fn an_attempts_span_is_inside_its_runs() {
    let lines = log_of(from_fn(|_, context: Context| async move {
        let names = Span::current().with_subscriber(|(id, dispatch)| {
            let span = dispatch
                .downcast_ref::<Registry>()
                .unwrap()
                .span(id)
                .unwrap();
            let names = span.scope().from_root().map(|span| span.name());
            names.collect::<Vec<_>>().join(" ")
        });
        context.log(names.unwrap()).await;
    }));
    assert_eq!(lines.await, ["run attempt function"]);
}

#[tokio::test]
async fn a_functions_events_reach_its_log_masked_and_no_others_do() {
    let lines = log_of(from_fn(|_, context: Context| async move {
        context.mask("hunter\"2");
        info!(rows = 42, token = "hunter\"2", "loaded");
        tokio::spawn(async { warn!("spawned") }.in_current_span()).await?;
        tokio::spawn(async { info!("unrelated") }).await
    }));
    assert_eq!(
        lines.await,
        ["INFO loaded rows=42 token=***", "WARN spawned"]
    );
}

#[tokio::test]
async fn a_burst_never_blocks_and_its_log_counts_what_was_dropped() {
    let mut lines = log_of(from_fn(|_, _| async {
        let text = "x".repeat(10_000);
        for _ in 0..500 {
            info!("{text}");
        }
        Outcome::success()
    }))
    .await;
    let note = lines.pop().unwrap();
    assert!((400..500).contains(&lines.len()), "{}", lines.len());
    let dropped = 500 - lines.len();
    assert!(
        note.starts_with(&format!("{dropped} lines were dropped")),
        "{note}"
    );
}
