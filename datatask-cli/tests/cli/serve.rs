//! `serve`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::support::*;

pub struct Server {
    pub process: Running,
    pub address: String,
}

impl Server {
    pub fn start(project: &Project, options: &str) -> Self {
        Self::start_under(&[], project, options)
    }

    pub fn start_under(wrapper: &[&str], project: &Project, options: &str) -> Self {
        let line = format!("serve --listen 127.0.0.1:0 --json {options}");
        let mut process = Running::spawn(project.command_under(wrapper, &line));
        let url = process.says("}\n").so_far().json()["url"]
            .as_str()
            .unwrap()
            .to_owned();
        Self {
            process,
            address: url.replace("http://", ""),
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The whole response, from its status code on.
    pub fn ask(&self, request: &str, header: &str, body: &str) -> String {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let host = if header.starts_with("Host") {
            String::new()
        } else {
            format!("Host: {}\r\n", self.address)
        };
        let content = format!(
            "Content-Type: application/json\r\nContent-Length: {}",
            body.len()
        );
        let text = format!("{request} HTTP/1.0\r\n{host}{header}\r\n{content}\r\n\r\n{body}");
        stream.write_all(text.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response.split_once(' ').unwrap().1.to_owned()
    }

    pub fn get(&self, path: &str) -> String {
        self.ask(&format!("GET {path}"), "Accept: */*", "")
    }

    pub fn run(&self, target: &str) -> String {
        self.ask(
            "POST /api/runs",
            "Accept: */*",
            &json!({ "target": target }).to_string(),
        )
    }
}

#[test]
fn it_runs_what_the_api_asks_and_counts_it() {
    let project = Project::new().with_story();
    let mut server = Server::start(&project, "");
    assert_says(&server.get("/healthz"), &["200", "ok"]);
    assert!(server.run("a/story").starts_with("20"));
    server.process.says("run ended");
    assert_says(&server.get("/api/runs"), &["200", "a/story"]);
    let metrics = server.get("/metrics");
    for line in [
        "datatask_runs_total{state=\"failed\"} 1\n",
        "datatask_attempts_total{outcome=\"exit-code\"} 1\n",
        "# TYPE datatask_run_duration_seconds histogram\n",
        "datatask_attempt_duration_seconds_bucket{le=\"3600\"} 1\n",
        "datatask_queued_steps 0\n",
    ] {
        assert_says(&metrics, &[line]);
    }
    server.process.signal("TERM").exits(0).json();
}

#[test]
fn sigterm_detaches_and_the_next_server_finishes_the_run() {
    let project = Project::new();
    project.task(
        "a/slow",
        with(
            script(&wait_at("go")),
            json!({"interruption-retries": 1, "retry-delay": 0}),
        ),
    );
    let mut first = Server::start(&project, "--lease 10m");
    first.run("a/slow");
    project.start("logs last --follow").says("waiting");
    first.process.signal("TERM").exits(0);
    assert_says(
        &project.ok("status last").out,
        &["running", "engine is gone"],
    );

    project.open_gate("go");
    let _second = Server::start(&project, "");
    assert_eq!(
        project.json("status last --wait")["steps"][0]["attempts"][1]["exit-code"],
        0
    );
}

/// A server that has had one signal while `first` waits at the gate `go`.
fn draining(project: &Project, options: &str) -> Server {
    let steps = json!([
        {"name": "first", "manifest": script(&wait_at("go"))},
        {"name": "second", "manifest": script("true"), "dependance": ["first"]},
    ]);
    project.pipeline("a/two", steps);
    let mut server = Server::start(project, options);
    server.run("a/two");
    project.start("logs last --follow").says("waiting");
    server.process.signal("TERM").says("draining");
    server
}

fn first_reason(project: &Project) -> serde_json::Value {
    project.json("status last")["steps"][0]["attempts"][0]["reason"].clone()
}

#[test]
fn a_drain_lets_a_process_end_and_leaves_the_rest_to_the_next_engine() {
    let project = Project::new();
    project.write("datatask.yaml", "drain: 1h");
    let mut server = draining(&project, "--config datatask.yaml");
    eventually("it refuses new runs", || {
        server.run("a/two").starts_with("503")
    });
    project.open_gate("go");
    server.process.exits(0);
    let run = column(&project.json("runs"), "id").pop().unwrap();
    let status = project.json(&format!("status {run}"));
    assert_eq!(status["steps"][0]["state"], "succeeded");
    assert_eq!(status["steps"][1]["attempts"], json!([]));
    project.ok("resume");
    project.ok(&format!("status {run} --wait"));
}

#[test]
fn a_drain_ends_at_its_limit_or_at_a_second_signal() {
    let project = Project::new();
    draining(&project, "--drain 100ms").process.exits(0);
    assert_eq!(first_reason(&project), "interrupted");

    let project = Project::new();
    // The longest that can be written must not overflow a clock.
    draining(&project, "--drain 1e19")
        .process
        .signal("INT")
        .exits(0);
    assert_eq!(first_reason(&project), "interrupted");
}

#[test]
fn it_stores_the_files_schedules_and_warns_of_a_broken_file() {
    let project = Project::new();
    project.task(
        "a/yearly",
        with(script("true"), json!({"schedule": "@yearly"})),
    );
    project.write("a/broken/manifest.json", "{");
    let mut server = Server::start(&project, "");
    assert_says(&server.get("/api/schedules"), &["a/yearly"]);
    assert_says(
        &server.process.so_far().err,
        &["warning: a definition is broken", "a/broken/manifest.json"],
    );
}

#[test]
#[ignore = "waits up to a minute for a tick"]
fn it_fires_a_schedule() {
    let project = Project::new();
    project.task(
        "a/often",
        with(script("true"), json!({"schedule": "* * * * *"})),
    );
    let mut server = Server::start(&project, "");
    server.process.says("run ended");
    assert_eq!(project.json("status last --wait")["trigger"], "schedule");
    assert_says(
        &server.get("/metrics"),
        &["datatask_tick_delay_seconds_bucket"],
    );
}

#[test]
fn it_refuses_any_address_but_loopback_without_a_token() {
    // If the guard failed, the missing Docker would end the command before it served anything.
    let project = Project::new().env("DATATASK_EXECUTOR", "docker");
    for address in ["0.0.0.0:0", "[::]:0"] {
        assert_says(
            &project.exits(2, &format!("serve --listen {address}")).err,
            &["without a token"],
        );
    }
    project.write("empty", "\n");
    assert_says(
        &project
            .exits(2, "serve --listen 127.0.0.1:0 --token-file empty")
            .err,
        &["one word"],
    );
    assert!(!project.path(".datatask").exists());
}

#[test]
fn a_token_from_a_file_or_a_variable_is_required_and_never_shown() {
    let project = Project::new().env("DATATASK_TOKEN", "from-variable");
    project.write("token", "\u{feff}from-file\r\n");
    for (options, token) in [
        ("-v", "from-variable"),
        ("-v --token-file token", "from-file"),
    ] {
        let mut server = Server::start(&project, options);
        assert!(server.get("/api/runs").starts_with("401"));
        assert!(server.get("/healthz").starts_with("200"));
        assert!(
            server
                .ask(
                    "GET /api/runs",
                    &format!("Authorization: Bearer {token}"),
                    ""
                )
                .starts_with("200")
        );
        let output = server.process.signal("INT").exits(0);
        assert!(!(output.out + &output.err + &project.ok("serve --help").out).contains(token));
    }
}

#[test]
fn read_only_and_allowed_hosts_reach_the_dashboard() {
    let project = Project::new().with_story();
    let server = Server::start(&project, "--read-only --allow-host jobs.example");
    assert!(server.run("a/build").starts_with("403"));
    assert!(
        server
            .ask("GET /api/runs", "Host: jobs.example", "")
            .starts_with("200")
    );
    assert!(
        server
            .ask("GET /api/runs", "Host: other.example", "")
            .starts_with('4')
    );
    assert_eq!(project.json("runs"), json!([]));
    assert_says(
        &project
            .exits(3, &format!("serve --listen {}", server.address))
            .err,
        &["cannot listen"],
    );
}

/// A wrapper that sets the soft and the hard limit of open files.
fn with_descriptors(soft: &'static str, hard: &'static str) -> [&'static str; 6] {
    let script = r#"ulimit -Sn "$1" && ulimit -Hn "$2" && shift 2 && exec "$@""#;
    ["sh", "-c", script, "sh", soft, hard]
}

#[test]
fn more_idle_connections_than_descriptors_stop_no_request_step_or_stream() {
    let project = Project::new().with_story();
    let server = Server::start_under(&with_descriptors("128", "128"), &project, "");
    let connect = || TcpStream::connect(&server.address).unwrap();
    let mut events = BufReader::new(connect());
    events
        .get_mut()
        .write_all(b"GET /api/events HTTP/1.0\r\n\r\n")
        .unwrap();
    assert!(events.fill_buf().unwrap().starts_with(b"HTTP/1.0 200"));

    let idle: Vec<_> = (0..140).map(|_| connect()).collect();
    assert_says(&server.get("/healthz"), &["200", "ok"]);
    // The newest is still open, so that request did not merely outlast them all.
    let newest = idle.last().unwrap();
    newest.set_nonblocking(true).unwrap();
    assert_eq!(
        newest.peek(&mut [0]).unwrap_err().kind(),
        std::io::ErrorKind::WouldBlock
    );

    assert!(server.run("a/build").starts_with("201"));
    let mut lines = events.lines().map(Result::unwrap);
    let end = lines.find(|line| line.contains("run-finished")).unwrap();
    assert_says(&end, &["succeeded"]);
}

#[test]
fn it_raises_its_limit_of_open_files_and_steps_inherit_that() {
    let project = Project::new();
    project.task("a/limit", script("ulimit -Sn"));
    let mut server = Server::start_under(&with_descriptors("128", "512"), &project, "");
    server.run("a/limit");
    server.process.says("run ended");
    assert_says(&project.ok("logs last").out, &["| 512\n"]);
}

#[test]
fn a_request_that_fails_is_logged_in_one_readable_line() {
    let project = Project::new().env("DATATASK_REPOSITORY", "gone=./no-such-repository");
    let mut server = Server::start(&project, "");
    let response = server.get("/api/plan?target=gone/task");
    assert!(response.starts_with("503"), "{response}");
    let (_, body) = response.split_once("\r\n\r\n").unwrap();
    let body: serde_json::Value = serde_json::from_str(body).unwrap();
    let message = body["message"].as_str().unwrap().lines().next().unwrap();
    server
        .process
        .says(&format!("warning: a request failed: {message}"));
}

#[test]
fn a_deleted_database_fails_the_health_check_and_acknowledges_no_run() {
    let project = Project::new().with_story();
    let server = Server::start(&project, "");
    assert!(server.get("/healthz").starts_with("200"));
    std::fs::remove_dir_all(project.path(".datatask")).unwrap();
    eventually("it was unhealthy", || {
        server.get("/healthz").starts_with("503")
    });
    assert!(
        server
            .get("/healthz")
            .ends_with("\r\n\r\nthe store is unavailable\n")
    );
    assert!(server.run("a/build").starts_with('5'));
    assert!(!project.path(".datatask").exists());
}

#[test]
fn it_abandons_a_run_of_another_scope_if_told_to() {
    let project = Project::new();
    project.task("a/slow", script(&wait_at("go")));
    project
        .start("run a/slow --scope old --lease 3s")
        .says("waiting")
        .kill();
    let _server = Server::start(&project, "--scope new --lease 3s --abandon-after 1s");
    let status = project.exits(1, "status last --wait --json").json();
    assert_eq!(status["state"], "failed");
    assert_says(&status.to_string(), &["abandoned"]);
}

#[test]
fn a_plain_cancel_ends_a_run_that_has_no_engine_and_nothing_to_stop() {
    let project = Project::new();
    project.task(
        "a/flaky",
        with(script("false"), json!({"retries": 1, "retry-delay": "1h"})),
    );
    let mut server = Server::start(&project, "");
    server.run("a/flaky");
    eventually("it failed once", || {
        project.json("status last")["steps"][0]["attempts"][0]["reason"] == "exit-code"
    });
    server.process.signal("TERM").exits(0);
    let output = project.ok("cancel last --json");
    assert_eq!(output.json()["state"], "cancelled");
    assert_says(&output.err, &["Cancelled a/flaky"]);
    assert!(!output.err.contains("nothing has stopped"), "{output:?}");
}

#[test]
fn with_schedules_off_it_takes_up_no_schedule_and_still_recovers_runs() {
    let project = Project::new();
    project.task(
        "a/often",
        with(script(&wait_at("go")), json!({"schedule": "* * * * *"})),
    );
    project.write("datatask.yaml", "schedules: false");
    project
        .start("run a/often --lease 3s")
        .says("waiting")
        .kill();
    let server = Server::start(&project, "--config datatask.yaml --lease 3s");
    assert_eq!(
        project.exits(1, "status last --wait --json").json()["state"],
        "failed"
    );
    assert!(!server.get("/api/schedules").contains("a/often"));
}
