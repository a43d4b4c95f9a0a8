//! Who gets in, what each role may do, and what history says of them.

use std::time::Duration;

use datatask_core::EventKind;
use datatask_web::{Dashboard, Proxy, Role, TokenHash, User};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::fixture::{Client, Fixture, Reply};
use crate::openapi::{assert_documented, operations, role_of};

/// Each token is its user's name.
fn team(mut dashboard: Dashboard) -> Client {
    for user in [
        User::new("viewer", Role::Viewer).with_groups(["finance"]),
        User::new("operator", Role::Operator).with_groups(["sales"]),
        User::new("controller", Role::Operator).with_groups(["sales", "finance"]),
        User::new("admin", Role::Admin),
    ] {
        let hash = TokenHash::of(user.name());
        dashboard = dashboard.user(user, hash);
    }
    Client(dashboard.into_router())
}

async fn send(client: &Client, token: &str, line: &str, body: Value) -> Reply {
    let bearer = format!("Bearer {token}");
    let headers = [("authorization", bearer.as_str())];
    client.send(line, &headers, &body.to_string()).await
}

async fn info(client: &Client, headers: &[(&str, &str)]) -> Reply {
    client.send("GET /api/info", headers, "").await
}

#[tokio::test]
async fn each_operation_takes_its_role_and_a_viewer_is_refused_every_change() {
    let fixture = Fixture::new().await;
    let client = team(fixture.dashboard());
    for line in operations("{id}") {
        let least = role_of(&line);
        assert_eq!(line.starts_with("GET"), least == Role::Viewer, "{line}");
        for role in [Role::Viewer, Role::Operator, Role::Admin] {
            let bearer = format!("Bearer {role}");
            let (line, headers) = (line.replace("{id}", "x"), [("authorization", &*bearer)]);
            let response = client.open(&line, &headers, "{}").await;
            if role < least {
                let reply = Reply::read(response).await;
                reply.assert_error(403, "forbidden", &format!("the role `{least}`"));
            } else {
                assert!(![401, 403].contains(&response.status().as_u16()), "{line}");
            }
        }
    }
}

#[tokio::test]
async fn only_an_admin_abandons_a_run() {
    let fixture = Fixture::new().await;
    let client = team(fixture.dashboard());
    let line = format!("POST /api/runs/{}/cancel", fixture.ran("a/say").await);
    let abandon = async |name| send(&client, name, &line, json!({"abandon": true})).await;
    abandon("operator")
        .await
        .assert_error(403, "forbidden", "`admin`");
    assert_eq!(abandon("admin").await.status, 200);
}

#[tokio::test]
async fn an_approval_with_groups_takes_a_member_or_an_admin() {
    let fixture = Fixture::new().await;
    let client = team(fixture.dashboard());
    let step =
        |groups| json!([{"name": "ask", "approval": {"groups": groups}, "for-each": ["a", "b"]}]);
    fixture.write("b/pay", json!({"name": "pay", "tasks": step(["finance"])}));
    let run = fixture.engine.run("b/pay").await.unwrap();
    let (mut events, mut waiting) = (run.events(), 0);
    while waiting < 2 {
        let event = events.next().await.unwrap().unwrap();
        waiting += usize::from(matches!(event.kind(), EventKind::AttemptWaiting { .. }));
    }
    fixture.write("b/pay", json!({"name": "pay", "tasks": step(["sales"])}));

    let line = format!("POST /api/runs/{}/decide", run.id());
    let decide = async |name, step| {
        send(
            &client,
            name,
            &line,
            json!({"step": step, "decision": "approve"}),
        )
        .await
    };
    decide("viewer", "ask[0]")
        .await
        .assert_error(403, "forbidden", "`operator`");
    for step in ["ask", "ask[0]"] {
        decide("operator", step)
            .await
            .assert_error(403, "forbidden", "finance");
    }
    assert_eq!(decide("controller", "ask[0]").await.status, 202);
    assert_eq!(decide("admin", "ask[1]").await.status, 202);
    let status = run.wait().await.unwrap();
    let by = |step| status.step(step).unwrap().outputs().get("by").unwrap();
    assert_eq!([by("ask[0]"), by("ask[1]")], ["controller", "admin"]);
}

#[tokio::test]
async fn history_says_who_started_cancelled_retried_paused_and_backfilled() {
    let fixture = Fixture::new().await;
    fixture.engine.schedules().sync().await.unwrap();
    let client = team(fixture.dashboard());
    let started = send(
        &client,
        "operator",
        "POST /api/runs",
        json!({"target": "a/hang"}),
    )
    .await;
    let id = started.json()["id"].clone();
    let url = format!("/api/runs/{}", id.as_str().unwrap());
    send(
        &client,
        "controller",
        &format!("POST {url}/cancel"),
        json!({}),
    )
    .await;
    fixture.ended(&id).await;
    let ended = send(&client, "viewer", &format!("GET {url}"), json!({})).await;
    assert_documented("GET /api/runs/{id}", &ended);
    assert_eq!(ended.json()["started-by"], "operator");
    assert_eq!(ended.json()["cancelled-by"], "controller");
    let retry = send(&client, "admin", &format!("POST {url}/retry"), json!({})).await;
    assert_eq!(retry.json()["started-by"], "admin");

    let line = "POST /api/schedules/pause";
    let paused = send(&client, "operator", line, json!({"id": "a/nightly"})).await;
    assert_documented(line, &paused);
    assert_eq!(paused.json()["paused-by"], "operator");

    let years =
        json!({"target": "a/nightly", "from": "2020-01-01T00:00", "to": "2022-01-01T00:00"});
    let backfill = send(&client, "controller", "POST /api/backfills", years).await;
    assert_eq!(backfill.json()["started-by"], "controller");
}

#[tokio::test]
async fn a_user_signs_in_on_one_replica_and_is_known_on_another() {
    let fixture = Fixture::new().await;
    let replica = || team(fixture.dashboard().token("own"));
    let reply = replica()
        .post("/session", json!({"token": "controller\n"}))
        .await;
    let (cookie, attributes) = reply.header("set-cookie").split_once("; ").unwrap();
    assert_eq!(attributes, "Max-Age=604800; HttpOnly; SameSite=Strict");
    let known = info(&replica(), &[("cookie", cookie)]).await;
    assert_documented("GET /api/info", &known);
    let user = json!({"name": "controller", "role": "operator", "groups": ["sales", "finance"]});
    assert_eq!(
        (&known.json()["user"], &known.json()["session"]),
        (&user, &json!(true))
    );

    let without_users = Client(fixture.dashboard().token("own").into_router());
    assert_eq!(
        info(&without_users, &[("cookie", cookie)]).await.status,
        401
    );
    let own = send(&replica(), "own", "GET /api/info", json!({}))
        .await
        .json();
    assert_eq!(
        (&own["user"], &own["role"]),
        (&json!(null), &json!("admin"))
    );
    let hash = TokenHash::of("admin").to_string();
    assert_eq!(
        send(&replica(), &hash, "GET /api/info", json!({}))
            .await
            .status,
        401
    );
    let stranger = replica().send("DELETE /session", &[], "").await;
    assert_eq!(stranger.headers.get_all("set-cookie").iter().count(), 1);
}

#[tokio::test]
async fn a_read_only_server_makes_everyone_a_viewer() {
    let client = team(Fixture::new().await.dashboard().read_only(true));
    let known = send(&client, "admin", "GET /api/info", json!({})).await;
    assert_eq!(known.json()["role"], "viewer");
    let start = send(
        &client,
        "admin",
        "POST /api/runs",
        json!({"target": "a/say"}),
    )
    .await;
    start.assert_error(403, "read-only", "read-only");
}

#[tokio::test]
async fn a_proxy_is_believed_only_with_its_secret() {
    let fixture = Fixture::new().await;
    let proxy = Proxy::new("shared")
        .role("data", Role::Operator)
        .role("all", Role::Viewer);
    let client = team(fixture.dashboard().proxy(proxy.clone()));
    let secret = ("x-datatask-secret", "shared");
    let (name, groups) = (
        ("x-forwarded-user", "ada"),
        ("x-forwarded-groups", "all, data,x"),
    );
    let user = json!({"name": "ada", "role": "operator", "groups": ["all", "data", "x"]});
    assert_eq!(
        info(&client, &[secret, name, groups]).await.json()["user"],
        user
    );
    for headers in [
        &[name, groups][..],
        &[("x-datatask-secret", "other"), name, groups],
        &[secret],
    ] {
        assert_eq!(info(&client, headers).await.status, 401, "{headers:?}");
    }
    info(&client, &[secret, name])
        .await
        .assert_error(403, "forbidden", "no group");
    let local = [secret, ("x-forwarded-user", "local:root"), groups];
    info(&client, &local)
        .await
        .assert_error(403, "forbidden", "local:");
    let twice = axum::http::Request::get("/api/info")
        .header(secret.0, secret.1)
        .header(name.0, "admin")
        .header(name.0, name.1);
    let twice = tower::ServiceExt::oneshot(client.0.clone(), twice.body(String::new()).unwrap());
    Reply::read(twice.await.unwrap())
        .await
        .assert_error(403, "forbidden", "once");
    let passed_on = [secret, ("authorization", "Bearer viewer")];
    assert_eq!(info(&client, &passed_on).await.json()["role"], "viewer");

    let lenient = proxy
        .default_role(Role::Viewer)
        .user_header("x-email".parse().unwrap());
    let client = Client(fixture.dashboard().proxy(lenient).into_router());
    assert_eq!(
        info(&client, &[secret, ("x-email", "ada")]).await.json()["role"],
        "viewer"
    );
    info(&client, &[secret, name])
        .await
        .assert_error(401, "unauthorized", "sign-on");
    let blank = Proxy::new("").default_role(Role::Admin);
    let client = Client(fixture.dashboard().proxy(blank).into_router());
    assert_eq!(
        info(&client, &[("x-datatask-secret", ""), name])
            .await
            .status,
        401
    );
}

#[tokio::test]
async fn a_host_names_its_own_users_from_its_middleware() {
    #[derive(Clone)]
    struct Employee(&'static str);
    let dashboard = Fixture::new()
        .await
        .dashboard()
        .authenticate(|request| async move {
            let Employee(name) = request.extensions.get()?;
            Some(User::new(*name, Role::Viewer))
        });
    let stranger = Client(dashboard.into_router());
    let known = Client(stranger.0.clone().layer(axum::Extension(Employee("ada"))));
    assert_eq!(info(&known, &[]).await.json()["user"]["name"], "ada");
    assert_eq!(known.get("/runs").await.status, 200);
    let start = known.post("/api/runs", json!({"target": "a/say"})).await;
    start.assert_error(403, "forbidden", "ada");
    for path in ["/api/info", "/runs"] {
        assert_eq!(stranger.get(path).await.status, 401);
    }
    assert_eq!(
        stranger
            .post("/session", json!({"token": "x"}))
            .await
            .status,
        401
    );
}

#[tokio::test(start_paused = true)]
async fn guessing_slows_every_check_for_a_minute_and_locks_nobody_out() {
    let fixture = Fixture::new().await;
    for (line, header, prefix) in [
        ("GET /api/info", "authorization", "Bearer "),
        ("GET /runs", "cookie", "datatask-x=1."),
        ("GET /api/info", "x-datatask-secret", ""),
        ("POST /session", "x-unused", ""),
    ] {
        let client = team(fixture.dashboard().token("own").proxy(Proxy::new("shared")));
        let guess = async |number: u32| {
            let (value, body) = (
                format!("{prefix}{number}"),
                json!({"token": number.to_string()}),
            );
            let reply = client
                .send(line, &[(header, &value)], &body.to_string())
                .await;
            assert_eq!(reply.status, 401);
        };
        let delay = async || {
            let began = Instant::now();
            assert_eq!(
                send(&client, "viewer", "GET /api/info", json!({}))
                    .await
                    .status,
                200
            );
            began.elapsed()
        };
        for _ in 0..30 {
            guess(0).await;
        }
        assert_eq!(delay().await, Duration::ZERO, "{header}");
        for number in 1..10 {
            guess(number).await;
        }
        assert_eq!(delay().await, Duration::from_millis(500), "{header}");
        tokio::time::sleep(Duration::from_secs(60)).await;
        assert_eq!(delay().await, Duration::ZERO, "{header}");
    }
}
