//! What is fixed about a run beyond the store's columns. It is stored as JSON.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, FixedOffset};
use serde::{Deserialize, Serialize};

use crate::executor::{RunFacts, Scope};
use crate::store::RunRecord;
use crate::{Error, RunId, Trigger};

/// The version of a run's header, plan, journal and log framing together.
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Header {
    format: u32,
    pub trigger: Trigger,
    pub scheduled_time: DateTime<FixedOffset>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_scheduled_time: Option<DateTime<FixedOffset>>,
    /// Every param, with defaults filled in.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub params: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<RunId>,
    /// The one step that runs, as in the plan, for lists that read no plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub revisions: BTreeMap<String, String>,
    pub needs: Needs,
}

/// What an engine must have to take the run over.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Needs {
    pub default_executor: String,
    pub executors: BTreeMap<String, Scope>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub pools: BTreeSet<String>,
}

impl Header {
    pub fn new(trigger: Trigger, scheduled_time: DateTime<FixedOffset>) -> Self {
        Self {
            format: FORMAT,
            trigger,
            scheduled_time,
            previous_scheduled_time: None,
            params: BTreeMap::new(),
            schedule: None,
            retry_of: None,
            only: None,
            revisions: BTreeMap::new(),
            needs: Needs::default(),
        }
    }

    pub fn facts(&self, id: RunId) -> RunFacts {
        RunFacts {
            id,
            scheduled_time: self.scheduled_time,
            previous_scheduled_time: self.previous_scheduled_time,
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a header holds only text and numbers")
    }

    pub fn decode(run: &RunRecord) -> Result<Self, Error> {
        crate::versioned::decode(&run.header, FORMAT, || format!("run {}", run.id))
    }
}

impl std::fmt::Display for Needs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let executors = self
            .executors
            .iter()
            .map(|(name, scope)| format!("the executor `{name}` ({scope})"));
        let pools = self.pools.iter().map(|name| format!("the pool `{name}`"));
        f.write_str(&executors.chain(pools).collect::<Vec<_>>().join(" and "))
    }
}
