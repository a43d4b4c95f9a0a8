//! The configuration file: defaults for the commands' options, with pools, vars and environments.

mod notify;
mod options;
mod people;
mod secret;
mod typed;
mod yaml;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Command;
use datatask_core::EngineBuilder;
use datatask_web::{TokenHash, User};
use serde_json::json;

use super::values;
use crate::failure::{Failure, Result};
use notify::{HeartbeatSettings, LineageSettings, Receiver};
use options::{OptionValues, Options};
use people::ProxySettings;
use secret::Secret;
use yaml::{Member, Mistake, Node, Value};

const MAX_BYTES: u64 = 1 << 20;
const MAX_PROBLEMS: usize = 100;
const OWN_KEYS: [&str; 8] = [
    "pools",
    "vars",
    "notify",
    "heartbeat",
    "openlineage",
    "users",
    "proxy",
    "environments",
];

/// With no file, it is empty.
#[derive(Default)]
pub struct Config {
    file: Option<PathBuf>,
    base: Settings,
    environments: BTreeMap<String, Settings>,
}

/// What the file says for one environment.
#[derive(Clone, Default)]
pub struct Settings {
    options: OptionValues,
    pub environment: Option<String>,
    pub pools: BTreeMap<String, usize>,
    pub vars: BTreeMap<String, String>,
    /// The file's own, from which its paths lead.
    pub folder: PathBuf,
    // An environment replaces each of these whole, if it has the key.
    notify: Option<Vec<Receiver>>,
    heartbeat: Option<Option<HeartbeatSettings>>,
    openlineage: Option<Option<LineageSettings>>,
    pub users: Option<Vec<(User, TokenHash)>>,
    pub proxy: Option<Option<ProxySettings>>,
}

impl Config {
    /// Reads and checks all of the file, whichever of its options and environments will be used.
    pub fn read(file: &Path, command: &Command) -> Result<Self> {
        let mut reader = Reader {
            options: Options::of(command),
            folder: file.parent().unwrap_or(Path::new("")),
            environments: BTreeMap::new(),
            problems: Vec::new(),
        };
        let root = reader.accept("", yaml::parse(&read_text(file)?));
        let base = root
            .map(|root| reader.settings(&root, ""))
            .unwrap_or_default();
        if !reader.problems.is_empty() {
            return Err(refusal(file, reader.problems));
        }
        Ok(Self {
            file: Some(file.to_owned()),
            base,
            environments: reader.environments,
        })
    }

    pub fn has_file(&self) -> bool {
        self.file.is_some()
    }

    pub fn environments(&self) -> impl Iterator<Item = &str> {
        self.environments.keys().map(String::as_str)
    }

    /// Lays `environment`, or else the one that the file's `env` names, over the rest.
    pub fn settings(&self, environment: Option<&str>) -> Result<Settings> {
        let mut settings = self.base.clone();
        let own = self
            .base
            .options
            .get("env")
            .and_then(|names| names.first()?.to_str());
        if let Some(name) = environment.or(own) {
            let layer = self
                .environments
                .get(name)
                .ok_or_else(|| self.no_environment(name))?
                .clone();
            settings.environment = Some(name.to_owned());
            settings.options.extend(layer.options);
            settings.pools.extend(layer.pools);
            settings.vars.extend(layer.vars);
            settings.notify = layer.notify.or(settings.notify);
            settings.heartbeat = layer.heartbeat.or(settings.heartbeat);
            settings.openlineage = layer.openlineage.or(settings.openlineage);
            settings.users = layer.users.or(settings.users);
            settings.proxy = layer.proxy.or(settings.proxy);
        }
        Ok(settings)
    }

    fn no_environment(&self, name: &str) -> Failure {
        let known = self.environments().collect::<Vec<_>>().join(", ");
        Failure::invalid(match &self.file {
            None => format!(
                "the environment `{name}` needs a configuration file; give --config, or leave out --env and DATATASK_ENV"
            ),
            Some(file) if known.is_empty() => format!(
                "{} has no environment `{name}`; add it under `environments`",
                file.display()
            ),
            Some(file) => format!(
                "{} has no environment `{name}`; name one of: {known}",
                file.display()
            ),
        })
    }
}

impl Settings {
    pub fn apply_to(&self, command: Command) -> Command {
        options::with_defaults(command, &self.options)
    }

    pub fn receivers(&self) -> &[Receiver] {
        self.notify.as_deref().unwrap_or_default()
    }

    pub fn heartbeat(&self) -> Option<&HeartbeatSettings> {
        self.heartbeat.as_ref()?.as_ref()
    }

    pub fn lineage(&self) -> Option<&LineageSettings> {
        self.openlineage.as_ref()?.as_ref()
    }

    /// The variables that hold the URLs and keys of receivers, the heartbeat and lineage.
    pub fn secret_variables(&self) -> impl Iterator<Item = &str> {
        let receivers = self.receivers().iter().flat_map(Receiver::secrets);
        let heartbeat = self.heartbeat().map(HeartbeatSettings::secret);
        let lineage = self
            .lineage()
            .into_iter()
            .flat_map(LineageSettings::secrets);
        let secrets = receivers.chain(heartbeat).chain(lineage);
        secrets.filter_map(Secret::variable)
    }

    /// Gives the file's sizes to the shared pools that have none in the store.
    pub fn with_pools(&self, mut builder: EngineBuilder) -> EngineBuilder {
        for (name, slots) in &self.pools {
            builder = builder.shared_pool(name, *slots);
        }
        builder
    }
}

fn read_text(file: &Path) -> Result<String> {
    let mut text = String::new();
    let read = File::open(file).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text));
    let why = match read {
        Err(error) => format!("{error}; give --config a YAML file in UTF-8"),
        Ok(bytes) if bytes as u64 > MAX_BYTES => "it is over the limit of 1 MiB".to_owned(),
        Ok(_) => return Ok(text.trim_start_matches('\u{feff}').to_owned()),
    };
    Err(Failure::invalid(format!(
        "cannot read the configuration file {}: {why}",
        file.display()
    )))
}

/// Each problem reads as a definition's does, in text and in JSON.
fn refusal(file: &Path, mut problems: Vec<(String, Mistake)>) -> Failure {
    problems.sort_by_key(|(_, mistake)| mistake.place);
    let file = file.display().to_string();
    Failure::with_problems(problems.into_iter().map(|(path, Mistake { place, message })| {
        let (line, column) = place;
        let separator = if path.is_empty() { "" } else { ": " };
        (
            format!("{file}:{line}:{column}: {path}{separator}{message}"),
            json!({"file": file, "line": line, "column": column, "path": path, "message": message}),
        )
    }))
}

struct Reader<'a> {
    options: Options<'a>,
    folder: &'a Path,
    environments: BTreeMap<String, Settings>,
    /// Each with its key's path.
    problems: Vec<(String, Mistake)>,
}

impl Reader<'_> {
    fn accept<T>(&mut self, path: &str, result: Result<T, Mistake>) -> Option<T> {
        match result {
            Ok(value) => return Some(value),
            Err(mistake) if self.problems.len() < MAX_PROBLEMS => {
                self.problems.push((path.to_owned(), mistake))
            }
            Err(_) => {}
        }
        None
    }

    /// `parent` is the path of an environment, or empty at the top.
    fn settings(&mut self, node: &Node, parent: &str) -> Settings {
        let mut settings = Settings {
            folder: self.folder.to_owned(),
            ..Settings::default()
        };
        for member in self.accept(parent, members(node)).unwrap_or_default() {
            let path = if parent.is_empty() {
                member.key.clone()
            } else {
                format!("{parent}.{}", member.key)
            };
            let result = self.set(&mut settings, member, &path, parent.is_empty());
            self.accept(&path, result);
        }
        settings
    }

    fn set(
        &mut self,
        settings: &mut Settings,
        member: &Member,
        path: &str,
        is_top: bool,
    ) -> Result<(), Mistake> {
        let Member { key, place, node } = member;
        match key.as_str() {
            // A place for anchors.
            _ if key.starts_with("x-") => {}
            "config" => {
                return Err(Mistake::new(
                    *place,
                    "one file cannot name another; remove this key",
                ));
            }
            "environments" | "env" if !is_top => {
                return Err(Mistake::new(
                    *place,
                    "an environment cannot hold this key; for values that steps use, write `vars`",
                ));
            }
            "environments" => {
                for Member { key, node, .. } in members(node)? {
                    let layer = self.settings(node, &format!("{path}.{key}"));
                    self.environments.insert(key.clone(), layer);
                }
            }
            "vars" => {
                for Member { key, node, .. } in members(node)? {
                    if let Some(value) = self.accept(&format!("{path}.{key}"), options::text(node))
                    {
                        settings.vars.insert(key.clone(), value.to_owned());
                    }
                }
            }
            "notify" => settings.notify = Some(Receiver::read_all(node)?),
            "heartbeat" => settings.heartbeat = Some(typed::read(node)?),
            "openlineage" => settings.openlineage = Some(typed::read(node)?),
            "users" => {
                let users = settings.users.insert(Vec::new());
                for member in members(node)? {
                    let user = people::user(member, users);
                    users.extend(self.accept(&format!("{path}.{}", member.key), user));
                }
            }
            "proxy" => settings.proxy = Some(ProxySettings::read(member)?),
            "pools" | "pool" if matches!(node.value, Value::Null) => {}
            "pools" | "pool" => {
                for (place, word) in options::words(node, true)? {
                    for piece in word.split(',') {
                        let pool = pool(piece).map_err(|why| Mistake::new(place, why));
                        settings.pools.extend(self.accept(path, pool));
                    }
                }
            }
            _ => {
                let Some(values) = self.options.read(key, node, self.folder) else {
                    return Err(Mistake::new(*place, self.unknown(key)));
                };
                settings.options.insert(key.clone(), values?);
            }
        }
        Ok(())
    }

    fn unknown(&self, key: &str) -> String {
        let typed: String = key.trim_start_matches('-').chars().take(50).collect();
        let typed = typed.to_lowercase();
        let known = self.options.names().chain(OWN_KEYS);
        match known
            .map(|name| (strsim::osa_distance(&typed, name), name))
            .min()
        {
            Some((distance, name)) if distance <= name.len().div_ceil(3) => {
                format!("unknown key; did you mean `{name}`?")
            }
            _ => format!(
                "unknown key; write `{}` or the name of an option that `datatask COMMAND --help` lists",
                OWN_KEYS.join("`, `")
            ),
        }
    }
}

fn members(node: &Node) -> Result<&[Member], Mistake> {
    match &node.value {
        Value::Map(members) => Ok(members),
        Value::Null => Ok(&[]),
        _ => Err(Mistake::new(
            node.place,
            "write keys with values here, as in `NAME: VALUE`",
        )),
    }
}

fn pool(word: &str) -> Result<(String, usize), String> {
    let (name, slots) = values::pair(word).or(Err("write each pool as `NAME: N`"))?;
    let slots = slots
        .parse()
        .or(Err("write a whole number of slots, from 0 to 10,000"))?;
    values::check_shared_pool(&name, slots)?;
    Ok((name, slots))
}
