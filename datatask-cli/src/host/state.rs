//! Where runs are kept, and an engine on that store.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use datatask_core::store::StoreError;
use datatask_core::{Engine, EngineBuilder, RunHandle, Shutdown};
use datatask_sql::{PostgresStore, SqliteStore};

use super::{local_user, workspace};
use crate::args::Global;
use crate::failure::{Failure, Result};
use crate::session::last_run;

const DATABASE: &str = "runs.db";

#[derive(Clone)]
pub enum State {
    Folder(PathBuf),
    Postgres(String),
}

pub(super) enum OpenStore {
    Sqlite(SqliteStore),
    Postgres(PostgresStore),
    /// There is no state yet, and the engine has an empty store in memory.
    Absent(PathBuf),
}

/// An engine and its store.
pub struct Host {
    /// Its changes record the user who gave the command.
    pub engine: Engine,
    /// The same engine, for work on behalf of others.
    pub anonymous: Engine,
    store: OpenStore,
}

impl State {
    pub fn locate(global: &Global) -> Result<Self> {
        let Some(state) = global.state.as_ref().filter(|state| !state.is_empty()) else {
            return Ok(Self::Folder(workspace::root(global)?.join(".datatask")));
        };
        let text = state.to_string_lossy();
        let folder = PathBuf::from(state);
        match text.split_once("://") {
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres(text.into_owned())),
            Some(_) => Err(Failure::invalid(
                "--state is a URL of another kind; give it a folder or a postgres:// URL",
            )),
            None if folder.is_file() => Err(Failure::invalid(format!(
                "--state {text} is a file; give it a folder, in which {DATABASE} is kept"
            ))),
            None => Ok(Self::Folder(folder)),
        }
    }

    /// An engine that only reads and edits what is stored. It creates no folder and upgrades
    /// no store.
    pub async fn read(global: &Global) -> Result<Host> {
        Self::locate(global)?
            .open_existing(EngineBuilder::new())
            .await
    }

    /// The folder, if no store has been made in it yet.
    pub fn missing_folder(&self) -> Option<&Path> {
        let Self::Folder(folder) = self else {
            return None;
        };
        let is_missing = match std::fs::metadata(folder.join(DATABASE)) {
            Ok(file) => file.is_file() && file.len() == 0,
            Err(error) => error.kind() == ErrorKind::NotFound,
        };
        is_missing.then_some(folder)
    }

    /// Leaves the store in its format, so that engines of an older release can still start on it.
    pub async fn open_existing(self, builder: EngineBuilder) -> Result<Host> {
        Host::start(builder, self.existing_store().await?).await
    }

    pub(super) async fn existing_store(self) -> Result<OpenStore, StoreError> {
        if let Some(folder) = self.missing_folder() {
            return Ok(OpenStore::Absent(folder.to_owned()));
        }
        Ok(match self {
            Self::Postgres(url) => {
                OpenStore::Postgres(PostgresStore::connect_without_upgrade(url).await?)
            }
            Self::Folder(folder) => {
                OpenStore::Sqlite(SqliteStore::open_without_upgrade(folder.join(DATABASE)).await?)
            }
        })
    }

    /// Makes the store, or upgrades it, if need be.
    pub async fn open(self, builder: EngineBuilder) -> Result<Host> {
        let store = match self {
            Self::Postgres(url) => OpenStore::Postgres(PostgresStore::connect(url).await?),
            Self::Folder(folder) => {
                let is_new = !folder.exists();
                let store = SqliteStore::open(folder.join(DATABASE)).await?;
                // The folder is usually in a checkout, and logs do not belong in its history.
                if is_new && let Err(error) = std::fs::write(folder.join(".gitignore"), "*\n") {
                    tracing::warn!(%error, "cannot hide the state folder from Git");
                }
                OpenStore::Sqlite(store)
            }
        };
        Host::start(builder, store).await
    }
}

impl OpenStore {
    pub fn give_to(&self, builder: EngineBuilder) -> EngineBuilder {
        match self {
            Self::Sqlite(store) => builder.store(store.clone()),
            Self::Postgres(store) => builder.store(store.clone()),
            Self::Absent(_) => builder,
        }
    }

    /// A later read connects again.
    pub async fn close(&self) {
        match self {
            Self::Sqlite(store) => store.close().await,
            Self::Postgres(store) => store.close().await,
            Self::Absent(_) => {}
        }
    }
}

impl Host {
    async fn start(builder: EngineBuilder, store: OpenStore) -> Result<Self> {
        let anonymous = store.give_to(builder).start().await?;
        let engine = anonymous.acting_as(local_user());
        Ok(Self {
            engine,
            anonymous,
            store,
        })
    }

    /// The run that a RUN means.
    pub async fn find(&self, run: &str) -> Result<RunHandle> {
        if let OpenStore::Absent(folder) = &self.store {
            let message = format!("there is no run {run}: {} holds no runs", folder.display());
            return Err(Failure::invalid(message).hint("-C and --state say where to look"));
        }
        if run != "last" {
            return Ok(self.engine.find_run(run).await?);
        }
        let last = last_run(async |query| Ok(self.engine.runs(&query).await?)).await?;
        Ok(self.engine.get_run(&last).await?)
    }

    /// Does `work`, and then closes, however it went.
    pub async fn with<T>(self, work: impl AsyncFnOnce(&Self) -> Result<T>) -> Result<T> {
        let result = work(&self).await;
        self.close().await;
        result
    }

    /// Hands back any run that is left, and closes the store.
    pub async fn close(self) {
        self.engine.shutdown(Shutdown::Detach).await;
        self.store.close().await;
    }
}

#[cfg(test)]
mod tests {
    use datatask_core::Store;
    use datatask_core::store::ValueWrite;

    use super::*;

    #[tokio::test]
    async fn reading_leaves_format_1_and_executing_upgrades_it() {
        let folder = tempfile::tempdir().unwrap();
        let state = || State::Folder(folder.path().to_owned());
        let store = SqliteStore::open_without_upgrade(folder.path().join(DATABASE));
        let store = store.await.unwrap();
        let write = [ValueWrite::new("a", 0, Some(Vec::new()))];
        let is_healthy = async |host: &Host| Ok(host.engine.health().await.faults().is_empty());

        let reader = state().open_existing(EngineBuilder::new()).await.unwrap();
        assert!(reader.with(is_healthy).await.unwrap());
        let error = store.write_values(&write).await.unwrap_err();
        assert!(error.to_string().contains("format 1"), "{error}");

        let executor = state().open(EngineBuilder::new()).await.unwrap();
        assert!(executor.with(is_healthy).await.unwrap());
        assert!(store.write_values(&write).await.unwrap().is_some());
    }
}
