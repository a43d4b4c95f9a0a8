//! What is fixed about a run beyond the store's columns. It is stored as JSON.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, FixedOffset};
use serde::{Deserialize, Serialize};

use crate::attempt::{RunFacts, Scope};
use crate::definition::names::SecretAliases;
use crate::definition::{Manifest, Schedule};
use crate::format::{self, Unreadable};
use crate::id::RunId;
use crate::plan::Plan;
use crate::records::RunRecord;
use crate::state::Trigger;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    /// The version of the header, plan, journal and log framing together.
    #[serde(rename = "format")]
    pub format: u32,
    #[serde(rename = "trigger")]
    pub trigger: Trigger,
    #[serde(rename = "scheduled-time")]
    pub scheduled_time: DateTime<FixedOffset>,
    #[serde(
        rename = "previous-scheduled-time",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub previous_scheduled_time: Option<DateTime<FixedOffset>>,
    /// The zone of its schedule, if that is not UTC.
    #[serde(rename = "timezone", default, skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    /// The host's vars that it uses.
    #[serde(rename = "vars", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub vars: BTreeMap<String, String>,
    #[serde(
        rename = "secret-aliases",
        default,
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub secret_aliases: SecretAliases,
    /// The host's address, if it uses that.
    #[serde(rename = "url", default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Every param, with defaults filled in.
    #[serde(rename = "params", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub params: BTreeMap<String, String>,
    #[serde(rename = "schedule", default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    #[serde(rename = "retry-of", default, skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<RunId>,
    /// The one step that runs, as in the plan, for lists that read no plan.
    #[serde(rename = "only", default, skip_serializing_if = "Option::is_none")]
    pub only: Option<String>,
    #[serde(
        rename = "revisions",
        default,
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub revisions: BTreeMap<String, String>,
    /// Only runs of one target with the same key wait for each other.
    #[serde(
        rename = "overlap-key",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub overlap_key: Option<String>,
    /// It is a tick that had to queue behind a backfill, and that no later tick may displace.
    #[serde(
        rename = "behind-backfill",
        default,
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub behind_backfill: bool,
    /// The shared pool in which each of its steps takes a slot.
    #[serde(rename = "pool", default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// Its request's, over those of its definitions.
    #[serde(rename = "priority", default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<i8>,
    #[serde(rename = "parent", default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
    #[serde(
        rename = "triggered-by",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub cause: Option<Cause>,
    /// The targets of the runs whose events led to this one, or to its parent, oldest first.
    #[serde(rename = "chain", default, skip_serializing_if = "Vec::is_empty")]
    pub chain: Vec<String>,
    /// Whose scheduled time it has, if a trigger started it or its parent.
    #[serde(rename = "origin", default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Producer>,
    /// While it is queued, an event for a later time takes its place.
    #[serde(
        rename = "coalesces",
        default,
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub coalesces: bool,
    /// It is a retry, a child or an effect of a backfill's run.
    #[serde(
        rename = "of-backfill",
        default,
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub of_backfill: bool,
    #[serde(
        rename = "started-by",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub started_by: Option<String>,
    #[serde(rename = "needs")]
    pub needs: Needs,
}

/// The event that a trigger started a run for. It serialises with a key for each field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cause {
    /// The run in which it happened.
    #[serde(rename = "run")]
    pub run: RunId,
    /// That run's target.
    #[serde(rename = "target")]
    pub target: String,
    /// The step that updated datasets. Without one, the event is the run's end.
    #[serde(rename = "step", default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// The first 20 of its datasets that the trigger follows.
    #[serde(rename = "datasets", default, skip_serializing_if = "Vec::is_empty")]
    pub datasets: Vec<String>,
}

/// A target, and the schedule that sets its periods.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Producer {
    #[serde(rename = "target")]
    pub target: String,
    #[serde(rename = "schedule", default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
}

/// The step whose child a run is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Parent {
    #[serde(rename = "run")]
    pub run: RunId,
    #[serde(rename = "step")]
    pub step: String,
    #[serde(rename = "root")]
    pub root: Producer,
    /// That step's, for those of the child's that have none.
    #[serde(rename = "priority")]
    pub priority: i8,
    /// Different each time that an engine tries to create the child.
    #[serde(rename = "nonce")]
    pub nonce: RunId,
    /// The params that the step passed. The others took their defaults.
    #[serde(rename = "passed", default, skip_serializing_if = "BTreeSet::is_empty")]
    pub passed: BTreeSet<String>,
    /// The step runs `always`, so only a forced cancel of the parent reaches the child.
    #[serde(
        rename = "cleans-up",
        default,
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub cleans_up: bool,
}

/// The environment, executors and pools that a run, or a part of it, uses.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Needs {
    #[serde(rename = "default-executor")]
    pub default_executor: String,
    #[serde(rename = "executors")]
    pub executors: BTreeMap<String, Scope>,
    #[serde(rename = "pools", default, skip_serializing_if = "BTreeSet::is_empty")]
    pub pools: BTreeSet<String>,
    /// Which pools are shared is fixed when the run is created, whatever a later owner declares.
    #[serde(
        rename = "shared-pools",
        default,
        skip_serializing_if = "BTreeSet::is_empty"
    )]
    pub shared_pools: BTreeSet<String>,
    #[serde(
        rename = "environment",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    pub environment: Option<String>,
    /// It has datasets or steps that run no job, which need a store that keeps values.
    #[serde(rename = "parks", default, skip_serializing_if = "std::ops::Not::not")]
    pub parks: bool,
}

impl Header {
    pub fn new(trigger: Trigger, scheduled_time: DateTime<FixedOffset>) -> Self {
        Self {
            format: 1,
            trigger,
            scheduled_time,
            previous_scheduled_time: None,
            timezone: None,
            vars: BTreeMap::new(),
            secret_aliases: SecretAliases::new(),
            url: None,
            params: BTreeMap::new(),
            schedule: None,
            retry_of: None,
            only: None,
            revisions: BTreeMap::new(),
            overlap_key: None,
            behind_backfill: false,
            pool: None,
            priority: None,
            parent: None,
            cause: None,
            chain: Vec::new(),
            origin: None,
            coalesces: false,
            of_backfill: false,
            started_by: None,
            needs: Needs::default(),
        }
    }

    /// The part that a child inherits: the time that it is for, its values, its pool and its priority.
    pub fn for_child(&self, params: BTreeMap<String, String>) -> Self {
        let mut header = Self::new(Trigger::Parent, self.scheduled_time);
        header.params = params;
        header.previous_scheduled_time = self.previous_scheduled_time;
        header.timezone.clone_from(&self.timezone);
        header.vars.clone_from(&self.vars);
        header.url.clone_from(&self.url);
        header.secret_aliases.clone_from(&self.secret_aliases);
        header.pool.clone_from(&self.pool);
        header.priority = self.priority;
        header.chain.clone_from(&self.chain);
        header.origin.clone_from(&self.origin);
        header.of_backfill = self.stems_from_backfill();
        header
            .needs
            .default_executor
            .clone_from(&self.needs.default_executor);
        header
    }

    /// Whose periods its datasets go by.
    pub fn producer(&self, plan: &Plan) -> Producer {
        self.origin.clone().unwrap_or_else(|| self.root(plan))
    }

    /// Its topmost parent, or else itself.
    pub fn root(&self, plan: &Plan) -> Producer {
        match &self.parent {
            Some(parent) => parent.root.clone(),
            None => Producer {
                target: plan.target().to_owned(),
                schedule: plan.definition().schedule().cloned(),
            },
        }
    }

    /// Whether it is a child, or one step by itself. Neither has done the whole work of a period.
    pub fn is_partial(&self) -> bool {
        self.parent.is_some() || self.only.is_some()
    }

    pub fn stems_from_backfill(&self) -> bool {
        self.of_backfill || self.is_backfill()
    }

    pub fn facts(&self, id: RunId, target: &str) -> RunFacts {
        RunFacts {
            id,
            scheduled_time: self.scheduled_time,
            previous_scheduled_time: self.previous_scheduled_time,
            timezone: self.timezone.clone(),
            target: Some(target.to_owned()),
            url: self.url.clone(),
            vars: self.vars.clone(),
            secret_aliases: self.secret_aliases.clone(),
            info: None,
        }
    }

    /// Whether release 0.1.0 would ignore something that it says.
    pub fn has_new_keys(&self) -> bool {
        !self.secret_aliases.is_empty()
            || self.priority.is_some()
            || self.parent.is_some()
            || self.cause.is_some()
            || self.needs.environment.is_some()
            || !self.needs.shared_pools.is_empty()
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a header holds only text and numbers")
    }

    pub fn decode(run: &RunRecord) -> Result<Self, Unreadable> {
        format::decode(&run.header, || format!("run {}", run.id))
    }

    /// Whether it was asked for as a backfill. A schedule's own catching up has that trigger too.
    pub fn is_backfill(&self) -> bool {
        self.trigger == Trigger::Backfill && self.schedule.is_none()
    }
}

/// What a run still needs of an engine.
#[derive(Default)]
pub(crate) struct Remaining {
    /// For attempts that may have left a workload.
    pub live: Needs,
    /// For attempts that may yet be launched.
    pub ahead: Needs,
    pub is_cancelled: bool,
}

impl Needs {
    /// The name of the executor that runs a task.
    pub fn executor_of<'a>(&'a self, manifest: &'a Manifest) -> &'a str {
        manifest.executor().unwrap_or(&self.default_executor)
    }

    /// The default one first, if it is used.
    pub fn executor_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.executors.keys().cloned().collect();
        names.sort_by_key(|name| *name != self.default_executor);
        names
    }

    pub fn is_empty(&self) -> bool {
        self.executors.is_empty()
            && self.pools.is_empty()
            && self.shared_pools.is_empty()
            && self.environment.is_none()
            && !self.parks
    }

    pub fn add(&mut self, other: &Self) {
        self.executors.extend(other.executors.clone());
        self.pools.extend(other.pools.iter().cloned());
        self.shared_pools.extend(other.shared_pools.iter().cloned());
        self.environment = self.environment.take().or(other.environment.clone());
        self.parks |= other.parks;
    }

    pub fn copy_executor(&mut self, from: &Self, name: &str) {
        if !self.executors.contains_key(name)
            && let Some(scope) = from.executors.get(name)
        {
            self.executors.insert(name.to_owned(), scope.clone());
            self.environment.clone_from(&from.environment);
        }
    }

    pub fn copy_pool(&mut self, from: &Self, pool: &str) {
        let pools = if from.shared_pools.contains(pool) {
            &mut self.shared_pools
        } else {
            &mut self.pools
        };
        if !pools.contains(pool) {
            pools.insert(pool.to_owned());
        }
    }
}

impl std::fmt::Display for Needs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let executors = self
            .executors
            .iter()
            .map(|(name, scope)| format!("the executor `{name}` ({scope})"));
        let pools = self.pools.iter().map(|name| format!("the pool `{name}`"));
        let environment = self.environment.iter();
        let environment = environment.map(|name| format!("the environment `{name}`"));
        let shared = self.shared_pools.iter();
        let shared = shared.map(|name| format!("a store for the shared pool `{name}`"));
        let parks = self.parks.then(|| "a store that keeps values".to_owned());
        let all = environment.chain(executors).chain(pools).chain(shared);
        let all: Vec<_> = all.chain(parks).collect();
        f.write_str(&all.join(" and "))
    }
}
