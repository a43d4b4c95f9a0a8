//! `examples/platform` on a bad morning, as docs/platform.md tells it.

use std::fs;
use std::path::Path;
use std::process::Command;

use chrono::{DateTime, DurationRound, TimeDelta, Utc};
use serde_json::{Value, json};

use super::volume::Volume;
use super::{Bed, inside, stdout};
use crate::alerts::receiver::{Answer, Receiver};
use crate::remote::{client, new_user};
use crate::serve::Server;
use crate::support::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");

fn copy(folder: &str, to: &Path) {
    fs::create_dir_all(to).unwrap();
    let from = format!("{EXAMPLES}/{folder}/.");
    stdout(Command::new("cp").args(["-R", &from]).arg(to));
}

/// The volume's files: the systems' exports and, for want of a Git server, the dbt project.
struct Warehouse(Volume);

impl Warehouse {
    fn new(bed: &Bed) -> Self {
        let volume = Volume::new(bed, "warehouse");
        volume.claim(bed);
        let repository = volume.path().join("git/shop");
        copy("dbt/shop", &repository);
        let git = "git init -qb main && git add . && git -c user.name=t -c user.email=t@example.com commit -qm Start";
        stdout(Command::new("sh").args(["-c", git]).current_dir(repository));
        Self(volume)
    }

    fn deliver(&self, day: DateTime<Utc>, table: &str, text: &str) {
        let folder = self.0.path().join(format!("inbox/{}", day.date_naive()));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("{table}.csv")), text).unwrap();
    }

    /// One order of 10 euros.
    fn deliver_sales(&self, day: DateTime<Utc>, id: i64) {
        let orders = "order_id,customer_id,status,ordered_at";
        let order = format!("{id},1,delivered,{} 09:00:00", day.date_naive());
        self.deliver(day, "orders", &format!("{orders}\n{order}\n"));
        let payments = format!("payment_id,order_id,method,cents\n{id},{id},card,1000\n");
        self.deliver(day, "payments", &payments);
    }
}

fn sample(table: &str) -> String {
    fs::read_to_string(format!("{EXAMPLES}/dbt/shop/landing/{table}.csv")).unwrap()
}

/// Brings every tick forward to `tick`, so that the server fires them while the test looks on.
fn set_up(project: &Project, tick: DateTime<Utc>, users: &str) {
    copy("platform", &project.path(""));
    let crontab = tick.format("%M %H * * *").to_string();
    project.edit("sales/ingest.pipeline.yaml", "0 2 * * *", &crontab);
    project.edit("crm/ingest.pipeline.yaml", "30 3 * * *", &crontab);
    project.edit("analytics/build.pipeline.yaml", "0 5 * * *", &crontab);
    project.edit(
        "analytics/build.pipeline.yaml",
        "deadline: 1h",
        "deadline: 1s",
    );
    project.edit(
        "datatask.yaml",
        "https://git.example.com/data",
        "file:///data/git",
    );
    project.edit(
        "datatask.yaml",
        "environments:",
        &format!("users:\n{users}environments:"),
    );
}

/// Waits for a chat message with these words, and gives all of its text.
fn told(chat: &Receiver, words: &str) -> String {
    let find = || {
        let requests = chat.requests("/chat").into_iter();
        requests.map(|it| it.body).find(|body| body.contains(words))
    };
    eventually(&format!("the chat was told {words:?}"), || find().is_some());
    find().unwrap()
}

fn latest(person: &Project, target: &str) -> String {
    column(&person.json(&format!("runs {target}")), "id").remove(0)
}

fn step<'a>(status: &'a Value, name: &str) -> &'a Value {
    let mut steps = status["steps"].as_array().unwrap().iter();
    steps.find(|step| step["name"] == name).unwrap()
}

#[test]
fn it_is_valid_in_each_environment_and_short() {
    let project = Project::new();
    copy("platform", &project.path(""));
    let checked = project.ok("validate --config datatask.yaml");
    assert_says(&checked.out, &["in dev, prod: no problems"]);
    let count = "find . -name '*.yaml' | xargs cat | wc -l";
    let lines = stdout(
        Command::new("sh")
            .args(["-c", count])
            .current_dir(project.path("")),
    );
    assert!((1..120).contains(&lines.parse::<u32>().unwrap()), "{lines}");
}

#[test]
#[ignore = "needs the testbed, and .ci/dbt-image"]
fn a_bad_payment_is_told_of_mended_approved_and_exported_on_kubernetes() {
    let (mut bed, chat) = (Bed::new("kubernetes"), Receiver::start(|_| Answer::Take));
    let warehouse = Warehouse::new(&bed);
    let engineer = new_user("engineer --role operator");
    let controller = new_user("controller --role operator --group finance");
    let soon = Utc::now() + TimeDelta::seconds(20);
    let tick = soon.duration_round_up(TimeDelta::minutes(1)).unwrap();
    set_up(&bed.project, tick, &(engineer.1 + &controller.1));
    for days_ago in 1..=7 {
        warehouse.deliver_sales(tick - TimeDelta::days(days_ago), 100 + days_ago);
    }
    for table in ["customers", "visits", "orders"] {
        warehouse.deliver(tick, table, &sample(table));
    }
    warehouse.deliver(
        tick,
        "payments",
        &sample("payments").replace("9900", "-9900"),
    );
    bed.project = std::mem::replace(&mut bed.project, Project::new())
        .env("DATATASK_CONFIG", "datatask.yaml")
        .env("DATATASK_ENV", "prod")
        .env("CHAT_URL", format!("{}/chat", chat.url));
    let server = Server::start(&bed.project, "");
    let [engineer, controller] =
        [engineer.0, controller.0].map(|token| client(&server.url()).env("DATATASK_TOKEN", token));

    let [from, to] = [tick - TimeDelta::days(7), tick].map(|time| time.date_naive());
    let week = engineer.json(&format!(
        "backfill sales/ingest --from {from} --to {to} --max-runs 3"
    ));
    assert_eq!(column(&week["runs"], "state"), ["succeeded"; 7]);

    told(&chat, "analytics/build (prod) is late");
    let failure = told(&chat, "analytics/build (prod) failed");
    assert_says(
        &failure,
        &[
            "no_order_is_negative",
            "-99.00",
            "https://jobs.example.com/runs/",
        ],
    );
    assert_eq!(engineer.json("runs finance/export"), json!([]));

    warehouse.deliver(tick, "payments", &sample("payments"));
    engineer.ok(&format!(
        "retry {} --from load",
        latest(&engineer, "sales/ingest")
    ));
    let mended = engineer.json(&format!("retry {}", latest(&engineer, "analytics/build")));
    assert_eq!(step(&mended, "crm")["kept"], true);
    let parts = engineer.json(&format!("parts {} dbt", mended["id"].as_str().unwrap()));
    let is_kept = |id: &str| {
        let mut parts = parts.as_array().unwrap().iter();
        parts.find(|part| part["id"] == id).unwrap()["kept"] == true
    };
    assert!(is_kept("model.shop.daily_visits") && !is_kept("model.shop.orders"));
    told(&chat, "analytics/build (prod) recovered");

    told(&chat, "finance/export (prod) needs an approval");
    let export = latest(&engineer, "finance/export");
    engineer.exits(2, &format!("approve {export} sign-off"));
    controller.ok(&format!("approve {export} sign-off"));
    let exported = engineer.json(&format!("status {export} --wait"));
    assert_eq!(step(&exported, "sign-off")["outputs"]["by"], "controller");
    let revenue = fs::read_to_string(warehouse.0.path().join("revenue.csv")).unwrap();
    assert_eq!(revenue.matches(",10.00\n").count(), 7, "{revenue}");
    assert_says(&revenue, &["2026-03-04,141.50\n"]);
    assert_eq!(engineer.json("datasets main.orders")[0]["stale"], false);

    bed.project.ok("deploy analytics/site");
    let pod = bed.kubectl("get pods -l !job-name -o jsonpath={.items[0].status.podIP}");
    let url = format!("http://{pod}:8080/");
    let page = stdout(inside().args(["busybox", "wget", "-Y", "off", "-qO-", &url]));
    assert!(page.contains("One row for each order"));
    engineer.ok("doctor");
}
