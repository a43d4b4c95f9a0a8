//! Holds the modules to their layers, by reading their imports.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

/// Each may import only those before it, so there is no circle. Those before `catalog` do no IO.
const LAYERS: [&str; 27] = [
    "sync",
    "offload",
    "id",
    "state",
    "format",
    "health",
    "logs",
    "records",
    "definition",
    "ticks",
    "report",
    "attempt",
    "plan",
    "run",
    "diagram",
    "catalog",
    "store",
    "executor",
    "testing",
    "service",
    "error",
    "load",
    "state_machine",
    "engine",
    "alert",
    "fuzz",
    "golden",
];

fn files(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|it| files(&it.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

/// A file without its comments and tests.
fn code(file: &Path) -> String {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    let lines = text.lines().filter(|line| !line.trim().starts_with("//"));
    let code = lines.collect::<Vec<_>>().join("\n");
    let code = code.replace("#[cfg(test)]\ncrate::golden::", "");
    code.split(" tests {").next().unwrap().to_owned()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

/// What follows each `prefix`: one name, or all those in braces.
fn imports(code: &str, prefix: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for rest in code.split(prefix).skip(1) {
        match rest.strip_prefix('{') {
            Some(list) => names.extend(words(list.split('}').next().unwrap()).map(String::from)),
            None => names.extend(words(rest).next().map(String::from)),
        }
    }
    names
}

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(path)
}

#[test]
fn no_module_imports_one_of_a_later_layer() {
    let root = code(&source("lib.rs"));
    let mut layer_of = HashMap::new();
    for (layer, module) in LAYERS.into_iter().enumerate() {
        layer_of.insert(module.to_owned(), layer);
        for item in imports(&root, &format!("pub use {module}::")) {
            layer_of.insert(item, layer);
        }
    }
    let mut wrong = Vec::new();
    for (layer, module) in LAYERS.into_iter().enumerate() {
        let is_product = |file: &PathBuf| !file.ends_with("tests.rs");
        for file in files(&source(module)).into_iter().filter(is_product) {
            for name in imports(&code(&file), "crate::") {
                if layer_of.get(&name).is_none_or(|&other| other > layer) {
                    wrong.push(format!("{} imports {name}", file.display()));
                }
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn nothing_that_the_driver_imports_imports_the_driver() {
    let importers: Vec<_> = files(&source("engine"))
        .into_iter()
        .filter(|file| code(file).contains("driver::"))
        .collect();
    assert_eq!(importers, [source("engine/parts.rs")]);
    for file in files(&source("engine/driver")) {
        let code = code(&file);
        assert!(
            !words(&code).any(|word| ["Engine", "Parts"].contains(&word)),
            "{file:?}"
        );
    }
}
