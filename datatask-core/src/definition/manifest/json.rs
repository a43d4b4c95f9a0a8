//! A manifest from its file, and back.

use std::sync::Arc;

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Fields, Manifest};
use crate::definition::duration::Span;
use crate::definition::json::{self, Draft, Node, Object, Read, Reader, WriteKeys};
use crate::definition::priority::Priority;
use crate::definition::problem::{At, Problems};
use crate::definition::schedule::Timing;
use crate::definition::{AttemptLimits, DatasetKeys, Invalid, ParseOptions, Parsed, script};

impl Manifest {
    /// Reads the text of a `manifest.json`. [`ParseOptions`] has other ways.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self, Invalid> {
        ParseOptions::new().manifest(json).map(Parsed::into_value)
    }

    /// The text of a `manifest.json` that reads back as an equal manifest.
    pub fn to_json(&self) -> String {
        json::to_text(self)
    }
}

/// What this returns is unchecked, and must not leave the module as it is.
impl Read for Manifest {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let mut object = Object::open(node, at, reader)?;
        object.accept_plain_spelling("image-source");
        Some(Self(Arc::new(Fields {
            name: object.title(),
            kind: object.get("type"),
            labels: object.get("labels").unwrap_or_default(),
            image_source: object.get("image-source"),
            image_destination: object.get("image-destination"),
            pull_policy: object.get("image-pull-policy"),
            cmd: read_command(&mut object),
            args: object.get("args").unwrap_or_default(),
            env: object.get("env").unwrap_or_default(),
            user: object.get_new("user"),
            working_dir: object.get_new("working-dir"),
            init: object.get_new("init").unwrap_or_default(),
            shm_size: object.get_new("shm-size"),
            cpu_request: object.get("cpu-request"),
            cpu_limit: object.get("cpu-limit"),
            memory_request: object.get("memory-request"),
            memory_limit: object.get("memory-limit"),
            gpu_limit: object.get("gpu-limit"),
            svc_account_secret: object.get("svc-account-secret"),
            service_account: object.get("service-account"),
            image_pull_secrets: object.get("image-pull-secrets").unwrap_or_default(),
            volumes: object.get("volumes").unwrap_or_default(),
            kubernetes: object.get("kubernetes"),
            executor: object.get("executor"),
            pool: object.get("pool"),
            priority: object.get_new("priority").map(|Priority(number)| number),
            stop_signal: object.get("stop-signal"),
            stop_grace: object.get("stop-grace").map(|Span(grace)| grace),
            replicas: object.get("replicas"),
            container_port: object.get("container-port"),
            published: object.get("published"),
            limits: AttemptLimits::read(&mut object),
            resume: object.get_new("resume").unwrap_or_default(),
            datasets: DatasetKeys::read(&mut object),
            params: object.get("params").unwrap_or_default(),
            timing: Timing::read(&mut object),
            notes: object.finish(),
        })))
    }
}

fn read_command(object: &mut Object<'_, '_>) -> Vec<String> {
    let has_script = object.has_new("script");
    let cmd: Vec<String> = object.get("cmd").unwrap_or_default();
    if has_script && !cmd.is_empty() {
        object.refuse("script", "a task has `cmd` or `script`; keep one");
    }
    let script = object.get_with("script", |node, at, reader| {
        let text = String::read(node, at, reader)?;
        Some(script::command(text, at, &mut reader.problems))
    });
    script.unwrap_or(cmd)
}

impl Draft for Manifest {
    type Checked = Self;

    fn into_checked(self, problems: &mut Problems) -> Option<Self> {
        self.0.check(&At::Root, problems);
        Some(self)
    }
}

impl Serialize for Manifest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = &*self.0;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", &fields.name)?;
        fields.notes.write(&mut map)?;
        map.optional("type", fields.kind)?;
        fields.labels.write(&mut map)?;
        map.optional("image-source", self.image_source())?;
        map.optional("image-destination", self.image_destination())?;
        map.optional("image-pull-policy", fields.pull_policy)?;
        map.list("cmd", &fields.cmd)?;
        map.list("args", &fields.args)?;
        map.list("env", &fields.env)?;
        fields.params.write(&mut map)?;
        map.optional("user", fields.user)?;
        map.optional("working-dir", self.working_dir())?;
        map.flag("init", fields.init)?;
        map.optional("shm-size", fields.shm_size)?;
        map.optional("cpu-request", fields.cpu_request)?;
        map.optional("cpu-limit", fields.cpu_limit)?;
        map.optional("memory-request", fields.memory_request)?;
        map.optional("memory-limit", fields.memory_limit)?;
        map.optional("gpu-limit", fields.gpu_limit)?;
        map.optional("svc-account-secret", self.svc_account_secret())?;
        map.optional("service-account", self.service_account())?;
        map.list("image-pull-secrets", &fields.image_pull_secrets)?;
        map.list("volumes", &fields.volumes)?;
        map.optional("kubernetes", self.kubernetes())?;
        map.optional("executor", self.executor())?;
        map.optional("pool", self.pool())?;
        map.optional("priority", fields.priority)?;
        map.optional("stop-signal", fields.stop_signal)?;
        map.optional("stop-grace", fields.stop_grace.map(Span))?;
        map.optional("replicas", fields.replicas)?;
        map.optional("container-port", fields.container_port)?;
        map.optional("published", self.published())?;
        fields.limits.write(&mut map)?;
        map.flag("resume", fields.resume)?;
        fields.datasets.write(&mut map)?;
        fields.timing.write(&mut map)?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for Manifest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        json::deserialize(deserializer, Self::from_json)
    }
}
