//! Shared pools and priorities.

use datatask_core::Store;
use datatask_core::store::ValueWrite;
use datatask_sql::SqliteStore;
use serde_json::{Value, json};

use crate::serve::Server;
use crate::support::*;

/// `a/quick` and `a/held` are in the pool `db`. `a/held` notes its `who`, and waits at that gate.
fn pooled() -> Project {
    let project = Project::new();
    let quick = json!({"pool": "db", "schedule": "@yearly"});
    project.task("a/quick", with(script("true"), quick));
    let held = script(&format!(
        r#"echo $WHO >>"$GATES/order"; {}"#,
        wait_at("$WHO")
    ));
    let more = json!({"pool": "db", "params": {"who": null}, "env": {"WHO": "${{ params.who }}"}});
    project.task("a/held", with(held, more));
    project
}

fn with_store<T>(project: &Project, work: impl AsyncFnOnce(&SqliteStore) -> T) -> T {
    block_on(async {
        let store = SqliteStore::open_without_upgrade(project.path(".datatask/runs.db"));
        let store = store.await.unwrap();
        let result = work(&store).await;
        store.close().await;
        result
    })
}

/// The text of every value whose key starts so.
fn stored(project: &Project, prefix: &str) -> String {
    let values = with_store(project, async |it| it.values_with_prefix(prefix).await);
    let values = values.unwrap().into_iter();
    values
        .map(|it| String::from_utf8(it.data).unwrap())
        .collect()
}

fn sizes(project: &Project, options: &str) -> Value {
    let list = project.json(&format!("pool list {options}"));
    let pools = list.as_array().unwrap().iter();
    let size = |pool: &Value| {
        (
            pool["name"].as_str().unwrap().to_owned(),
            pool["slots"].clone(),
        )
    };
    pools.map(size).collect()
}

fn order(project: &Project) -> String {
    std::fs::read_to_string(project.path("order")).unwrap()
}

#[test]
fn a_pool_is_set_resized_listed_and_removed() {
    let project = pooled();
    assert_says(&project.ok("pool set db 1").out, &["db to 1 slot"]);
    assert_eq!(
        project.json("pool set db 0"),
        json!({"name": "db", "slots": 0})
    );
    project.ok("pool set tenant/* 2");
    assert_eq!(sizes(&project, ""), json!({"db": 0, "tenant/*": 2}));
    assert_says(
        &project.ok("pool list").out,
        &["NAME", "SLOTS", "db", "0", "tenant/*", "2"],
    );
    assert_eq!(project.json("pool remove db"), json!({"removed": "db"}));
    assert_says(
        &project.exits(2, "pool remove db").err,
        &["no pool", "datatask pool list"],
    );
    assert_says(&project.exits(2, "run a/quick").err, &["no pool `db`"]);
}

#[test]
fn of_these_commands_only_a_valid_set_makes_or_upgrades_a_store() {
    let project = pooled();
    let all_but_set = || {
        assert_eq!(project.json("pool list"), json!([]));
        assert_eq!(project.json("subscription list"), json!([]));
        for (line, words) in [
            ("pool remove db", "no pool"),
            ("pool set db 10001", "10,000"),
            ("pool set db-* 1", "`tenant/*`"),
            ("pool set '' 1", "error"),
            ("subscription skip billing", "no subscription"),
            ("subscription remove billing", "no subscription"),
            ("validate --executor process", "no pool `db`"),
            ("run a/quick --dry-run", "no pool `db`"),
        ] {
            assert_says(&project.exits(2, line).err, &[words]);
        }
    };
    all_but_set();
    assert!(!project.path(".datatask").exists());

    let write = [ValueWrite::new("probe", 0, Some(Vec::new()))];
    let probe = || with_store(&project, async |it| it.write_values(&write).await);
    probe().unwrap_err();
    all_but_set();
    assert_says(&probe().unwrap_err().to_string(), &["format 1"]);
    project.ok("pool set db 1");
    probe().unwrap();
}

#[test]
fn a_pool_that_is_only_in_the_store_serves_every_command() {
    let project = pooled();
    let step = json!({"name": "step", "pool": "db", "manifest": script("true")});
    project.pipeline("a/steps", json!([step]));
    project.ok("pool set db 1");
    project.ok("validate --executor process");
    assert_eq!(
        project.json("run a/steps --dry-run")["steps"][0]["pool"],
        "db"
    );
    project.ok("run a/steps");
    project.ok("retry last --from step");
    project.ok("backfill a/quick --from 2025-01-01 --to 2025-01-02");
    assert_eq!(column(&project.json("runs"), "state"), ["succeeded"; 3]);
}

#[test]
fn validate_needs_no_store_and_goes_on_without_one_that_it_cannot_read() {
    let project = pooled();
    project.write(
        ".datatask/runs.db",
        "not a database, though long enough to be read as one",
    );
    assert_eq!(project.ok("validate --pool db=1").err, "");
    let output = project.exits(2, "validate --executor process --json");
    assert_says(&output.err, &["pools cannot be read", "no pool `db`"]);
    assert_eq!(output.json()["invalid"], json!(["a/held", "a/quick"]));
}

#[test]
fn the_files_sizes_are_fallbacks_that_only_serve_stores() {
    let project = pooled();
    Server::start(&project, "").process.signal("TERM").exits(0);
    assert_eq!(stored(&project, ""), "");

    project.write("datatask.yaml", "pools: {db: 1, 'tenant/*': 2}");
    let config = "--config datatask.yaml";
    project.ok(&format!("run a/quick --run-pool tenant/acme {config}"));
    assert_eq!(sizes(&project, ""), json!({}));
    project.ok("pool set db 7");
    assert_eq!(sizes(&project, config), json!({"db": 7, "tenant/*": 2}));

    Server::start(&project, config);
    assert_eq!(sizes(&project, ""), json!({"db": 1, "tenant/*": 2}));
}

#[test]
fn two_commands_share_the_files_pool_of_one_and_a_local_pool_does_not() {
    let project = pooled().env("DATATASK_CONFIG", "datatask.yaml");
    project.write("datatask.yaml", "pools: {db: 1}");
    let mut first = project.start("run a/held -p who=first");
    first.says("| waiting");
    let holder = column(&project.json("runs"), "id").remove(0);
    let mut second = project.start("run a/held -p who=second");
    eventually("the second waits in line", || {
        stored(&project, "permits:").contains("priority")
    });
    assert_eq!(
        project.json("pool list"),
        json!([{"name": "db", "slots": 1, "used": 1, "runs": {holder: 1}}])
    );
    project.ok("run a/quick --pool db=1");
    assert_eq!(order(&project), "first\n");

    project.open_gate("first");
    second.says("| waiting");
    project.open_gate("second");
    first.exits(0);
    second.exits(0);
    assert_eq!(project.json("pool list")[0]["used"], 0);
}

#[test]
fn a_higher_priority_goes_first_whichever_command_waits() {
    let project = pooled();
    project.ok("pool set db 1");
    let mut runs = vec![project.start("run a/held -p who=holder")];
    runs[0].says("| waiting");
    for (who, priority) in [("low", -5), ("high", 5)] {
        project.open_gate(who);
        runs.push(project.start(&format!("--priority {priority} run a/held -p who={who}")));
        let bid = format!(r#""priority":{priority}"#);
        eventually("it waits in line", || {
            stored(&project, "permits:").contains(&bid)
        });
    }
    project.open_gate("holder");
    for run in &mut runs {
        run.exits(0);
    }
    assert_eq!(order(&project), "holder\nhigh\nlow\n");
    assert_says(
        &project.exits(2, "run a/quick --priority -101").err,
        &["-100 to 100"],
    );
}

#[test]
fn a_whole_run_goes_in_a_shared_pool_and_in_no_local_one() {
    let project = Project::new();
    project.task("a/free", script(&wait_at("go")));
    let line = "run a/free --run-pool tenant/acme";
    assert_says(&project.exits(2, line).err, &["no pool `tenant/acme`"]);
    let local = project.exits(2, &format!("{line} --pool tenant/acme=1"));
    assert_says(&local.err, &["is local"]);

    project.ok("pool set tenant/* 3");
    let mut run = project.start(line);
    run.says("| waiting");
    let pool = &project.json("pool list")[1];
    assert_eq!(
        (&pool["name"], &pool["used"]),
        (&json!("tenant/acme"), &json!(1))
    );
    project.open_gate("go");
    run.exits(0);
}
