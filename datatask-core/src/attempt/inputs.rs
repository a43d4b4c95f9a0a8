//! Fills in the `${{ }}` values of a manifest.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Datelike, FixedOffset, SecondsFormat};

use crate::definition::names::{SecretAliases, Vars};
use crate::definition::template::{Found, Place, Variable};
use crate::definition::{
    EnvValue, EnvVar, Invalid, MAX_TEXT_BYTES, Manifest, Problem, Shift, Zone,
};
use crate::id::RunId;
use crate::state::Trigger;

const TOO_FAR: &str = "is outside the years 1 to 9999; move it less far";

/// What all the attempts of a run share.
#[derive(Debug)]
pub(crate) struct RunInfo {
    pub target: String,
    pub trigger: Trigger,
    pub labels: BTreeMap<String, String>,
}

/// The `run.*` values that are fixed when a run is created.
#[derive(Clone, Debug)]
pub(crate) struct RunFacts {
    pub id: RunId,
    pub scheduled_time: DateTime<FixedOffset>,
    pub previous_scheduled_time: Option<DateTime<FixedOffset>>,
    /// The zone of its schedule, if that is not UTC.
    pub timezone: Option<String>,
    pub target: Option<String>,
    /// The host's address.
    pub url: Option<String>,
    pub vars: Vars,
    pub secret_aliases: SecretAliases,
    /// Absent where no engine launches attempts.
    pub info: Option<Arc<RunInfo>>,
}

impl RunFacts {
    pub fn new(id: RunId, scheduled_time: DateTime<FixedOffset>) -> Self {
        Self {
            id,
            scheduled_time,
            previous_scheduled_time: None,
            timezone: None,
            target: None,
            url: None,
            vars: Vars::new(),
            secret_aliases: SecretAliases::new(),
            info: None,
        }
    }

    /// `time`, moved in the run's zone. The error is said of whatever names that time.
    pub fn shifted(
        &self,
        time: DateTime<FixedOffset>,
        shifts: &[Shift],
    ) -> Result<DateTime<FixedOffset>, String> {
        if shifts.is_empty() {
            return Ok(time);
        }
        let zone = self.timezone.as_deref().map(str::parse).transpose();
        let zone: Option<Zone> =
            zone.map_err(|error: Invalid| format!("cannot be found: {error}"))?;
        let time = shifts
            .iter()
            .try_fold(time, |time, shift| shift.time(time, zone.as_ref()));
        time.filter(|time| in_range(time.year()))
            .ok_or_else(|| TOO_FAR.to_owned())
    }

    pub fn value(&self, variable: &Variable) -> Found<'static> {
        let (base, shifts) = match variable {
            Variable::Shifted(base, shifts) => (&**base, &shifts[..]),
            other => (other, &[][..]),
        };
        let too_far = || format!("`{variable}` {TOO_FAR}");
        let shift_time = |time| {
            let time = self.shifted(time, shifts);
            time.map(rfc3339)
                .map_err(|message| format!("`{variable}` {message}"))
        };
        let value = match base {
            Variable::RunId => Some(self.id.to_string()),
            Variable::ScheduledTime => Some(shift_time(self.scheduled_time)?),
            Variable::PreviousScheduledTime => {
                self.previous_scheduled_time.map(shift_time).transpose()?
            }
            Variable::ScheduledDate => {
                let date = self.scheduled_time.date_naive();
                let date = shifts.iter().try_fold(date, |date, shift| shift.date(date));
                let date = date.filter(|date| shifts.is_empty() || in_range(date.year()));
                Some(date.ok_or_else(too_far)?.to_string())
            }
            Variable::Var(name) => self.vars.get(name).cloned(),
            Variable::Target => self.target.clone(),
            Variable::Url => self
                .url
                .as_ref()
                .map(|url| format!("{url}/runs/{}", self.id)),
            _ => None,
        };
        Ok(value.map(Cow::Owned))
    }
}

fn in_range(year: i32) -> bool {
    (1..=9999).contains(&year)
}

pub(super) fn rfc3339(time: DateTime<FixedOffset>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// Why a value cannot be filled in, and the key that it is written at.
#[derive(Debug, thiserror::Error)]
#[error("{key}: {message}")]
pub(crate) struct BadInput {
    pub key: String,
    pub message: String,
}

impl BadInput {
    pub fn new(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            key: key.into(),
            message: message.into(),
        }
    }
}

impl From<BadInput> for Invalid {
    fn from(bad: BadInput) -> Self {
        Self::new(vec![Problem::new(bad.key, bad.message)])
    }
}

/// For a manifest that is used with no engine, and so with no vars.
pub(crate) fn without_vars(manifest: &Manifest) -> Result<Manifest, BadInput> {
    let named = manifest.with_names(&Vars::new());
    named.map_err(|(key, message)| BadInput::new(key, message))
}

/// The parts of a manifest that take `${{ }}` values, with those filled in.
#[derive(Clone, Debug)]
pub(crate) struct Inputs {
    pub image: Option<String>,
    pub cmd: Vec<String>,
    pub args: Vec<String>,
    pub env: Vec<EnvVar>,
    pub params: BTreeMap<String, String>,
}

impl Inputs {
    /// Those of a manifest that has no params and no `${{ }}`.
    pub fn literal(manifest: &Manifest) -> Self {
        Self {
            image: manifest.image().map(str::to_owned),
            cmd: manifest.cmd().to_vec(),
            args: manifest.args().to_vec(),
            env: manifest.env().to_vec(),
            params: BTreeMap::new(),
        }
    }

    /// `params` and `overrides` are a step's, already expanded; `lookup` knows every value but the
    /// manifest's params. Large values stay borrowed until all are known to fit.
    pub fn resolve<'a>(
        manifest: &'a Manifest,
        params: impl IntoIterator<Item = (String, impl Into<Cow<'a, str>>)>,
        overrides: Vec<EnvVar>,
        lookup: &dyn Fn(&Variable) -> Found<'a>,
    ) -> Result<Self, BadInput> {
        let params = params.into_iter().map(|(name, value)| (name, value.into()));
        let params = with_defaults(manifest, params.collect(), lookup)?;
        let expand = |text, prefix| {
            let value = Place::ARGUMENT.expand(text, |variable| match variable {
                Variable::Param(name) => Ok(params.get(name).map(|value| Cow::from(&**value))),
                other => lookup(other),
            });
            to_argument(value?, prefix)
        };
        let expand_all = |key: &str, texts: &'a [String]| {
            let expanded = texts.iter().enumerate().map(|(index, text)| {
                expand(text, "")
                    .map_err(|message| BadInput::new(format!("{key}[{index}]"), message))
            });
            expanded.collect::<Result<Vec<_>, _>>()
        };

        let mut env = Vec::with_capacity(manifest.env().len() + overrides.len());
        for variable in manifest.env() {
            if overrides
                .iter()
                .all(|other| other.name() != variable.name())
            {
                env.push(expand_variable(variable, expand)?);
            }
        }
        env.extend(overrides);
        let image = manifest.image().map(|text| expand(text, "")).transpose();
        Ok(Self {
            image: image.map_err(|message| BadInput::new("image-source", message))?,
            cmd: expand_all("cmd", manifest.cmd())?,
            args: expand_all("args", manifest.args())?,
            env,
            params: params
                .into_iter()
                .map(|(name, value)| (name, value.into_owned()))
                .collect(),
        })
    }
}

fn with_defaults<'a>(
    manifest: &'a Manifest,
    mut params: BTreeMap<String, Cow<'a, str>>,
    lookup: &dyn Fn(&Variable) -> Found<'a>,
) -> Result<BTreeMap<String, Cow<'a, str>>, BadInput> {
    let bad = |name: &str, message| BadInput::new(format!("params.{name}"), message);
    if let Some(name) = params.keys().find(|name| !manifest.params().contains(name)) {
        return Err(bad(name, "no such param".to_owned()));
    }
    for (name, default) in manifest.params().iter() {
        if !params.contains_key(name) {
            let value = default
                .ok_or_else(|| "it is required: pass a value".to_owned())
                .and_then(|default| Place::VALUE.expand(default, lookup))
                .map_err(|message| bad(name, message))?;
            params.insert(name.to_owned(), value);
        }
    }
    Ok(params)
}

/// `expand` is given the variable's text and its name.
pub(crate) fn expand_variable<'a>(
    variable: &'a EnvVar,
    expand: impl Fn(&'a str, &'a str) -> Result<String, String>,
) -> Result<EnvVar, BadInput> {
    let name = variable.name();
    match variable.value() {
        EnvValue::Text(text) => match expand(text, name) {
            Ok(text) => Ok(EnvVar::new(name, text)),
            Err(message) => Err(BadInput::new(format!("env.{name}"), message)),
        },
        EnvValue::Secret(_) => Ok(variable.clone()),
    }
}

/// Checks that a program can be given `text`: as an argument, or as the variable `name`.
pub(crate) fn to_argument(text: Cow<'_, str>, name: &str) -> Result<String, String> {
    let prefix = if name.is_empty() { 0 } else { name.len() + 1 };
    if prefix + text.len() >= MAX_TEXT_BYTES {
        Err(Place::ARGUMENT.too_large.to_owned())
    } else if text.contains('\0') {
        Err("the value holds a NUL, which no program can be given".to_owned())
    } else {
        Ok(text.into_owned())
    }
}
