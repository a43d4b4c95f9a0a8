//! What an attempt has reported of its parts.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use datatask_core::RunHandle;
use datatask_core::report::Part;
use serde::Deserialize;

use crate::dashboard::App;
use crate::error::Result;
use crate::extract::{Query, Run};
use crate::graph::{Drawing, Network};
use crate::reads::Document;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Which {
    step: String,
    attempt: Option<u32>,
}

pub(super) async fn list(
    State(app): State<App>,
    Run(run): Run,
    Query(which): Query<Which>,
) -> Result<Response> {
    let id = run.id().clone();
    let read = async move {
        let parts = read(&run, &which.step, which.attempt).await?;
        Document::new(parts.len(), || parts).await
    };
    app.run_reads.respond(id.as_str(), read).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct View {
    step: String,
    attempt: Option<u32>,
    around: Option<String>,
}

pub(super) async fn graph(
    State(app): State<App>,
    Run(run): Run,
    Query(view): Query<View>,
) -> Result<Json<Drawing>> {
    let id = run.id().clone();
    let read = async move {
        let parts = read(&run, &view.step, view.attempt).await?;
        let draw = move || {
            let network = Network::new(parts.iter().map(|part| (part.id(), part.after())));
            let centre = view.around.and_then(|id| network.find(&id));
            network.draw(network.around(centre)).1
        };
        Ok(Json(tokio::task::spawn_blocking(draw).await?))
    };
    app.run_reads.run(id.as_str(), read).await
}

async fn read(run: &RunHandle, step: &str, attempt: Option<u32>) -> Result<Vec<Part>> {
    Ok(match attempt {
        Some(number) => run.attempt_parts(step, number).await?,
        None => run.parts(step).await?,
    })
}
