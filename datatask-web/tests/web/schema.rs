//! Holds a value to a schema of the OpenAPI document, more strictly than a validator would: a key
//! that the schema does not name is a fault too.

use serde_json::Value;

/// `node`, or what it refers to.
pub fn resolve<'a>(document: &'a Value, node: &'a Value) -> &'a Value {
    match node["$ref"].as_str() {
        Some(reference) => document.pointer(&reference[1..]).unwrap(),
        None => node,
    }
}

pub fn check(document: &Value, schema: &Value, value: &Value) -> Result<(), String> {
    let Some(schema) = resolve(document, schema).as_object() else {
        return if schema == true {
            Ok(())
        } else {
            Err("not in the document".into())
        };
    };
    let listed = |rule: &Value| {
        rule.as_array()
            .cloned()
            .unwrap_or_else(|| vec![rule.clone()])
    };
    for (keyword, rule) in schema {
        let holds = match keyword.as_str() {
            "type" => listed(rule)
                .iter()
                .any(|kind| is_a(kind.as_str().unwrap(), value)),
            "enum" => listed(rule).contains(value),
            "required" => listed(rule)
                .iter()
                .all(|key| value.get(key.as_str().unwrap()).is_some()),
            "oneOf" | "anyOf" => listed(rule)
                .iter()
                .any(|choice| check(document, choice, value).is_ok()),
            "minimum" => value.is_null() || value.as_f64() >= rule.as_f64(),
            "maximum" => value.is_null() || value.as_f64() <= rule.as_f64(),
            "format" => value
                .as_str()
                .is_none_or(|time| chrono::DateTime::parse_from_rfc3339(time).is_ok()),
            "description" | "items" | "properties" | "additionalProperties" => true,
            unknown => panic!("this check does not know `{unknown}`"),
        };
        if !holds {
            return Err(format!("{value} breaks {keyword}: {rule}"));
        }
    }
    if !schema.contains_key("type") {
        return Ok(());
    }
    for item in value.as_array().into_iter().flatten() {
        check(document, &schema["items"], item)?;
    }
    for (key, item) in value.as_object().into_iter().flatten() {
        let named = schema
            .get("properties")
            .and_then(|properties| properties.get(key));
        let rule = named
            .or(schema.get("additionalProperties"))
            .unwrap_or(&Value::Null);
        check(document, rule, item).map_err(|fault| format!("{key}: {fault}"))?;
    }
    Ok(())
}

fn is_a(kind: &str, value: &Value) -> bool {
    match value {
        Value::Null => kind == "null",
        Value::Bool(_) => kind == "boolean",
        Value::Number(number) => kind == "number" || (kind == "integer" && !number.is_f64()),
        Value::String(_) => kind == "string",
        Value::Array(_) => kind == "array",
        Value::Object(_) => kind == "object",
    }
}
