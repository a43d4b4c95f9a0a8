//! A definition means the same in JSON and in YAML, however the YAML is laid out.

use std::collections::HashMap;

use datatask_core::Definition;
use fastrand::Rng;
use serde_json::{Value, json};

use super::{MANIFEST, PIPELINE};

/// Texts that YAML readers are known to turn into something else.
const TEXTS: [&str; 28] = [
    "no",
    "on",
    "y",
    "null",
    "~",
    "true",
    "1.10",
    "0755",
    "0x1F",
    "1e3",
    "-0",
    "22:22",
    "2027-01-31",
    "3",
    "",
    " a ",
    "a: b",
    "a #b",
    "- a",
    "*a",
    "<<",
    "it's",
    "\"q\"",
    "a\\b",
    "a\tb",
    "é😀",
    "two\nlines\n",
    "${{ run.id }}",
];

#[test]
fn a_definition_means_the_same_in_both_syntaxes() {
    let files = [MANIFEST, PIPELINE].map(|file| serde_json::from_str::<Value>(file).unwrap());
    let (mut accepted, mut refused, mut aliases) = (0, 0, 0);
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let mut file = files[rng.usize(..2)].clone();
        vary(&mut rng, &mut file);
        let env = TEXTS.iter().enumerate().filter(|_| rng.bool());
        let env: Value = env
            .map(|(index, text)| (format!("V{index:02}"), json!(text)))
            .collect();
        match file.get_mut("defaults") {
            Some(defaults) => defaults["env"] = env,
            None => file["args"] = env.as_object().unwrap().values().cloned().collect(),
        }
        let mut writer = Writer {
            rng,
            anchors: HashMap::new(),
            count: 0,
            wants_text: false,
        };
        let yaml = writer.value(&file, Some(0));
        aliases += usize::from(yaml.contains("<<: ") && yaml.contains("*anchor"));
        match (
            Definition::from_json(file.to_string()),
            Definition::from_yaml(&yaml),
        ) {
            (Ok(from_json), Ok(from_yaml)) => {
                assert_eq!(from_json, from_yaml, "seed {seed}:{yaml}");
                accepted += 1;
            }
            (Err(from_json), Err(from_yaml)) => {
                let [from_json, from_yaml] = [from_json, from_yaml].map(|invalid| {
                    let paths = invalid
                        .problems()
                        .iter()
                        .map(|problem| problem.path().to_owned());
                    paths.collect::<std::collections::BTreeSet<_>>()
                });
                assert_eq!(from_json, from_yaml, "seed {seed}:{yaml}");
                refused += 1;
            }
            differing => panic!("seed {seed}: {differing:?}{yaml}"),
        }
    }
    assert!(
        accepted > 100 && refused > 20 && aliases > 20,
        "{accepted} {refused} {aliases}"
    );
}

/// Drops some keys, respells others, and makes a few texts tricky.
fn vary(rng: &mut Rng, value: &mut Value) {
    match value {
        Value::Object(entries) => {
            entries.retain(|key, _| key == "tasks" || rng.u8(..150) > 0);
            for (first, plain) in [
                ("namespacetask", "task"),
                ("dependance", "after"),
                ("image-source", "image"),
            ] {
                if rng.bool()
                    && let Some(value) = entries.remove(first)
                {
                    entries.insert(plain.to_owned(), value);
                }
            }
            entries.values_mut().for_each(|value| vary(rng, value));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| vary(rng, item)),
        Value::String(text) if rng.u8(..100) == 0 => *text = rng.choice(TEXTS).unwrap().to_owned(),
        _ => {}
    }
}

struct Writer {
    rng: Rng,
    /// The number of the anchor on each value, by its JSON.
    anchors: HashMap<String, usize>,
    count: usize,
    /// The value is in `env` or `args`.
    wants_text: bool,
}

impl Writer {
    /// What follows a `key: ` or a `- `. With no `indent`, it is inside brackets.
    fn value(&mut self, value: &Value, indent: Option<usize>) -> String {
        if let Some(anchor) = self.anchors.get(&value.to_string()) {
            return format!("*anchor{anchor} ");
        }
        let is_empty = *value == json!([]) || *value == json!({});
        let indent = indent.filter(|_| !is_empty && self.rng.u8(..6) > 0);
        let deeper = indent.map(|indent| indent + self.rng.usize(1..5));
        let written = match value {
            Value::Array(items) => {
                let items: Vec<_> = items.iter().map(|item| self.value(item, deeper)).collect();
                self.collection(&items, indent, "- ", ['[', ']'])
            }
            Value::Object(_) => {
                let entries = self.entries(value, deeper);
                self.collection(&entries, indent, "", ['{', '}'])
            }
            Value::String(text) => self.text(text, indent),
            other => other.to_string(),
        };
        // An alias could take a bare number from where it is text to where it is not.
        if self.rng.u8(..3) > 0
            || (self.wants_text && value.is_string() && written.parse::<Value>().is_ok())
        {
            return written;
        }
        self.count += 1;
        self.anchors.insert(value.to_string(), self.count);
        format!("&anchor{} {written}", self.count)
    }

    fn entries(&mut self, object: &Value, indent: Option<usize>) -> Vec<String> {
        let mut own = object.as_object().unwrap().clone();
        let mut entries = Vec::new();
        // The variables of an object keep their order, which a merge changes.
        if own.len() > 1 && !own.keys().any(|key| key.starts_with('V')) && self.rng.u8(..4) == 0 {
            let moved = self.rng.choice(own.keys()).unwrap().clone();
            let mut merged = json!({ &moved: own.remove(&moved) });
            if own.contains_key("description") && self.rng.bool() {
                merged["description"] = "overridden".into();
            }
            entries.push(format!("<<: {}", self.value(&merged, indent)));
        }
        for (key, value) in &own {
            let wanted_text = self.wants_text;
            self.wants_text |= key == "env" || key == "args";
            entries.push(format!(
                "{}: {}",
                self.text(key, None),
                self.value(value, indent)
            ));
            self.wants_text = wanted_text;
        }
        entries
    }

    fn collection(
        &mut self,
        parts: &[String],
        indent: Option<usize>,
        bullet: &str,
        [open, close]: [char; 2],
    ) -> String {
        let Some(indent) = indent else {
            return format!("{open}{}{close}", parts.join(", "));
        };
        let line = |part| {
            let comment = if self.rng.u8(..8) == 0 {
                "\n# a comment: ["
            } else {
                ""
            };
            format!("{comment}\n{:indent$}{bullet}{part}", "")
        };
        parts.iter().map(line).collect()
    }

    fn text(&mut self, text: &str, indent: Option<usize>) -> String {
        let is_safe = |c: char| {
            c.is_alphanumeric() || "./-_".contains(c) || (indent.is_some() && "${}".contains(c))
        };
        // Bare, a number or a boolean is one where any JSON may stand, and text only elsewhere.
        let is_typed =
            serde_json::from_str::<Value>(text).is_ok() && (!self.wants_text || text == "null");
        let can_be_plain = text.starts_with(|c: char| c.is_alphanumeric() || c == '$')
            && text.chars().all(is_safe);
        match (self.rng.u8(..4), indent) {
            (0 | 1, _) if can_be_plain && !is_typed => text.to_owned(),
            (0 | 2, Some(indent)) if !text.trim().is_empty() && !text.starts_with(' ') => {
                let lines: String = text
                    .lines()
                    .map(|line| format!("\n{:indent$}{line}", ""))
                    .collect();
                format!("|{}{lines}", if text.ends_with('\n') { "" } else { "-" })
            }
            (1 | 2, _) if !text.contains('\n') => format!("'{}'", text.replace('\'', "''")),
            _ => json!(text).to_string(),
        }
    }
}
