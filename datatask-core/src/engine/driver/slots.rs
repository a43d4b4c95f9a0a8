//! Shares the engine's limit and its pools fairly among runs.
//!
//! Each pool is a lane, as are the steps with no pool. Lanes take turns, and so do the runs in each.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashMap;

use super::run::Run;
use crate::engine::held::HoldId;
use crate::engine::metrics;
use crate::engine::resources::Resources;
use crate::run::NodeId;

/// The steps with no pool are lane 0, and each pool is one more.
#[derive(Clone, Copy)]
pub(super) struct Lane(usize);

/// One run's ready nodes in one lane. Some may have been cancelled since.
#[derive(Default)]
pub(super) struct ReadyQueue {
    nodes: VecDeque<NodeId>,
    is_listed: bool,
}

struct LaneState {
    limit: usize,
    used: usize,
    runs: VecDeque<HoldId>,
}

pub(super) struct Slots {
    resources: Arc<Resources>,
    lanes: Vec<LaneState>,
    next_lane: usize,
    limit: usize,
    used: usize,
    waiting: usize,
    reported: (usize, usize),
}

impl Slots {
    pub fn new(limit: usize, resources: Arc<Resources>) -> Self {
        let limits = std::iter::once(limit).chain(resources.pools.iter().map(|(_, slots)| *slots));
        let lanes = limits
            .map(|limit| LaneState {
                limit,
                used: 0,
                runs: VecDeque::new(),
            })
            .collect();
        Self {
            resources,
            lanes,
            next_lane: 0,
            limit,
            used: 0,
            waiting: 0,
            reported: (usize::MAX, usize::MAX),
        }
    }

    pub fn lane_of(&self, run: &Run, node: NodeId) -> Lane {
        let model = &run.machine.model;
        let pool = model
            .plan
            .pool(model.step_of(node))
            .and_then(|pool| self.resources.pool_index(pool));
        Lane(pool.map_or(0, |pool| pool + 1))
    }

    pub fn enqueue(&mut self, run: &mut Run, node: NodeId) {
        let Lane(lane) = self.lane_of(run, node);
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
            self.lanes[lane].runs.push_back(run.held.id);
        }
    }

    /// The run, node and lane whose turn it is, if there is room for any.
    pub fn next(&mut self, runs: &mut HashMap<HoldId, Box<Run>>) -> Option<(HoldId, NodeId, Lane)> {
        while self.used < self.limit {
            let has_turn = |&lane: &usize| {
                !self.lanes[lane].runs.is_empty() && self.lanes[lane].used < self.lanes[lane].limit
            };
            let lane = (self.next_lane..self.lanes.len())
                .chain(0..self.next_lane)
                .find(has_turn)?;
            let hold = self.lanes[lane].runs.pop_front()?;
            let Some(run) = runs.get_mut(&hold) else {
                continue;
            };
            run.ready[lane].is_listed = false;
            // A run at its own limit is listed again when one of its attempts ends, and one whose write
            // keeps failing, which could start nothing, when that ends.
            if run.live.len() < run.max_parallel
                && !run.is_writing
                && let Some(node) = run.ready[lane].nodes.pop_front()
            {
                self.waiting -= 1;
                self.next_lane = lane + 1;
                self.list(run, lane);
                return Some((hold, node, Lane(lane)));
            }
        }
        None
    }

    pub fn take(&mut self, Lane(lane): Lane) {
        self.used += 1;
        self.lanes[lane].used += 1;
    }

    pub fn give_back(&mut self, run: &mut Run, Lane(lane): Lane) {
        self.used -= 1;
        self.lanes[lane].used -= 1;
        self.list_again(run);
    }

    pub fn list_again(&mut self, run: &mut Run) {
        for lane in 0..run.ready.len() {
            self.list(run, lane);
        }
    }

    /// Frees all that a run which is no longer ours held or waited for.
    pub fn forget(&mut self, run: &Run) {
        self.used -= run.live.len();
        for live in run.live.values() {
            self.lanes[live.lane.0].used -= 1;
        }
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
