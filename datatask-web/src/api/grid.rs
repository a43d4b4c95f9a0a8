//! A target's latest runs, step by step.

use std::collections::{HashMap, HashSet};

use axum::Json;
use axum::extract::State;
use datatask_core::{Engine, RunStatus, RunSummary, StepState, StepStatus};
use serde::{Deserialize, Serialize};

use crate::dashboard::App;
use crate::error::Result;
use crate::extract::{Query, limit};
use crate::survey::if_readable;

const MAX_ROWS: usize = 200;
/// Each run is replayed, so a grid of huge runs has fewer columns.
const MAX_STEPS_READ: usize = 200_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Which {
    target: String,
    limit: Option<usize>,
}

#[derive(Default, Serialize)]
pub(super) struct Grid {
    /// Those of the latest run first, without instances.
    steps: Vec<String>,
    /// Whether any step was left out.
    #[serde(rename = "more-steps")]
    has_more_steps: bool,
    /// Oldest first.
    runs: Vec<Column>,
}

#[derive(Serialize)]
struct Column {
    run: RunSummary,
    /// One for each of `steps`. It is `None` for one that the run lacks.
    cells: Vec<Option<Cell>>,
}

#[derive(Clone, Serialize)]
struct Cell {
    state: StepState,
    seconds: Option<f64>,
}

pub(super) async fn show(State(app): State<App>, Query(which): Query<Which>) -> Result<Json<Grid>> {
    let size = limit(which.limit, 30, 100)?;
    let subject = format!("grid {}", which.target);
    let read = async move { Grid::read(&app.engine, &which.target, size).await };
    app.surveys.run(&subject, read).await.map(Json)
}

impl Grid {
    async fn read(engine: &Engine, target: &str, size: usize) -> Result<Self> {
        // Twice as many leaves room for the runs that later ones stand in for.
        let mut runs = engine.latest_runs(target, 2 * size).await?;
        let mut seen = HashSet::new();
        runs.retain(|run| {
            run.only().is_none() && seen.insert((run.scheduled_time(), run.params().clone()))
        });
        runs.truncate(size);

        let (mut grid, mut steps_read) = (Self::default(), 0);
        for run in runs {
            let status =
                if_readable(async { engine.get_run(run.id()).await?.status().await }).await?;
            let cells = status.as_ref().map(|it| grid.cells(it)).unwrap_or_default();
            grid.runs.push(Column { run, cells });
            steps_read += status.map_or(0, |it| it.steps().len());
            if steps_read > MAX_STEPS_READ {
                break;
            }
        }
        for column in &mut grid.runs {
            column.cells.resize(grid.steps.len(), None);
        }
        grid.runs.reverse();
        Ok(grid)
    }

    /// Adds a row for each step that is new.
    fn cells(&mut self, status: &RunStatus) -> Vec<Option<Cell>> {
        let mut rows: HashMap<_, _> = self.steps.iter().cloned().zip(0..).collect();
        let mut cells = vec![None; rows.len()];
        for family in status
            .steps()
            .chunk_by(|_, next| next.instance_of().is_some())
        {
            let step = &family[0];
            let cell = Some(Cell {
                state: step.state(),
                seconds: seconds(family),
            });
            if let Some(row) = rows.remove(step.name()) {
                cells[row] = cell;
            } else if self.steps.len() < MAX_ROWS {
                self.steps.push(step.name().to_owned());
                cells.push(cell);
            } else {
                self.has_more_steps = true;
            }
        }
        cells
    }
}

/// Of a step's last attempt. With instances, from the first of their starts to the last of their ends.
fn seconds(family: &[StepStatus]) -> Option<f64> {
    if !family.first()?.state().is_final() {
        return None;
    }
    let attempts = || family.iter().filter_map(|step| step.attempts().last());
    let start = attempts().filter_map(|it| it.started_at()).min()?;
    let end = attempts().filter_map(|it| it.finished_at()).max()?;
    Some((end - start).as_seconds_f64().max(0.0))
}
