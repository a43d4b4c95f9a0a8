//! `users`, `proxy` and `token new`.

use serde_json::json;

use super::{client, new_user};
use crate::serve::Server;
use crate::support::*;

fn project() -> Project {
    let project = Project::new()
        .with_story()
        .env("DATATASK_CONFIG", ".config.yaml");
    project.task(
        "a/yearly",
        with(script("true"), json!({"schedule": "0 0 29 2 *"})),
    );
    project.pipeline(
        "a/ask",
        json!([{"name": "ask", "approval": {"groups": ["finance"]}}]),
    );
    project
}

#[test]
fn each_user_has_a_role_and_history_has_their_names() {
    let project = project();
    let users = [
        "vic",
        "'olga: ops' --role operator",
        "fay --role operator --group finance",
        "ada --role admin",
    ]
    .map(new_user);
    let entries: String = users.iter().map(|(_, entry)| &entry[..]).collect();
    assert!(users.iter().all(|(token, _)| !entries.contains(token)));
    project.write(".config.yaml", format!("users:\n{entries}"));
    let server = Server::start(&project, "");
    let with_token = |token: &str| client(&server.url()).env("DATATASK_TOKEN", token);
    let [vic, olga, fay, ada] = users.map(|(token, _)| with_token(&token));

    for stranger in [client(&server.url()), with_token("datatask_guess")] {
        assert_says(&stranger.exits(2, "runs").err, &["wants a token"]);
    }
    olga.ok("run a/ask --detach");
    let admins = [
        "cancel last --abandon",
        "prune --older-than 1s",
        "pool set db 1",
        "pool remove db",
        "subscription skip a",
        "subscription remove a",
    ];
    for line in admins {
        assert_says(&olga.exits(2, line).err, &["admin"]);
        assert_says(&vic.exits(2, line).err, &["viewer"]);
    }
    for line in [
        "run a/build",
        "retry last",
        "cancel last",
        "approve last ask",
        "schedule pause a/yearly",
        "schedule resume a/yearly",
        "backfill a/yearly --from 2020-01-01 --to 2021-01-01",
        "backfills cancel abc",
    ] {
        assert_says(&vic.exits(2, line).err, &["operator"]);
    }
    assert_eq!(column(&vic.json("runs"), "state"), ["running"]);

    assert_says(&olga.exits(2, "approve last ask").err, &["finance"]);
    assert_says(&fay.ok("approve last ask").out, &["Approved ask as fay"]);
    let status = vic.ok("status last --wait").out;
    assert_says(&status, &["Started by olga: ops", "by=fay"]);

    fay.ok("run a/ask --detach");
    olga.ok("cancel last --wait");
    assert_says(
        &vic.ok("status last").out,
        &["by olga: ops", "Started by fay"],
    );
    ada.ok("schedule pause a/yearly");
    assert_says(&vic.ok("schedule list").out, &["paused by ada"]);
    ada.ok("pool set db 1");
}

#[test]
fn commands_on_the_store_record_the_local_user() {
    let project = project().without_env("DATATASK_CONFIG");
    project.ok("run a/ask --detach");
    let status = project.env("USER", "ada").json("cancel last");
    assert_eq!(status["cancelled-by"], "local:ada");
    let uid = rustix::process::getuid().as_raw();
    assert_eq!(status["started-by"], format!("local:{uid}"));
}

#[test]
fn a_proxy_is_believed_only_with_its_secret() {
    let project = project();
    let proxy = "proxy: {secret: {file: .secret}, roles: {data: operator}, default-role: viewer, user-header: X-Email}";
    project.write(".config.yaml", proxy);
    assert_says(
        &project.exits(2, "serve").err,
        &["proxy.secret: cannot read"],
    );
    project.write(".secret", "a-long-shared-secret\n");
    let server = Server::start(&project, "");
    let start = |secret: &str, groups: &str| {
        let headers = format!(
            "X-DataTask-Secret: {secret}\r\nX-Email: ada@example.com\r\nX-Forwarded-Groups: {groups}"
        );
        server.ask("POST /api/runs", &headers, r#"{"target": "a/build"}"#)[..3].to_owned()
    };
    assert_eq!(start("wrong", "data"), "401");
    assert_eq!(start("a-long-shared-secret", "sales"), "403");
    assert_eq!(start("a-long-shared-secret", "sales,data"), "201");
    assert_eq!(
        column(&project.json("runs"), "started-by"),
        ["ada@example.com"]
    );
}

#[test]
fn mistakes_about_people_are_refused_with_their_place() {
    let project = project();
    let (token, entry) = new_user("ada");
    let twice = format!("users:\n{entry}{}", entry.replace("\"ada\"", "bob"));
    for (text, said) in [
        (
            &format!("users:\n  ada: {{role: admin, token-hash: {token}}}")[..],
            ":2:",
        ),
        ("users:\n  ada: {role: admin}", "`token-hash` is missing"),
        ("users:\n  ada: {role: root}", ":2:15: users.ada: "),
        ("users:\n  local:ada: {}", "choose another name"),
        (&twice, "`ada` has the same token"),
        (
            &format!("proxy: {{secret: {token}}}"),
            "`{env: NAME}` or `{file: PATH}`",
        ),
        ("proxy: {secret: {env: A}}", "let nobody in"),
        ("users:", "without a token"),
    ] {
        project.write(".config.yaml", text);
        let refusal = project.exits(2, "serve --listen 0.0.0.0:0").err;
        assert_says(&refusal, &[said]);
        assert!(!refusal.contains(&token), "{refusal}");
    }
    project.write(".config.yaml", "users:");
    let emptied = project.exits(2, "serve --listen 127.0.0.1:0");
    assert_says(&emptied.err, &["names nobody"]);
    project.write(".config.yaml", format!("users:\n{entry}"));
    let promoted = project.env("DATATASK_TOKEN", token).exits(2, "serve");
    assert_says(&promoted.err, &["also that of the user `ada`"]);
}
