//! Schedules and their ticks.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use datatask_core::RunId;
use datatask_core::store::{ScheduleRecord, Tick};

use super::columns::{escape, index_key, required, unescape};
use super::{Backend, Database, Param, Result, Row, Write, batch};

const SELECT: &str = "SELECT id, target, version, spec, progress FROM schedules";

impl<B: Backend> Database<B> {
    pub async fn put_schedule(&self, schedule: &ScheduleRecord) -> Result<bool> {
        let params = vec![
            escape(&schedule.id).into(),
            Param::number(schedule.version),
            index_key(&schedule.target).into(),
            escape(&schedule.target).into(),
            Param::Bytes(schedule.progress.clone()),
            Param::Bytes(schedule.spec.clone()),
        ];
        Ok(!self.write(Write::PutSchedule, params).await?.is_empty())
    }

    pub async fn remove_schedule(&self, id: &str) -> Result<bool> {
        let removed = self.write(Write::RemoveSchedule, vec![escape(id).into()]);
        Ok(!removed.await?.is_empty())
    }

    pub async fn schedule(&self, id: &str) -> Result<Option<ScheduleRecord>> {
        let sql = format!("{SELECT} WHERE id = $1");
        let found = self.select(sql, vec![escape(id).into()], schedule);
        Ok(found.await?.pop())
    }

    pub async fn schedules(&self) -> Result<Vec<ScheduleRecord>> {
        let sql = format!("{SELECT} ORDER BY id");
        self.select(sql, Vec::new(), schedule).await
    }

    pub async fn schedules_revision(&self) -> Result<u64> {
        let sql = "SELECT schedules_revision FROM store";
        let mut revisions = self.select(sql, Vec::new(), |row| row.number(0)).await?;
        required(revisions.pop()).map_err(|cause| self.backend.error(cause))
    }

    pub async fn commit_tick(&self, tick: &Tick, ttl: Duration) -> Result<bool> {
        let params = tick_params(tick, ttl).map_err(|cause| self.backend.error(cause))?;
        Ok(!self.write(Write::Tick, params).await?.is_empty())
    }

    pub async fn commit_ticks(&self, ticks: &[Tick], ttl: Duration) -> Result<bool> {
        let failed = |cause| self.backend.error(cause);
        let runs = ticks.iter().flat_map(|tick| &tick.runs);
        let mut params = Vec::from(batch::new_runs(runs).map_err(failed)?);
        params.push(Param::ttl(ttl));
        params.extend(batch::ticks(ticks).map_err(failed)?);
        Ok(!self.write(Write::Ticks, params).await?.is_empty())
    }
}

fn tick_params(tick: &Tick, ttl: Duration) -> sqlx::Result<Vec<Param>> {
    let active = tick.active.as_ref().map(|ids| {
        let sorted: BTreeSet<_> = ids.iter().map(RunId::as_str).collect();
        Vec::from_iter(sorted).join(",")
    });
    let mut cancels = BTreeMap::new();
    for (run, request) in &tick.cancels {
        let strongest = cancels.entry(run.as_str()).or_default();
        *strongest = request.strength().max(*strongest);
    }
    let mut params = Vec::from(batch::new_runs(tick.runs.iter())?);
    params.extend([
        Param::ttl(ttl),
        escape(&tick.schedule).into(),
        Param::number(tick.version),
        Param::Bytes(tick.progress.clone()),
        Param::Text(active),
        batch::json(&cancels)?.into(),
    ]);
    Ok(params)
}

fn schedule(row: &impl Row) -> sqlx::Result<ScheduleRecord> {
    let mut schedule = ScheduleRecord::new(unescape(row.text(0)?), unescape(row.text(1)?));
    schedule.version = row.number(2)?;
    schedule.spec = row.bytes(3)?;
    schedule.progress = row.bytes(4)?;
    Ok(schedule)
}
