//! `/healthz` and `/metrics`. They need no token, and tell nothing of any one run.

use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use datatask_core::Engine;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::time::sleep;

use crate::failure::{Failure, Result};

/// In seconds: from a tick that is on time to a job that takes a day.
const BUCKETS: [f64; 16] = [
    0.01, 0.05, 0.25, 1.0, 2.5, 5.0, 15.0, 30.0, 60.0, 150.0, 300.0, 900.0, 1800.0, 3600.0,
    14400.0, 86400.0,
];
const FOLD_EVERY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Metrics(PrometheusHandle);

impl Metrics {
    pub fn install() -> Result<Self> {
        let builder = PrometheusBuilder::new().set_buckets(&BUCKETS);
        let handle = builder.and_then(PrometheusBuilder::install_recorder);
        let handle = handle
            .map_err(|error| Failure::unavailable(format!("cannot keep metrics: {error}")))?;
        // Samples pile up until they are folded into buckets, even if nothing ever scrapes them.
        let folded = handle.clone();
        tokio::spawn(async move {
            loop {
                sleep(FOLD_EVERY).await;
                folded.run_upkeep();
            }
        });
        Ok(Self(handle))
    }

    pub fn routes(self, engine: &Engine) -> Router {
        let (probed, scraped) = (engine.clone(), engine.clone());
        Router::new()
            .route("/healthz", get(move || health(probed)))
            .route("/metrics", get(move || self.scrape(scraped)))
    }

    /// It answers while the store is unavailable too, since that is when it is needed.
    async fn scrape(self, engine: Engine) -> impl IntoResponse {
        if let Err(error) = engine.update_metrics().await {
            tracing::warn!(%error, "the gauges from the store keep their values");
        }
        (
            [(CONTENT_TYPE, "text/plain; version=0.0.4")],
            self.0.render(),
        )
    }
}

async fn health(engine: Engine) -> (StatusCode, &'static str) {
    match engine.check_store().await {
        Ok(()) => (StatusCode::OK, "ok\n"),
        // The error may name a path or a server.
        Err(_) => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the store is unavailable\n",
        ),
    }
}
