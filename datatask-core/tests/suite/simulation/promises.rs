//! What must hold of every run, whatever happened to it.

use std::collections::{BTreeMap, HashSet};

use datatask_core::definition::RunIf;
use datatask_core::{
    AttemptId, EventKind, LogQuery, Reason, RunHandle, RunState, RunStatus, StepState,
};

use super::scenario::{Scenario, job};
use crate::support::{Happening, World, log_text};

pub async fn check(scenario: &Scenario, world: &World, run: &RunHandle, status: &RunStatus) {
    check_safety(scenario, world, status);
    endings(scenario, world, run, status).await;
    logs(scenario, run, status).await;
}

/// What holds even of a run that had to be given up.
pub fn check_safety(scenario: &Scenario, world: &World, status: &RunStatus) {
    order(scenario, world, status);
    attempts(scenario, world, status);
    limits(scenario, world);
}

fn upstream(scenario: &Scenario, step: &str) -> HashSet<usize> {
    let (mut found, mut rest) = (HashSet::new(), scenario.node_of(step).parents.clone());
    while let Some(parent) = rest.pop() {
        if found.insert(parent) {
            rest.extend(&scenario.nodes[parent].parents);
        }
    }
    found
}

fn order(scenario: &Scenario, world: &World, status: &RunStatus) {
    let (starts, ends) = (world.backend.starts(), world.backend.state().ends.clone());
    for (attempt, started) in &starts {
        let upstream: Vec<_> = upstream(scenario, attempt.step())
            .into_iter()
            .map(|index| &scenario.nodes[index])
            .collect();
        let is_upstream = |other: &AttemptId| {
            upstream
                .iter()
                .any(|node| node.name == scenario.node_of(other.step()).name)
        };
        for (earlier, end) in ends.iter().filter(|(other, _)| is_upstream(other)) {
            assert!(end <= started, "{attempt} started before {earlier} ended");
        }
        let failed = upstream.iter().any(|node| {
            !node.allow_failure && status.step(&node.name).unwrap().state() == StepState::Failed
        });
        match scenario.node_of(attempt.step()).run_if {
            RunIf::Success => assert!(!failed, "{attempt} ran after a failure"),
            RunIf::Failure => assert!(
                failed || status.message().is_some(),
                "{attempt} ran with no failure"
            ),
            _ => {}
        }
    }
}

fn attempts(scenario: &Scenario, world: &World, status: &RunStatus) {
    let asked = world.backend.state().asked.clone();
    let distinct: HashSet<_> = asked.iter().collect();
    assert_eq!(distinct.len(), asked.len(), "one was run twice: {asked:?}");
    let history = world.backend.state().history.clone();
    let mut started = HashSet::new();
    for (index, (attempt, what, _)) in history.iter().enumerate() {
        assert!(
            *what != Happening::Started || started.insert(attempt),
            "{attempt} started twice"
        );
        let is_earlier =
            |other: &AttemptId| other.step() == attempt.step() && other.number() < attempt.number();
        assert!(
            history[index..]
                .iter()
                .all(|(other, ..)| !is_earlier(other)),
            "{attempt} overlaps an earlier attempt"
        );
        assert!(attempt.number() as usize <= status.step(attempt.step()).unwrap().attempts().len());
    }
    for step in status.steps() {
        let node = scenario.node_of(step.name());
        let retried = &step.attempts()[..step.attempts().len().saturating_sub(1)];
        assert!(
            retried
                .iter()
                .all(|attempt| !matches!(attempt.reason(), None | Some(Reason::Cancelled))),
            "{step:?}"
        );
        let interrupted = retried
            .iter()
            .filter(|attempt| attempt.reason() == Some(Reason::Interrupted))
            .count();
        assert!(
            retried.len() - interrupted.min(node.interruption_retries as usize)
                <= node.retries as usize,
            "{step:?}"
        );
    }
}

fn limits(scenario: &Scenario, world: &World) {
    assert!(world.backend.peak(|_| true) <= scenario.max_parallel as usize);
    assert!(
        world
            .backend
            .peak(|attempt| scenario.node_of(attempt.step()).pooled)
            <= 1
    );
    for node in &scenario.nodes {
        let limit = node
            .for_each
            .map_or(1, |for_each| for_each.max_parallel as usize);
        assert!(
            world
                .backend
                .peak(|attempt| scenario.node_of(attempt.step()).name == node.name)
                <= limit
        );
    }
}

async fn endings(scenario: &Scenario, world: &World, run: &RunHandle, status: &RunStatus) {
    assert!(world.backend.is_clean(), "a workload was left behind");
    assert_eq!(
        &run.status().await.unwrap(),
        status,
        "the journal tells another story"
    );
    let (mut events, mut ended, mut stops) = (run.events(), BTreeMap::new(), Vec::new());
    while let Some(event) = events.next().await {
        match event.unwrap().kind() {
            EventKind::StepFinished { step, state, .. } => {
                assert_eq!(ended.insert(step.clone(), *state), None)
            }
            EventKind::RunStopping { message, .. } => stops.push(message.clone()),
            EventKind::AttemptLaunched { step, .. } => {
                assert!(
                    !ended.contains_key(step),
                    "{step} was launched after it ended"
                );
                let run_if = scenario.node_of(step).run_if;
                let allowed = match stops.last() {
                    None => true,
                    Some(stop) if stop.contains("force") => false,
                    Some(stop) if stop.contains("cancelled") => run_if == RunIf::Always,
                    Some(_) => run_if != RunIf::Success,
                };
                assert!(allowed, "{step} was launched after {stops:?}");
            }
            _ => {}
        }
    }
    assert_eq!(
        ended,
        status
            .steps()
            .iter()
            .map(|step| (step.name().to_owned(), step.state()))
            .collect()
    );
    let failed = status.steps().iter().any(|step| {
        step.state() == StepState::Failed && !scenario.node_of(step.name()).allow_failure
    });
    let expected = match stops.first() {
        Some(stop) if stop.contains("cancelled") => RunState::Cancelled,
        None if !failed => RunState::Succeeded,
        _ => RunState::Failed,
    };
    assert_eq!(status.state(), expected);
    if !stops.iter().any(|stop| stop.contains("force")) {
        let started = world.backend.started();
        let cleans_up = scenario.nodes.iter().filter(|node| {
            let upstream = upstream(scenario, &node.name);
            let is_upstream = |step: &String| {
                let name = &scenario.node_of(step).name;
                upstream
                    .iter()
                    .any(|&index| scenario.nodes[index].name == *name)
            };
            node.run_if == RunIf::Always && started.iter().any(is_upstream)
        });
        for node in cleans_up {
            assert_ne!(ended[&node.name], StepState::Cancelled, "{}", node.name);
        }
    }
}

async fn logs(scenario: &Scenario, run: &RunHandle, status: &RunStatus) {
    for step in status.steps() {
        for attempt in step.attempts() {
            let lines = log_text(
                run,
                LogQuery::new().step(step.name()).attempt(attempt.number()),
            )
            .await;
            let whole = job(scenario.seed, step.name(), attempt.number()).lines as usize;
            let was_stopped = matches!(attempt.reason(), Some(Reason::Cancelled | Reason::Timeout));
            let count = if was_stopped {
                lines.len().min(whole)
            } else {
                whole
            };
            assert_eq!(
                lines,
                (0..count)
                    .map(|line| format!("line {line}"))
                    .collect::<Vec<_>>()
            );
        }
    }
}
