//! For a host's tests of its pipelines and schedules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;

use crate::executor::Feature;
use crate::sync::lock;
use crate::{Attempt, AttemptId, Context, Executor, ExecutorError, Outcome, Reason};

/// An executor that accepts any task and runs nothing. Its name is `stubs`.
///
/// A step succeeds at once, unless a method here says otherwise. Steps are named as in their
/// pipeline, and a task that is run by itself has its own `name`. An instance of a `for-each`, such
/// as `load[2]`, does what is said of `load`, but for the settings that it is given itself.
///
/// A timeout or a cancel stops an attempt at once. One that is under way when its engine goes away
/// is `interrupted`. No image, volume or secret is looked for.
///
/// Clones share one record of attempts. So keep a clone for your assertions, and give the engine
/// one for each `executor` that the tasks name.
///
/// ```
/// use std::time::Duration;
///
/// use datatask_core::testing::Stubs;
/// use datatask_core::{Engine, Pipeline};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), datatask_core::Error> {
/// // In a `#[tokio::test(start_paused = true)]`, where an hour takes no time.
/// let ingest = Pipeline::from_json(
///     r#"{"name": "ingest", "tasks": [
///         {"name": "extract", "manifest": {"name": "extract", "image": "extract:1"}},
///         {"name": "load", "after": ["extract"], "retries": 1,
///          "manifest": {"name": "load", "image": "load:1", "executor": "kubernetes"},
///          "env": {"FILE": "${{ steps.extract.outputs.file }}"}}
///     ]}"#,
/// )?;
/// let stubs = Stubs::new()
///     .takes("extract", Duration::from_secs(3600))
///     .outputs("extract", "file", "day.csv")
///     .fails_first("load", 1);
/// let engine = Engine::builder(stubs.clone()).executor("kubernetes", stubs.clone());
///
/// let status = engine.start().await?.run(ingest).await?.wait().await?;
/// assert!(status.is_success());
/// let attempts = stubs.attempts();
/// assert!(attempts.iter().map(|it| it.id().step()).eq(["extract", "load", "load"]));
/// assert_eq!(attempts[2].var("FILE"), Some("day.csv"));
/// assert_eq!(stubs.unused(), [""; 0]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Stubs {
    steps: BTreeMap<String, Stub>,
    record: Arc<Mutex<Record>>,
}

/// What was said of one step or instance.
#[derive(Clone, Debug, Default)]
struct Stub {
    duration: Option<Duration>,
    failures: Option<u32>,
    outputs: BTreeMap<String, String>,
}

#[derive(Debug, Default)]
struct Record {
    attempts: Vec<Attempt>,
    /// By any clone, so that the one which a test keeps knows of them all.
    named: BTreeSet<String>,
}

impl Stubs {
    /// Every step succeeds at once, with no outputs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Each attempt of `step` takes this long on tokio's clock, whether it succeeds or fails.
    pub fn takes(mut self, step: impl Into<String>, duration: Duration) -> Self {
        self.stub(step.into()).duration = Some(duration);
        self
    }

    /// Each attempt of `step` that is not stopped sets this output, even if it fails. The rules of
    /// [`Outcome::with_output`] apply.
    pub fn outputs(
        mut self,
        step: impl Into<String>,
        key: impl Into<String>,
        value: impl Into<String>,
    ) -> Self {
        let outputs = &mut self.stub(step.into()).outputs;
        outputs.insert(key.into(), value.into());
        self
    }

    /// Every attempt of `step` fails, with the exit code 1.
    pub fn fails(self, step: impl Into<String>) -> Self {
        self.fails_first(step, u32::MAX)
    }

    /// In each run, the first `attempts` of `step` fail with the exit code 1, and later ones succeed.
    pub fn fails_first(mut self, step: impl Into<String>, attempts: u32) -> Self {
        self.stub(step.into()).failures = Some(attempts);
        self
    }

    /// The attempts that it and its clones have been given, in the order of their launch.
    #[must_use]
    pub fn attempts(&self) -> Vec<Attempt> {
        lock(&self.record).attempts.clone()
    }

    /// The steps that were named to it or a clone and have had no attempt, in alphabetical order.
    /// Assert that there are none, or a misspelt name leaves its step to succeed unnoticed.
    #[must_use]
    pub fn unused(&self) -> Vec<String> {
        let record = lock(&self.record);
        let mut unused = record.named.clone();
        for name in record.attempts.iter().flat_map(names) {
            unused.remove(name);
        }
        unused.into_iter().collect()
    }

    fn stub(&mut self, step: String) -> &mut Stub {
        lock(&self.record).named.insert(step.clone());
        self.steps.entry(step).or_default()
    }

    /// An instance's settings, over those of its step.
    fn stub_for(&self, attempt: &Attempt) -> Stub {
        let mut merged = Stub::default();
        for stub in names(attempt).filter_map(|name| self.steps.get(name)) {
            merged.duration = stub.duration.or(merged.duration);
            merged.failures = stub.failures.or(merged.failures);
            merged.outputs.extend(stub.outputs.clone());
        }
        merged
    }
}

/// The names that an attempt answers to: `load` and then `load[2]`, or for a plain step just one.
fn names(attempt: &Attempt) -> impl Iterator<Item = &str> {
    let name = attempt.id().step();
    let step = name
        .strip_suffix(']')
        .and_then(|name| name.rsplit_once('['))
        .filter(|(_, index)| index.parse::<usize>().is_ok())
        .map(|(step, _)| step);
    step.into_iter().chain([name])
}

#[async_trait]
impl Executor for Stubs {
    async fn run(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        lock(&self.record).attempts.push(attempt.clone());
        if context.stop().is_some() {
            return Ok(Outcome::stopped());
        }
        context.started();
        let stub = self.stub_for(&attempt);
        if let Some(duration) = stub.duration {
            tokio::select! {
                biased;
                () = tokio::time::sleep(duration) => {}
                _ = context.stop_requested() => return Ok(Outcome::stopped()),
            }
        }
        let mut outcome = if attempt.id().number() <= stub.failures.unwrap_or(0) {
            Outcome::failed(Reason::ExitCode, "its stub was told to fail").with_exit_code(1)
        } else {
            Outcome::exited(0)
        };
        for (key, value) in stub.outputs {
            outcome = outcome.with_output(key, value);
        }
        Ok(outcome)
    }

    async fn release(&self, _: &AttemptId) -> Result<(), ExecutorError> {
        Ok(())
    }

    fn name(&self) -> &str {
        "stubs"
    }

    fn supports(&self, _: Feature) -> bool {
        true
    }
}
