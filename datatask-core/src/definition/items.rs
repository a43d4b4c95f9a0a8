//! The items of a `for-each`, with each number as it was written: `3.10` is not `3.1`.

use serde_json::Value;
use serde_json::value::RawValue;

use super::json::{Node, Shape};

/// The items of a JSON list that a step gave.
///
/// An item that would not print as it was written, because of a number at any depth, is given as
/// its JSON text. So `item` is always as written, and [`item_key`] gives its keys.
pub(crate) fn read_items(text: &str) -> serde_json::Result<Vec<Value>> {
    let read = |item: &RawValue| {
        if has_respelt_number(item.get()) {
            Ok(item.get().into())
        } else {
            serde_json::from_str(item.get())
        }
    };
    let items: Vec<&RawValue> = serde_json::from_str(text)?;
    items.into_iter().map(read).collect()
}

/// `item.KEY`, for an item that is an object or the JSON text of one. Text is given bare, anything
/// else as JSON, and `null` is no value.
pub(crate) fn item_key(item: &Value, key: &str) -> Option<String> {
    let Value::String(text) = item else {
        return match item.get(key)? {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
    };
    let members = Node::parse(text).ok()?.members().ok()?;
    let value = members.iter().rfind(|member| member.key == key)?.value;
    match value.shape() {
        Shape::Null => None,
        Shape::Text => value.text().ok().map(Into::into),
        _ => Some(value.source().to_owned()),
    }
}

/// In an item of a file, whose texts may hold `${{ }}`, makes text of each such number instead.
pub(super) fn keep_spelling(value: &mut Value, written: Node<'_>) {
    match value {
        Value::Number(number) if number.to_string() != written.source() => {
            *value = written.source().into();
        }
        Value::Array(items) => {
            let _is_a_list = written.items(|index, written| {
                items
                    .get_mut(index)
                    .map(|item| keep_spelling(item, written))
                    .is_some()
            });
        }
        Value::Object(fields) => {
            for member in written.members().unwrap_or_default() {
                if let Some(field) = fields.get_mut(&*member.key) {
                    keep_spelling(field, member.value);
                }
            }
        }
        _ => {}
    }
}

/// One pass over well-formed JSON, however deeply it is nested.
fn has_respelt_number(json: &str) -> bool {
    let (mut in_text, mut is_escaped) = (false, false);
    let is_between_numbers = |character: char| {
        if in_text {
            in_text = is_escaped || character != '"';
            is_escaped = !is_escaped && character == '\\';
            return true;
        }
        in_text = character == '"';
        !matches!(character, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')
    };
    json.split(is_between_numbers)
        .filter(|word| word.starts_with(|c: char| c == '-' || c.is_ascii_digit()))
        .any(|word| {
            !word
                .parse::<serde_json::Number>()
                .is_ok_and(|number| number.to_string() == word)
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_arrive_as_written_at_any_depth() {
        let deep = r#"{"v": 3.10, "id": 123456789012345678901, "in": {"price": [19.90]}, "s": "a\"b", "no": null}"#;
        let list =
            format!(r#"[3.10, 1e999, -0, 7, 2.5, true, "\\", {{"t": "\" 1.10", "n": 1}}, {deep}]"#);
        let items = read_items(&list).expect("a list");
        let plain = json!({"t": "\" 1.10", "n": 1});
        assert_eq!(
            json!(items),
            json!(["3.10", "1e999", "-0", 7, 2.5, true, "\\", plain, deep])
        );
        for (key, expected) in [
            ("v", Some("3.10")),
            ("id", Some("123456789012345678901")),
            ("in", Some(r#"{"price": [19.90]}"#)),
            ("s", Some("a\"b")),
            ("no", None),
            ("absent", None),
        ] {
            assert_eq!(item_key(&items[8], key).as_deref(), expected);
        }
        assert_eq!(item_key(&plain, "n").as_deref(), Some("1"));
        assert!(read_items(r#"{"a": 1}"#).is_err());
    }
}
