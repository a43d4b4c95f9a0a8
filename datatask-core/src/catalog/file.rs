//! One definition's file. Every call here blocks.

use std::fs::{self, File, Metadata};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::workspace::{refuse, unreadable};
use super::{CatalogError, Entry};
use crate::definition::file_name::{YAML_SUFFIXES, yaml_stem};
use crate::definition::{ParseOptions, Problem};

pub(super) const MANIFEST: &str = "manifest.json";
pub(super) const PIPELINE: &str = "pipeline.json";
const MAX_FILE_BYTES: u64 = 64 << 20;

/// The files that could define the reference at `path`: two in that folder, and four beside it.
pub(super) fn candidates(path: &Path) -> Vec<PathBuf> {
    let mut files = vec![path.join(MANIFEST), path.join(PIPELINE)];
    if let Some(name) = path.file_name().and_then(|name| name.to_str()) {
        files.extend(YAML_SUFFIXES.map(|suffix| path.with_file_name(format!("{name}{suffix}"))));
    }
    files
}

/// Reads one file. The name in `shown` says which syntax and kind it is; failing that, its keys do.
pub(super) fn read(
    path: &Path,
    shown: &str,
    options: &ParseOptions,
) -> Result<Entry, CatalogError> {
    let name = Path::new(shown)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let options = options_for(shown, options)?;
    let (text, metadata) = read_bytes(path, shown)?;
    let suffix = yaml_stem(&name).map_or("", |stem| &name[stem.len()..]);
    let entry: Entry = if name == MANIFEST || suffix.starts_with(".task") {
        options.manifest(text)?.into()
    } else if name == PIPELINE || suffix.starts_with(".pipeline") {
        options.pipeline(text)?.into()
    } else {
        options.definition(text)?.into()
    };
    let locator = Locator(Arc::new(ReadFile {
        path: path.to_owned(),
        shown: shown.to_owned(),
        version: version(&metadata),
        options,
    }));
    Ok(entry.with_file(shown).with_locator(locator))
}

fn options_for(shown: &str, options: &ParseOptions) -> Result<ParseOptions, CatalogError> {
    let options = options.clone().file(shown);
    if !shown.ends_with(".yaml") && !shown.ends_with(".yml") {
        return Ok(options);
    }
    #[cfg(feature = "yaml")]
    return Ok(options.yaml());
    #[cfg(not(feature = "yaml"))]
    Err(refuse(
        shown,
        "this program cannot read YAML; build it with the feature `yaml` of datatask-core, or write JSON",
    ))
}

fn read_bytes(path: &Path, shown: &str) -> Result<(Vec<u8>, Metadata), CatalogError> {
    let metadata = fs::metadata(path).map_err(|error| unreadable(shown, &error))?;
    // Opening a pipe would wait for ever.
    if !metadata.is_file() {
        return Err(refuse(
            shown,
            "this is not a regular file; replace it with one",
        ));
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(refuse(
            shown,
            "the file is over the limit of 64 MiB; split it",
        ));
    }
    let mut text = Vec::with_capacity(metadata.len() as usize);
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut text))
        .map_err(|error| unreadable(shown, &error))?;
    Ok((text, metadata))
}

type Version = (u64, Option<SystemTime>);

fn version(metadata: &Metadata) -> Version {
    (metadata.len(), metadata.modified().ok())
}

/// Finds the lines of problems that come to light after a file was read. Cheap to clone.
///
/// It reads the file again when asked, so that a valid definition holds no text in memory.
#[derive(Clone, Debug)]
pub(crate) struct Locator(Arc<ReadFile>);

#[derive(Debug)]
struct ReadFile {
    path: PathBuf,
    shown: String,
    version: Version,
    options: ParseOptions,
}

impl Locator {
    /// Gives a line and a column to each problem that names this file and has none. If the file has
    /// changed since it was read, they stay as they are.
    pub(crate) fn place(&self, problems: &mut [Problem]) {
        let file = &*self.0;
        let is_unplaced = |problem: &&mut Problem| {
            problem.line().is_none() && problem.file() == Some(&file.shown)
        };
        let unplaced: Vec<_> = problems.iter_mut().filter(is_unplaced).collect();
        if !unplaced.is_empty()
            && let Ok((text, metadata)) = read_bytes(&file.path, &file.shown)
            && version(&metadata) == file.version
        {
            file.options.place(&text, unplaced);
        }
    }
}

#[cfg(all(test, feature = "yaml"))]
mod tests {
    use super::*;

    #[test]
    fn a_problem_that_is_found_later_is_placed_until_the_file_changes()
    -> Result<(), Box<dyn std::error::Error>> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("file");
        fs::write(
            &path,
            "tasks:\n  - name: a\n    task: t\n    env: {A: b, C: d}\n",
        )?;
        let entry = read(&path, "p.pipeline.yaml", &ParseOptions::new())?;
        let locator = entry.locator().ok_or("no locator")?;
        let problems = [
            Problem::new("tasks[0].env[1].value", "x").in_file("p.pipeline.yaml"),
            Problem::new("tasks[0].namespacetask", "x").in_file("p.pipeline.yaml"),
            Problem::new("tasks[0].params", "x").in_file("p.pipeline.yaml"),
            Problem::new("tasks", "x").in_file("other"),
        ];
        let mut placed = problems.clone();
        locator.place(&mut placed);
        assert_eq!(
            placed.map(|problem| problem.to_string()),
            [
                "p.pipeline.yaml:4:17: tasks[0].env.C: x",
                "p.pipeline.yaml:3:5: tasks[0].task: x",
                "p.pipeline.yaml:2:5: tasks[0].params: x",
                "other: tasks: x",
            ]
        );
        fs::write(&path, "tasks: []")?;
        let mut unplaced = problems.clone();
        locator.place(&mut unplaced);
        assert_eq!(unplaced, problems);
        Ok(())
    }
}
