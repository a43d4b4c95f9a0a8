//! The parts of an image's name.

use std::fmt;

/// The key under which `docker login` files Docker Hub.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

/// It always has a tag or a digest, since Docker pulls or pushes every tag of a bare name.
#[derive(Clone, Debug)]
pub(crate) struct ImageName {
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<String>,
}

impl ImageName {
    /// The daemon checks the grammar. This only refuses what could not be put in a URL's path.
    pub fn parse(text: &str) -> Result<Self, String> {
        let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-:/@+[]".contains(c);
        let starts_well = |part: &str| part.starts_with(|c: char| c.is_alphanumeric() || c == '[');
        if !text.chars().all(is_legal) || !text.split(['/', '@']).all(starts_well) {
            return Err(format!(
                "{text:?} cannot name an image: write [REGISTRY/]NAME[:TAG][@DIGEST]"
            ));
        }
        let (name, digest) = match text.split_once('@') {
            Some((name, digest)) => (name, Some(digest)),
            None => (text, None),
        };
        let (repository, tag) = match name.rsplit_once(':') {
            // A colon before a slash belongs to the registry's port.
            Some((repository, tag)) if !tag.contains('/') => (repository, Some(tag)),
            _ => (name, digest.is_none().then_some("latest")),
        };
        Ok(Self {
            repository: repository.to_owned(),
            tag: tag.map(str::to_owned),
            digest: digest.map(str::to_owned),
        })
    }

    /// Its registry, as `docker login` names it.
    pub fn registry(&self) -> &str {
        match self.repository.split_once('/') {
            Some(("docker.io" | "index.docker.io", _)) => DOCKER_HUB,
            Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => host,
            _ => DOCKER_HUB,
        }
    }
}

impl fmt::Display for ImageName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|hash| write!(f, "@{hash}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_with_neither_tag_nor_digest_becomes_latest() {
        for (written, full, registry) in [
            ("dbt", "dbt:latest", DOCKER_HUB),
            ("team/dbt:1.9", "team/dbt:1.9", DOCKER_HUB),
            (
                "docker.io/team/dbt",
                "docker.io/team/dbt:latest",
                DOCKER_HUB,
            ),
            ("host:5000/x", "host:5000/x:latest", "host:5000"),
            ("localhost/x:2", "localhost/x:2", "localhost"),
            ("a.io/x@sha256:0f", "a.io/x@sha256:0f", "a.io"),
            ("a.io/x:1@sha256:0f", "a.io/x:1@sha256:0f", "a.io"),
        ] {
            let name = ImageName::parse(written).unwrap();
            assert_eq!((&*name.to_string(), name.registry()), (full, registry));
        }
    }

    #[test]
    fn a_name_cannot_change_the_request_that_it_is_put_in() {
        for text in ["", "../info", "a/../b", "a//b", "a?b", "a#b", "a b", "a%2F"] {
            assert!(ImageName::parse(text).is_err(), "{text}");
        }
    }
}
