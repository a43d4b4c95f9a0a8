//! When a repository is fetched, and which commit serves meanwhile.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::time::timeout;

use super::cache::Cache;
use super::{Repository, Settings};
use crate::catalog::workspace::Workspace;
use crate::catalog::{CatalogError, blocking};
use crate::definition::ParseOptions;

/// How long a request waits for a fetch when an earlier commit could answer it.
const PATIENCE: Duration = Duration::from_secs(10);

const LASTING_FAILURES: u32 = 10;

pub(super) struct Mirror {
    pub repository: Repository,
    cache: Cache,
    settings: Settings,
    /// Held during a fetch, so that requests which arrive together share one.
    turn: tokio::sync::Mutex<()>,
    latest: Mutex<Option<Fetch>>,
}

/// A commit that is checked out.
#[derive(Clone)]
pub(super) struct Pin {
    pub commit: String,
    /// Why it may not be the newest.
    pub stale: Option<String>,
}

#[derive(Clone)]
struct Fetch {
    started: Instant,
    ended: Instant,
    result: Result<Pin, String>,
    /// How many have failed in a row, up to this one.
    failures: u32,
}

impl Mirror {
    pub fn new(repository: Repository, cache_root: &Path, settings: Settings) -> Self {
        Self {
            cache: Cache::new(cache_root, &repository),
            repository,
            settings,
            turn: Default::default(),
            latest: Mutex::default(),
        }
    }

    /// The commit, if it is known without asking the remote.
    pub fn fresh(&self) -> Option<Pin> {
        self.latest()
            .filter(|fetch| fetch.ended.elapsed() < self.settings.max_age)?
            .result
            .ok()
    }

    /// Why its commit may be old, once that is more than a passing outage.
    pub fn staleness(&self) -> Option<String> {
        let fetch = self.latest().filter(|it| it.failures >= LASTING_FAILURES)?;
        let Pin { commit, stale } = fetch.result.ok()?;
        Some(format!("it still serves the commit {commit}: {}", stale?))
    }

    /// The commit to use now, fetching first if it is too old.
    pub async fn current(self: &Arc<Self>) -> Result<Pin, CatalogError> {
        if let Some(pin) = self.fresh() {
            return Ok(pin);
        }
        let mut fetch = std::pin::pin!(self.fetch(false));
        if let Ok(result) = timeout(PATIENCE, &mut fetch).await {
            return result;
        }
        match self.cache.last_good().await {
            Some(commit) => Ok(Pin {
                commit,
                stale: Some(self.failure("it is slow to answer")),
            }),
            None => fetch.await,
        }
    }

    /// In a task of its own, so that a caller who gives up does not spoil it for the others.
    pub async fn fetch(self: &Arc<Self>, even_if_fresh: bool) -> Result<Pin, CatalogError> {
        let (this, asked) = (Arc::clone(self), Instant::now());
        let task = tokio::spawn(async move {
            let _turn = this.turn.lock().await;
            if let Some(pin) = this.fresh().filter(|_| !even_if_fresh) {
                return Ok(pin);
            }
            if let Some(fetch) = this.latest().filter(|fetch| fetch.started > asked) {
                return fetch.result;
            }
            let started = Instant::now();
            let result = this.update().await;
            let has_failed = !result.as_ref().is_ok_and(|pin| pin.stale.is_none());
            let earlier_failures = this.latest().map_or(0, |fetch| fetch.failures);
            let fetch = Fetch {
                failures: if has_failed {
                    earlier_failures.saturating_add(1)
                } else {
                    0
                },
                started,
                ended: Instant::now(),
                result: result.clone(),
            };
            *this.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(fetch);
            result
        });
        task.await
            .map_err(CatalogError::unavailable)?
            .map_err(CatalogError::unavailable)
    }

    async fn update(&self) -> Result<Pin, String> {
        let Settings {
            fetch_timeout,
            keep,
            ..
        } = self.settings;
        let why = match timeout(fetch_timeout, self.cache.update(&self.repository, keep)).await {
            Ok(Ok(commit)) => {
                return Ok(Pin {
                    commit,
                    stale: None,
                });
            }
            Ok(Err(complaint)) => self.repository.remote.redact(&complaint),
            Err(_) => format!(
                "it did not finish within {}",
                humantime::format_duration(fetch_timeout)
            ),
        };
        let failure = self.failure(&why);
        let Some(commit) = self.cache.last_good().await else {
            return Err(failure);
        };
        tracing::warn!(commit, "going on with the last good commit: {failure}");
        Ok(Pin {
            commit,
            stale: Some(failure),
        })
    }

    fn failure(&self, why: &str) -> String {
        format!(
            "cannot fetch the repository `{}` from {}: {why}",
            self.repository.name(),
            self.repository.remote.shown()
        )
    }

    fn latest(&self) -> Option<Fetch> {
        self.latest
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub async fn in_checkout<T: Send + 'static>(
        self: &Arc<Self>,
        pin: &Pin,
        work: impl FnOnce(&Workspace, &ParseOptions) -> Result<T, CatalogError> + Send + 'static,
    ) -> Result<T, CatalogError> {
        let (this, commit) = (Arc::clone(self), pin.commit.clone());
        blocking(move || {
            this.cache.mark_used(&commit);
            let workspace = Workspace::open(
                &this.cache.checkout(&commit),
                Path::new(this.repository.name()),
            )?;
            work(
                &workspace,
                &ParseOptions::new().allow_unknown_keys(this.settings.allow_unknown_keys),
            )
        })
        .await
    }
}
