//! The driver's side of shared pools. A run that uses none never gets further than one check.

use std::sync::Arc;

use super::run::Run;
use crate::engine::pools::{Broker, PoolSet};
use crate::run::{NodeId, Time};

pub(super) struct Permits {
    broker: Arc<Broker>,
    /// How many of the driver's runs use shared pools.
    runs: usize,
}

impl Permits {
    pub fn new(broker: Arc<Broker>) -> Self {
        Self { broker, runs: 0 }
    }

    pub fn adopt(&mut self, run: &Run) {
        if !run.uses_shared_pools() {
            return;
        }
        self.runs += 1;
        let live = run.machine.model.unreleased_nodes();
        let held = live.filter_map(|node| Some((node, pools_of(run, node)?)));
        let (hold, lease) = (run.held.id, &run.held.lease);
        let claims = &self.broker.claims;
        claims.edit(|book| book.adopt(hold, lease, run.max_parallel, names(run), held));
    }

    /// Says whether the node must wait for a permit, which then comes as a message.
    pub fn want(&self, now: Time, run: &Run, node: NodeId) -> bool {
        let Some(pools) = pools_of(run, node) else {
            return false;
        };
        let priority = run.machine.priority(node);
        let claims = &self.broker.claims;
        claims.edit(|book| book.want(now, run.held.id, node, pools, priority));
        true
    }

    /// For a drain: gives up the node's unused permit, and says whether it had one. It waits for
    /// another, in case the drain becomes a cancel and the node is a clean-up step.
    pub fn put_back(&self, now: Time, run: &Run, node: NodeId) -> bool {
        self.set_room(0);
        self.release(run, node);
        self.want(now, run, node)
    }

    pub fn launched(&self, run: &Run, node: NodeId) {
        if run.uses_shared_pools() {
            let claims = &self.broker.claims;
            claims.edit(|book| book.launched(run.held.id, node));
        }
    }

    pub fn release(&self, run: &Run, node: NodeId) {
        if run.uses_shared_pools() {
            let claims = &self.broker.claims;
            claims.edit(|book| book.release(run.held.id, node));
        }
    }

    /// Once a run is cut short, so that its clean-up steps do not wait behind those that it dropped.
    pub fn withdraw_ended(&self, run: &mut Run) {
        let model = &run.machine.model;
        if run.uses_shared_pools()
            && std::mem::replace(&mut run.known_halt, model.halt()) != model.halt()
        {
            let has_ended = |node| model.state_of(node).is_final();
            let claims = &self.broker.claims;
            claims.edit(|book| book.withdraw(run.held.id, has_ended));
        }
    }

    pub fn forget(&mut self, run: &Run) {
        if run.uses_shared_pools() {
            self.runs -= 1;
            self.broker.claims.edit(|book| book.forget(run.held.id));
        }
    }

    /// Once its closing is stored.
    pub fn close(&self, run: &Run) {
        if run.uses_shared_pools() {
            let claims = &self.broker.claims;
            claims.edit(|book| book.strike(&run.held.lease.run, names(run)));
        }
    }

    /// Says how many more steps the engine could launch, and returns how many wait for a permit.
    pub fn set_room(&self, room: usize) -> usize {
        if self.runs == 0 {
            return 0;
        }
        self.broker.claims.edit(|book| {
            book.set_room(room);
            book.waiting()
        })
    }

    pub async fn leave(&self) {
        self.broker.leave().await;
    }
}

fn names(run: &Run) -> impl Iterator<Item = &str> {
    let pools = &run.machine.header.needs.shared_pools;
    pools.iter().map(String::as_str)
}

fn pools_of(run: &Run, node: NodeId) -> Option<PoolSet> {
    if !run.uses_shared_pools() {
        return None;
    }
    let (model, header) = (&run.machine.model, &run.machine.header);
    let of_step = model.plan.pool(model.step_of(node));
    let of_step = of_step.filter(|pool| header.needs.shared_pools.contains(*pool));
    PoolSet::new(header.pool.as_deref(), of_step)
}
