//! The `docker` program's `config.json`. It is read at each use, since tokens expire.

use std::collections::BTreeMap;
use std::env;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer};

#[derive(Clone, Debug)]
pub(crate) struct ConfigFolder(PathBuf);

/// It holds passwords, so it is not `Debug`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Config {
    #[serde(deserialize_with = "or_default")]
    pub auths: BTreeMap<String, StoredLogin>,
    #[serde(deserialize_with = "or_default")]
    pub creds_store: String,
    #[serde(deserialize_with = "or_default")]
    pub cred_helpers: BTreeMap<String, String>,
    pub current_context: Option<String>,
    #[serde(deserialize_with = "or_default")]
    proxies: BTreeMap<String, Proxies>,
}

#[derive(Deserialize)]
pub(crate) struct StoredLogin {
    pub auth: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub identitytoken: Option<String>,
    pub registrytoken: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Proxies {
    http_proxy: Option<String>,
    https_proxy: Option<String>,
    ftp_proxy: Option<String>,
    all_proxy: Option<String>,
    no_proxy: Option<String>,
}

/// Go writes an empty map as `null`.
fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

impl Default for ConfigFolder {
    fn default() -> Self {
        match env::var_os("DOCKER_CONFIG") {
            Some(folder) if !folder.is_empty() => Self(folder.into()),
            _ => Self(env::home_dir().unwrap_or_default().join(".docker")),
        }
    }
}

impl ConfigFolder {
    pub fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn file(&self) -> PathBuf {
        self.0.join("config.json")
    }

    /// A missing file is an empty one.
    pub async fn read(&self) -> Result<Config, String> {
        let file = self.file();
        match tokio::fs::read_to_string(&file).await {
            Ok(text) => Config::parse(&text, &file.display().to_string()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Config::default()),
            Err(error) => Err(format!("cannot read {}: {error}", file.display())),
        }
    }
}

impl Config {
    pub fn parse(text: &str, source: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        // The parser's own message may quote a password.
        serde_json::from_str(text).map_err(|error| {
            let (line, column) = (error.line(), error.column());
            format!("{source} is malformed at line {line}, column {column}")
        })
    }

    /// The variables that `docker run` and `docker build` set on the daemon at `address`.
    pub fn proxies_for(&self, address: Option<&str>) -> Vec<(&'static str, &str)> {
        let own = address.and_then(|address| self.proxies.get(address));
        let Some(proxies) = own.or(self.proxies.get("default")) else {
            return Vec::new();
        };
        let variables = [
            ("HTTP_PROXY", &proxies.http_proxy),
            ("HTTPS_PROXY", &proxies.https_proxy),
            ("FTP_PROXY", &proxies.ftp_proxy),
            ("ALL_PROXY", &proxies.all_proxy),
            ("NO_PROXY", &proxies.no_proxy),
        ];
        variables
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.as_deref()?)))
            .filter(|(_, value)| !value.is_empty())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_as_editors_and_other_tools_save_it() {
        for text in ["", "\r\n", r#"{"auths": null, "credsStore": null, "x": 1}"#] {
            assert!(Config::parse(text, "file").is_ok(), "{text:?}");
        }
        let marked = Config::parse("\u{feff}{\r\n\"credsStore\": \"pass\"}", "file");
        assert_eq!(marked.unwrap().creds_store, "pass");
    }

    #[test]
    fn an_error_gives_the_place_but_not_the_value() {
        let error = Config::parse(r#"{"auths": {"r.io": "hunter2"}}"#, "file").err();
        assert_eq!(error.unwrap(), "file is malformed at line 1, column 28");
    }
}
