//! Who holds each pool's slots, and who waits for one.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::response::Response;
use datatask_core::{Engine, PoolStatus, RunState, RunSummary};
use serde::Serialize;

use crate::dashboard::App;
use crate::error::Result;
use crate::reads::Document;
use crate::survey::{Newest, if_readable};

const MAX_NAMED_STEPS: usize = 10;

#[derive(Serialize)]
struct Usage {
    pools: Vec<Pool>,
    /// Whether every running run was looked at.
    complete: bool,
}

#[derive(Serialize)]
struct Pool {
    name: String,
    slots: Option<usize>,
    used: usize,
    holders: Vec<Holder>,
    /// Oldest run first.
    queue: Vec<Waiter>,
}

#[derive(Serialize)]
struct Holder {
    run: RunSummary,
    slots: usize,
}

#[derive(Serialize)]
struct Waiter {
    run: RunSummary,
    steps: Vec<String>,
    count: usize,
}

pub(super) async fn show(State(app): State<App>) -> Result<Response> {
    let read = async move {
        let usage = Usage::read(&app.engine).await?;
        Document::new(usage.pools.len(), || usage).await
    };
    app.surveys.respond("pools", read).await
}

impl Usage {
    async fn read(engine: &Engine) -> Result<Self> {
        let mut pools = Vec::new();
        for status in engine.pools().list().await? {
            pools.push(Pool::read(engine, status).await?);
        }
        // A step that names a pool with room waits for something else.
        let full = pools
            .iter_mut()
            .filter(|it| it.used >= it.slots.unwrap_or(0));
        let mut queues: BTreeMap<_, _> = full.map(|it| (&*it.name, &mut it.queue)).collect();
        let mut complete = true;
        if !queues.is_empty() {
            let running = Newest::read(engine, RunState::Running).await?;
            complete = running.is_complete;
            for run in running.runs.iter().rev() {
                for (pool, waiter) in waiters(engine, run).await? {
                    if let Some(queue) = queues.get_mut(&*pool) {
                        queue.push(waiter);
                    }
                }
            }
        }
        Ok(Self { pools, complete })
    }
}

impl Pool {
    async fn read(engine: &Engine, status: PoolStatus) -> Result<Self> {
        let mut holders = Vec::new();
        for (id, &slots) in status.runs() {
            let run = if_readable(async { engine.get_run(id).await?.summary().await }).await?;
            holders.extend(run.map(|run| Holder { run, slots }));
        }
        Ok(Self {
            name: status.name().to_owned(),
            slots: status.slots(),
            used: status.used(),
            holders,
            queue: Vec::new(),
        })
    }
}

/// By the name of the pool.
async fn waiters(engine: &Engine, run: &RunSummary) -> Result<BTreeMap<String, Waiter>> {
    let status = if_readable(async { engine.get_run(run.id()).await?.status().await }).await?;
    let mut waiters = BTreeMap::new();
    for step in status.iter().flat_map(|it| it.steps()) {
        for pool in step.awaited_pools() {
            let waiter = waiters.entry(pool.clone()).or_insert_with(|| Waiter {
                run: run.clone(),
                steps: Vec::new(),
                count: 0,
            });
            waiter.count += 1;
            if waiter.count <= MAX_NAMED_STEPS {
                waiter.steps.push(step.name().to_owned());
            }
        }
    }
    Ok(waiters)
}
