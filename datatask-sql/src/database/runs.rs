//! Runs, their leases and their journals.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use datatask_core::RunId;
use datatask_core::store::{CancelRequest, FeedEntry, FeedPage, Lease, RunWrite};

use super::{Backend, Database, Param, Result, Row, Write, batch};

/// How many runs one transaction deletes.
const PRUNE_BATCH: i64 = 50;

impl<B: Backend> Database<B> {
    pub async fn commit(&self, writes: &[RunWrite], ttl: Duration) -> Result<Vec<bool>> {
        if writes.is_empty() {
            return Ok(Vec::new());
        }
        let error = |cause| self.backend.error(cause);
        let mut params = Vec::from(batch::entries(writes).map_err(error)?);
        params.push(Param::ttl(ttl));
        params.extend(batch::logs(writes).map_err(error)?);
        let has_logs = |write: &RunWrite| !write.logs.is_empty() || !write.cuts.is_empty();
        let commit = Write::Commit {
            has_logs: writes.iter().any(has_logs),
            has_progress: writes.iter().any(|write| write.progress.is_some()),
        };
        let accepted = self.write(commit, params).await?;
        self.are_among(writes.iter().map(|write| &write.lease), accepted)
    }

    pub async fn renew(&self, leases: &[Lease], ttl: Duration) -> Result<Vec<bool>> {
        if leases.is_empty() {
            return Ok(Vec::new());
        }
        let batch = batch::leases(leases).map_err(|cause| self.backend.error(cause))?;
        let params = vec![batch, Param::ttl(ttl)];
        let lost = self.write(Write::Renew, params).await?;
        let are_lost = self.are_among(leases.iter(), lost)?;
        Ok(are_lost.into_iter().map(|is_lost| !is_lost).collect())
    }

    fn are_among<'a>(
        &self,
        leases: impl Iterator<Item = &'a Lease>,
        rows: Vec<B::Row>,
    ) -> Result<Vec<bool>> {
        let listed: Vec<(RunId, u64)> =
            self.decode(rows, |row| Ok((row.parsed(0)?, row.number(1)?)))?;
        let listed = HashSet::<_>::from_iter(listed.iter().map(|(run, epoch)| (run, *epoch)));
        Ok(leases
            .map(|it| listed.contains(&(&it.run, it.epoch)))
            .collect())
    }

    pub async fn claim(&self, run: &RunId, ttl: Duration) -> Result<Option<Lease>> {
        let sql = format!(
            "UPDATE runs SET epoch = epoch + 1, leased_until = {now} + $2
             WHERE id = $1 AND open AND leased_until <= {now} RETURNING epoch",
            now = B::NOW,
        );
        let params = vec![run.into(), Param::ttl(ttl)];
        let rows = self.backend.update(sql, params).await?;
        let lease = |row: &B::Row| Ok(Lease::new(run.clone(), row.number(0)?));
        Ok(self.decode(rows, lease)?.pop())
    }

    pub async fn request_cancel(&self, run: &RunId, request: CancelRequest) -> Result<()> {
        let sql = "UPDATE runs SET cancel = $2
                   WHERE id = $1 AND state IN ('queued', 'running') AND coalesce(cancel, 0) < $2";
        let params = vec![run.into(), Param::number(request.strength())];
        self.backend.update(sql.into(), params).await.map(drop)
    }

    pub async fn cancel_requests(&self) -> Result<Vec<(RunId, CancelRequest)>> {
        let sql = "SELECT id, cancel FROM runs WHERE cancel IS NOT NULL";
        let requests = self.select(sql, Vec::new(), |row| {
            // A request that only a newer release knows is left for it.
            let strength = u8::try_from(row.number(1)?).ok();
            Ok(Some(row.parsed(0)?).zip(strength.and_then(CancelRequest::from_strength)))
        });
        Ok(requests.await?.into_iter().flatten().collect())
    }

    pub async fn plan(&self, run: &RunId) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT plan FROM plans WHERE run = (SELECT position FROM runs WHERE id = $1)";
        let plans = self.select(sql, vec![run.into()], |row| row.bytes(0));
        Ok(plans.await?.pop())
    }

    pub async fn journal(&self, run: &RunId, from: u64, limit: usize) -> Result<Vec<Vec<u8>>> {
        let sql = "SELECT entry FROM journal
                   WHERE run = (SELECT position FROM runs WHERE id = $1) AND sequence >= $2
                   ORDER BY sequence LIMIT $3";
        let params = vec![run.into(), Param::number(from), Param::number(limit)];
        self.select(sql, params, |row| row.bytes(0)).await
    }

    pub async fn feed(&self, after: u64, limit: usize) -> Result<FeedPage> {
        // One statement, so that the entries and both marks come from one snapshot.
        let sql =
            "SELECT pruned_through, NULL, NULL, (SELECT max(position) FROM journal) FROM store
                   UNION ALL SELECT * FROM (
                       SELECT position, (SELECT id FROM runs WHERE runs.position = run), entry,
                           CAST(NULL AS bigint)
                       FROM journal WHERE position > $1 ORDER BY position LIMIT $2
                   ) page";
        let params = vec![Param::number(after), Param::number(limit)];
        let rows = self.backend.read(sql.into(), params).await?;
        feed_page(rows).map_err(|cause| self.backend.error(cause))
    }

    pub async fn prune(&self, before: DateTime<Utc>) -> Result<u64> {
        let mut count = 0;
        loop {
            let started = Instant::now();
            let params = vec![before.into(), Param::Int(PRUNE_BATCH)];
            let deleted = self.write(Write::Prune, params).await?.len() as u64;
            count += deleted;
            // Deleting a parent lets its children go in the next batch.
            if deleted == 0 {
                return Ok(count);
            }
            // Other processes poll for SQLite's lock, and get it only if it is free at times.
            tokio::time::sleep(started.elapsed() / 2).await;
        }
    }
}

fn feed_page(rows: Vec<impl Row>) -> sqlx::Result<FeedPage> {
    let mut page = FeedPage::default();
    for row in rows {
        if row.optional_text(1)?.is_some() {
            let entry = FeedEntry::new(row.number(0)?, row.parsed(1)?, row.bytes(2)?);
            page.entries.push(entry);
        } else {
            page.pruned_through = row.number(0)?;
            let last = row.int(3)?.map_or(0, i64::unsigned_abs);
            page.head = last.max(page.pruned_through);
        }
    }
    page.entries.sort_by_key(|entry| entry.position);
    Ok(page)
}
