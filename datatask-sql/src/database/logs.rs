//! Reading logs.

use datatask_core::AttemptId;
use datatask_core::store::LogChunk;

use super::columns::{index_key, unescape};
use super::{Backend, Database, Param, Result, Row};

const COLUMNS: &str = "first_line, end_line, byte_offset, data, resume_cursor";
const OF_ATTEMPT: &str =
    "logs WHERE run = (SELECT position FROM runs WHERE id = $1) AND step_key = $2 AND attempt = $3";

impl<B: Backend> Database<B> {
    pub async fn logs(
        &self,
        attempt: &AttemptId,
        mut from: u64,
        max_bytes: usize,
    ) -> Result<Vec<LogChunk>> {
        let mut chunks = Vec::new();
        let mut wanted = max_bytes.max(1);
        // A window comes up short where it meets a cut, or the end of the log.
        while wanted > 0 {
            let window = self.log_window(attempt, from, wanted).await?;
            let Some(last) = window.last() else { break };
            from = last.lines.end;
            wanted = wanted.saturating_sub(window.iter().map(|chunk| chunk.data.len()).sum());
            chunks.extend(window);
        }
        Ok(chunks)
    }

    /// The chunks that start within `bytes` of the one that holds line `from`, or else the next.
    async fn log_window(
        &self,
        attempt: &AttemptId,
        from: u64,
        bytes: usize,
    ) -> Result<Vec<LogChunk>> {
        let sql = format!(
            "WITH opening AS MATERIALIZED (
                 SELECT byte_offset FROM {OF_ATTEMPT} AND end_line > $4 AND first_line >= coalesce((
                     SELECT first_line FROM {OF_ATTEMPT} AND first_line <= $4
                     ORDER BY first_line DESC LIMIT 1
                 ), 0)
                 ORDER BY first_line LIMIT 1
             )
             SELECT {COLUMNS} FROM {OF_ATTEMPT} AND end_line > $4
                 AND byte_offset >= (SELECT byte_offset FROM opening)
                 AND byte_offset < (SELECT byte_offset + $5 FROM opening)"
        );
        let mut params = params(attempt);
        let bytes = u32::try_from(bytes).unwrap_or(u32::MAX);
        params.extend([Param::number(from), Param::number(bytes)]);
        let mut chunks = self.select(sql, params, |row| chunk(attempt, row)).await?;
        // Sorted here, which spares the database a copy of the data.
        chunks.sort_by_key(|chunk| chunk.lines.start);
        Ok(chunks)
    }

    pub async fn last_log_chunk(&self, attempt: &AttemptId) -> Result<Option<LogChunk>> {
        let sql = format!("SELECT {COLUMNS} FROM {OF_ATTEMPT} ORDER BY first_line DESC LIMIT 1");
        let chunks = self.select(sql, params(attempt), |row| chunk(attempt, row));
        Ok(chunks.await?.pop())
    }
}

fn params(attempt: &AttemptId) -> Vec<Param> {
    let step = index_key(attempt.step()).into();
    vec![attempt.run().into(), step, Param::number(attempt.number())]
}

fn chunk(attempt: &AttemptId, row: &impl Row) -> sqlx::Result<LogChunk> {
    let lines = row.number(0)?..row.number(1)?;
    let mut chunk = LogChunk::new(attempt.clone(), lines, row.number(2)?, row.bytes(3)?);
    chunk.cursor = row.optional_text(4)?.map(unescape);
    Ok(chunk)
}
