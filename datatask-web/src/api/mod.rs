//! The JSON API. `openapi.json` describes it, and tests hold the two together.

mod actions;
mod catalog;
mod events;
mod graph;
mod logs;
mod plan;
mod runs;
mod schedules;

use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, Method, Uri, header};
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, any, get, post};
use axum::{Json, Router};
use datatask_core::health::Health;
use serde_json::{Value, json};

use crate::dashboard::App;
use crate::error::{ApiError, Cause};
use crate::guard;

const OPENAPI: &str = include_str!("openapi.json");

fn routes() -> Vec<(&'static str, MethodRouter<App>)> {
    vec![
        ("/api/info", get(info)),
        ("/api/health", get(health)),
        ("/api/openapi.json", get(openapi)),
        ("/api/catalog", get(catalog::list)),
        ("/api/plan", get(plan::of_target)),
        ("/api/graph", get(graph::of_target)),
        ("/api/runs", get(runs::list).post(actions::start)),
        ("/api/runs/{id}", get(runs::status)),
        ("/api/runs/{id}/cancel", post(actions::cancel)),
        ("/api/runs/{id}/retry", post(actions::retry)),
        ("/api/runs/{id}/decide", post(actions::decide)),
        ("/api/runs/{id}/plan", get(plan::of_run)),
        ("/api/runs/{id}/graph", get(graph::of_run)),
        ("/api/runs/{id}/logs", get(logs::page)),
        ("/api/runs/{id}/logs/text", get(logs::download)),
        ("/api/runs/{id}/events", get(events::of_run)),
        ("/api/events", get(events::of_store)),
        ("/api/schedules", get(schedules::list)),
        ("/api/schedules/pause", post(schedules::pause)),
        ("/api/schedules/resume", post(schedules::resume)),
    ]
}

pub(crate) fn router(app: &App) -> Router<App> {
    let mut router = Router::new();
    for (path, methods) in routes() {
        router = router.route(path, methods);
    }
    router
        .method_not_allowed_fallback(wrong_method)
        .route("/api", any(no_route))
        .route("/api/{*rest}", any(no_route))
        .route_layer(from_fn_with_state(app.clone(), guard::api_request))
}

async fn no_route(uri: Uri) -> ApiError {
    let path = uri.path();
    Cause::NotFound.because(format!(
        "there is no route {path}; /api/openapi.json lists them"
    ))
}

async fn wrong_method(method: Method, uri: Uri) -> ApiError {
    Cause::MethodNotAllowed.because(format!("{} does not take {method}", uri.path()))
}

async fn info(State(app): State<App>) -> Json<Value> {
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "read-only": app.policy.read_only,
        "token-required": app.policy.token.is_some(),
    }))
}

async fn health(State(app): State<App>) -> Json<Health> {
    Json(app.health.next(&app.engine).await)
}

async fn openapi() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], OPENAPI)
}

/// A `Link` to this request with `key` set to `next`, if there is a next page. It is relative, so
/// that it holds under any prefix and behind any proxy.
fn next_page(uri: &Uri, key: &str, next: Option<String>) -> HeaderMap {
    let link = next.and_then(|next| {
        let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs.filter(|(name, _)| name != key))
            .append_pair(key, &next)
            .finish();
        let name = uri.path().rsplit('/').next()?;
        HeaderValue::try_from(format!("<{name}?{query}>; rel=\"next\"")).ok()
    });
    link.map(|link| (header::LINK, link)).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The integration tests go on from the document, to each path's methods and responses.
    #[test]
    fn the_document_lists_exactly_the_routes() {
        let document: Value = serde_json::from_str(OPENAPI).unwrap();
        let documented = document["paths"]
            .as_object()
            .unwrap()
            .keys()
            .map(String::as_str);
        assert_eq!(
            documented.collect::<BTreeSet<_>>(),
            routes().into_iter().map(|(path, _)| path).collect()
        );
    }
}
