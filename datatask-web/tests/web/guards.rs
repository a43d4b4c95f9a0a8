use datatask_core::Manifest;
use serde_json::json;

use crate::fixture::{Client, Fixture};
use crate::openapi::operations;

const START: &str = r#"{"target": "a/say"}"#;
const TOKEN: &str = "s3cret+token";

#[tokio::test]
async fn a_page_of_another_origin_can_trigger_and_read_nothing() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    for headers in [
        &[("origin", "https://other.example")][..],
        &[("origin", "http://localhost:9090")],
        &[("origin", "http://localhost:8080.example")],
        &[("origin", "null")],
        &[("sec-fetch-site", "cross-site")],
        &[
            ("sec-fetch-site", "same-site"),
            ("origin", "https://localhost:8080"),
        ],
    ] {
        for line in operations("x")
            .into_iter()
            .chain(["POST /session".into(), "OPTIONS /api/runs".into()])
        {
            client
                .send(&line, headers, START)
                .await
                .assert_error(403, "foreign-origin", "origin");
        }
    }
    let link = [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-mode", "navigate"),
    ];
    assert_eq!(
        client.send("POST /api/runs", &link, START).await.status,
        403
    );
    assert_eq!(client.send("GET /runs", &link, "").await.status, 200);
    let form = client
        .send("POST /api/runs", &[("content-type", "text/plain")], START)
        .await;
    form.assert_error(415, "not-json", "application/json");
    assert_eq!(fixture.run_count().await, 0);

    let proxied = [
        ("origin", "https://jobs.example"),
        ("sec-fetch-site", "same-origin"),
    ];
    for own in [&[("origin", "http://localhost:8080")][..], &proxied] {
        assert_eq!(client.send("POST /api/runs", own, START).await.status, 201);
    }
}

#[tokio::test]
async fn only_its_own_hosts_are_answered() {
    let fixture = Fixture::new().await;
    let dashboard = || fixture.dashboard();
    let hosts = [
        "LOCALHOST.",
        "127.0.0.1:1",
        "[::1]:80",
        "192.0.2.1",
        "jobs.example:443",
        "localhost.example",
        "x@localhost",
        "",
    ];
    for (dashboard, expected) in [
        (dashboard(), "yyy-----"),
        (dashboard().token(TOKEN), "yyyy----"),
        (dashboard().allow_host("Jobs.Example:8080"), "yyy-y---"),
        (dashboard().allow_host("*"), "yyyyyy--"),
    ] {
        let (client, mut answered) = (Client(dashboard.into_router()), String::new());
        for host in hosts {
            let status = client.send("GET /runs", &[("host", host)], "").await.status;
            answered.push(if status == 403 { '-' } else { 'y' });
        }
        assert_eq!(answered, expected);
    }
    let rebound = [
        ("host", "other.example"),
        ("origin", "http://other.example"),
        ("sec-fetch-site", "same-origin"),
    ];
    let reply = fixture
        .client()
        .send("POST /api/runs", &rebound, START)
        .await;
    reply.assert_error(403, "foreign-host", "allow_host");
    assert_eq!(fixture.run_count().await, 0);
}

#[tokio::test]
async fn every_operation_needs_the_token() {
    let fixture = Fixture::new().await;
    let dashboard = fixture.dashboard().token(format!("{TOKEN}\n"));
    assert!(!format!("{dashboard:?}").contains(TOKEN));
    let client = Client(dashboard.into_router());
    for line in operations(&fixture.ran("a/say").await) {
        for given in ["", "Bearer ", "Bearer s3cret", "Basic s3cret+token"] {
            let reply = client.send(&line, &[("authorization", given)], START).await;
            reply.assert_error(401, "unauthorized", "Bearer");
        }
    }
    assert_eq!(client.get("/runs").await.status, 401);
    assert_eq!(fixture.run_count().await, 1);
    let bearer = [("authorization", "bearer s3cret+token")];
    assert_eq!(
        client.send("POST /api/runs", &bearer, START).await.status,
        201
    );
}

#[tokio::test]
async fn an_empty_token_lets_nobody_in() {
    let client = Client(Fixture::new().await.dashboard().token(" ").into_router());
    assert_eq!(
        client
            .send("GET /api/runs", &[("authorization", "Bearer  ")], "")
            .await
            .status,
        401
    );
    assert_eq!(
        client.post("/session", json!({"token": ""})).await.status,
        401
    );
}

#[tokio::test]
async fn a_browser_trades_the_token_for_a_cookie_that_does_not_hold_it() {
    let client = Client(
        Fixture::new()
            .await
            .dashboard()
            .token(TOKEN)
            .read_only(true)
            .into_router(),
    );
    assert_eq!(
        client
            .post("/session", json!({"token": "wrong"}))
            .await
            .status,
        401
    );
    let body = json!({"token": TOKEN}).to_string();
    let reply = client
        .send(
            "POST /session",
            &[("origin", "https://localhost:8080")],
            &body,
        )
        .await;
    let (cookie, attributes) = reply.header("set-cookie").split_once("; ").unwrap();
    assert_eq!(
        attributes,
        "Max-Age=604800; HttpOnly; SameSite=Strict; Secure"
    );
    assert!(!cookie.contains("s3cret"));
    assert_eq!(
        client
            .send("GET /api/runs", &[("cookie", cookie)], "")
            .await
            .status,
        200
    );
}

#[tokio::test]
async fn a_read_only_server_refuses_every_change() {
    let fixture = Fixture::new().await;
    let client = Client(fixture.dashboard().read_only(true).into_router());
    let mut changes = operations(&fixture.ran("a/check").await);
    changes.retain(|line| !line.starts_with("GET"));
    assert!(!changes.is_empty());
    for line in changes {
        client
            .send(&line, &[], START)
            .await
            .assert_error(403, "read-only", "read-only");
    }
    assert_eq!(
        client.get("/api/runs").await.each("target"),
        json!(["a/check"])
    );
    assert_eq!(client.get("/api/info").await.json()["read-only"], true);
}

#[tokio::test]
async fn only_what_is_in_the_catalog_starts() {
    let (fixture, elsewhere) = (Fixture::new().await, Fixture::new().await);
    let client = fixture.client();
    let outside = elsewhere.workspace.path();
    let sibling = format!("../{}/a/say", outside.file_name().unwrap().display());
    for target in [json!(outside.join("a/say")), json!(sibling)] {
        client
            .post("/api/runs", json!({"target": target}))
            .await
            .assert_error(422, "invalid", "leave the workspace");
    }
    for inline in [
        json!({"target": {"name": "x"}}),
        json!({"target": "a/say", "manifest": {"name": "x"}}),
    ] {
        assert_eq!(client.post("/api/runs", inline).await.status, 400);
    }
    let id = fixture
        .ran(Manifest::builder("a/say").build().unwrap())
        .await;
    client
        .post(&format!("/api/runs/{id}/retry"), json!({}))
        .await
        .assert_error(403, "not-in-catalog", &id);
    assert_eq!(fixture.run_count().await, 1);
}

#[tokio::test]
async fn a_body_over_one_mebibyte_is_refused() {
    let fixture = Fixture::new().await;
    let client = fixture.client();
    let padded = |size: usize| format!("{START}{}", " ".repeat(size - START.len()));
    assert_eq!(
        client
            .send("POST /api/runs", &[], &padded(1 << 20))
            .await
            .status,
        201
    );
    for line in ["POST /api/runs", "POST /session"] {
        client
            .send(line, &[], &padded((1 << 20) + 1))
            .await
            .assert_error(413, "too-large", "1 MiB");
    }
}

#[tokio::test]
async fn every_response_forbids_framing_and_foreign_or_inline_code() {
    let client = Fixture::new().await.client();
    for path in [
        "/",
        "/runs/x",
        "/assets/icon.svg",
        "/api/runs",
        "/api/nothing",
    ] {
        let reply = client.get(path).await;
        let policy = reply.header("content-security-policy");
        for rule in [
            "default-src 'none';",
            "script-src 'self';",
            "style-src 'self';",
            "frame-ancestors 'none';",
        ] {
            assert!(policy.contains(rule), "{path}: {policy}");
        }
        assert_eq!(reply.header("x-frame-options"), "DENY");
        assert_eq!(reply.header("x-content-type-options"), "nosniff");
        assert!(!reply.headers.contains_key("access-control-allow-origin"));
    }
}
