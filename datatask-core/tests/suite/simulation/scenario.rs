//! Random pipelines, and what the file format says must become of them.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use datatask_core::definition::RunIf;
use datatask_core::{Manifest, Pipeline, Reason, Step, StepState};
use fastrand::Rng;

use crate::support::{Backend, Job};

#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    pub parents: Vec<usize>,
    pub run_if: RunIf,
    pub allow_failure: bool,
    pub retries: u32,
    pub interruption_retries: u32,
    pub pooled: bool,
    pub for_each: Option<ForEach>,
    /// It runs only if this parent succeeded.
    pub when: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct ForEach {
    /// The first parent's `list` output, or else two items.
    pub dynamic: bool,
    pub max_parallel: u32,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub seed: u64,
    pub nodes: Vec<Node>,
    pub max_parallel: u32,
    pub timeout: Option<Duration>,
    pub fail_fast: bool,
    /// When to cancel, and whether by force.
    pub cancel: Option<(Duration, bool)>,
}

impl Scenario {
    /// One whose result does not depend on timing.
    pub fn steady(seed: u64, most_steps: usize) -> Self {
        let mut random = Rng::with_seed(seed);
        loop {
            let nodes = (0..random.usize(1..=most_steps))
                .map(|index| node(index, &mut random))
                .collect();
            let scenario = Self {
                seed,
                nodes,
                max_parallel: random.u32(1..6),
                timeout: None,
                fail_fast: false,
                cancel: None,
            };
            // A step that could never run is refused.
            if scenario.pipeline().is_some() {
                return scenario;
            }
        }
    }

    /// One that may time out, fail fast or be cancelled.
    pub fn stormy(seed: u64, most_steps: usize) -> Self {
        let mut random = Rng::with_seed(!seed);
        let mut moment = |one_in| {
            (random.u8(..one_in) == 0).then(|| Duration::from_millis(random.u64(1..12_000)))
        };
        let (timeout, fail_fast, cancel) = (moment(3), moment(3).is_some(), moment(2));
        Self {
            timeout,
            fail_fast,
            cancel: cancel.map(|at| (at, seed.is_multiple_of(3))),
            ..Self::steady(seed, most_steps)
        }
    }

    pub fn pipeline(&self) -> Option<Pipeline> {
        let task = Manifest::builder("job")
            .timeout(Duration::from_secs(4))
            .retry_delay(Duration::from_millis(300));
        let task = task.start_timeout(Duration::from_secs(4)).build().unwrap();
        let name = |index: usize| &self.nodes[index].name;
        let steps = self.nodes.iter().map(|node| {
            let mut step = Step::new(&node.name, &task)
                .after(node.parents.iter().copied().map(name))
                .run_if(node.run_if)
                .allow_failure(node.allow_failure)
                .retries(node.retries)
                .interruption_retries(node.interruption_retries)
                .pool(if node.pooled { "pool" } else { "" });
            if let Some(parent) = node.when {
                step = step.when_in(
                    format!("${{{{ steps.{}.state }}}}", name(parent)),
                    ["succeeded"],
                );
            }
            match node.for_each {
                None => step,
                Some(ForEach {
                    dynamic: false,
                    max_parallel,
                }) => step.for_each(["a", "b"]).max_parallel(max_parallel),
                Some(ForEach { max_parallel, .. }) => step
                    .for_each_value(format!(
                        "${{{{ steps.{}.outputs.list ?? '[]' }}}}",
                        name(node.parents[0])
                    ))
                    .max_parallel(max_parallel),
            }
        });
        let mut pipeline = Pipeline::builder("random")
            .steps(steps)
            .max_parallel(self.max_parallel)
            .fail_fast(self.fail_fast);
        if let Some(timeout) = self.timeout {
            pipeline = pipeline.timeout(timeout);
        }
        pipeline.build().ok()
    }

    pub fn backend(&self) -> Backend {
        let seed = self.seed;
        Backend::new(move |attempt| job(seed, attempt.id().step(), attempt.id().number()))
    }

    pub fn node_of(&self, name: &str) -> &Node {
        self.nodes
            .iter()
            .find(|node| node.name == name.split('[').next().unwrap())
            .unwrap()
    }

    /// The state and the number of attempts of each step and instance of a steady scenario.
    pub fn expected(&self) -> BTreeMap<String, (StepState, usize)> {
        let mut all = BTreeMap::new();
        let (mut states, mut tainted, mut lists) =
            (Vec::new(), Vec::<bool>::new(), Vec::<Vec<bool>>::new());
        for node in &self.nodes {
            let failure_upstream = node.parents.iter().any(|&parent| tainted[parent]);
            let all_skipped = !node.parents.is_empty()
                && node
                    .parents
                    .iter()
                    .all(|&parent| states[parent] == StepState::Skipped);
            let unmet = node
                .when
                .is_some_and(|parent| states[parent] != StepState::Succeeded);
            let (state, attempts, list) = match (node.run_if, node.for_each) {
                (RunIf::Success, _) if failure_upstream => (StepState::Blocked, 0, Vec::new()),
                (RunIf::Success, _) if all_skipped => (StepState::Skipped, 0, Vec::new()),
                (RunIf::Failure, _) if !failure_upstream => (StepState::Skipped, 0, Vec::new()),
                _ if unmet => (StepState::Skipped, 0, Vec::new()),
                (_, None) => self.play(node, &node.name),
                (_, Some(for_each)) => {
                    let (mut state, mut gathered) = (StepState::Succeeded, Vec::new());
                    let items = if for_each.dynamic {
                        lists[node.parents[0]].clone()
                    } else {
                        vec![true; 2]
                    };
                    for (item, is_there) in items.iter().enumerate() {
                        let name = format!("{}[{item}]", node.name);
                        let (own, attempts, _) = if *is_there {
                            self.play(node, &name)
                        } else {
                            (StepState::Skipped, 0, Vec::new())
                        };
                        gathered.push(own == StepState::Succeeded);
                        state = if own == StepState::Failed { own } else { state };
                        all.insert(name, (own, attempts));
                    }
                    if items.contains(&true) && !gathered.contains(&true) {
                        gathered.clear();
                    }
                    (state, 0, gathered)
                }
            };
            tainted.push(failure_upstream || (state == StepState::Failed && !node.allow_failure));
            states.push(state);
            lists.push(list);
            all.insert(node.name.clone(), (state, attempts));
        }
        all
    }

    /// The state, the attempts, and for each item of the `list` output whether it is no gap.
    fn play(&self, node: &Node, name: &str) -> (StepState, usize, Vec<bool>) {
        let (mut retries, mut interruption_retries) = (node.retries, node.interruption_retries);
        for number in 1.. {
            let job = job(self.seed, name, number);
            let ends = job.stuck.is_none() && job.time < Duration::from_secs(4);
            match job.outcome.reason() {
                None if ends => {
                    let list: Vec<u8> =
                        serde_json::from_str(job.outcome.outputs().get("list").unwrap()).unwrap();
                    return (
                        StepState::Succeeded,
                        number as usize,
                        vec![true; list.len()],
                    );
                }
                Some(Reason::Interrupted) if interruption_retries > 0 => interruption_retries -= 1,
                _ if retries > 0 => retries -= 1,
                _ => return (StepState::Failed, number as usize, Vec::new()),
            }
        }
        unreachable!()
    }
}

fn node(index: usize, random: &mut Rng) -> Node {
    let parents: Vec<_> = (0..index)
        .filter(|_| random.usize(..index + 1) < 2)
        .collect();
    let for_each = ForEach {
        dynamic: !parents.is_empty() && random.bool(),
        max_parallel: random.u32(1..3),
    };
    Node {
        name: format!("s{index}"),
        run_if: match random.u8(..8) {
            0 | 1 => RunIf::Always,
            2 if !parents.is_empty() => RunIf::Failure,
            _ => RunIf::Success,
        },
        allow_failure: random.u8(..6) == 0,
        retries: random.u32(..5) / 2,
        interruption_retries: random.u32(..2),
        pooled: random.u8(..3) == 0,
        for_each: (random.u8(..4) == 0).then_some(for_each),
        when: parents.last().copied().filter(|_| random.u8(..5) == 0),
        parents,
    }
}

pub fn job(seed: u64, step: &str, number: u32) -> Job {
    let mut hasher = DefaultHasher::new();
    (seed, step, number).hash(&mut hasher);
    let mut random = Rng::with_seed(hasher.finish());
    let plain = format!("{}ms lines:{}", random.u32(1..3000), random.u32(..3));
    Job::parse(&match random.u8(..30) {
        0..5 => format!("{plain} fail"),
        5..8 => format!("{plain} interrupt"),
        8 => "hang".to_owned(),
        9 => "stuck".to_owned(),
        _ => format!(
            "{plain} list={}",
            ["[]", "[1]", "[1,2,3]"][random.usize(..3)]
        ),
    })
}
