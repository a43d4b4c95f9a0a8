//! One try at one step, with every `${{ }}` value filled in.

mod inputs;
mod outcome;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{DateTime, FixedOffset, Utc};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use self::inputs::rfc3339;
use crate::definition::template::Variable;
use crate::definition::{EnvValue, EnvVar, Invalid, Manifest};
use crate::id::{AttemptId, RunId, hex};
use crate::report::MARKER;
use crate::state::Trigger;
pub(crate) use inputs::{
    BadInput, Inputs, RunFacts, RunInfo, expand_variable, to_argument, without_vars,
};
pub use outcome::{Outcome, Outputs};

const REPORT_PREFIX: &str = "DATATASK_REPORT_PREFIX";
const DONE: &str = "DATATASK_DONE";
const PRODUCES: &str = "DATATASK_PRODUCES";

/// What an executor is asked to run. Cheap to clone.
///
/// The image, command and environment here are final: pass them on byte for byte, never through a
/// shell. Read everything else, such as limits and volumes, from [`manifest`](Self::manifest).
#[derive(Clone, Debug)]
pub struct Attempt(Arc<Inner>);

#[derive(Clone, Debug)]
struct Inner {
    id: AttemptId,
    manifest: Manifest,
    folder: Option<Arc<Path>>,
    scheduled_time: DateTime<FixedOffset>,
    run: Option<Arc<RunInfo>>,
    /// What its report prefix is made from. Absent where nobody takes its reports.
    salt: Option<RunId>,
    /// The entries of `produces` that admit the datasets which it reports.
    patterns: Box<[String]>,
    done: Box<str>,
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
        facts: &RunFacts,
        salt: Option<RunId>,
        patterns: Box<[String]>,
        inputs: Option<Box<Inputs>>,
    ) -> Self {
        Self(Arc::new(Inner {
            id,
            manifest,
            folder,
            scheduled_time: facts.scheduled_time,
            run: facts.info.clone(),
            salt,
            patterns,
            done: Box::default(),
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

    /// Its run's target: a reference, or a definition's name. With no run, the manifest's name.
    pub fn target(&self) -> &str {
        let run = self.0.run.as_ref();
        run.map_or(self.manifest().name(), |run| &run.target)
    }

    /// What started its run. With no run, [`Trigger::Manual`].
    pub fn trigger(&self) -> Trigger {
        let run = self.0.run.as_ref();
        run.map_or(Trigger::Manual, |run| run.trigger)
    }

    /// Its run's labels: the request's or the schedule's, over the pipeline's.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        static NONE: BTreeMap<String, String> = BTreeMap::new();
        self.0.run.as_ref().map_or(&NONE, |run| &run.labels)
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
    /// and `DATATASK_SCHEDULED_TIME`. It also has those of [reports](crate::report) that apply:
    /// `DATATASK_REPORT_PREFIX`, `DATATASK_DONE` and `DATATASK_PRODUCES`. The executor adds `DATATASK_OUTPUT` and, for a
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
        let (patterns, resumes) = (self.patterns(), self.manifest().resume());
        // A definition's own value wins, since these names were once free.
        for (name, value) in [
            (REPORT_PREFIX, self.report_prefix()),
            (DONE, resumes.then(|| self.0.done.to_string())),
            (
                PRODUCES,
                (!patterns.is_empty()).then(|| patterns.join("\n")),
            ),
        ] {
            if let Some(value) = value.filter(|_| !self.sets(name)) {
                env.push(EnvVar::new(name, value));
            }
        }
        env
    }

    /// The fingerprints in `DATATASK_DONE`: those of the [parts](crate::report) that the attempt
    /// before this one finished. There are none unless the manifest has `resume`.
    pub fn done(&self) -> impl Iterator<Item = &str> {
        self.var(DONE).unwrap_or(&self.0.done).split_whitespace()
    }

    pub(crate) fn set_done(&mut self, fingerprints: String) {
        Arc::make_mut(&mut self.0).done = fingerprints.into();
    }

    pub(crate) fn patterns(&self) -> &[String] {
        &self.0.patterns
    }

    /// Stands for what it is told to do, and on what. The image is left to the job's fingerprints.
    pub(crate) fn inputs_digest(&self, executor: impl Serialize) -> String {
        let (params, volumes) = (Vec::from_iter(self.params()), self.manifest().volumes());
        let (cmd, args, env) = (self.cmd(), self.args(), self.own_env());
        let inputs = serde_json::json!([cmd, args, env, params, volumes, executor]);
        hex(&Sha256::digest(inputs.to_string())[..16])
    }

    /// What marks a line of its output as a report. A newer engine attaches to an older one's
    /// attempts, so this never changes between releases.
    pub(crate) fn report_prefix(&self) -> Option<String> {
        let digest = Sha256::digest(format!("{}/{}", self.0.salt.as_ref()?, self.id()));
        Some(format!("{MARKER}{}::", hex(&digest[..10])))
    }

    /// Gives a report prefix to one that was made with no engine.
    #[cfg(any(test, feature = "conformance"))]
    pub(crate) fn reporting(mut self) -> Self {
        let Inner { id, salt, .. } = Arc::make_mut(&mut self.0);
        salt.get_or_insert_with(|| id.run().clone());
        self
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

    /// The same attempt with one more variable, which replaces any other of its name. The value is
    /// literal, and is not stored. If it is secret, give it to [`Context::mask`](crate::Context::mask).
    ///
    /// # Errors
    /// A manifest's `env` could not have this name or this value.
    pub fn with_env(
        mut self,
        name: impl Into<String>,
        value: impl Into<String>,
    ) -> Result<Self, Invalid> {
        let name = name.into();
        if let Some(fault) = EnvVar::name_fault(&name) {
            return Err(BadInput::new("env", format!("the name {name:?} {fault}")).into());
        }
        let value = to_argument(value.into().into(), &name)
            .map_err(|message| BadInput::new(format!("env.{name}"), message))?;
        let Inner {
            manifest, inputs, ..
        } = Arc::make_mut(&mut self.0);
        let inputs = inputs.get_or_insert_with(|| Box::new(Inputs::literal(manifest)));
        inputs.env.retain(|variable| variable.name() != name);
        inputs.env.push(EnvVar::new(name, value));
        Ok(self)
    }

    fn sets(&self, name: &str) -> bool {
        self.own_env().iter().any(|var| var.name() == name)
    }

    pub(crate) fn params(&self) -> impl Iterator<Item = (&str, &str)> {
        let params = self.0.inputs.iter().flat_map(|inputs| &inputs.params);
        params.map(|(name, value)| (name.as_str(), value.as_str()))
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
        let facts = RunFacts::new(self.id.run().clone(), self.scheduled_time);
        let manifest = without_vars(&self.manifest)?;
        let lookup = |variable: &Variable| facts.value(variable);
        let inputs = Inputs::resolve(&manifest, self.params, Vec::new(), &lookup)?;
        let folder = self.folder.map(Arc::from);
        let inputs = Some(Box::new(inputs));
        let produces = manifest.datasets().produces.iter();
        let patterns = produces.filter(|it| it.is_pattern());
        let patterns = patterns.map(|it| it.name().to_owned()).collect();
        Ok(Attempt::new(
            self.id, manifest, folder, &facts, None, patterns, inputs,
        ))
    }
}

/// How urgently an attempt is asked to stop. A request only ever escalates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Stop {
    /// Send the manifest's `stop-signal`, and kill after its `stop-grace`.
    Graceful,
    /// Kill at once.
    Kill,
}

/// Where an executor's workloads live: this daemon, this cluster and namespace, this host.
///
/// It is stored with each run, so it must be the same after a restart and hold no secret.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scope(String);

impl Scope {
    /// A scope that equals every other made from the same text.
    pub fn new(place: impl Into<String>) -> Self {
        Self(place.into())
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
