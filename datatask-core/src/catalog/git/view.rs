//! Every repository at one commit.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::try_join_all;
use tokio::sync::OnceCell;

use super::mirror::{Mirror, Pin};
use super::repository::ROOT;
use crate::catalog::{Catalog, CatalogError, Entry};
use crate::definition::Reference;

pub(super) struct View {
    repositories: Vec<Pinned>,
    fallback: Option<Arc<dyn Catalog>>,
}

/// One that is due for a fetch is pinned when first read, so a run waits only for those it uses.
struct Pinned {
    mirror: Arc<Mirror>,
    pin: OnceCell<Pin>,
}

impl View {
    pub fn new(mirrors: &[Arc<Mirror>], fallback: Option<Arc<dyn Catalog>>) -> Self {
        let pinned = |mirror: &Arc<Mirror>| Pinned {
            mirror: Arc::clone(mirror),
            pin: OnceCell::new_with(mirror.fresh()),
        };
        let has_root = mirrors
            .iter()
            .any(|mirror| mirror.repository.name() == ROOT);
        Self {
            repositories: mirrors.iter().map(pinned).collect(),
            fallback: fallback.filter(|_| !has_root),
        }
    }

    /// The repository that serves `reference`, and the folder within it.
    fn owner<'a>(&self, reference: &'a Reference) -> Option<(&Pinned, &'a str)> {
        let (name, folder) = reference
            .as_str()
            .split_once('/')
            .unwrap_or((reference.as_str(), "."));
        let named = |name| {
            self.repositories
                .iter()
                .find(|pinned| pinned.name() == name)
        };
        match named(name) {
            Some(pinned) => Some((pinned, folder)),
            None => Some((named(ROOT)?, reference.as_str())),
        }
    }

    fn names(&self) -> String {
        let names: Vec<String> = self
            .repositories
            .iter()
            .map(|pinned| format!("`{}`", pinned.name()))
            .collect();
        names.join(", ")
    }
}

impl Pinned {
    fn name(&self) -> &str {
        self.mirror.repository.name()
    }

    async fn pin(&self) -> Result<&Pin, CatalogError> {
        self.pin.get_or_try_init(|| self.mirror.current()).await
    }

    async fn get(&self, reference: &Reference, folder: &str) -> Result<Entry, CatalogError> {
        let (pin, folder) = (self.pin().await?, folder.to_owned());
        let warning = pin
            .stale
            .as_ref()
            .map(|why| format!("using the last good commit, {:.12}: {why}", pin.commit));
        let found = self.mirror.in_checkout(pin, move |workspace, options| {
            workspace.read(&folder, options)
        });
        let Some(entry) = found.await? else {
            let mut place = format!(
                "the repository `{}` at commit {:.12}",
                self.name(),
                pin.commit
            );
            place.extend(pin.stale.as_ref().map(|why| format!(" ({why})")));
            return Err(CatalogError::not_found(
                reference,
                &place,
                &self.list().await?,
            ));
        };
        Ok(warning.into_iter().fold(
            entry.with_revision(self.name(), &pin.commit),
            Entry::with_warning,
        ))
    }

    async fn list(&self) -> Result<Vec<Reference>, CatalogError> {
        let folders = self
            .mirror
            .in_checkout(self.pin().await?, |workspace, _| workspace.list())
            .await?;
        Ok(folders
            .iter()
            .filter_map(|folder| format!("{}/{folder}", self.name()).parse().ok())
            .collect())
    }
}

#[async_trait]
impl Catalog for View {
    async fn get(&self, reference: &Reference) -> Result<Entry, CatalogError> {
        match (self.owner(reference), &self.fallback) {
            (Some((pinned, folder)), _) => pinned.get(reference, folder).await,
            (None, Some(fallback)) => fallback.get(reference).await,
            (None, None) => {
                let place = format!(
                    "any repository (references start with one of {})",
                    self.names()
                );
                Err(CatalogError::not_found(reference, &place, []))
            }
        }
    }

    async fn list(&self) -> Result<Vec<Reference>, CatalogError> {
        let lists = try_join_all(self.repositories.iter().map(Pinned::list)).await?;
        let mut references = Vec::new();
        for (pinned, list) in self.repositories.iter().zip(lists) {
            // A named repository hides the root's folder of that name.
            let is_own = |reference: &Reference| {
                self.owner(reference)
                    .is_some_and(|(owner, _)| owner.name() == pinned.name())
            };
            references.extend(list.into_iter().filter(is_own));
        }
        if let Some(fallback) = &self.fallback {
            references.extend(
                fallback
                    .list()
                    .await?
                    .into_iter()
                    .filter(|reference| self.owner(reference).is_none()),
            );
        }
        references.sort();
        Ok(references)
    }

    async fn fingerprint(&self) -> Result<Option<u64>, CatalogError> {
        let mut hasher = DefaultHasher::new();
        if let Some(fallback) = &self.fallback {
            let Some(fingerprint) = fallback.fingerprint().await? else {
                return Ok(None);
            };
            fingerprint.hash(&mut hasher);
        }
        for pin in try_join_all(self.repositories.iter().map(Pinned::pin)).await? {
            pin.commit.hash(&mut hasher);
        }
        Ok(Some(hasher.finish()))
    }
}
