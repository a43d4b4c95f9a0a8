//! Bad lines, limits and secrets.

use datatask_core::report::PartReport;
use datatask_core::{Engine, LogQuery, Store, from_fn};
use serde_json::json;

use super::{ended, job, printing, states};
use crate::support::{World, log_text};

#[tokio::test(start_paused = true)]
async fn a_bad_line_is_a_warning_and_stays_in_the_log() {
    let long = json!({"part": "a", "message": "x".repeat(16 << 10)}).to_string();
    let cases = [
        ("{", "one JSON object"),
        ("[1]", "one JSON object"),
        (r#"{"part": "a"} and more"#, "one JSON object"),
        ("{}", "one of the keys"),
        (r#"{"part": "a", "dataset": "a"}"#, "one of the keys"),
        (r#"{"part": ""}"#, "1 to 1,024 bytes"),
        (r#"{"part": "a", "state": "done"}"#, "`succeeded`"),
        (
            r#"{"part": "a", "metrics": {"rows": "9"}}"#,
            "`rows` must be a number",
        ),
        (r#"{"part": "a", "fingerprint": "a b"}"#, "no whitespace"),
        (
            r#"{"part": "a", "fingerprint": "a\u0000"}"#,
            "no whitespace",
        ),
        (&long, "16 KiB"),
    ];
    for (json, why) in cases {
        let world = printing("ok", [format!("@{json}")]);
        let run = ended(world.engine().await, job()).await;
        let status = run.status().await.unwrap();
        assert!(status.is_success());
        let [warning] = status.warnings() else {
            panic!("{json}: {status:?}");
        };
        assert!(
            warning.contains("`job`") && warning.contains(why),
            "{warning}"
        );
        assert!(log_text(&run, LogQuery::new()).await[0].ends_with(json));
        assert_eq!(run.parts("job").await.unwrap(), []);
    }
}

#[tokio::test(start_paused = true)]
async fn warnings_are_few_however_many_lines_are_bad() {
    let lines = (0..100).map(|n| format!(r#"@{{"part": "a", "state": "{}"}}"#, n / 2));
    let run = ended(printing("ok", lines).engine().await, job()).await;
    assert_eq!(run.status().await.unwrap().warnings().len(), 5);
    assert_eq!(log_text(&run, LogQuery::new()).await.len(), 100);
}

#[tokio::test(start_paused = true)]
async fn the_prefix_counts_only_at_the_start_of_a_line() {
    let world = printing("ok", [r#"+ echo @{"part": "a"}"#]);
    let run = ended(world.engine().await, job()).await;
    assert_eq!(run.parts("job").await.unwrap(), []);
    assert_eq!(log_text(&run, LogQuery::new()).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn past_20_000_parts_only_known_ones_are_updated() {
    let executor = from_fn(|_, context| async move {
        for id in 0..20_002 {
            context.report(PartReport::new(id.to_string())).await;
        }
        context.report(PartReport::new("0").kept()).await;
    });
    let run = ended(Engine::builder(executor).start().await.unwrap(), job()).await;
    let status = run.status().await.unwrap();
    let counts = status.steps()[0].parts().unwrap();
    assert_eq!(counts.to_string(), "1 succeeded, 19999 skipped");
    assert!(matches!(status.warnings(), [only] if only.contains("20,000 parts")));
    assert_eq!(log_text(&run, LogQuery::new()).await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_attempts_reports_are_bounded_in_size() {
    let executor = from_fn(|_, context| async move {
        let report = PartReport::new("a").after(vec![""; 4000]);
        for _ in 0..530 {
            context.report(&report).await;
        }
    });
    let engine = Engine::builder(executor).start().await.unwrap();
    let status = engine.run(job()).await.unwrap().wait().await.unwrap();
    assert!(matches!(status.warnings(), [only] if only.contains("64 MiB")));
}

#[tokio::test(start_paused = true)]
async fn no_secret_in_a_report_reaches_the_store() {
    // JSON escapes the first, and the last is in every prefix.
    const SECRETS: [&str; 3] = ["hun\"ter", "7654321", "report"];
    let executor = from_fn(|_, context| async move {
        for secret in SECRETS {
            context.mask(secret);
        }
        let report = PartReport::new("a")
            .kind(SECRETS[0])
            .message(format!("<{}>", SECRETS[0]))
            .after([SECRETS[0], "b"])
            .fingerprint(SECRETS[1])
            .metric(SECRETS[0], 1)
            .metric("pin", 7_654_321)
            .metric("rows", 2);
        context.report(report).await;
        context.report(PartReport::new("x7654321")).await;
        context.report(PartReport::new(SECRETS[0])).await;
        context
            .report(json!({"part": "c", "state": SECRETS[1]}))
            .await;
    });
    let store = World::new().store;
    let engine = Engine::builder(executor).store(store.clone());
    let run = ended(engine.start().await.unwrap(), job()).await;

    let parts = run.parts("job").await.unwrap();
    assert_eq!(states(&parts), "a=skipped");
    assert_eq!(
        (parts[0].kind(), parts[0].message()),
        (Some("***"), Some("<***>"))
    );
    assert_eq!(
        json!([parts[0].after(), parts[0].metrics()]),
        json!([["b"], {"rows": 2}])
    );
    let status = run.status().await.unwrap();
    assert!(status.warnings()[0].contains("`part` holds the value of a secret"));
    let log = log_text(&run, LogQuery::new()).await;
    assert!(log[0].ends_with(r#"{"part":"x***"}"#), "{log:?}");
    let journal = store.journal(run.id(), 0, 100).await.unwrap().concat();
    let stored = String::from_utf8(journal).unwrap() + &log.concat();
    assert!(
        !stored.contains("hun") && !stored.contains("7654321"),
        "{stored}"
    );
}
