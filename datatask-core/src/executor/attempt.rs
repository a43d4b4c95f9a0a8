//! One try at one step, with every `${{ }}` value filled in.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{DateTime, FixedOffset, SecondsFormat, Utc};

use crate::definition::template::{self, Variable};
use crate::definition::{EnvValue, EnvVar, Invalid, MAX_TEXT_BYTES, Manifest, Problem};
use crate::{AttemptId, RunId};

/// What an executor is asked to run. Cheap to clone.
///
/// The image, command and environment here are final: pass them on byte for byte, never through a
/// shell. Read everything else, such as limits and volumes, from [`manifest`](Self::manifest).
#[derive(Clone, Debug)]
pub struct Attempt(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    id: AttemptId,
    manifest: Manifest,
    folder: Option<Arc<Path>>,
    scheduled_time: DateTime<FixedOffset>,
    /// Absent when the manifest can be used as it is.
    inputs: Option<Box<Inputs>>,
}

impl Attempt {
    /// Starts describing an attempt, for using an executor with no engine.
    pub fn builder(id: AttemptId, manifest: Manifest) -> AttemptBuilder {
        AttemptBuilder {
            id,
            manifest,
            folder: None,
            scheduled_time: Utc::now().fixed_offset(),
            params: BTreeMap::new(),
        }
    }

    pub(crate) fn new(
        id: AttemptId,
        manifest: Manifest,
        folder: Option<Arc<Path>>,
        scheduled_time: DateTime<FixedOffset>,
        inputs: Option<Box<Inputs>>,
    ) -> Self {
        Self(Arc::new(Inner {
            id,
            manifest,
            folder,
            scheduled_time,
            inputs,
        }))
    }

    /// Its run, step and number.
    pub fn id(&self) -> &AttemptId {
        &self.0.id
    }

    /// The task as it was written, with its `${{ }}` values unexpanded.
    pub fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    /// The folder that holds the manifest, or the pipeline that it is written in, if either is a file.
    pub fn folder(&self) -> Option<&Path> {
        self.0.folder.as_deref()
    }

    /// The run's tick, or else when it was created, in its schedule's zone.
    pub fn scheduled_time(&self) -> DateTime<FixedOffset> {
        self.0.scheduled_time
    }

    /// The image to run.
    pub fn image(&self) -> Option<&str> {
        let inputs = self.0.inputs.as_ref();
        inputs.map_or(self.manifest().image(), |inputs| inputs.image.as_deref())
    }

    /// The program and its arguments. If not empty, it replaces the image's entrypoint.
    pub fn cmd(&self) -> &[String] {
        let inputs = self.0.inputs.as_ref();
        inputs.map_or(self.manifest().cmd(), |inputs| &inputs.cmd)
    }

    /// Further arguments: to [`cmd`](Self::cmd), or without it to the image's entrypoint.
    pub fn args(&self) -> &[String] {
        let inputs = self.0.inputs.as_ref();
        inputs.map_or(self.manifest().args(), |inputs| &inputs.args)
    }

    /// The environment, each name once, with `DATATASK_RUN_ID`, `DATATASK_STEP`, `DATATASK_ATTEMPT`
    /// and `DATATASK_SCHEDULED_TIME`. The executor adds `DATATASK_OUTPUT` and, for a
    /// `svc-account-secret`, `DATATASK_SECRET_DIR` and `GOOGLE_APPLICATION_CREDENTIALS`.
    pub fn env(&self) -> Vec<EnvVar> {
        let id = self.id();
        let mut env = self.own_env().to_vec();
        env.extend([
            EnvVar::new("DATATASK_RUN_ID", id.run().as_str()),
            EnvVar::new("DATATASK_STEP", id.step()),
            EnvVar::new("DATATASK_ATTEMPT", id.number().to_string()),
            EnvVar::new("DATATASK_SCHEDULED_TIME", rfc3339(self.scheduled_time())),
        ]);
        env
    }

    /// The text that the manifest's or the step's `env` gives to `name`. A secret is not text.
    pub fn var(&self, name: &str) -> Option<&str> {
        let variable = self.own_env().iter().find(|var| var.name() == name)?;
        match variable.value() {
            EnvValue::Text(text) => Some(text),
            EnvValue::Secret(_) => None,
        }
    }

    /// The value of one of the manifest's params.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.0.inputs.as_ref()?.params.get(name).map(String::as_str)
    }

    fn own_env(&self) -> &[EnvVar] {
        let inputs = self.0.inputs.as_ref();
        inputs.map_or(self.manifest().env(), |inputs| &inputs.env)
    }
}

/// Builds an [`Attempt`] outside any run. Made by [`Attempt::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct AttemptBuilder {
    id: AttemptId,
    manifest: Manifest,
    folder: Option<PathBuf>,
    scheduled_time: DateTime<FixedOffset>,
    params: BTreeMap<String, String>,
}

impl AttemptBuilder {
    /// The manifest's folder.
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// The scheduled time. The default is now.
    pub fn scheduled_time(mut self, time: impl Into<DateTime<FixedOffset>>) -> Self {
        self.scheduled_time = time.into();
        self
    }

    /// Sets one of the manifest's params.
    pub fn param(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.params.insert(name.into(), value.into());
        self
    }

    /// Fills in the manifest's `${{ }}` values.
    ///
    /// # Errors
    /// A param is unknown or unfilled, or a value that only a pipeline has is used with no fallback.
    pub fn build(self) -> Result<Attempt, Invalid> {
        let facts = RunFacts {
            id: self.id.run().clone(),
            scheduled_time: self.scheduled_time,
            previous_scheduled_time: None,
        };
        let lookup = |variable: &Variable| facts.value(variable);
        let inputs = Inputs::resolve(&self.manifest, self.params, Vec::new(), &lookup)
            .map_err(|(key, message)| Invalid::new(vec![Problem::new(key, message)]))?;
        let folder = self.folder.map(Arc::from);
        let inputs = Some(Box::new(inputs));
        Ok(Attempt::new(
            self.id,
            self.manifest,
            folder,
            self.scheduled_time,
            inputs,
        ))
    }
}

/// The `run.*` values that are fixed when a run is created.
#[derive(Clone, Debug)]
pub(crate) struct RunFacts {
    pub id: RunId,
    pub scheduled_time: DateTime<FixedOffset>,
    pub previous_scheduled_time: Option<DateTime<FixedOffset>>,
}

impl RunFacts {
    pub fn value(&self, variable: &Variable) -> Option<String> {
        match variable {
            Variable::RunId => Some(self.id.to_string()),
            Variable::ScheduledTime => Some(rfc3339(self.scheduled_time)),
            Variable::ScheduledDate => Some(self.scheduled_time.date_naive().to_string()),
            Variable::PreviousScheduledTime => self.previous_scheduled_time.map(rfc3339),
            _ => None,
        }
    }
}

fn rfc3339(time: DateTime<FixedOffset>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// The parts of a manifest that take `${{ }}` values, with those filled in.
#[derive(Debug)]
pub(crate) struct Inputs {
    pub image: Option<String>,
    pub cmd: Vec<String>,
    pub args: Vec<String>,
    pub env: Vec<EnvVar>,
    params: BTreeMap<String, String>,
}

impl Inputs {
    /// `params` and `env` are a step's overrides, already expanded; `lookup` knows every value but
    /// the manifest's params. An error is the key at fault and what is wrong with it.
    pub fn resolve(
        manifest: &Manifest,
        mut params: BTreeMap<String, String>,
        overrides: Vec<EnvVar>,
        lookup: &dyn Fn(&Variable) -> Option<String>,
    ) -> Result<Self, (String, String)> {
        if let Some(name) = params.keys().find(|name| !manifest.params().contains(name)) {
            return Err((format!("params.{name}"), "no such param".to_owned()));
        }
        for (name, default) in manifest.params().iter() {
            if !params.contains_key(name) {
                let value = default
                    .ok_or_else(|| "it is required: pass a value".to_owned())
                    .and_then(|default| template::expand(default, lookup))
                    .map_err(|message| (format!("params.{name}"), message))?;
                params.insert(name.to_owned(), value.into_owned());
            }
        }
        let expand = |text: &str| {
            template::expand(text, |variable| match variable {
                Variable::Param(name) => params.get(name).cloned(),
                other => lookup(other),
            })
            .map(Cow::into_owned)
        };
        let expand_all = |key: &str, texts: &[String]| {
            let expanded = texts.iter().enumerate().map(|(index, text)| {
                expand(text)
                    .and_then(|text| check_carriable(&text, 0).map(|()| text))
                    .map_err(|message| (format!("{key}[{index}]"), message))
            });
            expanded.collect::<Result<Vec<_>, _>>()
        };

        let mut env = Vec::with_capacity(manifest.env().len() + overrides.len());
        for variable in manifest.env() {
            let name = variable.name();
            if overrides.iter().all(|other| other.name() != name) {
                env.push(match variable.value() {
                    EnvValue::Text(text) => {
                        EnvVar::new(name, expand(text).map_err(|m| (format!("env.{name}"), m))?)
                    }
                    EnvValue::Secret(_) => variable.clone(),
                });
            }
        }
        env.extend(overrides);
        for variable in &env {
            if let EnvValue::Text(text) = variable.value() {
                check_carriable(text, variable.name().len() + "=".len())
                    .map_err(|message| (format!("env.{}", variable.name()), message))?;
            }
        }
        let image = manifest.image().map(expand).transpose();
        Ok(Self {
            image: image.map_err(|message| ("image-source".to_owned(), message))?,
            cmd: expand_all("cmd", manifest.cmd())?,
            args: expand_all("args", manifest.args())?,
            env,
            params,
        })
    }
}

fn check_carriable(text: &str, prefix: usize) -> Result<(), String> {
    if text.contains('\0') {
        Err("the value holds a NUL, which no program can be given".to_owned())
    } else if prefix + text.len() >= MAX_TEXT_BYTES {
        Err("the value is over the limit of 128 KiB: pass an address instead".to_owned())
    } else {
        Ok(())
    }
}
