//! The messages that the driver takes, and the way to send them.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::held::{Held, HoldId};
use super::lifecycle::{DrainScope, Shutdown};
use crate::Outcome;
use crate::executor::{Checkpoint, Reports};
use crate::run::{Machine, NodeId, Time};
use crate::store::{CancelRequest, LogChunk, RunProgress};

pub(super) enum Message {
    /// See [`Inbox::expect_run`].
    RunExpected,
    /// After that run's `Adopt`, if it has one.
    RunNoLongerExpected,
    Adopt(Box<Adoption>),
    /// A queued run's turn has come.
    Begin(HoldId),
    /// A ready node has its permits in shared pools.
    Granted(HoldId, NodeId),
    Cancel(HoldId, CancelRequest),
    /// The run's lease may have run out, so another engine may soon retry its steps.
    LeaseLapsed(HoldId),
    /// Another engine has claimed the run.
    Lost(HoldId),
    Attempt(HoldId, NodeId, AttemptEvent),
    /// A parked node's child run is stored.
    ChildCreated(HoldId, NodeId),
    /// There is more to say of a parked node's wait.
    Remark(HoldId, NodeId, String),
    /// A parked node's wait is over.
    Unpark(HoldId, NodeId, Box<Outcome>),
    Shutdown(Shutdown),
    Drain(DrainScope, Duration),
    /// The host has dropped its last handle.
    HostLeft,
}

pub(super) struct Adoption {
    pub held: Arc<Held>,
    pub machine: Machine,
    /// How many entries its journal has.
    pub sequence: u64,
    /// What was stored with a run that is new. `None` for one that is taken over.
    pub progress: Option<RunProgress>,
}

/// What happened to a node's attempt.
pub(super) enum AttemptEvent {
    Waiting(String),
    Started(Time),
    /// The sender is dropped once the checkpoint is stored.
    Checkpoint(Checkpoint, oneshot::Sender<()>),
    Output(Box<Output>, LogRoom),
    Ended(Option<Time>, Outcome),
    /// Its release has failed or is slow, and goes on.
    ReleaseDelayed,
    /// With why it can never be done, if so.
    Released(Option<String>),
}

/// A stretch of an attempt's output. It goes in one write, so that its cursor holds for all of it.
pub(super) struct Output {
    /// It has no lines if all were reports.
    pub chunk: LogChunk,
    pub reports: Reports,
}

/// What log lines take of the memory for logs on their way to the store: their run's, and the engine's.
pub(super) struct LogRoom {
    pub of_run: OwnedSemaphorePermit,
    pub of_engine: OwnedSemaphorePermit,
}

impl LogRoom {
    pub fn merge(&mut self, other: Self) {
        self.of_run.merge(other.of_run);
        self.of_engine.merge(other.of_engine);
    }
}

#[derive(Clone)]
pub(super) struct Inbox(mpsc::UnboundedSender<Message>);

impl Inbox {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Message>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    /// Once the driver has gone, its runs are for the next engine, and messages are dropped.
    pub fn send(&self, message: Message) {
        self.try_send(message);
    }

    /// Says whether the driver is still there.
    pub fn try_send(&self, message: Message) -> bool {
        self.0.send(message).is_ok()
    }

    /// Keeps the driver from ending, other than by detaching, while a run is on its way to it.
    pub fn expect_run(&self) -> ExpectedRun {
        self.send(Message::RunExpected);
        self.counted_run()
    }

    /// For the driver, which counts the run itself.
    pub fn counted_run(&self) -> ExpectedRun {
        ExpectedRun(self.clone())
    }
}

pub(super) struct ExpectedRun(Inbox);

impl Drop for ExpectedRun {
    fn drop(&mut self) {
        self.0.send(Message::RunNoLongerExpected);
    }
}

/// A run that the driver has put down, still leased, because the store refused its write.
pub(super) struct RefusedRun {
    pub held: Arc<Held>,
    pub error: String,
    pub _expected: ExpectedRun,
}
