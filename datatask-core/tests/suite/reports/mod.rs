//! Reports, parts and resuming.

mod datasets;
mod parts;
mod recovery;
mod refusals;
mod resume;

use datatask_core::report::Part;
use datatask_core::{Engine, Manifest, RunHandle};

use crate::support::{Backend, Job, World};

/// Every attempt prints these lines, each `@` as its prefix, and does what `script` says.
fn printing(script: &'static str, lines: impl IntoIterator<Item = impl Into<String>>) -> World {
    let prints: Vec<String> = lines.into_iter().map(Into::into).collect();
    World::on(Backend::new(move |_| Job {
        prints: prints.clone(),
        ..Job::parse(script)
    }))
}

fn job() -> Manifest {
    Manifest::builder("job").build().unwrap()
}

async fn ended(engine: Engine, task: Manifest) -> RunHandle {
    let run = engine.run(task).await.unwrap();
    run.wait().await.unwrap();
    run
}

/// Such as `a=failed b=blocked`.
fn states(parts: &[Part]) -> String {
    let states = parts.iter().map(|it| format!("{}={}", it.id(), it.state()));
    states.collect::<Vec<_>>().join(" ")
}
