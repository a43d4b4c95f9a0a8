//! Gives slots to attempts, and takes them back.

use std::sync::Arc;

use super::attempt::{Job, Origin};
use super::run::{Action, Live};
use super::slots::Slots;
use super::{Driver, Message, News, Run};
use crate::engine::metrics;
use crate::engine::shared::Shared;
use crate::run::Time;
use crate::{Attempt, Context, Outcome, Reason};

impl Driver {
    pub(super) fn launch_ready(&mut self) {
        while let Some((key, node, lane)) = self.slots.next(&mut self.runs) {
            let (shared, mut launched) = (self.shared.clone(), false);
            self.update(key, false, |run, now| {
                if run.is_overdue() {
                    run.time_out(now);
                }
                if let Some(attempt) = run.machine.launch(now, node) {
                    add_job(shared, run, node, lane, now, attempt, Origin::New);
                    launched = true;
                }
            });
            if launched {
                self.slots.take(lane);
            }
        }
        self.slots.report();
    }

    pub(super) fn end_attempt(
        &mut self,
        key: u64,
        node: u32,
        started: Option<Time>,
        outcome: Outcome,
    ) {
        let Some(run) = self.runs.get_mut(&key) else {
            return;
        };
        let Some(live) = run.live.remove(&node) else {
            return;
        };
        self.slots.give_back(run, live.lane);
        self.update(key, true, |run, now| {
            let reason = run.machine.ended(now, node, started, outcome);
            metrics::attempt_finished(reason, now.since(started.unwrap_or(live.since)));
        });
    }
}

/// Follows an attempt of an earlier owner's. It is under way, so it takes a slot even if none is free.
pub(super) fn attach(shared: &Arc<Shared>, slots: &mut Slots, run: &mut Run, node: u32) {
    let (lane, now) = (Slots::lane_of(run, node, &shared.resources), shared.now());
    slots.take(lane);
    match run.machine.attachment(node) {
        Ok((attempt, handle, started_at)) => {
            add_job(
                shared.clone(),
                run,
                node,
                lane,
                now,
                attempt,
                Origin::Inherited { handle, started_at },
            );
        }
        Err(message) => {
            run.live.insert(
                node,
                Live {
                    lane,
                    since: now,
                    context: Context::new().0,
                    task: None,
                },
            );
            let outcome = Outcome::failed(
                Reason::Interrupted,
                format!("cannot attach to it again: {message}"),
            );
            shared.send(Message::Attempt(
                run.held.key,
                node,
                News::Ended(None, outcome),
            ));
        }
    }
}

fn add_job(
    shared: Arc<Shared>,
    run: &mut Run,
    node: u32,
    lane: usize,
    now: Time,
    attempt: Attempt,
    origin: Origin,
) {
    let job = Job::new(shared, run, node, attempt, origin);
    run.live.insert(
        node,
        Live {
            lane,
            since: now,
            context: job.context.clone(),
            task: None,
        },
    );
    run.unsaved.actions.push(Action::Start(job));
}
