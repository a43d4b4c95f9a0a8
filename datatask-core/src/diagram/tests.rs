use super::*;
use crate::catalog::MemoryCatalog;
use crate::{Engine, Manifest, Outcome, Pipeline, Step, from_fn};

#[tokio::test]
async fn a_run_is_drawn_in_stages_with_its_states() {
    let task = Manifest::builder("task").build().unwrap();
    let pipeline = Pipeline::builder("p")
        .step(
            Step::new("tidy", &task)
                .after(["load", "list"])
                .run_if(RunIf::Always),
        )
        .step(Step::new("list", &task))
        .step(Step::new("load", &task).after(["list"]).for_each([1, 2]))
        .step(Step::new("sum", &task).after(["load"]));
    let executor = from_fn(|attempt, _| async move {
        Outcome::exited(i32::from(attempt.id().step() == "load[1]"))
    });
    let engine = Engine::builder(executor).start().await.unwrap();
    let run = engine.run(pipeline.build().unwrap()).await.unwrap();
    let (status, plan) = (run.wait().await.unwrap(), run.plan().await.unwrap());
    let diagram = Diagram::new(&plan).status(&status);

    let expected = "p
1 ─ list  succeeded
2 ─ load  failed     ← list  (for-each: 1 of 2 succeeded)
3 ┬ tidy  succeeded  ← load, list  (run-if: always)
  └ sum   blocked    ← load
";
    assert_eq!(diagram.to_text(), expected);
    assert!(
        diagram
            .to_mermaid()
            .contains("  s3[\"sum<br>blocked\"]:::blocked\n  s2 --> s0\n")
    );
    assert!(
        diagram
            .to_dot()
            .contains("  s3 [label=\"sum\\nblocked\", fillcolor=\"#fde68a\"]\n  s2 -> s0\n")
    );
}

#[tokio::test]
async fn a_name_stays_text() {
    let task = Manifest::builder("\"]<b>\\N&\u{202e}").build().unwrap();
    let plan = Plan::load(&MemoryCatalog::new(), task).await.unwrap();
    let diagram = Diagram::new(&plan);
    assert!(
        diagram
            .to_mermaid()
            .contains(r##"s0["#34;#93;#60;b#62;#92;N#38;#92;u#123;202e#125;"]"##)
    );
    assert!(
        diagram
            .to_dot()
            .contains(r#"[label="\"]<b>\\N&amp;\\u{202e}"]"#)
    );
    assert!(!diagram.to_text().contains('\u{202e}'));
}
