//! Shares the engine's limit and its pools fairly among runs.
//!
//! The steps with one priority and one local pool, or none, are a lane. The lanes with the highest
//! priority take turns, and so do the runs in each.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashMap;

use super::run::Run;
use crate::engine::held::HoldId;
use crate::engine::metrics;
use crate::engine::resources::Resources;
use crate::run::NodeId;

/// A place among the lanes, which are added as they are first needed.
#[derive(Clone, Copy)]
pub(super) struct Lane(usize);

/// One run's ready nodes in one lane. Some may have been cancelled since.
#[derive(Default)]
pub(super) struct ReadyQueue {
    nodes: VecDeque<NodeId>,
    is_listed: bool,
}

struct LaneState {
    priority: i8,
    pool: Option<usize>,
    runs: VecDeque<HoldId>,
}

pub(super) struct Slots {
    resources: Arc<Resources>,
    lanes: Vec<LaneState>,
    /// By local pool.
    used_in: Vec<usize>,
    next_lane: usize,
    limit: usize,
    used: usize,
    waiting: usize,
    reported: (usize, usize),
}

impl Slots {
    pub fn new(limit: usize, resources: Arc<Resources>) -> Self {
        Self {
            lanes: Vec::new(),
            used_in: vec![0; resources.pools.len()],
            resources,
            next_lane: 0,
            limit,
            used: 0,
            waiting: 0,
            reported: (usize::MAX, usize::MAX),
        }
    }

    pub fn lane_of(&mut self, run: &Run, node: NodeId) -> Lane {
        let (model, needs) = (&run.machine.model, &run.machine.header.needs);
        let pool = model
            .plan
            .pool(model.step_of(node))
            .filter(|pool| !needs.shared_pools.contains(*pool))
            .and_then(|pool| self.resources.pool_index(pool));
        let priority = run.machine.priority(node);
        let is_it = |lane: &LaneState| lane.pool == pool && lane.priority == priority;
        Lane(self.lanes.iter().position(is_it).unwrap_or_else(|| {
            let runs = VecDeque::new();
            self.lanes.push(LaneState {
                priority,
                pool,
                runs,
            });
            self.lanes.len() - 1
        }))
    }

    pub fn free(&self) -> usize {
        self.limit.saturating_sub(self.used)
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

    /// Takes all of a run's ready nodes out of their lanes.
    pub fn take_ready(&mut self, run: &mut Run) -> Vec<NodeId> {
        let queues = run.ready.iter_mut();
        let nodes: Vec<_> = queues.flat_map(|queue| queue.nodes.drain(..)).collect();
        self.waiting -= nodes.len();
        nodes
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
            let lane = self.lane_with_turn()?;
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

    fn lane_with_turn(&self) -> Option<usize> {
        let has_room = |pool: usize| self.used_in[pool] < self.resources.pools[pool].1;
        let can_launch = |&lane: &usize| {
            !self.lanes[lane].runs.is_empty() && self.lanes[lane].pool.is_none_or(has_room)
        };
        (self.next_lane..self.lanes.len())
            .chain(0..self.next_lane)
            .filter(can_launch)
            .min_by_key(|&lane| Reverse(self.lanes[lane].priority))
    }

    pub fn take(&mut self, Lane(lane): Lane) {
        self.used += 1;
        if let Some(pool) = self.lanes[lane].pool {
            self.used_in[pool] += 1;
        }
    }

    fn vacate(&mut self, Lane(lane): Lane) {
        self.used -= 1;
        if let Some(pool) = self.lanes[lane].pool {
            self.used_in[pool] -= 1;
        }
    }

    pub fn give_back(&mut self, run: &mut Run, lane: Lane) {
        self.vacate(lane);
        self.list_again(run);
    }

    pub fn list_again(&mut self, run: &mut Run) {
        for lane in 0..run.ready.len() {
            self.list(run, lane);
        }
    }

    /// Frees all that a run which is no longer ours held or waited for.
    pub fn forget(&mut self, run: &Run) {
        for live in run.live.values() {
            self.vacate(live.lane);
        }
        self.waiting -= run
            .ready
            .iter()
            .map(|queue| queue.nodes.len())
            .sum::<usize>();
    }

    pub fn report(&mut self, waiting_for_permits: usize) {
        let load = (self.used, self.waiting + waiting_for_permits);
        if std::mem::replace(&mut self.reported, load) != load {
            metrics::load(load.0, load.1);
        }
    }
}
