//! One pipeline, built in code, whose steps are Rust closures and containers. It needs Docker.
//!
//! `cargo run --example closures_and_containers`

use datatask_core::{Engine, Executor, Manifest, Outcome, Pipeline, Step, from_fn};
use datatask_docker::DockerExecutor;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[tokio::main]
async fn main() -> Result<()> {
    let total = count_letters(DockerExecutor::connect().await?).await?;
    println!("{total} letters in all");
    Ok(())
}

async fn count_letters(containers: impl Executor) -> Result<String> {
    let list = from_fn(|_, _| async {
        Outcome::success().with_output("words", r#"["extract", "load", "transform"]"#)
    });
    let sum = from_fn(|attempt, _| async move {
        let counts: Vec<String> = serde_json::from_str(attempt.var("COUNTS").unwrap_or("[]"))?;
        let total = counts.iter().map(|count| count.parse::<u32>());
        let total: u32 = total.sum::<std::result::Result<_, _>>()?;
        Result::Ok(Outcome::success().with_output("total", total.to_string()))
    });
    // The first executor runs every task that names no other.
    let engine = Engine::builder(containers)
        .executor("list", list)
        .executor("sum", sum)
        .start()
        .await?;

    let list = Manifest::builder("list").executor("list").build()?;
    let sum = Manifest::builder("sum").executor("sum").build()?;
    let count = Manifest::builder("count")
        .image("busybox:1")
        .cmd([
            "sh",
            "-c",
            r#"echo "letters=${#WORD}" >>"$DATATASK_OUTPUT""#,
        ])
        .build()?;
    let pipeline = Pipeline::builder("letters")
        .step(Step::new("list", list))
        .step(
            Step::new("count", count)
                .after(["list"])
                .for_each_value("${{ steps.list.outputs.words }}")
                .env("WORD", "${{ item }}"),
        )
        .step(
            Step::new("sum", sum)
                .after(["count"])
                .env("COUNTS", "${{ steps.count.outputs.letters }}"),
        )
        .build()?;

    let status = engine.run(pipeline).await?.wait().await?;
    let total = status
        .step("sum")
        .and_then(|sum| sum.outputs().get("total"));
    Ok(total.ok_or(format!("the run failed: {status:#?}"))?.into())
}

#[tokio::test]
async fn closures_mix_with_processes() {
    let processes = datatask_core::ProcessExecutor::new();
    assert_eq!(count_letters(processes).await.unwrap(), "20");
}

#[tokio::test]
#[ignore = "needs the testbed's Docker, and .ci/dbt-image"]
async fn closures_mix_with_containers() {
    let docker = DockerExecutor::connect().await.unwrap();
    assert_eq!(count_letters(docker).await.unwrap(), "20");
}
