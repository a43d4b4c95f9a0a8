//! The driver's side of the steps that run no job.

use std::sync::Arc;

use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::run::Run;
use crate::Stop;
use crate::engine::parked::{ChildStep, Children, Lot};
use crate::run::NodeId;

pub(super) struct Parker {
    pub lot: Arc<Lot>,
    pub children: Arc<Children>,
}

/// Who watches over a parked node.
pub(super) enum Watcher {
    Lot,
    Child(watch::Sender<Option<Stop>>, JoinHandle<()>),
}

impl Parker {
    pub fn park(&self, run: &mut Run, node: NodeId) {
        let Some(parking) = run.machine.model.parking(node).cloned() else {
            return;
        };
        let Some(id) = parking.child().cloned() else {
            self.lot.park(&run.held, node, parking);
            run.parked.insert(node, Watcher::Lot);
            return;
        };
        let (stopper, stop) = watch::channel(run.machine.stop_for(node));
        let step = ChildStep {
            children: self.children.clone(),
            parent: run.held.clone(),
            child: run.machine.child(node),
            node,
            parking,
            id,
            stop,
        };
        let task = tokio::spawn(step.run());
        run.parked.insert(node, Watcher::Child(stopper, task));
    }

    pub fn unpark(&self, run: &mut Run, node: NodeId) {
        if let Some(Watcher::Lot) = run.parked.remove(&node) {
            self.lot.unpark(&run.held, node);
        }
    }

    pub fn forget(&self, run: &Run) {
        for node in run.parked.keys() {
            self.lot.forget(&run.held, *node);
        }
    }
}
