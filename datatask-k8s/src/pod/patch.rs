//! A manifest's `kubernetes` key.

use datatask_core::Unsupported;
use k8s_openapi::api::core::v1::PodSpec;
use serde::Deserialize;
use serde_json::Value;

use super::CONTAINER;

/// Reads a patch, refusing whatever would be dropped or would break a promise.
pub fn parse(patch: &Value) -> Result<PodSpec, Unsupported> {
    let spec = PodSpec::deserialize(patch).map_err(|error| {
        Unsupported::new("kubernetes", format!("it is not a pod's spec: {error}"))
    })?;
    let understood = serde_json::to_value(&spec).unwrap_or_default();
    if let Some(path) = first_dropped(patch, &understood) {
        let message =
            "a pod's spec has no such key, in the API version that this host is built for";
        return Err(Unsupported::new(format!("kubernetes{path}"), message));
    }
    let reserved = |key: &str, why: &str| Err(Unsupported::new(format!("kubernetes.{key}"), why));
    if spec.restart_policy.is_some() {
        return reserved("restartPolicy", "it cannot be set: use `retries`");
    }
    if spec.active_deadline_seconds.is_some() {
        return reserved("activeDeadlineSeconds", "it cannot be set: use `timeout`");
    }
    let containers = patch["containers"].as_array().into_iter().flatten();
    for (index, container) in containers.enumerate() {
        let Some(name) = container["name"].as_str() else {
            let why = format!("it needs a `name`: the manifest's own is {CONTAINER:?}");
            return reserved(&format!("containers[{index}]"), &why);
        };
        let keys = [
            "restartPolicy",
            "terminationMessagePath",
            "terminationMessagePolicy",
        ];
        if let Some(key) = keys.iter().find(|key| !container[key].is_null())
            && name == CONTAINER
        {
            let why = "it cannot be set: the result and the outputs depend on it";
            return reserved(&format!("containers[{index}].{key}"), why);
        }
    }
    Ok(spec)
}

/// The path of a key that `written` has and `understood` lacks.
fn first_dropped(written: &Value, understood: &Value) -> Option<String> {
    match written {
        Value::Null => None,
        _ if understood.is_null() => Some(String::new()),
        Value::Object(fields) => fields.iter().find_map(|(key, value)| {
            first_dropped(value, &understood[key]).map(|path| format!(".{key}{path}"))
        }),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            first_dropped(item, &understood[index]).map(|path| format!("[{index}]{path}"))
        }),
        _ => None,
    }
}
