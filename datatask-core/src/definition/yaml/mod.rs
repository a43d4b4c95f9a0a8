//! Definitions from YAML text.
//!
//! YAML is rewritten as JSON, with a map from that text back to the file's lines, so that one
//! reader and one set of checks serve both syntaxes. That reader takes a number or a boolean as
//! text wherever text is wanted, which is how a scalar stays as typed.

mod explain;
mod transcode;

use super::json::{Place, SourceMap};
use super::{Definition, Invalid, Manifest, ParseOptions, Parsed, Pipeline, Problem};
use transcode::Transcoder;

impl Manifest {
    /// Reads the text of a `*.task.yaml`. [`ParseOptions`] has other ways.
    pub fn from_yaml(yaml: impl AsRef<[u8]>) -> Result<Self, Invalid> {
        ParseOptions::new()
            .yaml()
            .manifest(yaml)
            .map(Parsed::into_value)
    }
}

impl Pipeline {
    /// Reads the text of a `*.pipeline.yaml`. [`ParseOptions`] has other ways.
    ///
    /// ```
    /// use datatask_core::Pipeline;
    ///
    /// let pipeline = Pipeline::from_yaml(
    ///     "
    ///     name: sessions
    ///     tasks:
    ///       - {name: test, task: analytics/dbt-test}
    ///       - {name: build, task: analytics/dbt-run, after: [test]}
    ///     ",
    /// )?;
    /// assert!(pipeline.steps()[1].dependencies().eq(["test"]));
    /// # Ok::<(), datatask_core::Invalid>(())
    /// ```
    pub fn from_yaml(yaml: impl AsRef<[u8]>) -> Result<Self, Invalid> {
        ParseOptions::new()
            .yaml()
            .pipeline(yaml)
            .map(Parsed::into_value)
    }
}

impl Definition {
    /// Reads the YAML of either kind of file: one with a `tasks` key is a pipeline.
    pub fn from_yaml(yaml: impl AsRef<[u8]>) -> Result<Self, Invalid> {
        ParseOptions::new()
            .yaml()
            .definition(yaml)
            .map(Parsed::into_value)
    }
}

/// The JSON that says the same as `yaml`, and where each of its values was written.
pub(crate) fn to_json(yaml: &str) -> Result<(String, SourceMap), Problem> {
    explain::check_characters(yaml)?;
    Transcoder::new(yaml).run()
}

fn place_of(marker: &saphyr_parser::Marker) -> Place {
    (marker.line(), marker.col() + 1)
}
