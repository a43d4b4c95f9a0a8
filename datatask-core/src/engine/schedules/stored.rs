//! A schedule as a store keeps it. Its spec and its progress are JSON: a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::engine::shared::Shared;
use crate::store::ScheduleRecord;
use crate::ticks::Progress;
use crate::{Definition, Error, Schedule, Target};

/// The version of a schedule's spec and progress together.
const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Spec {
    format: u32,
    pub target: String,
    /// What runs, if the target is not a reference.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition: Option<Definition>,
    pub schedule: Schedule,
    pub params: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
    pub paused: bool,
    /// It follows a file in the catalog, rather than the host's calls.
    pub from_catalog: bool,
    /// What is wrong with that file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// Its file has dropped it, and it is kept only for its pause, in case the file comes back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withdrawn: bool,
}

impl Spec {
    pub fn new(target: String, schedule: Schedule) -> Self {
        Self {
            format: FORMAT,
            target,
            definition: None,
            schedule,
            params: BTreeMap::new(),
            labels: BTreeMap::new(),
            paused: false,
            from_catalog: false,
            problem: None,
            withdrawn: false,
        }
    }

    pub fn run_target(&self) -> Target {
        self.definition
            .clone()
            .map_or_else(|| Target::from(&self.target), Target::from)
    }
}

pub(super) struct Stored {
    pub id: String,
    pub version: u64,
    pub spec: Spec,
    pub progress: Progress,
}

impl Stored {
    pub fn decode(record: ScheduleRecord) -> Result<Self, Error> {
        let name = || format!("the schedule {}", record.id);
        let spec = crate::versioned::decode(&record.spec, FORMAT, name)?;
        let progress = serde_json::from_slice(&record.progress)
            .map_err(|error| Error::corrupt(&name(), error))?;
        Ok(Self {
            id: record.id,
            version: record.version,
            spec,
            progress,
        })
    }
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("a schedule holds only text, numbers and JSON")
}

impl Shared {
    pub(super) async fn stored_schedule(&self, id: &str) -> Result<Option<Stored>, Error> {
        self.store
            .schedule(id)
            .await?
            .map(Stored::decode)
            .transpose()
    }

    /// Every schedule that this release can read.
    pub(super) async fn stored_schedules(
        &self,
    ) -> Result<impl Iterator<Item = Stored> + use<>, Error> {
        let decoded = self
            .store
            .schedules()
            .await?
            .into_iter()
            .map(Stored::decode);
        Ok(decoded.filter_map(|stored| {
            stored
                .inspect_err(|error| tracing::warn!(%error, "ignoring a schedule"))
                .ok()
        }))
    }

    pub(super) async fn remove_schedule(&self, id: &str) -> Result<bool, Error> {
        let removed = self.store.remove_schedule(id).await?;
        self.schedules_edited.notify_one();
        Ok(removed)
    }

    /// Replaces a schedule's spec with what `edit` makes of the present one, unless that is `None`.
    /// New times and the end of a pause count from now, so neither causes a catch-up.
    pub(super) async fn edit_schedule(
        &self,
        id: &str,
        edit: impl Fn(Option<&Spec>) -> Option<Spec>,
    ) -> Result<Option<Stored>, Error> {
        loop {
            let old = self.stored_schedule(id).await?;
            let old_spec = old.as_ref().map(|old| &old.spec);
            let Some(spec) = edit(old_spec).filter(|spec| Some(spec) != old_spec) else {
                return Ok(old);
            };
            let now = self.now().to_utc();
            let times = |spec: &Spec| {
                (
                    spec.schedule.expression().to_owned(),
                    spec.schedule.timezone().to_owned(),
                    spec.paused,
                )
            };
            let restarts = old_spec.is_none_or(|old| times(old) != times(&spec));
            let (version, mut progress) =
                old.map_or((0, Progress::new(now)), |old| (old.version, old.progress));
            if restarts {
                progress.skip_to(now);
            }
            let record = ScheduleRecord {
                id: id.to_owned(),
                target: spec.target.clone(),
                version,
                spec: encode(&spec),
                progress: encode(&progress),
            };
            if self.store.put_schedule(&record).await? {
                self.schedules_edited.notify_one();
                return Ok(Some(Stored {
                    id: record.id,
                    version,
                    spec,
                    progress,
                }));
            }
        }
    }
}
