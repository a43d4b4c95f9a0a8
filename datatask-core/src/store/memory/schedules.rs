//! The memory store's schedules.

use std::collections::BTreeMap;

use crate::store::ScheduleRecord;

#[derive(Default)]
pub(super) struct Schedules {
    by_id: BTreeMap<String, ScheduleRecord>,
    /// Shared by all ids, so that one that is removed and put again never repeats a version.
    last_version: u64,
    revision: u64,
}

impl Schedules {
    pub fn get(&self, id: &str) -> Option<&ScheduleRecord> {
        self.by_id.get(id)
    }

    pub fn all(&self) -> Vec<ScheduleRecord> {
        self.by_id.values().cloned().collect()
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn put(&mut self, schedule: &ScheduleRecord) -> bool {
        if self.get(&schedule.id).map_or(0, |stored| stored.version) != schedule.version {
            return false;
        }
        self.last_version += 1;
        self.revision += 1;
        let mut stored = schedule.clone();
        stored.version = self.last_version;
        self.by_id.insert(stored.id.clone(), stored);
        true
    }

    pub fn remove(&mut self, id: &str) -> bool {
        let removed = self.by_id.remove(id).is_some();
        self.revision += u64::from(removed);
        removed
    }

    pub fn advance(&mut self, id: &str, progress: &[u8]) {
        if let Some(schedule) = self.by_id.get_mut(id) {
            self.last_version += 1;
            schedule.version = self.last_version;
            progress.clone_into(&mut schedule.progress);
        }
    }
}
