//! The checks that every [`Executor`] of programs must pass, and the harness that they use.
//!
//! Jobs are `sh -c` scripts that BusyBox can run. No engine is involved.
//!
//! ```no_run
//! use datatask_core::Executor;
//! use datatask_core::executor::conformance::Suite;
//!
//! async fn conforms(executor: impl Executor) {
//!     Suite::new(executor).image("busybox:1").run_all().await;
//! }
//! ```

mod case;
mod inputs;
mod logs;
mod record;
mod recovery;
mod reports;
mod results;
mod secrets;
mod stopping;
#[cfg(test)]
#[cfg(unix)]
mod tests;
mod trial;

use std::any::Any;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};

pub use record::Record;
pub use secrets::FixedSecret;
pub use trial::{Trial, TrialBuilder};

use super::Executor;
use case::Case;

/// Checks mostly wait, so a few share even a small machine.
const CHECKS_AT_ONCE: usize = 4;

/// The conformance suite for one executor.
///
/// By default it expects everything of the executor; switch off what the backend cannot do.
#[derive(Clone)]
#[must_use]
pub struct Suite {
    executor: Arc<dyn Executor>,
    image: Option<String>,
    reattaches: bool,
    separates_streams: bool,
    honours_stop_signal: bool,
    cuts_grace_short: bool,
    has_secret: bool,
    masks_secrets: bool,
}

impl Suite {
    /// The suite for `executor`.
    pub fn new(executor: impl Executor) -> Self {
        Self {
            executor: Arc::new(executor),
            image: None,
            reattaches: true,
            separates_streams: true,
            honours_stop_signal: true,
            cuts_grace_short: true,
            has_secret: true,
            masks_secrets: true,
        }
    }

    /// The image that jobs run in. It needs `sh` and the usual BusyBox programs, and no entrypoint.
    pub fn image(mut self, image: impl Into<String>) -> Self {
        self.image = Some(image.into());
        self
    }

    /// Whether a workload outlives its host and can be followed again. If not, `attach` must report
    /// it interrupted.
    pub fn reattaches(mut self, reattaches: bool) -> Self {
        self.reattaches = reattaches;
        self
    }

    /// Whether standard error is told from standard output. If not, all lines are standard output.
    pub fn separates_streams(mut self, separates: bool) -> Self {
        self.separates_streams = separates;
        self
    }

    /// Whether a manifest's `stop-signal` is sent in place of SIGTERM.
    pub fn honours_stop_signal(mut self, honours: bool) -> Self {
        self.honours_stop_signal = honours;
        self
    }

    /// Whether a workload can be killed at once after its graceful stop has begun.
    pub fn cuts_grace_short(mut self, cuts: bool) -> Self {
        self.cuts_grace_short = cuts;
        self
    }

    /// Whether the backend has been given [`FixedSecret`].
    pub fn has_secret(mut self, has: bool) -> Self {
        self.has_secret = has;
        self
    }

    /// Whether the executor sees the values of secrets, and so masks them.
    pub fn masks_secrets(mut self, masks: bool) -> Self {
        self.masks_secrets = masks;
        self
    }

    /// The names of the checks that apply to this executor.
    pub fn checks(&self) -> Vec<&'static str> {
        self.applicable().iter().map(|check| check.name).collect()
    }

    /// Runs every check that applies, a few at a time, and releases what they launched.
    ///
    /// # Panics
    /// Once all have run, naming each that failed and why.
    pub async fn run_all(&self) {
        let failures: Vec<String> = stream::iter(self.applicable())
            .map(|check| self.failure_of(check))
            .buffer_unordered(CHECKS_AT_ONCE)
            .filter_map(std::future::ready)
            .collect()
            .await;
        let count = failures.len();
        assert!(count == 0, "{count} failed:\n\n{}", failures.join("\n\n"));
    }

    /// Runs one of [`checks`](Self::checks), and releases what it launched.
    ///
    /// # Panics
    /// It failed, or no check of that name applies.
    pub async fn run(&self, name: &str) {
        let Some(check) = self.applicable().into_iter().find(|c| c.name == name) else {
            panic!("{name:?} is not one of {:#?}", self.checks());
        };
        if let Some(failure) = self.failure_of(check).await {
            panic!("{failure}");
        }
    }

    fn applicable(&self) -> Vec<Check> {
        let groups = [
            results::checks,
            logs::checks,
            inputs::checks,
            reports::checks,
            secrets::checks,
            stopping::checks,
            recovery::checks,
        ];
        groups.iter().flat_map(|checks| checks(self)).collect()
    }

    async fn failure_of(&self, check: Check) -> Option<String> {
        let case = Case::new(self.clone());
        let checked = AssertUnwindSafe((check.body)(&case)).catch_unwind().await;
        let released = AssertUnwindSafe(case.release_all()).catch_unwind().await;
        let panic = checked.and(released).err()?;
        Some(format!("{}: {}", check.name, panic_text(&*panic)))
    }
}

impl fmt::Debug for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Suite")
            .field("executor", &self.executor.name())
            .field("image", &self.image)
            .finish_non_exhaustive()
    }
}

struct Check {
    name: &'static str,
    body: fn(&Case) -> BoxFuture<'_, ()>,
}

/// Lists checks under the names of their functions, each with the condition on which it applies.
macro_rules! checks {
    ($($name:ident $(if $applies:expr)?,)*) => {
        [$((true $(&& $applies)?).then_some(super::Check {
            name: stringify!($name),
            body: |case| Box::pin($name(case)),
        }),)*]
        .into_iter()
        .flatten()
        .collect()
    };
}
use checks;

fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned
        .or(panic.downcast_ref::<&str>().copied())
        .unwrap_or("it panicked")
}
