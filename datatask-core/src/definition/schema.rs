//! JSON Schema for both files, so that editors can complete and check them.

use serde_json::{Map, Value, json};

use super::{
    CatchUp, Kind, MAX_ITEMS, MAX_STEPS, Manifest, Overlap, PRIORITIES, Pipeline, PullPolicy, RunIf,
};

impl Manifest {
    /// A JSON Schema (draft 7) of a task's file. It knows keys and types, but not every rule.
    pub fn json_schema() -> Value {
        document("DataTask manifest", manifest(&[]))
    }
}

impl Pipeline {
    /// A JSON Schema (draft 7) of a pipeline's file. It knows keys and types, but not every rule.
    pub fn json_schema() -> Value {
        document("DataTask pipeline", pipeline())
    }
}

/// A key, the schema of its value, and what it means.
type Key = (&'static str, Value, &'static str);

fn document(title: &str, mut schema: Value) -> Value {
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = title.into();
    schema
}

#[rustfmt::skip]
fn manifest(required: &[&str]) -> Value {
    let keys = [
        ("name", text(), "The task's name: any text. Required, but a YAML file's defaults to the file's."),
        ("type", word(Kind::WORDS), "A job runs to its end; a deployment or a service keeps running. Default: job."),
        ("labels", any_of([text(), map(text())]), "Set on the container, Job and pod: \"app:x,tier:y\", or an object."),
        ("image", text(), "Another spelling of image-source."),
        ("image-source", text(), "The image to run. If absent, image-destination runs."),
        ("image-destination", text(), "The tag under which code/Dockerfile is built and pushed."),
        ("image-pull-policy", word(PullPolicy::WORDS), "Default: Always for the tag latest or none, else IfNotPresent."),
        ("cmd", list(text()), "The program and its arguments. Replaces the image's entrypoint; no shell reads it."),
        ("script", text(), "Text for sh -eu -c, instead of cmd. It cannot hold ${{ }}: pass values in env."),
        ("args", list(text()), "Arguments to cmd, or without it to the image's entrypoint."),
        ("user", json!({"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9]+(:[0-9]+)?$"}), "Who the program runs as, in numbers: 1000 or \"1000:1000\". Default: the image's user."),
        ("working-dir", text(), "The absolute path in which the program starts. Default: the image's."),
        ("init", flag(), "Whether the program is kept from being PID 1, and its orphans are reaped. Default: false."),
        ("shm-size", amount(), "The size of /dev/shm, such as 1Gi."),
        ("cpu-request", amount(), "CPU to reserve, such as 0.5 or 500m."),
        ("cpu-limit", amount(), "The most CPU to use, such as 0.5 or 500m."),
        ("memory-request", amount(), "Memory to reserve, such as 500Mi."),
        ("memory-limit", amount(), "The most memory to use, such as 500Mi."),
        ("gpu-limit", count(), "Whole NVIDIA GPUs."),
        ("svc-account-secret", text(), "A secret, mounted as the read-only folder $DATATASK_SECRET_DIR."),
        ("service-account", text(), "The pod's service account, on Kubernetes."),
        ("image-pull-secrets", list(text()), "Secrets with registry credentials, on Kubernetes."),
        ("volumes", list(volume()), "Docker volumes or PersistentVolumeClaims to mount."),
        ("kubernetes", json!({"type": "object"}), "A patch to the pod's spec, if the host allows one."),
        ("executor", text(), "One of the host's executors. Default: its first."),
        ("stop-signal", amount(), "The signal that asks the program to stop, such as SIGINT. Default: the image's."),
        ("stop-grace", amount(), "The time between the stop signal and the kill. Default: 30s."),
        ("replicas", count(), "How many copies of a deployment or service run."),
        ("container-port", count(), "The port that a service listens on."),
        ("published", published(), "How a service is exposed."),
        ("resume", flag(), "Whether an attempt is told, in DATATASK_DONE, which parts the one before it had done. Default: false."),
    ];
    object(required, keys.into_iter().chain(attempt_keys()).chain(dataset_keys()).chain(target_keys()))
}

#[rustfmt::skip]
fn pipeline() -> Value {
    let steps = json!({"type": "array", "items": step(), "minItems": 1, "maxItems": MAX_STEPS});
    let keys = [
        ("name", text(), "The pipeline's name: any text. Required, but a YAML file's defaults to the file's."),
        ("original", text(), "Informational."),
        ("labels", any_of([text(), map(text())]), "Put on its runs: \"team:sales,tier:1\", or an object."),
        ("defaults", object(&[], attempt_keys()), "What each step gets, unless it or its task sets it. env is merged by name."),
        ("tasks", steps, "The steps, in any order."),
        ("timeout", amount(), "How long the whole run may take, such as 1h30m."),
        ("max-parallel", count(), "How many steps may be active at once."),
        ("fail-fast", flag(), "Whether a failure stops the other branches. Default: false."),
        ("outputs", map(text()), "What a step that runs this pipeline outputs, such as ${{ steps.load.outputs.rows }}."),
    ];
    object(&["tasks"], keys.into_iter().chain(target_keys()))
}

#[rustfmt::skip]
fn step() -> Value {
    let when = object(&["input"], [
        ("input", text(), "The value to test, such as ${{ params.mode }}."),
        ("in", list(text()), "The step runs only if the input is one of these."),
        ("not-in", list(text()), "The step runs only if the input is none of these."),
    ]);
    let wait = object(&[], [
        ("run", text(), "A task or pipeline whose run for the same period must succeed."),
        ("dataset", text(), "A dataset that must be updated for the same period."),
        ("offset", text(), "With run or dataset: shifts the scheduled time, such as -1d."),
        ("for", amount(), "How long to wait, such as 10m."),
        ("until", text(), "The time to wait for, in RFC 3339."),
    ]);
    let approval = object(&[], [
        ("message", text(), "What to ask."),
        ("groups", list(text()), "Whose members may decide."),
    ]);
    let poll = object(&["every"], [
        ("every", amount(), "The pause between tries, such as 5m."),
        ("exit-code", count(), "The code by which the task says \"not yet\". Default: 75."),
    ]);
    let items = json!({"type": ["array", "string"], "maxItems": MAX_ITEMS});
    let keys = [
        ("name", text(), "The step's name, unique in the pipeline."),
        ("task", text(), "Another spelling of namespacetask."),
        ("namespacetask", text(), "The task to run: its path from the workspace."),
        ("manifest", manifest(&["name"]), "A task written here, instead of namespacetask."),
        ("pipeline", text(), "A pipeline to run as a child, instead of a task."),
        ("wait", wait, "A run, a dataset or a time to wait for, instead of a task."),
        ("approval", approval, "A person's decision to wait for, instead of a task."),
        ("poll", poll, "Repeats the task for as long as it exits with one code."),
        ("after", list(text()), "Another spelling of dependance."),
        ("dependance", list(text()), "The steps that must end first."),
        ("run-if-error", flag(), "true means \"run-if\": \"always\"."),
        ("run-if", word(RunIf::WORDS), "Run if nothing upstream failed (the default), if something did, or either way."),
        ("allow-failure", flag(), "Its failure fails neither its dependants nor the run."),
        ("rerun", flag(), "A retry of the run repeats it even if it succeeded."),
        ("when", when, "A condition; the step is skipped unless it holds."),
        ("for-each", items, "A list, or one ${{ }} that yields a JSON list: an instance runs for each item."),
        ("max-parallel", count(), "How many instances of the for-each may be active at once."),
        ("params", map(text()), "Values for the task's params."),
    ];
    let mut step = object(&["name"], keys.into_iter().chain(attempt_keys()).chain(dataset_keys()));
    let kinds = ["task", "namespacetask", "manifest", "pipeline", "wait", "approval"];
    step["anyOf"] = kinds.into_iter().map(|key| json!({"required": [key]})).collect();
    step
}

/// What a manifest sets and a step can override.
#[rustfmt::skip]
fn attempt_keys() -> [Key; 9] {
    [
        ("env", env(), "Environment variables: an object of names and values, or a list."),
        ("pool", text(), "A concurrency limit that the host declares."),
        ("timeout", amount(), "How long an attempt may run, such as 90s or 1h30m. Default: no limit."),
        ("start-timeout", amount(), "How long an attempt may take to start. Default: 10m."),
        ("retries", count(), "How many more attempts follow a failed one. Default: 0."),
        ("retry-delay", amount(), "The wait before the first retry; it doubles. Default: 10s."),
        ("retry-max-delay", amount(), "The longest wait before a retry. Default: 10m."),
        ("interruption-retries", count(), "Retries that interrupted attempts spend first. Default: 0."),
        ("no-retry-exit-codes", list(count()), "Exit codes, from 1 to 255, that fail the step at once."),
    ]
}

#[rustfmt::skip]
fn dataset_keys() -> [Key; 2] {
    let entry = object(&["name"], [
        ("name", text(), "The dataset's name."),
        ("max-age", amount(), "How long after its latest scheduled time it is stale, such as 26h."),
    ]);
    [
        ("produces", list(any_of([entry, text()])), "The datasets that it updates. A name that ends in * admits those that the job reports."),
        ("consumes", list(text()), "The datasets that it reads, for lineage."),
    ]
}

#[rustfmt::skip]
fn trigger() -> Value {
    object(&[], [
        ("run", text(), "A task or pipeline, after each of whose runs this starts."),
        ("dataset", text(), "A dataset, after each of whose updates this starts. It may end in *."),
        ("state", word(&["succeeded", "failed", "cancelled"]), "With run: how that must end. Default: succeeded."),
        ("backfills", flag(), "Whether a backfill's runs count. Default: false."),
        ("coalesce", flag(), "Whether only the latest scheduled time waits behind an active run. Default: false."),
    ])
}

/// What both kinds of file have because both can be run.
#[rustfmt::skip]
fn target_keys() -> [Key; 8] {
    [
        ("params", map(any_of([text(), json!({"type": "null"})])), "Each param with its default; null means required."),
        ("priority", priority(), "From -100 to 100: higher goes first for a slot. A task's beats its pipeline's. Default: 0."),
        ("schedule", json!({"type": "string"}), "A five-field crontab, or @daily and the like. L is the last day of the month."),
        ("timezone", json!({"type": "string"}), "The schedule's IANA time zone. Default: UTC."),
        ("overlap", word(Overlap::WORDS), "What a tick does while a run is active. Default: queue."),
        ("catch-up", word(CatchUp::WORDS), "Which missed ticks are made up for. Default: latest."),
        ("deadline", amount(), "How long after each tick it is late, unless it has succeeded."),
        ("triggers", list(trigger()), "The events after which it runs, instead of a schedule. Any one is enough."),
    ]
}

#[rustfmt::skip]
fn env() -> Value {
    let secret = object(&["name", "key"], [
        ("name", text(), "The secret's name."),
        ("key", text(), "The key within it."),
    ]);
    let name = ("name", text(), "The variable's name.");
    let keys = [
        ("value", text(), "Its value."),
        ("valueFrom", object(&["secretKeyRef"], [("secretKeyRef", secret, "One key of a secret.")]), "Where its value is kept."),
        ("mask", flag(), "With valueFrom: false for a value that is no secret, such as a port. Default: true."),
    ];
    json!({
        "type": ["array", "object"],
        "items": object(&["name"], keys.clone().into_iter().chain([name])),
        "additionalProperties": any_of([text(), object(&[], keys)]),
    })
}

#[rustfmt::skip]
fn volume() -> Value {
    object(&["name", "path"], [
        ("name", text(), "The volume or claim."),
        ("path", text(), "The absolute path at which it is mounted."),
        ("read-only", flag(), "Default: false."),
    ])
}

#[rustfmt::skip]
fn published() -> Value {
    object(&[], [
        ("prefix", text(), "The path under which requests reach the service."),
        ("rewrite", text(), "What replaces the prefix in the requests that it sees."),
        ("access", text(), "The group whose members may call it."),
        ("bypass_auth", flag(), "Whether anyone may call it. Default: false."),
        ("timeout_ms", count(), "How long a request may take, in milliseconds."),
        ("sticky_sessions", flag(), "Whether a client keeps reaching the same replica."),
    ])
}

fn object(required: &[&str], keys: impl IntoIterator<Item = Key>) -> Value {
    let notes = [
        ("$schema", text(), "For editors."),
        ("description", text(), "For people."),
    ];
    let properties = keys
        .into_iter()
        .chain(notes)
        .map(|(key, mut schema, meaning)| {
            if !required.contains(&key) {
                schema = any_of([schema, json!({"enum": ["", null]})]);
            }
            schema["description"] = meaning.into();
            (key.to_owned(), schema)
        });
    json!({
        "type": "object",
        "required": required,
        "properties": properties.collect::<Map<_, _>>(),
        "patternProperties": {"^x-": {}},
        "additionalProperties": false,
    })
}

fn text() -> Value {
    json!({"type": ["string", "number", "boolean"]})
}

/// A quantity, a duration or a signal.
fn amount() -> Value {
    json!({"type": ["string", "number"], "minimum": 0})
}

fn count() -> Value {
    json!({"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9]+$"})
}

fn priority() -> Value {
    let (minimum, maximum) = PRIORITIES.into_inner();
    json!({"type": ["integer", "string"], "minimum": minimum, "maximum": maximum, "pattern": "^[-+]?[0-9]+$"})
}

fn flag() -> Value {
    json!({"enum": [true, false, "true", "false"]})
}

fn word(words: &[&str]) -> Value {
    json!({"enum": words})
}

fn list(item: Value) -> Value {
    json!({"type": "array", "items": item})
}

fn map(value: Value) -> Value {
    json!({"type": "object", "additionalProperties": value})
}

fn any_of(schemas: [Value; 2]) -> Value {
    json!({"anyOf": schemas})
}
