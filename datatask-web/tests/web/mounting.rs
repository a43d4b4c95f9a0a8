use axum::Router;
use axum::routing::get;

use crate::fixture::{Client, Fixture};

#[tokio::test]
async fn it_works_under_any_prefix() {
    let fixture = Fixture::new().await;
    let id = fixture.ran("a/say").await;
    let own = || fixture.dashboard().into_router();
    for (host, prefix, homes) in [
        (Router::new().merge(own()), "", &[("/", "./")][..]),
        (
            Router::new().nest("/a/b", own()),
            "/a/b",
            &[("/a/b", "./b/")],
        ),
        (Router::new().nest("/a/", own()), "/a", &[("/a/", "./")]),
        (
            Router::new().nest("/{team}/a", own()),
            "/x/a",
            &[("/x/a", "./a/")],
        ),
        (
            Router::new().nest_service("/a", own()),
            "/a",
            &[("/a", "./a/"), ("/a/", "./")],
        ),
    ] {
        let client = Client(host);
        let run_page = (&*format!("{prefix}/runs/{id}"), "./../");
        for (path, base) in homes.iter().chain([&run_page]) {
            let page = client.get(path).await;
            assert!(
                page.text.contains(&format!("<base href=\"{base}\"")),
                "{path}: {page:?}"
            );
        }
        assert_eq!(
            client.get(&format!("{prefix}/api/runs/{id}")).await.json()["id"],
            id
        );
        assert_eq!(
            client
                .get(&format!("{prefix}/assets/js/main.js"))
                .await
                .status,
            200
        );
    }
}

#[tokio::test]
async fn its_guards_leave_the_routes_of_its_host_alone() {
    let own = Fixture::new()
        .await
        .dashboard()
        .token("secret")
        .into_router();
    let client = Client(
        Router::new()
            .route("/healthz", get(async || "ok"))
            .merge(own),
    );
    assert_eq!(
        client
            .send("GET /healthz", &[("host", "pod.example")], "")
            .await
            .text,
        "ok"
    );
}

#[tokio::test]
async fn an_asset_is_not_sent_again_while_it_is_unchanged() {
    let client = Fixture::new().await.client();
    let first = client.get("/assets/css/theme.css").await;
    assert_eq!(first.header("content-type"), "text/css; charset=utf-8");
    let known = [("if-none-match", first.header("etag"))];
    assert_eq!(
        client
            .send("GET /assets/css/theme.css", &known, "")
            .await
            .status,
        304
    );
    assert_eq!(
        client
            .send("GET /assets/css/page.css", &known, "")
            .await
            .status,
        200
    );
}

#[tokio::test]
async fn a_page_loads_its_scripts_from_a_folder_that_browsers_may_keep() {
    let client = Fixture::new().await.client();
    let page = client.get("/").await.text;
    let script = page
        .split('"')
        .find(|it| it.ends_with("/js/main.js"))
        .unwrap();
    let reply = client.get(&format!("/{script}")).await;
    assert_eq!(reply.header("cache-control"), "max-age=31536000, immutable");
    assert_eq!(
        reply.header("content-type"),
        "text/javascript; charset=utf-8"
    );
    assert_eq!(client.get("/assets/older/js/main.js").await.status, 404);
}
