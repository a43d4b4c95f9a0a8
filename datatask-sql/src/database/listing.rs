//! Looking up and listing runs.

use std::ops::Range;

use chrono::{DateTime, Utc};
use datatask_core::RunId;
use datatask_core::store::{RunProgress, RunQuery, RunRecord, StoredRun};

use super::columns::{damaged, index_key, label_key, unescape};
use super::{Backend, Database, Param, Result, Row};

/// One condition of a query, which one index can answer.
pub(crate) enum Condition {
    /// SQL about the columns of `runs`.
    Column {
        #[cfg_attr(not(feature = "sqlite"), expect(dead_code))]
        index: &'static str,
        sql: String,
    },
    /// SQL about a time. Its index is not in the order of positions.
    Period {
        #[cfg_attr(not(feature = "sqlite"), expect(dead_code))]
        column: &'static str,
        sql: String,
    },
    /// The run has the label in this placeholder.
    Label(String),
}

impl Condition {
    fn sql(&self) -> String {
        match self {
            Self::Column { sql, .. } | Self::Period { sql, .. } => sql.clone(),
            Self::Label(label) => {
                format!("EXISTS (SELECT 1 FROM labels WHERE label = {label} AND run = position)")
            }
        }
    }
}

/// Where a query starts to look for runs.
pub(crate) struct Source {
    /// A `FROM` clause that includes `runs`.
    pub tables: String,
    /// The column to order by, which holds a run's position.
    pub position: &'static str,
}

#[derive(Default)]
struct Filter {
    conditions: Vec<Condition>,
    params: Vec<Param>,
}

impl Filter {
    /// The conditions that are likely to match the fewest runs come first.
    fn new(query: &RunQuery) -> Self {
        let mut filter = Self::default();
        if let Some(prefix) = query.id_prefix.as_deref().filter(|text| !text.is_empty()) {
            let from = filter.bind(index_key(prefix));
            // No character of an id sorts after this one.
            let before = filter.bind(index_key(prefix) + "~");
            let sql = format!("id >= {from} AND id < {before}");
            filter.add("sqlite_autoindex_runs_1", sql);
        }
        if query.open {
            filter.add("open_runs", "open".into());
        }
        if let Some(target) = &query.target {
            let sql = format!("target_key = {}", filter.bind(index_key(target)));
            filter.add("runs_by_target", sql);
        }
        for label in &query.labels {
            let label = filter.bind(label_key(label));
            filter.conditions.push(Condition::Label(label));
        }
        if !query.states.is_empty() {
            let mut states: Vec<_> = query.states.iter().map(|s| format!("'{s}'")).collect();
            states.sort();
            states.dedup();
            filter.add("runs_by_state", format!("state IN ({})", states.join(", ")));
        }
        let created = [query.created_from, query.created_before];
        filter.add_period("created_at", created);
        let scheduled = [query.scheduled_from, query.scheduled_before];
        filter.add_period("scheduled_time", scheduled);
        filter
    }

    fn bind(&mut self, param: impl Into<Param>) -> String {
        self.params.push(param.into());
        format!("${}", self.params.len())
    }

    fn add(&mut self, index: &'static str, sql: String) {
        self.conditions.push(Condition::Column { index, sql });
    }

    fn add_period(&mut self, column: &'static str, ends: [Option<DateTime<Utc>>; 2]) {
        let bounds: Vec<_> = (ends.into_iter().zip([">=", "<"]))
            .filter_map(|(time, is)| Some(format!("{column} {is} {}", self.bind(time?))))
            .collect();
        if !bounds.is_empty() {
            let sql = bounds.join(" AND ");
            self.conditions.push(Condition::Period { column, sql });
        }
    }
}

impl<B: Backend> Database<B> {
    /// The query whose rows [`stored_run`] reads.
    fn select_runs(condition: &str) -> String {
        format!(
            "SELECT id, target, created_at, scheduled_time, labels, header, state, started_at,
                 finished_at, open, position, open AND leased_until > {}
             FROM runs WHERE {condition}",
            B::NOW,
        )
    }

    pub async fn run(&self, run: &RunId) -> Result<Option<StoredRun>> {
        let sql = Self::select_runs("id = $1");
        Ok(self.select(sql, vec![run.into()], stored_run).await?.pop())
    }

    pub async fn orphans(&self) -> Result<Vec<StoredRun>> {
        let condition = format!("open AND leased_until <= {}", B::NOW);
        let sql = Self::select_runs(&condition);
        // Sorted here, or PostgreSQL might walk all runs in order.
        let mut orphans = self.select(sql, Vec::new(), stored_run).await?;
        orphans.sort_by_key(|run| run.position);
        Ok(orphans)
    }

    /// Positions outside these hold no run within the query's times.
    async fn positions_in_period(&self, query: &RunQuery) -> Result<Range<u64>> {
        let mut filter = Filter::default();
        let bounds = [
            ("max_created_at >=", query.created_from),
            ("min_created_at <", query.created_before),
            ("max_scheduled_time >=", query.scheduled_from),
            ("min_scheduled_time <", query.scheduled_before),
        ];
        let overlaps: Vec<_> = (bounds.into_iter())
            .filter_map(|(column_is, time)| Some(format!("{column_is} {}", filter.bind(time?))))
            .collect();
        if overlaps.is_empty() {
            return Ok(0..u64::MAX);
        }
        let sql = format!(
            "SELECT coalesce(min(first_position), 0), coalesce(max(first_position) + 256, 0)
             FROM periods WHERE {}",
            overlaps.join(" AND "),
        );
        let range = self.select(sql, filter.params, |row| Ok(row.number(0)?..row.number(1)?));
        Ok(range.await?.pop().unwrap_or_default())
    }

    pub async fn runs(&self, query: &RunQuery) -> Result<Vec<StoredRun>> {
        let Range { start, end } = self.positions_in_period(query).await?;
        let end = end.min(query.before_position.unwrap_or(u64::MAX));
        let mut filter = Filter::new(query);
        let (start, end) = (
            filter.bind(Param::number(start)),
            filter.bind(Param::number(end)),
        );
        let limit = filter.bind(Param::number(query.limit));
        let Filter { conditions, params } = filter;
        let all: String = conditions.iter().map(|c| c.sql() + " AND ").collect();
        // Positions first: they can often be found and sorted in an index alone.
        let rows = self.backend.search(&conditions, params, |source| {
            let Source { tables, position } = source;
            Self::select_runs(&format!(
                "position IN (
                     SELECT {position} FROM {tables}
                     WHERE {all} {position} >= {start} AND {position} < {end}
                     ORDER BY {position} DESC LIMIT {limit}
                 )"
            ))
        });
        let mut runs = self.decode(rows.await?, stored_run)?;
        runs.sort_by_key(|run| std::cmp::Reverse(run.position));
        Ok(runs)
    }
}

fn stored_run(row: &impl Row) -> sqlx::Result<StoredRun> {
    let mut record = RunRecord::new(row.parsed(0)?, unescape(row.text(1)?), row.time(2)?);
    record.scheduled_time = row.time(3)?;
    record.labels = serde_json::from_str(row.text(4)?).map_err(damaged)?;
    record.header = row.bytes(5)?;
    let mut progress = RunProgress::new(row.parsed(6)?);
    progress.started_at = row.optional_time(7)?;
    progress.finished_at = row.optional_time(8)?;
    progress.open = row.flag(9)?;
    let (position, leased) = (row.number(10)?, row.flag(11)?);
    Ok(StoredRun::new(record, progress, position, leased))
}
