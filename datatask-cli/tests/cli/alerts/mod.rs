//! `notify`, `heartbeat` and `openlineage` in `serve`, and `datatask alerts`.

mod kills;
pub mod receiver;
mod reference;

use serde_json::json;

use self::receiver::{Answer, Receiver};
use crate::serve::Server;
use crate::support::*;

const KEY: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

fn configured(project: Project, config: &str) -> Project {
    project.write("etc/config.yaml", config);
    project.write("etc/hook.key", format!("{KEY}\n"));
    let file = project.path("etc/config.yaml");
    project.env("DATATASK_CONFIG", file)
}

fn fails_under_down(path: &str) -> Answer {
    if path.starts_with("/down") {
        return Answer::Fail;
    }
    Answer::Take
}

#[test]
fn a_failure_reaches_each_receiver_and_no_url_or_key_is_shown_or_stored() {
    let receiver = Receiver::start(fails_under_down);
    let url = &receiver.url;
    let config = format!(
        "url: https://jobs.test
notify:
  - {{url: {{env: CHAT_URL}}, format: slack}}
  - {{name: hook, url: '{url}/hook', secret: {{file: hook.key}}, alerts: [failed], targets: ['a/*']}}
  - {{name: other, url: '{url}/other', labels: {{team: other}}}}
  - {{url: '{url}/down/s3cr3t'}}
heartbeat: {{url: '{url}/ping', every: 1s}}"
    );
    let project = Project::new()
        .with_story()
        .env("CHAT_URL", format!("{url}/chat"));
    let project = configured(project, &config);
    let mut server = Server::start(&project, "--verbose");
    project.exits(1, "run a/story");

    let states = || column(&project.json("alerts")[0]["deliveries"], "state");
    eventually("there was an alert", || project.json("alerts") != json!([]));
    eventually("it was sent", || {
        states() == ["delivered", "delivered", "failing"]
    });
    let alert = receiver.requests("/hook")[0].json();
    let message = alert["message"].as_str().unwrap();
    assert_says(
        message,
        &[
            "a/story failed for ",
            "step test: exited with code 7",
            "row 3 is bad",
        ],
    );
    assert_says(
        alert["url"].as_str().unwrap(),
        &["https://jobs.test/runs/", "line=41"],
    );
    assert_says(&receiver.requests("/chat")[0].body, &["row 3 is bad"]);
    assert!(receiver.requests("/other").is_empty());
    eventually("it beat twice", || receiver.requests("/ping").len() >= 2);

    let listed = project.ok("alerts").out;
    assert_says(
        &listed,
        &[
            "a/story failed",
            "CHAT_URL delivered, hook delivered, url-",
            " failing",
        ],
    );
    let doctor = project.exits(1, "doctor");
    assert_says(&doctor.out, &["alerts/url-", "answered 502"]);
    let log = server.process.signal("TERM").exits(0).err;
    assert_says(&log, &["answered 502"]);
    let mut seen = [listed, doctor.out, doctor.err, log].concat();
    for file in std::fs::read_dir(project.path(".datatask")).unwrap() {
        seen += &String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap());
    }
    for secret in ["s3cr3t", &url["http://".len()..], &KEY["whsec_".len()..]] {
        assert!(!seen.contains(secret), "{secret} was shown or stored");
    }
}

#[test]
fn a_test_is_sent_from_the_file_or_by_the_server_and_says_who_took_it() {
    let receiver = Receiver::start(fails_under_down);
    let url = &receiver.url;
    let config = format!(
        "notify: [{{name: up, url: '{url}/up', alerts: [late]}}]
environments:
  bad: {{notify: [{{name: down, url: '{url}/down'}}]}}
  quiet: {{notify: []}}"
    );
    let project = configured(Project::new(), &config);
    assert_says(&project.ok("alerts test").out, &["Delivered", "up"]);
    assert_says(
        &project.exits(3, "alerts test --env bad").out,
        &["down", "answered 502"],
    );
    assert_says(
        &project.exits(2, "alerts test --env quiet").err,
        &["nobody subscribes"],
    );
    assert!(!project.path(".datatask").exists());

    let _server = Server::start(&project, "");
    let sent = project.json("alerts test --env quiet");
    assert_eq!(column(&sent["deliveries"], "state"), ["delivered"]);
    let last = receiver.requests("/up")[1].json();
    assert_eq!((&last["id"], &last["type"]), (&sent["id"], &json!("test")));
}

#[test]
fn a_mistake_is_refused_with_its_place_and_without_its_value() {
    for (config, words) in [
        (
            "notify: {url: 'https://a.test/s3cr3t'}",
            "1:9: notify: write a list",
        ),
        (
            "notify: ['https://a.test/s3cr3t']",
            "1:10: notify: expected keys with values",
        ),
        (
            "notify: [{url: a.test/s3cr3t}]",
            "1:10: notify: it is not a URL",
        ),
        (
            "notify: [{url: {var: s3cr3t}}]",
            "`{env: NAME}` or `{file: PATH}`",
        ),
        (
            "notify: [{url: {env: A}, format: irc}]",
            "write one of: json, slack, teams",
        ),
        (
            "notify: [{url: {env: A}, alerts: [fail]}]",
            "write one of: failed, late",
        ),
        ("notify: [{url: {env: A}, alerts: []}]", "an empty list"),
        (
            "notify: [{url: {env: A}, targets: ['*/a']}]",
            "matches nothing",
        ),
        (
            "notify: [{url: {env: A}}, {url: {env: B}, name: A}]",
            "another receiver",
        ),
        (
            "heartbeat: {url: {env: A}, every: 0s}",
            "between a second and a day",
        ),
        (
            "notify: [{url: {file: a/url}}, {url: {file: b/url}}]",
            "give this one a `name`",
        ),
        ("openlineage: {url: {env: A}}", "`namespace` is missing"),
        ("openlineage: {url: {env: A}, namespace: a/b}", "no `/`"),
    ] {
        let error = configured(Project::new(), config).exits(2, "runs").err;
        assert!(
            error.contains(words) && !error.contains("s3cr3t"),
            "{error}"
        );
    }
}

#[test]
fn a_secret_that_cannot_be_used_stops_only_serve_and_before_it_starts() {
    for (config, words) in [
        (
            "notify: [{url: {env: UNSET}}]",
            ["notify[0].url", "not set"],
        ),
        (
            "heartbeat: {url: {file: hook.key}}",
            ["heartbeat.url", "not a URL"],
        ),
        (
            "notify: [{url: 'http://127.0.0.1', secret: s3cr3t}]",
            ["notify[0].secret", "whsec_"],
        ),
    ] {
        let project = configured(Project::new(), config);
        project.ok("runs");
        let error = project.exits(2, "serve --listen 127.0.0.1:0").err;
        assert_says(&error, &words);
        assert!(!error.contains("s3cr3t") && !error.contains(KEY));
        assert!(!project.path(".datatask").exists());
    }
}

#[test]
fn the_metrics_show_a_run_of_another_process_and_have_every_series_of_the_example_rules() {
    let project = Project::new();
    let keys = json!({"schedule": "0 0 29 2 *", "produces": [{"name": "orders", "max-age": "1h"}]});
    project.task("a/load", with(script("true"), keys.clone()));
    project.task(
        "a/broken",
        with(script("false"), json!({"schedule": keys["schedule"]})),
    );
    project.ok("pool set db 2");
    project.ok("run a/load");
    project.exits(1, "run a/broken");
    let metrics = Server::start(&project, "").get("/metrics");

    for line in [
        "datatask_target_failing{target=\"a/broken\"} 1\n",
        "datatask_target_failing{target=\"a/load\"} 0\n",
        "datatask_dataset_stale{dataset=\"orders\"} 0\n",
        "datatask_runs_total{state=\"failed\"} 0\n",
    ] {
        assert_says(&metrics, &[line]);
    }
    let rules = include_str!("../../../../examples/prometheus/rules.yaml");
    let words = |text| str::split(text, |c: char| !c.is_ascii_lowercase() && c != '_');
    let described = metrics
        .lines()
        .filter(|it| it.starts_with("# TYPE"))
        .flat_map(words);
    for name in words(rules)
        .chain(described)
        .filter(|it| it.starts_with("datatask_"))
    {
        assert_says(&metrics, &[&format!("# HELP {name} ")]);
    }
}

#[test]
fn a_process_does_not_inherit_the_variable_of_a_receiver() {
    let project = configured(Project::new(), "notify: [{url: {env: CHAT_URL}}]");
    project.write("show.task.yaml", "script: echo \"<${CHAT_URL:-}><$OTHER>\"");
    let project = project
        .env("CHAT_URL", "http://127.0.0.1/s3cr3t")
        .env("OTHER", "x");
    assert_says(&project.ok("run show").out, &["<><x>"]);
}
