//! The file's `notify`, `heartbeat` and `openlineage`. Their secrets are read only when they are used.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use datatask_core::alert::{AlertKind, Filter};
use datatask_notify::{Format, Heartbeat, Namespace, OpenLineage, SetupError, Webhook};
use reqwest::Url;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::secret::Secret;
use super::typed;
use super::yaml::{Mistake, Node, Value};
use crate::args::values;
use crate::failure::Result;

const MAX_RECEIVERS: usize = 100;
const MAX_NAME_BYTES: usize = 64;

/// One that is written in the file is checked with it.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Secret")]
struct SecretUrl(Secret);

impl TryFrom<Secret> for SecretUrl {
    type Error = SetupError;

    fn try_from(secret: Secret) -> Result<Self, SetupError> {
        let is_http = |url: Url| matches!(url.scheme(), "http" | "https");
        match &secret {
            Secret::Text(text) if !Url::parse(text).is_ok_and(is_http) => Err(SetupError::Url),
            _ => Ok(Self(secret)),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[serde(expecting = "keys with values, such as `{url: {env: CHAT_URL}, format: slack}`")]
struct Entry {
    name: Option<String>,
    url: SecretUrl,
    #[serde(default)]
    format: Format,
    secret: Option<Secret>,
    alerts: Option<Vec<AlertKind>>,
    targets: Option<Vec<String>>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

/// An entry of `notify`.
#[derive(Clone)]
pub struct Receiver {
    /// Its place in the store is kept under this.
    pub name: String,
    pub filter: Filter,
    index: usize,
    url: Secret,
    format: Format,
    secret: Option<Secret>,
}

impl Receiver {
    pub fn read_all(list: &Node) -> Result<Vec<Self>, Mistake> {
        let refusal = |why| Err(Mistake::new(list.place, why));
        let nodes = match &list.value {
            Value::Null => &[][..],
            Value::List(nodes) if nodes.len() <= MAX_RECEIVERS => nodes,
            Value::List(_) => return refusal("it is over the limit of 100 receivers"),
            _ => return refusal("write a list, such as `[{url: {env: CHAT_URL}}]`"),
        };
        let mut receivers = Vec::new();
        for node in nodes {
            let receiver = Self::new(typed::read(node)?, &receivers);
            receivers.push(receiver.map_err(|why| Mistake::new(node.place, why))?);
        }
        Ok(receivers)
    }

    fn new(entry: Entry, earlier: &[Self]) -> Result<Self, String> {
        let is_taken = |name: &String| earlier.iter().any(|it| it.name == *name);
        let name = match &entry.name {
            Some(name) if !is_name(name) => {
                return Err("write a `name` of up to 64 letters, digits, `-`, `_` and `.`".into());
            }
            Some(name) if is_taken(name) => return Err("another receiver has this `name`".into()),
            Some(name) => name.clone(),
            None => {
                let base = default_name(&entry.url.0);
                // By position, one would inherit the alerts that wait for the other if that were deleted.
                if earlier
                    .iter()
                    .any(|it| it.name == base && it.url != entry.url.0)
                {
                    return Err(format!(
                        "another receiver is called `{base}`; give this one a `name`"
                    ));
                }
                let mut name = base.clone();
                for number in 2.. {
                    if !is_taken(&name) {
                        break;
                    }
                    name = format!("{base}-{number}");
                }
                name
            }
        };
        Ok(Self {
            name,
            filter: entry.filter()?,
            index: earlier.len(),
            url: entry.url.0,
            format: entry.format,
            secret: entry.secret,
        })
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        std::iter::once(&self.url).chain(&self.secret)
    }

    pub fn webhook(&self, folder: &Path) -> Result<Webhook> {
        let key = |name| format!("notify[{}].{name}", self.index);
        let webhook = self.url.read(folder, &key("url"), Webhook::new)?;
        let webhook = webhook.format(self.format);
        match &self.secret {
            Some(secret) => secret.read(folder, &key("secret"), |it| webhook.secret(it)),
            None => Ok(webhook),
        }
    }
}

impl Entry {
    fn filter(&self) -> Result<Filter, String> {
        if self.alerts.as_ref().is_some_and(Vec::is_empty)
            || self.targets.as_ref().is_some_and(Vec::is_empty)
        {
            return Err("an empty list admits no alert; fill it, or remove its key".to_owned());
        }
        let mut filter = Filter::new();
        for kind in self.alerts.iter().flatten() {
            filter = filter.kind(*kind);
        }
        for target in self.targets.iter().flatten() {
            filter = filter.target(target);
        }
        for (key, value) in &self.labels {
            filter = filter.label(key, value);
        }
        filter.check().map_err(|invalid| invalid.to_string())?;
        Ok(filter)
    }
}

fn is_name(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    (1..=MAX_NAME_BYTES).contains(&text.len()) && text.bytes().all(is_allowed)
}

/// That of its variable or file, so that a URL which is mended there gets the alerts that wait.
fn default_name(url: &Secret) -> String {
    let source = match url {
        Secret::Text(text) | Secret::Env(text) => text.into(),
        Secret::File(path) => path.file_name().unwrap_or_default().to_string_lossy(),
    };
    if is_name(&source) {
        return source.into_owned();
    }
    let hash = Sha256::digest(source.as_bytes());
    format!("url-{:02x}{:02x}{:02x}", hash[0], hash[1], hash[2])
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[serde(expecting = "keys with values, such as `{url: {env: PING_URL}, every: 1m}`")]
pub struct HeartbeatSettings {
    url: SecretUrl,
    every: Option<Interval>,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct Interval(Duration);

impl TryFrom<String> for Interval {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let interval = values::duration(&text)?;
        if !(Duration::from_secs(1)..=Duration::from_hours(24)).contains(&interval) {
            return Err("make it between a second and a day");
        }
        Ok(Self(interval))
    }
}

impl HeartbeatSettings {
    pub fn secret(&self) -> &Secret {
        &self.url.0
    }

    pub fn heartbeat(&self, folder: &Path) -> Result<Heartbeat> {
        let heartbeat = self.url.0.read(folder, "heartbeat.url", Heartbeat::new)?;
        Ok(match self.every {
            Some(Interval(every)) => heartbeat.every(every),
            None => heartbeat,
        })
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[serde(expecting = "keys with values, such as `{url: \"https://example.com\", namespace: data}`")]
pub struct LineageSettings {
    url: SecretUrl,
    namespace: JobNamespace,
    dataset_namespace: Option<String>,
    api_key: Option<Secret>,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct JobNamespace(Namespace);

impl TryFrom<String> for JobNamespace {
    type Error = SetupError;

    fn try_from(name: String) -> Result<Self, SetupError> {
        Namespace::new(&name).map(Self)
    }
}

impl LineageSettings {
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        std::iter::once(&self.url.0).chain(&self.api_key)
    }

    pub fn namespace(&self) -> &Namespace {
        &self.namespace.0
    }

    pub fn service(&self, folder: &Path) -> Result<OpenLineage> {
        let new = |url: &str| OpenLineage::new(url, self.namespace().clone());
        let mut service = self.url.0.read(folder, "openlineage.url", new)?;
        if let Some(namespace) = &self.dataset_namespace {
            service = service.dataset_namespace(namespace);
        }
        match &self.api_key {
            Some(key) => key.read(folder, "openlineage.api-key", |it| service.api_key(it)),
            None => Ok(service),
        }
    }
}
