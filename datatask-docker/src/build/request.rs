//! What to build.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use datatask_core::Manifest;
use datatask_core::definition::{Invalid, Kind};
use datatask_core::service::Service;

use super::BuildError;
use crate::image::ImageName;

/// One task's image: its `code/` folder, built as its `image-destination` and pushed.
#[derive(Clone, Debug)]
#[must_use]
pub struct Build {
    pub(super) manifest: Manifest,
    pub(super) code: PathBuf,
    pub(super) args: BTreeMap<String, String>,
    pub(super) push: bool,
    params: BTreeMap<String, String>,
}

impl Build {
    /// The build of the task whose manifest is in `folder`.
    pub fn new(manifest: &Manifest, folder: impl AsRef<Path>) -> Self {
        Self {
            manifest: manifest.clone(),
            code: folder.as_ref().join("code"),
            args: BTreeMap::new(),
            push: true,
            params: BTreeMap::new(),
        }
    }

    /// Gives a value to a `${{ params.NAME }}` in `image-destination`. Others are ignored, so a
    /// run's params can all be passed on.
    pub fn param(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.params.insert(name.into(), value.into());
        self
    }

    /// Sets one of the Dockerfile's `ARG`s.
    pub fn build_arg(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.args.insert(name.into(), value.into());
        self
    }

    /// Whether the image is pushed once built. By default it is.
    pub fn push(mut self, push: bool) -> Self {
        self.push = push;
        self
    }

    /// Whether the task has a `code/Dockerfile`, and so anything to build.
    pub async fn has_code(&self) -> bool {
        // One that cannot be looked at is for the build to report.
        let found = tokio::fs::try_exists(self.code.join("Dockerfile")).await;
        found.unwrap_or_else(|error| error.kind() != std::io::ErrorKind::NotADirectory)
    }

    pub(super) fn destination(&self) -> Result<ImageName, BuildError> {
        let Some(written) = self.manifest.image_destination() else {
            let fix = "set it to the tag to build, such as \"registry.example.com/team/task:1\"";
            return Err(BuildError::Destination(fix.to_owned()));
        };
        let text = self.expand(written).map_err(|invalid| {
            let problems = invalid.problems().iter();
            let problems = problems.map(|problem| {
                if problem.path().starts_with("params") {
                    format!("{}: {}", problem.path(), problem.message())
                } else {
                    problem.message().to_owned()
                }
            });
            BuildError::Destination(problems.collect::<Vec<_>>().join("; "))
        })?;
        match ImageName::parse(&text).map_err(BuildError::Destination)? {
            name if name.digest.is_none() => Ok(name),
            _ => Err(BuildError::Destination(format!(
                "{text:?} has a digest, which only a push can give: use a tag"
            ))),
        }
    }

    /// A build, like a service, has params but no run. Only those that the name uses are needed.
    fn expand(&self, written: &str) -> Result<String, Invalid> {
        let is_name_char = |c: char| c.is_alphanumeric() || "._-".contains(c);
        let words: Vec<_> = written.split(|c| !is_name_char(c)).collect();
        let mut reduced = Manifest::builder("build")
            .kind(Kind::Deployment)
            .image(written);
        let mut values = BTreeMap::new();
        for (name, default) in self.manifest.params().iter() {
            if words.contains(&&*format!("params.{name}")) {
                reduced = match default {
                    Some(default) => reduced.param(name, default),
                    None => reduced.required_param(name),
                };
                values.extend(self.params.get(name).map(|v| (name.to_owned(), v.clone())));
            }
        }
        let service = Service::new("build", reduced.build()?, values)?;
        Ok(service.image().unwrap_or_default().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build(destination: &str) -> Build {
        let manifest = Manifest::builder("x").image_destination(destination);
        let manifest = manifest
            .param("team", "data")
            .required_param("tag")
            .required_param("day");
        Build::new(&manifest.build().unwrap(), ".")
    }

    #[test]
    fn a_destination_needs_only_the_params_that_it_uses() {
        let build = build("r.io/${{ params.team }}:${{params.tag}}").param("other", "x");
        let unfilled = build.destination().unwrap_err().to_string();
        assert!(unfilled.contains("params.tag"), "{unfilled}");
        let filled = build.param("tag", "7").destination().unwrap();
        assert_eq!(filled.to_string(), "r.io/data:7");
    }

    #[test]
    fn a_destination_cannot_hold_a_digest_or_a_value_of_a_run() {
        for written in ["r.io/x@sha256:0f", "r.io/x:${{ run.id }}"] {
            let error = build(written).destination().unwrap_err();
            assert!(matches!(error, BuildError::Destination(_)), "{error}");
        }
    }
}
