//! Keeps the stored schedules in step with the catalog's files.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::stored::Spec;
use super::unless_it_panics;
use crate::catalog::CatalogError;
use crate::definition::Problem;
use crate::engine::shared::Shared;
use crate::engine::submit::check_name;
use crate::{Catalog, Error, Invalid, Plan, Reference};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A large catalog is looked at less often, so that looking takes a third of 1% of a core.
const PAUSE_PER_LOOK: u32 = 300;

const WITHDRAWN: &str =
    "no file has this schedule any more; it stays paused in case one does, and resuming removes it";

/// The catalog as it was last synced.
#[derive(Default)]
pub(in crate::engine) struct Synced {
    fingerprint: Option<u64>,
    problems: Vec<Problem>,
    look_took: Duration,
}

/// What a file says of its schedule.
enum Found {
    Nothing,
    Schedule(Box<Spec>),
    /// It cannot be read, so its schedule stays as it was.
    Broken,
}

impl Shared {
    pub(in crate::engine) async fn first_sync(&self) -> Result<Synced, Error> {
        let mut synced = Synced::default();
        match self.sync_if_changed(&mut synced).await {
            Err(Error::Catalog(error)) => {
                tracing::warn!(%error, "cannot read the catalog's schedules yet")
            }
            result => result?,
        }
        Ok(synced)
    }

    pub(in crate::engine) async fn keep_syncing(self: Arc<Self>, mut synced: Synced) {
        let mut is_failing = false;
        loop {
            sleep((synced.look_took * PAUSE_PER_LOOK).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
            let result = unless_it_panics(self.sync_if_changed(&mut synced)).await;
            if let (Err(error), false) = (&result, is_failing) {
                tracing::warn!(%error, "cannot sync the catalog's schedules; those stored go on");
            }
            is_failing = result.is_err();
        }
    }

    async fn sync_if_changed(&self, synced: &mut Synced) -> Result<(), Error> {
        let began = Instant::now();
        let fingerprint = self.catalog.fingerprint().await?;
        synced.look_took = began.elapsed();
        if fingerprint.is_some() && fingerprint == synced.fingerprint {
            return Ok(());
        }
        let problems = self.sync_schedules().await?;
        if fingerprint.is_none() {
            synced.look_took = began.elapsed();
        }
        for problem in problems
            .iter()
            .filter(|problem| !synced.problems.contains(problem))
        {
            tracing::warn!(%problem, "a definition is broken");
        }
        (synced.fingerprint, synced.problems) = (fingerprint, problems);
        Ok(())
    }

    pub(super) async fn sync_schedules(&self) -> Result<Vec<Problem>, Error> {
        // Read first, so that a schedule which a replica adds meanwhile is not taken for removed.
        let mut stored: HashMap<_, _> = self
            .stored_schedules()
            .await?
            .map(|stored| (stored.id, stored.spec))
            .collect();
        let snapshot = self.catalog.snapshot().await?;
        let catalog = snapshot.as_deref().unwrap_or(&*self.catalog);
        let mut problems = Vec::new();
        for reference in catalog.list().await? {
            let (found, invalid) = self.read_schedule(catalog, &reference).await?;
            problems.extend(invalid.iter().flat_map(Invalid::problems).cloned());
            let edit = |old: Option<&Spec>| {
                let mut spec = match &found {
                    Found::Schedule(spec) => Spec::clone(spec),
                    _ => old?.clone(),
                };
                spec.paused = old.is_some_and(|old| old.paused);
                spec.problem = invalid.as_ref().map(Invalid::to_string);
                old.is_none_or(|old| old.from_catalog).then_some(spec)
            };
            if !matches!(found, Found::Nothing) {
                let old = stored.remove(reference.as_str());
                if edit(old.as_ref()).is_some_and(|new| Some(new) != old) {
                    self.edit_schedule(reference.as_str(), edit).await?;
                }
            }
        }
        for (id, _) in stored.iter().filter(|(_, spec)| spec.from_catalog) {
            self.withdraw(id).await?;
        }
        Ok(problems)
    }

    /// Keeps a paused schedule, since a checkout or a deploy may take its file away for a moment.
    async fn withdraw(&self, id: &str) -> Result<(), Error> {
        let edit = |old: Option<&Spec>| {
            let mut spec = old.filter(|old| old.from_catalog && old.paused)?.clone();
            (spec.withdrawn, spec.problem) = (true, Some(WITHDRAWN.to_owned()));
            Some(spec)
        };
        let stored = self.edit_schedule(id, edit).await?;
        if stored.is_some_and(|stored| stored.spec.from_catalog && !stored.spec.paused) {
            self.remove_schedule(id).await?;
        }
        Ok(())
    }

    async fn read_schedule(
        &self,
        catalog: &dyn Catalog,
        reference: &Reference,
    ) -> Result<(Found, Option<Invalid>), Error> {
        let entry = match catalog.get(reference).await {
            Ok(entry) => entry,
            Err(CatalogError::NotFound { .. }) => return Ok((Found::Nothing, None)),
            Err(CatalogError::Invalid(invalid)) => return Ok((Found::Broken, Some(invalid))),
            Err(error) => return Err(error.into()),
        };
        let Some(schedule) = entry.definition().schedule() else {
            return Ok((Found::Nothing, None));
        };
        if check_name("id", reference.as_str()).is_err() {
            let problem = Problem::new(
                "schedule",
                "a scheduled reference takes at most 512 bytes; shorten its path",
            );
            return Ok((
                Found::Nothing,
                Some(Invalid::new(vec![problem.in_file(reference.as_str())])),
            ));
        }
        let mut spec = Spec::new(reference.to_string(), schedule.clone());
        spec.from_catalog = true;
        let invalid = match Plan::load(catalog, entry).await {
            Ok(plan) => self.check_schedule(plan, &spec).err(),
            Err(Error::Invalid(invalid)) => Some(invalid),
            Err(error) => return Err(error),
        };
        Ok((Found::Schedule(Box::new(spec)), invalid))
    }
}
