//! The checks that every [`Store`] must pass.
//!
//! ```
//! use datatask_core::MemoryStore;
//! use datatask_core::store::conformance::Suite;
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() {
//! Suite::new(|| async { MemoryStore::new() }).run_all().await;
//! # }
//! ```
//!
//! The checks of values run on every store whose [`Store::keeps_values`] is true. Any other must only
//! fail those calls, and the suite says on standard error what it skipped. [`Suite::require_values`]
//! makes that a failure.
//!
//! They cannot tell whether a write would survive a crash, nor whether a probe fails when writes do:
//! test those yourself.

mod case;
mod commits;
mod concurrency;
mod creation;
mod feed;
mod leases;
mod listing;
mod logs;
mod probes;
mod pruning;
mod schedules;
#[cfg(test)]
mod tests;
mod ticks;
mod value_races;
mod values;

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use self::case::Case;
use super::{Store, StoreError};

type Handles = Vec<Arc<dyn Store>>;

/// How a check ends, unless an assertion fails.
type Checked = Result<(), StoreError>;

struct Check {
    name: &'static str,
    body: for<'a> fn(&'a Case) -> BoxFuture<'a, Checked>,
}

/// Declares the functions as checks, named after themselves.
macro_rules! checks {
    ($($name:ident),* $(,)?) => {
        pub(super) const CHECKS: &[super::Check] = &[$(super::Check {
            name: stringify!($name),
            body: |case| Box::pin($name(case)),
        }),*];
    };
}
use checks;

const GROUPS: &[&[Check]] = &[
    creation::CHECKS,
    commits::CHECKS,
    leases::CHECKS,
    listing::CHECKS,
    feed::CHECKS,
    logs::CHECKS,
    pruning::CHECKS,
    schedules::CHECKS,
    ticks::CHECKS,
    probes::CHECKS,
    concurrency::CHECKS,
];

/// Only for a store that keeps values.
const VALUE_GROUPS: &[&[Check]] = &[values::CHECKS, value_races::CHECKS];

impl Check {
    fn needs_values(&self) -> bool {
        let mut checks = VALUE_GROUPS.iter().copied().flatten();
        checks.any(|check| check.name == self.name)
    }
}

/// The conformance suite for one kind of store.
#[derive(Clone)]
#[must_use]
pub struct Suite {
    make: Arc<dyn Fn() -> BoxFuture<'static, Handles> + Send + Sync>,
    requires_values: bool,
}

impl Suite {
    /// The suite for the stores that `make` returns: an empty one for each check.
    pub fn new<S, F>(make: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        S: Store,
        F: Future<Output = S> + Send + 'static,
    {
        Self::with_handles(move || make().map(|store| vec![store]))
    }

    /// Like [`new`](Self::new), but `make` opens one empty store several times, as separate
    /// processes would. The checks of concurrency then race the handles against each other.
    pub fn with_handles<S, F>(make: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        S: Store,
        F: Future<Output = Vec<S>> + Send + 'static,
    {
        let share = |store| Arc::new(store) as Arc<dyn Store>;
        let share_all = move |stores: Vec<S>| stores.into_iter().map(share).collect();
        Self {
            make: Arc::new(move || make().map(share_all).boxed()),
            requires_values: false,
        }
    }

    /// Fails the checks of values, instead of skipping them, if the store says that it keeps none.
    /// That catches a wrapper that does not forward [`Store::keeps_values`].
    pub fn require_values(mut self) -> Self {
        self.requires_values = true;
        self
    }

    /// The names of the checks.
    pub fn checks(&self) -> Vec<&'static str> {
        all_checks().map(|check| check.name).collect()
    }

    /// Runs every check, one at a time.
    ///
    /// # Panics
    /// Once all have run, naming each that failed and why.
    pub async fn run_all(&self) {
        let mut failures = Vec::new();
        for check in all_checks() {
            failures.extend(self.failure_of(check).await);
        }
        let count = failures.len();
        assert!(count == 0, "{count} failed:\n\n{}", failures.join("\n\n"));
    }

    /// Runs one of [`checks`](Self::checks).
    ///
    /// # Panics
    /// It failed, or there is no check of that name.
    pub async fn run(&self, name: &str) {
        let Some(check) = all_checks().find(|check| check.name == name) else {
            panic!("{name:?} is not one of {:#?}", self.checks());
        };
        if let Some(failure) = self.failure_of(check).await {
            panic!("{failure}");
        }
    }

    async fn failure_of(&self, check: &Check) -> Option<String> {
        let case = Case::new((self.make)().await);
        let body = if case.keeps_values() || !check.needs_values() {
            (check.body)(&case)
        } else if self.requires_values {
            return Some(format!("{}: `keeps_values` is false", check.name));
        } else {
            eprintln!("{}: skipped, since `keeps_values` is false", check.name);
            values::calls_fail_without_values(&case).boxed()
        };
        let why = match AssertUnwindSafe(body).catch_unwind().await {
            Ok(checked) => format!("the store failed: {}", checked.err()?),
            Err(panic) => match panic.downcast::<String>() {
                Ok(text) => *text,
                Err(panic) => String::from(*panic.downcast_ref().unwrap_or(&"it panicked")),
            },
        };
        Some(format!("{}: {why}", check.name))
    }
}

fn all_checks() -> impl Iterator<Item = &'static Check> {
    GROUPS.iter().chain(VALUE_GROUPS).copied().flatten()
}

impl fmt::Debug for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Suite").finish_non_exhaustive()
    }
}
