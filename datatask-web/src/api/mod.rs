//! The JSON API. `openapi.json` describes it, and tests hold the two together.

mod actions;
mod alerts;
mod backfills;
mod catalog;
mod datasets;
mod diagram;
mod events;
mod graph;
mod grid;
mod lineage;
mod logs;
mod overview;
mod parts;
mod plan;
mod pool_usage;
mod pools;
mod routes;
mod runs;
mod schedules;
mod server;
mod subscriptions;
mod texts;
mod triggers;

use axum::Router;
use axum::http::{HeaderMap, HeaderValue, Method, Uri, header};
use axum::middleware::from_fn_with_state;
use axum::routing::any;

use crate::dashboard::App;
use crate::error::{ApiError, Cause};
use crate::guard;

pub(crate) fn router(app: &App) -> Router<App> {
    let mut router = Router::new();
    for route in routes::all() {
        let check = from_fn_with_state(route.role, guard::require_role);
        router = router.route(route.path, route.handler.route_layer(check));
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
