//! Serves the one HTML document, whose script draws whichever page the URL names.

use axum::Router;
use axum::extract::{OriginalUri, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;

use crate::assets;
use crate::dashboard::App;

const SHELL: &str = include_str!("../assets/shell.html");

const PAGES: [&str; 17] = [
    "/",
    "/catalog",
    "/catalog/",
    "/catalog/{*target}",
    "/runs",
    "/runs/",
    "/runs/{id}",
    "/runs/{id}/",
    "/schedules",
    "/schedules/",
    "/datasets",
    "/datasets/",
    "/datasets/{*name}",
    "/alerts",
    "/alerts/",
    "/pools",
    "/pools/",
];

pub(crate) fn router() -> Router<App> {
    let mut router = Router::new();
    for path in PAGES {
        router = router.route(path, get(shell));
    }
    router
}

/// It holds no data, so it is also what asks a stranger for the token.
async fn shell(
    State(app): State<App>,
    OriginalUri(whole): OriginalUri,
    request: Parts,
) -> Response {
    let shell = SHELL.replace("{assets}", &assets::FOLDER);
    let page = Html(shell.replace("{base}", &base(whole.path(), request.uri.path())));
    if app.policy.authentication.identify(&request).await.is_ok() {
        return page.into_response();
    }
    (
        StatusCode::UNAUTHORIZED,
        [(header::WWW_AUTHENTICATE, "Bearer")],
        page,
    )
        .into_response()
}

/// The way from a page to the dashboard's root, escaped for an attribute. Being relative, it also
/// holds behind a proxy that strips a prefix which this server never sees.
fn base(whole: &str, own: &str) -> String {
    let last = whole.rsplit('/').next().unwrap_or_default();
    if own == "/" && !last.is_empty() {
        return format!("./{}/", last.replace('&', "&amp;").replace('"', "&quot;"));
    }
    format!(
        "./{}",
        "../".repeat(own.matches('/').count().saturating_sub(1))
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_base_leads_to_the_root_from_any_page() {
        for (whole, own, base) in [
            ("/", "/", "./"),
            ("/a/jobs", "/", "./jobs/"),
            ("/a/jobs/", "/", "./"),
            ("/jobs/runs", "/runs", "./"),
            ("/jobs/runs/x/", "/runs/x/", "./../../"),
            ("/a\"b&c", "/", "./a&quot;b&amp;c/"),
        ] {
            assert_eq!(super::base(whole, own), base, "{whole}");
        }
    }
}
