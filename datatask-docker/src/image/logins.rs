//! Registry logins, from the same places and in the same order as the `docker` program's.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::env;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE};
use bollard::Docker;
use bollard::auth::DockerCredentials;
use serde::Serialize;

use super::helper::CredentialHelper;
use crate::config::{Config, ConfigFolder, StoredLogin};

const VARIABLE: &str = "DOCKER_AUTH_CONFIG";

/// The logins as they are now. Tokens expire, so it serves one pull, push or build.
pub(crate) struct Logins {
    variable: Config,
    file: Config,
    file_name: String,
    /// Why either could not be read.
    problems: Vec<String>,
}

impl Logins {
    pub async fn read(folder: &ConfigFolder) -> Self {
        let variable = Config::parse(&env::var(VARIABLE).unwrap_or_default(), VARIABLE);
        let file = folder.read().await;
        let problems = [&variable, &file].map(|read| read.as_ref().err().cloned());
        Self {
            variable: variable.unwrap_or_default(),
            file: file.unwrap_or_default(),
            file_name: folder.file().display().to_string(),
            problems: problems.into_iter().flatten().collect(),
        }
    }

    /// An error says why there is no login. That matters only if the registry asks for one.
    pub async fn get(&self, registry: &str) -> Result<DockerCredentials, String> {
        let mut problems = self.problems.clone();
        if let Some(mut login) = self.find(registry, &mut problems).await {
            login.serveraddress = Some(registry.to_owned());
            return Ok(login);
        }
        let why: String = problems.iter().map(|why| format!(" ({why})")).collect();
        Err(format!(
            "no login for {registry} was found through {}{why}; if it needs one, run \
             `docker login {registry}`",
            self.file_name
        ))
    }

    async fn find(&self, registry: &str, problems: &mut Vec<String>) -> Option<DockerCredentials> {
        match stored_login(&self.variable, registry) {
            Some(Ok(login)) => return Some(login),
            Some(Err(why)) => problems.push(format!("in {VARIABLE}, {why}")),
            None => {}
        }
        let helper = entry_for(&self.file.cred_helpers, registry);
        if let Some(helper) = CredentialHelper::named(helper.unwrap_or(&self.file.creds_store)) {
            match helper.get(registry).await {
                Ok(login) => return Some(login),
                Err(why) => problems.push(why),
            }
        }
        let stored = stored_login(&self.file, registry)?;
        stored.map_err(|why| problems.push(why)).ok()
    }

    /// Every login that can be read, since a Dockerfile may start from any registry.
    pub async fn all(&self) -> HashMap<String, DockerCredentials> {
        let mut servers = BTreeSet::new();
        servers.extend(self.variable.auths.keys().cloned());
        servers.extend(self.file.auths.keys().cloned());
        servers.extend(self.file.cred_helpers.keys().cloned());
        if let Some(store) = CredentialHelper::named(&self.file.creds_store) {
            match store.list().await {
                Ok(listed) => servers.extend(listed),
                Err(why) => tracing::warn!("cannot list the stored registry logins: {why}"),
            }
        }
        let mut logins = HashMap::new();
        for server in servers {
            if let Ok(login) = self.get(&server).await {
                logins.insert(server, login);
            }
        }
        logins
    }
}

/// `None` for an entry with nothing in it, which `docker login` leaves when a helper has the login.
fn stored_login(config: &Config, registry: &str) -> Option<Result<DockerCredentials, String>> {
    let stored: &StoredLogin = entry_for(&config.auths, registry)?;
    let given = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
    let mut login = DockerCredentials {
        username: given(&stored.username),
        password: given(&stored.password),
        identitytoken: given(&stored.identitytoken),
        registrytoken: given(&stored.registrytoken),
        ..DockerCredentials::default()
    };
    if let Some(auth) = given(&stored.auth) {
        let Some((username, password)) = decode(&auth) else {
            return Some(Err("its `auth` is not USER:PASSWORD in base64".to_owned()));
        };
        login.username = Some(username);
        login.password = Some(password);
    }
    (login != DockerCredentials::default()).then_some(Ok(login))
}

fn decode(auth: &str) -> Option<(String, String)> {
    // The `base64` program breaks long lines.
    let bytes = STANDARD_NO_PAD.decode(auth.replace(['\r', '\n', '='], ""));
    let text = String::from_utf8(bytes.ok()?).ok()?;
    let (username, password) = text.split_once(':')?;
    Some((username.to_owned(), password.to_owned()))
}

/// A key may be a host or a URL.
fn entry_for<'a, T>(entries: &'a BTreeMap<String, T>, registry: &str) -> Option<&'a T> {
    let by_host = || entries.iter().find(|(key, _)| host(key) == host(registry));
    let entry = entries.get_key_value(registry).or_else(by_host);
    entry.map(|(_, value)| value)
}

fn host(server: &str) -> &str {
    let address = server.split_once("://").map_or(server, |(_, rest)| rest);
    match address.split_once('/').map_or(address, |(host, _)| host) {
        "docker.io" | "registry-1.docker.io" => "index.docker.io",
        host => host,
    }
}

/// A client that sends `credentials` so that the daemon can read them.
///
/// bollard encodes them in standard base64, where the daemon expects the URL-safe alphabet. A client
/// has one request modifier, so the host's own is displaced only where the two alphabets differ.
pub(crate) fn client_for(client: &Docker, credentials: &impl Serialize) -> Docker {
    let json = serde_json::to_vec(credentials).unwrap_or_default();
    let encoded = URL_SAFE.encode(&json);
    if encoded == STANDARD.encode(&json) {
        return client.clone();
    }
    client.clone().with_request_modifier(move |mut request| {
        for name in ["X-Registry-Auth", "X-Registry-Config"] {
            if let (Some(header), Ok(value)) =
                (request.headers_mut().get_mut(name), encoded.parse())
            {
                *header = value;
            }
        }
        request
    })
}

/// Whether a registry's refusal reads as if logging in could help.
pub(crate) fn wants_login(refusal: &str) -> bool {
    let refusal = refusal.to_lowercase();
    ["auth", "denied", "forbidden"]
        .iter()
        .any(|word| refusal.contains(word))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn login(key: &str, entry: serde_json::Value, registry: &str) -> Option<DockerCredentials> {
        let config = Config::parse(&json!({"auths": {key: entry}}).to_string(), "file");
        stored_login(&config.unwrap(), registry).map(Result::unwrap)
    }

    #[test]
    fn a_login_is_found_under_any_spelling_of_its_own_registry_alone() {
        for (key, registry, is_found) in [
            ("https://r.io/v2/", "r.io", true),
            ("http://r.io:5000", "r.io:5000", true),
            ("docker.io", "https://index.docker.io/v1/", true),
            ("r.io:5000", "r.io", false),
            ("r.io.example.com", "r.io", false),
        ] {
            let found = login(key, json!({"auth": "bWU6YTpi"}), registry);
            assert_eq!(found.is_some(), is_found, "{key}");
        }
    }

    #[test]
    fn each_form_of_an_entry_is_read() {
        let read = |entry| login("r.io", entry, "r.io");
        for entry in [
            json!({"auth": "bWU6YTpiYw=="}),
            json!({"auth": "bWU6\nYTpiYw"}),
            json!({"auth": "", "username": "me", "password": "a:bc"}),
        ] {
            let login = read(entry).unwrap();
            assert_eq!(login.username.unwrap(), "me");
            assert_eq!(login.password.unwrap(), "a:bc");
        }
        let token = read(json!({"auth": "MDA6", "identitytoken": "t"})).unwrap();
        assert_eq!(token.identitytoken.unwrap(), "t");
        assert_eq!(read(json!({"auth": "", "email": "me@r.io"})), None);
    }
}
