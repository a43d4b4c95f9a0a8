//! What a file's name says of the definition in it.

use std::path::Path;

/// How the name of a definition's YAML file ends. Other tools own `pipeline.yaml` and the like.
pub(crate) const YAML_SUFFIXES: [&str; 4] =
    [".task.yaml", ".task.yml", ".pipeline.yaml", ".pipeline.yml"];

/// `load` for `load.task.yaml`, and `None` for a name that has none of the suffixes.
pub(crate) fn yaml_stem(name: &str) -> Option<&str> {
    let stem = YAML_SUFFIXES
        .iter()
        .find_map(|suffix| name.strip_suffix(suffix));
    stem.filter(|stem| !stem.is_empty())
}

/// The `name` of a YAML definition that gives none.
pub(super) fn default_name(file: &str) -> Option<&str> {
    let path = Path::new(file);
    yaml_stem(path.file_name()?.to_str()?).or_else(|| path.file_stem()?.to_str())
}
