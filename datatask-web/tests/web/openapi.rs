//! Holds the OpenAPI document to what the router does. A unit test holds its paths to the routes.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use datatask_core::alert::Filter;
use datatask_core::health::FaultKind;
use datatask_core::{Reason, RunRequest, RunState, Shutdown, StepState, Trigger};
use datatask_web::Role;
use serde_json::{Value, json};

use crate::datasets::{load_and_build, two_pipelines};
use crate::events::events;
use crate::fixture::{Client, Fixture, Reply, eventually};
use crate::schema::{check, resolve};
use crate::services::OneService;

static DOCUMENT: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../src/api/openapi.json")).unwrap());

/// Each operation as a request line, for the run `id`.
pub fn operations(id: &str) -> Vec<String> {
    let paths = DOCUMENT["paths"].as_object().unwrap().iter();
    let lines = paths.flat_map(|(path, methods)| {
        let methods = methods.as_object().unwrap().keys();
        methods.map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    lines.map(|line| line.replace("{id}", id)).collect()
}

fn operation(line: &str) -> &'static Value {
    let (method, path) = line.split_once(' ').unwrap();
    &DOCUMENT["paths"][path][method.to_lowercase()]
}

pub fn role_of(line: &str) -> Role {
    let role = operation(line)["x-role"].as_str();
    role.unwrap_or_else(|| panic!("{line} has no rule"))
        .parse()
        .unwrap()
}

#[track_caller]
pub fn assert_documented(line: &str, reply: &Reply) {
    let key = if reply.status < 400 {
        reply.status.to_string()
    } else {
        "default".into()
    };
    let response = resolve(&DOCUMENT, &operation(line)["responses"][key]);
    let kind = reply.header("content-type").split(';').next().unwrap();
    let content = &response["content"][kind];
    assert!(
        content.is_object(),
        "{line}: {reply:?} is not in the document"
    );
    let (schema, values) = match kind {
        "application/json" => ("schema", vec![reply.json()]),
        "text/event-stream" => (
            "x-data-schema",
            events(&reply.text)
                .into_iter()
                .map(|(_, data)| data)
                .collect(),
        ),
        _ => ("schema", vec![json!(reply.text)]),
    };
    assert!(
        !values.is_empty() && values[0] != json!([]),
        "{line} shows nothing"
    );
    for value in values {
        assert_eq!(check(&DOCUMENT, &content[schema], &value), Ok(()), "{line}");
    }
    for header in ["Link", "Location"]
        .into_iter()
        .filter(|name| reply.headers.contains_key(*name))
    {
        assert!(
            response["headers"][header].is_object(),
            "{line} sends {header}"
        );
    }
}

#[tokio::test]
async fn every_operation_answers_as_documented() {
    let fixture = two_pipelines("board").await;
    let dashboard = fixture
        .dashboard()
        .deployer("docker", Arc::new(OneService("docs:80")));
    let client = Client(dashboard.into_router());
    let (alerts, accept) = (fixture.engine.alerts(), |_| async { Ok(()) });
    alerts
        .subscribe("chat", Filter::new(), accept)
        .await
        .unwrap();
    let subscriptions = fixture.engine.subscriptions();
    let refuse = |_| async { Err("it is down".into()) };
    subscriptions.on_run_end("audit", refuse).await.unwrap();
    fixture.engine.schedules().sync().await.unwrap();
    fixture.engine.pools().set("tenant", 1).await.unwrap();
    let yearly = datatask_core::Schedule::new("@yearly").unwrap();
    let pooled = datatask_core::ScheduleRequest::new("pooled", "a/say", yearly);
    let pooled = pooled.pool("tenant").priority(-5);
    fixture.engine.schedules().put(pooled).await.unwrap();
    fixture.write("a/broken", json!({"name": "broken", "retrys": 1}));
    let failed = fixture.ran("a/sessions").await;
    let said = fixture
        .ran(RunRequest::new("a/say").param("say", "\x1b[1;2;3;4;31;48;5;99mx"))
        .await;
    let start = json!({"target": "a/sessions", "params": {}, "labels": {"a": 1}, "only": "test", "priority": -5});
    let nightly = json!({"id": "a/nightly"});
    let asking = crate::waiting::ask(&fixture, "Go?").await.id().to_string();
    let decision = json!({"step": "sign-off", "decision": "reject", "comment": "no"});
    let years = json!({"target": "a/nightly", "from": "2020-01-01T00:00", "to": "2022-01-01T00:00:00Z", "rerun": "all"});
    let backfill = client.post("/api/backfills", years.clone()).await.json();
    let backfill = backfill["id"].as_str().unwrap();
    let (cause, built) = load_and_build(&fixture).await;
    let build = json!({"id": "b/build"});
    let audit = json!({"name": "audit"});
    eventually(async || {
        client
            .get("/api/subscriptions")
            .await
            .text
            .contains("it is down")
    })
    .await;
    let mut tried = BTreeSet::new();
    for (line, id, query, body) in [
        ("GET /api/info", "", "", None),
        ("GET /api/health", "", "", None),
        ("GET /api/openapi.json", "", "", None),
        ("GET /api/catalog", "", "", None),
        ("GET /api/plan", "", "target=a/sessions", None),
        ("GET /api/plan", "", "target=a/nightly", None),
        ("GET /api/plan", "", "target=a/broken", None),
        ("GET /api/graph", "", "target=a/sessions", None),
        ("GET /api/catalog/folders", "", "", None),
        ("GET /api/uses", "", "", None),
        ("GET /api/service", "", "target=b/docs", None),
        ("GET /api/diagram", "", "target=a/sessions", None),
        ("GET /api/runs/{id}/diagram", &failed, "format=dot", None),
        ("GET /api/runs/{id}/summary", &failed, "", None),
        ("GET /api/runs/{id}/step", &failed, "name=load[0]", None),
        (
            "POST /api/preview",
            "",
            "",
            Some(json!({"target": "a/sessions"})),
        ),
        (
            "POST /api/prune",
            "",
            "",
            Some(json!({"older-than-seconds": 3600})),
        ),
        (
            "POST /api/pools/set",
            "",
            "",
            Some(json!({"name": "db", "slots": 2})),
        ),
        ("GET /api/pools", "", "", None),
        (
            "POST /api/pools/remove",
            "",
            "",
            Some(json!({"name": "db"})),
        ),
        ("GET /api/subscriptions", "", "", None),
        ("POST /api/subscriptions/skip", "", "", Some(audit.clone())),
        ("POST /api/subscriptions/remove", "", "", Some(audit)),
        ("POST /api/backfills/preview", "", "", Some(years.clone())),
        ("POST /api/backfills", "", "", Some(years)),
        ("GET /api/backfills", "", "", None),
        ("GET /api/backfills/{id}", backfill, "", None),
        (
            "POST /api/backfills/{id}/cancel",
            backfill,
            "",
            Some(json!({"force": false})),
        ),
        ("GET /api/runs/{id}/effects", &cause, "limit=1", None),
        ("GET /api/runs/{id}/parts", &built, "step=build", None),
        (
            "GET /api/runs/{id}/parts/graph",
            &built,
            "step=build&attempt=1",
            None,
        ),
        ("GET /api/overview", "", "", None),
        ("POST /api/alerts/test", "", "", None),
        ("GET /api/alerts", "", "", None),
        ("GET /api/triggers", "", "", None),
        ("POST /api/triggers/pause", "", "", Some(build.clone())),
        ("POST /api/triggers/resume", "", "", Some(build)),
        ("GET /api/datasets", "", "", None),
        ("GET /api/datasets/history", "", "name=raw.orders", None),
        ("GET /api/lineage", "", "", None),
        (
            "POST /api/datasets/remove",
            "",
            "",
            Some(json!({"name": "raw.orders"})),
        ),
        ("GET /api/grid", "", "target=a/sessions", None),
        ("GET /api/pools/usage", "", "", None),
        ("POST /api/runs", "", "", Some(start)),
        (
            "POST /api/runs/{id}/retry",
            &failed,
            "",
            Some(json!({"from": "test", "executor": null})),
        ),
        (
            "POST /api/runs/{id}/cancel",
            &failed,
            "",
            Some(json!({"force": true})),
        ),
        ("POST /api/runs/{id}/decide", &asking, "", Some(decision)),
        ("GET /api/runs", "", "limit=3", None),
        ("GET /api/runs/{id}", &failed, "", None),
        ("GET /api/runs/{id}/plan", &failed, "", None),
        ("GET /api/runs/{id}/graph", &failed, "", None),
        ("GET /api/runs/{id}/logs", &said, "step=say", None),
        ("GET /api/runs/{id}/logs/text", &said, "step=say", None),
        ("GET /api/runs/{id}/events", &failed, "", None),
        ("GET /api/schedules", "", "", None),
        ("POST /api/schedules/pause", "", "", Some(nightly.clone())),
        ("POST /api/schedules/resume", "", "", Some(nightly)),
        ("GET /api/events", "", "after=0-0", None),
    ] {
        if line == "GET /api/events" {
            fixture.engine.shutdown(Shutdown::Cancel).await;
        }
        if let Some(body) = &body {
            let schema = &operation(line)["requestBody"]["content"]["application/json"]["schema"];
            assert_eq!(check(&DOCUMENT, schema, body), Ok(()), "{line}");
        }
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        let reply = client
            .send(&format!("{}?{query}", line.replace("{id}", id)), &[], &body)
            .await;
        assert_eq!(
            reply.status >= 400,
            query.contains("broken"),
            "{line}: {reply:?}"
        );
        assert_documented(line, &reply);
        tried.insert(line.to_owned());
    }
    assert_eq!(tried, operations("{id}").into_iter().collect());
    assert_eq!(client.get("/api/openapi.json").await.json(), *DOCUMENT);
}

#[tokio::test]
async fn each_path_takes_only_the_documented_methods() {
    let client = Fixture::new().await.client();
    for (path, methods) in DOCUMENT["paths"].as_object().unwrap() {
        let reply = client
            .send(&format!("TRACE {}", path.replace("{id}", "x")), &[], "")
            .await;
        let allowed = reply.header("allow").to_lowercase().replace(",head", "");
        let documented = methods.as_object().unwrap().keys().map(String::as_str);
        assert_eq!(
            allowed.split(',').collect::<BTreeSet<_>>(),
            documented.collect(),
            "{path}"
        );
    }
}

/// The refusal of an unknown key lists those that the handler does know.
#[tokio::test]
async fn each_operation_takes_only_the_documented_keys() {
    let fixture = Fixture::new().await;
    let id = fixture.ran("a/say").await;
    for line in operations("{id}") {
        let operation = operation(&line);
        let parameters = operation["parameters"].as_array().into_iter().flatten();
        let in_query = parameters.filter(|parameter| parameter["in"] == "query");
        let body = &operation["requestBody"]["content"]["application/json"]["schema"]["properties"];
        let documented: BTreeSet<_> = in_query
            .map(|parameter| parameter["name"].as_str().unwrap())
            .chain(
                body.as_object()
                    .into_iter()
                    .flatten()
                    .map(|(key, _)| key.as_str()),
            )
            .collect();
        let request = format!("{}?unknown=1", line.replace("{id}", &id));
        let reply = fixture
            .client()
            .send(&request, &[], r#"{"unknown": 1}"#)
            .await;
        let refusal = reply
            .text
            .split_once("unknown field `unknown`")
            .unwrap_or_default()
            .1;
        assert_eq!(
            refusal
                .split('`')
                .skip(1)
                .step_by(2)
                .collect::<BTreeSet<_>>(),
            documented,
            "{line}"
        );
    }
}

/// So does the refusal of an unknown word.
#[test]
fn the_documented_words_are_those_of_the_engine() {
    for (pointer, refusal) in [
        ("RunState", "?".parse::<RunState>().unwrap_err()),
        ("StepState", "?".parse::<StepState>().unwrap_err()),
        ("Reason", "?".parse::<Reason>().unwrap_err()),
        (
            "Fault/properties/kind",
            "?".parse::<FaultKind>().unwrap_err(),
        ),
        (
            "RunSummary/properties/trigger",
            "?".parse::<Trigger>().unwrap_err(),
        ),
    ] {
        let refusal = refusal.to_string();
        let words: Vec<_> = refusal
            .split_once("one of: ")
            .unwrap()
            .1
            .split(' ')
            .collect();
        assert_eq!(
            DOCUMENT.pointer(&format!("/components/schemas/{pointer}/enum")),
            Some(&json!(words))
        );
    }
}

#[test]
fn the_check_notices_drift() {
    let problem = json!({"$ref": "#/components/schemas/Problem"});
    let check = |value| check(&DOCUMENT, &problem, &value).is_ok();
    assert!(check(json!({"path": "", "message": ""})));
    assert!(!check(json!({"path": ""})));
    assert!(!check(json!({"path": "", "message": 1})));
    assert!(!check(json!({"path": "", "message": "", "new": 1})));
}
