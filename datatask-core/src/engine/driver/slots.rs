//! Shares the engine's limit and its pools fairly among runs.
//!
//! Each pool is a lane, as are the steps with no pool. Lanes take turns, and so do the runs in each.

use std::collections::VecDeque;

use hashbrown::HashMap;

use super::Run;
use crate::engine::metrics;
use crate::engine::resources::Resources;

/// One run's ready nodes in one lane. Some may have been cancelled since.
#[derive(Default)]
pub(super) struct ReadyQueue {
    nodes: VecDeque<u32>,
    is_listed: bool,
}

struct Lane {
    limit: usize,
    used: usize,
    runs: VecDeque<u64>,
}

pub(super) struct Slots {
    lanes: Vec<Lane>,
    next_lane: usize,
    limit: usize,
    used: usize,
    waiting: usize,
    reported: (usize, usize),
}

impl Slots {
    pub fn new(limit: usize, pools: &[(String, usize)]) -> Self {
        let limits = std::iter::once(limit).chain(pools.iter().map(|(_, slots)| *slots));
        let lanes = limits
            .map(|limit| Lane {
                limit,
                used: 0,
                runs: VecDeque::new(),
            })
            .collect();
        Self {
            lanes,
            next_lane: 0,
            limit,
            used: 0,
            waiting: 0,
            reported: (usize::MAX, usize::MAX),
        }
    }

    pub fn lane_of(run: &Run, node: u32, resources: &Resources) -> usize {
        let model = &run.machine.model;
        let pool = model
            .plan
            .pool(model.step_of(node))
            .and_then(|pool| resources.pool_index(pool));
        pool.map_or(0, |pool| pool + 1)
    }

    pub fn enqueue(&mut self, run: &mut Run, node: u32, resources: &Resources) {
        let lane = Self::lane_of(run, node, resources);
        if run.ready.len() <= lane {
            run.ready.resize_with(lane + 1, ReadyQueue::default);
        }
        run.ready[lane].nodes.push_back(node);
        self.waiting += 1;
        self.list(run, lane);
    }

    fn list(&mut self, run: &mut Run, lane: usize) {
        let queue = &mut run.ready[lane];
        if !queue.is_listed && !queue.nodes.is_empty() {
            queue.is_listed = true;
            self.lanes[lane].runs.push_back(run.held.key);
        }
    }

    /// The run, node and lane whose turn it is, if there is room for any.
    pub fn next(&mut self, runs: &mut HashMap<u64, Box<Run>>) -> Option<(u64, u32, usize)> {
        while self.used < self.limit {
            let has_turn = |&lane: &usize| {
                !self.lanes[lane].runs.is_empty() && self.lanes[lane].used < self.lanes[lane].limit
            };
            let lane = (self.next_lane..self.lanes.len())
                .chain(0..self.next_lane)
                .find(has_turn)?;
            let key = self.lanes[lane].runs.pop_front()?;
            let Some(run) = runs.get_mut(&key) else {
                continue;
            };
            run.ready[lane].is_listed = false;
            // A run at its own limit is listed again when one of its attempts ends.
            if run.live.len() < run.max_parallel
                && let Some(node) = run.ready[lane].nodes.pop_front()
            {
                self.waiting -= 1;
                self.next_lane = lane + 1;
                self.list(run, lane);
                return Some((key, node, lane));
            }
        }
        None
    }

    pub fn take(&mut self, lane: usize) {
        self.used += 1;
        self.lanes[lane].used += 1;
    }

    pub fn give_back(&mut self, run: &mut Run, lane: usize) {
        self.used -= 1;
        self.lanes[lane].used -= 1;
        (0..run.ready.len()).for_each(|lane| self.list(run, lane));
    }

    /// Frees all that a run which is no longer ours held or waited for.
    pub fn forget(&mut self, run: &Run) {
        self.used -= run.live.len();
        run.live
            .values()
            .for_each(|live| self.lanes[live.lane].used -= 1);
        self.waiting -= run
            .ready
            .iter()
            .map(|queue| queue.nodes.len())
            .sum::<usize>();
    }

    pub fn report(&mut self) {
        if std::mem::replace(&mut self.reported, (self.used, self.waiting))
            != (self.used, self.waiting)
        {
            metrics::load(self.used, self.waiting);
        }
    }
}
