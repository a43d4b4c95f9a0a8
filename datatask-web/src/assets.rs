//! The scripts, styles and icon, compiled in.

use std::sync::LazyLock;

use axum::Router;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use sha2::{Digest, Sha256};

use crate::dashboard::App;

macro_rules! assets {
    ($($path:literal,)*) => {
        &[$(($path, include_str!(concat!("../assets/", $path))),)*]
    };
}

const ASSETS: &[(&str, &str)] = assets![
    "css/controls.css",
    "css/graph.css",
    "css/grid.css",
    "css/lists.css",
    "css/logs.css",
    "css/overview.css",
    "css/page.css",
    "css/parts.css",
    "css/run.css",
    "css/theme.css",
    "css/timeline.css",
    "icon.svg",
    "js/api.js",
    "js/datasets/freshness.js",
    "js/datasets/lineage.js",
    "js/dom.js",
    "js/format.js",
    "js/graph/drawing.js",
    "js/graph/edges.js",
    "js/graph/graph.js",
    "js/graph/keys.js",
    "js/graph/minimap.js",
    "js/graph/viewport.js",
    "js/history/backfills.js",
    "js/history/grid.js",
    "js/live.js",
    "js/logs/heights.js",
    "js/logs/line.js",
    "js/logs/scroller.js",
    "js/logs/search.js",
    "js/logs/source.js",
    "js/logs/view.js",
    "js/main.js",
    "js/pages/alerts.js",
    "js/pages/catalog.js",
    "js/pages/dataset.js",
    "js/pages/datasets.js",
    "js/pages/overview.js",
    "js/pages/pools.js",
    "js/pages/run.js",
    "js/pages/runs.js",
    "js/pages/schedules.js",
    "js/pages/sign-in.js",
    "js/pages/target.js",
    "js/parts/list.js",
    "js/parts/model.js",
    "js/parts/view.js",
    "js/router.js",
    "js/run/header.js",
    "js/run/model.js",
    "js/run/step-look.js",
    "js/run/step-panel.js",
    "js/run/step-picker.js",
    "js/run/timeline.js",
    "js/states.js",
    "js/theme.js",
    "js/types.js",
    "js/ui/actions.js",
    "js/ui/definition.js",
    "js/ui/dialog.js",
    "js/ui/health.js",
    "js/ui/icons.js",
    "js/ui/notices.js",
    "js/ui/runs-table.js",
    "js/ui/searched-table.js",
    "js/ui/service.js",
    "js/ui/timing.js",
    "js/ui/top-bar.js",
    "js/ui/widgets.js",
    "js/urls.js",
];

/// The folder from which pages load them. It is named by their contents, so browsers keep them
/// without asking again, and an upgrade never mixes releases.
pub(crate) static FOLDER: LazyLock<String> = LazyLock::new(|| {
    let mut hash = Sha256::new();
    for (path, text) in ASSETS {
        hash.update(path);
        hash.update(text);
    }
    format!("assets/{:.16}", BASE64.encode(hash.finalize()))
});

/// Each file also has a lasting URL, at which browsers ask whether it has changed.
pub(crate) fn router() -> Router<App> {
    let mut router = Router::new();
    for &(path, text) in ASSETS.iter() {
        let for_good = [
            (header::CONTENT_TYPE, content_type(path)),
            (header::CACHE_CONTROL, "max-age=31536000, immutable"),
        ];
        router = router.route(&format!("/{}/{path}", *FOLDER), get((for_good, text)));

        let tag = format!("\"{:.16}\"", BASE64.encode(Sha256::digest(text)));
        let serve = move |request: HeaderMap| async move {
            let known = request
                .get(header::IF_NONE_MATCH)
                .and_then(|tags| tags.to_str().ok());
            let (status, body) = if known.is_some_and(|tags| tags.contains(&tag)) {
                (StatusCode::NOT_MODIFIED, Body::empty())
            } else {
                (StatusCode::OK, Body::from(text))
            };
            let headers = [
                (header::CONTENT_TYPE, content_type(path)),
                (header::CACHE_CONTROL, "no-cache"),
                (header::ETAG, &tag),
            ];
            (status, headers, body).into_response()
        };
        router = router.route(&format!("/assets/{path}"), get(serve));
    }
    router
}

fn content_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}

#[cfg(test)]
mod tests {
    use super::ASSETS;

    #[test]
    fn no_script_turns_text_into_markup() {
        for (path, text) in ASSETS {
            for sink in [
                "innerHTML",
                "outerHTML",
                "insertAdjacentHTML",
                "document.write",
                "eval(",
            ] {
                assert!(!text.contains(sink), "{path} uses {sink}");
            }
        }
    }

    #[test]
    fn every_import_is_compiled_in() {
        let import = regex::Regex::new(r#"(?m)^import .* from "(.*)";$"#).unwrap();
        let mut imports = 0;
        for (path, text) in ASSETS {
            for found in import.captures_iter(text) {
                let mut parts: Vec<_> = path.split('/').collect();
                parts.pop();
                for part in found[1].split('/').filter(|part| *part != ".") {
                    match part {
                        ".." => _ = parts.pop(),
                        _ => parts.push(part),
                    }
                }
                let wanted = parts.join("/");
                assert!(
                    ASSETS.iter().any(|(path, _)| *path == wanted),
                    "{path} needs {wanted}"
                );
                imports += 1;
            }
        }
        assert!(imports > 0);
    }
}
