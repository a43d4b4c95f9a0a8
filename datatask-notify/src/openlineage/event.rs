//! OpenLineage's run event and its facets, as JSON.

use chrono::{DateTime, Utc};
use datatask_core::{RunSummary, StepLineage};
use serde::Serialize;
use serde_json::{Value, json};

use super::namespace::JobRun;

const PRODUCER: &str = concat!("pkg:cargo/datatask-notify@", env!("CARGO_PKG_VERSION"));
const SPEC: &str = "https://openlineage.io/spec";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Transition {
    Start,
    Complete,
    Fail,
    Abort,
}

#[derive(Serialize)]
pub(super) struct RunEvent(Value);

impl RunEvent {
    /// `of` is the run of `run`, or of one of its steps.
    pub fn new(transition: Transition, time: DateTime<Utc>, of: &JobRun, run: &RunSummary) -> Self {
        let mut event = of.to_json();
        event["eventType"] = json!(transition);
        event["eventTime"] = json!(time);
        event["producer"] = json!(PRODUCER);
        event["schemaURL"] = json!(format!("{SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent"));
        let nominal = json!({"nominalStartTime": run.scheduled_time()});
        let labels = run
            .labels()
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()));
        let tags = labels.chain([("datatask-run", run.id().as_str())]);
        let tags = Vec::from_iter(tags.map(|(key, value)| json!({"key": key, "value": value})));
        event["run"]["facets"] = json!({
            "nominalTime": facet("1-0-1", "NominalTimeRunFacet", nominal),
            "tags": facet("1-0-0", "TagsRunFacet", json!({"tags": tags})),
        });
        Self(event)
    }

    pub fn job_type(mut self, name: &str) -> Self {
        let fields = json!({"processingType": "BATCH", "integration": "DATATASK", "jobType": name});
        self.0["job"]["facets"]["jobType"] = facet("2-0-4", "JobTypeJobFacet", fields);
        self
    }

    pub fn parent(mut self, parent: &JobRun, root: &JobRun) -> Self {
        let fields = parent.as_parent(Some(root));
        self.0["run"]["facets"]["parent"] = facet("1-2-0", "ParentRunFacet", fields);
        self
    }

    pub fn error(mut self, message: &str) -> Self {
        // The facet requires a language, and a job may be written in any.
        let fields = json!({"message": message, "programmingLanguage": "unknown"});
        self.0["run"]["facets"]["errorMessage"] = facet("1-0-1", "ErrorMessageRunFacet", fields);
        self
    }

    pub fn datasets(mut self, lineage: &StepLineage, namespace: &str) -> Self {
        let output = |name: &str| {
            let mut output = dataset(name, namespace);
            if let Some(rows) = lineage.rows(name) {
                let fields = json!({"rowCount": rows});
                output["outputFacets"]["outputStatistics"] =
                    facet("1-0-2", "OutputStatisticsOutputDatasetFacet", fields);
            }
            output
        };
        self.0["inputs"] = lineage.read().map(|it| dataset(it, namespace)).collect();
        self.0["outputs"] = lineage.written().map(output).collect();
        self
    }
}

fn facet(version: &str, name: &str, mut fields: Value) -> Value {
    fields["_producer"] = json!(PRODUCER);
    fields["_schemaURL"] = json!(format!("{SPEC}/facets/{version}/{name}.json#/$defs/{name}"));
    fields
}

/// OpenLineage names `s3://bucket/key` as `key` in `s3://bucket`.
fn dataset(name: &str, namespace: &str) -> Value {
    let of_url = name.split_once("://").and_then(|(scheme, rest)| {
        let (authority, path) = rest.split_once('/').filter(|(_, path)| !path.is_empty())?;
        Some(json!({"namespace": format!("{scheme}://{authority}"), "name": path}))
    });
    of_url.unwrap_or_else(|| json!({"namespace": namespace, "name": name}))
}
