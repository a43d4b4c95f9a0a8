//! Reads the JSON of a marked line.

use serde_json::{Map, Value};

use super::{DatasetReport, PartReport};
use crate::logs::Masks;

/// How every attempt's prefix starts, so that other output is passed over without working one out.
pub(crate) const MARKER: &str = "::report-";

/// The keys that say what a report is about.
const NAMES: [&str; 3] = ["part", "dataset", "exposure"];

type Object = Map<String, Value>;

pub(crate) enum Report {
    Part(PartReport),
    Dataset(DatasetReport),
}

impl Report {
    /// Secrets are looked for after decoding, since JSON may escape them. An error says why the
    /// line is no report, and may quote it.
    pub fn read(json: &[u8], masks: &Masks) -> Result<Self, String> {
        let mut object: Object = serde_json::from_slice(json)
            .map_err(|error| format!("the prefix must be followed by one JSON object: {error}"))?;
        object.retain(|_, value| !value.is_null());
        if let Some(Value::Object(metrics)) = object.get_mut("metrics") {
            metrics.retain(|_, value| !value.is_null());
        }
        if !masks.is_empty() {
            hide_secrets(&mut object, masks)?;
        }
        if NAMES
            .iter()
            .filter(|key| object.contains_key(**key))
            .count()
            != 1
        {
            return Err("it must have one of the keys `part`, `dataset` and `exposure`".to_owned());
        }
        if !object.contains_key("part") {
            // A journal has that kind of subject too, which is not for a job to name.
            object.remove("target");
            let report = serde_json::from_value(object.into());
            return report.map(Self::Dataset).map_err(|error| error.to_string());
        }
        let report: PartReport =
            serde_json::from_value(object.into()).map_err(|error| error.to_string())?;
        report.check()?;
        Ok(Self::Part(report))
    }
}

/// Masks text that is for people. A masked name or number would be a wrong one, so those are left out.
fn hide_secrets(object: &mut Object, masks: &Masks) -> Result<(), String> {
    let secret_in = |value: &Value| match value {
        Value::String(text) => masks.secret_in(text),
        other => masks.secret_in(&other.to_string()),
    };
    for key in NAMES {
        if let Some(secret) = object.get(key).and_then(secret_in) {
            return Err(format!(
                "`{key}` holds the value of {secret}; if that is no secret, set `\"mask\": false` on its `env` entry"
            ));
        }
    }
    if object.get("fingerprint").and_then(secret_in).is_some() {
        object.remove("fingerprint");
    }
    for (key, value) in object {
        match (key.as_str(), value) {
            ("kind" | "message", Value::String(text)) => masks.hide_in_text(text),
            ("after" | "from", Value::Array(names)) => {
                names.retain(|name| secret_in(name).is_none());
            }
            ("metrics", Value::Object(metrics)) => {
                metrics.retain(|name, value| masks.secret_in(name).or(secret_in(value)).is_none());
            }
            _ => {}
        }
    }
    Ok(())
}
