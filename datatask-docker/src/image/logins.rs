//! The credentials that `docker login` stored. They are read at each use, since tokens expire.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::{env, fs};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use bollard::Docker;
use bollard::auth::DockerCredentials;
use docker_credential::{CredentialRetrievalError, DockerCredential};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

#[derive(Clone, Debug)]
pub(crate) struct Logins {
    file: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Registries {
    auths: BTreeMap<String, IgnoredAny>,
    cred_helpers: BTreeMap<String, IgnoredAny>,
}

impl Default for Logins {
    fn default() -> Self {
        let chosen = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty());
        let usual = || env::home_dir().unwrap_or_default().join(".docker");
        Self::in_folder(chosen.map_or_else(usual, PathBuf::from))
    }
}

impl Logins {
    pub fn in_folder(folder: PathBuf) -> Self {
        let file = folder.join("config.json");
        Self { file }
    }

    /// An error says why there is no login. That matters only if the registry asks for one.
    pub async fn get(&self, registry: &str) -> Result<DockerCredentials, String> {
        let (file, server) = (self.file.clone(), registry.to_owned());
        let found = spawn_blocking(move || {
            look_up(&fs::read(file).map_err(|error| error.to_string())?, &server)
        });
        let found = found.await.unwrap_or_else(|error| Err(error.to_string()));
        found.map_err(|why| {
            let file = self.file.display();
            format!("no login for {registry} was found through {file} ({why}); if it needs one, run `docker login {registry}`")
        })
    }

    /// Every login that can be read, since a Dockerfile may start from any registry.
    pub async fn all(&self) -> HashMap<String, DockerCredentials> {
        let file = self.file.clone();
        let read = move || {
            let config = fs::read(file).ok()?;
            let known: Registries = serde_json::from_slice(&config).ok()?;
            let servers = known
                .auths
                .into_keys()
                .chain(known.cred_helpers.into_keys());
            let logins = servers.filter_map(|server| {
                let login = look_up(&config, &server).ok()?;
                Some((server, login))
            });
            Some(logins.collect())
        };
        let logins = spawn_blocking(read).await;
        logins.ok().flatten().unwrap_or_default()
    }
}

/// Blocks, as it may run a credential helper.
fn look_up(config: &[u8], server: &str) -> Result<DockerCredentials, String> {
    let mut login = DockerCredentials {
        serveraddress: Some(server.to_owned()),
        ..DockerCredentials::default()
    };
    match docker_credential::get_credential_from_reader(config, server) {
        Ok(DockerCredential::IdentityToken(token)) => login.identitytoken = Some(token),
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            (login.username, login.password) = (Some(user), Some(password));
        }
        // What a helper printed may hold a password.
        Err(CredentialRetrievalError::HelperFailure { helper, .. }) => {
            return Err(format!("{helper} gave none"));
        }
        Err(error) => return Err(error.to_string()),
    }
    Ok(login)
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
