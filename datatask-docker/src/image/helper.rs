//! The programs, such as `docker-credential-pass`, that keep registry logins.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use bollard::auth::DockerCredentials;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::timeout;

/// A locked keychain waits for a person, and a server has none.
const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct CredentialHelper {
    program: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    #[serde(default)]
    username: String,
    secret: String,
}

impl CredentialHelper {
    /// `None` for the empty name, by which `config.json` asks for no helper.
    pub fn named(name: &str) -> Option<Self> {
        let program = format!("docker-credential-{name}");
        (!name.is_empty()).then_some(Self { program })
    }

    pub async fn get(&self, server: &str) -> Result<DockerCredentials, String> {
        let Answer { username, secret } = self.call("get", server).await?;
        let mut login = DockerCredentials::default();
        if secret.is_empty() {
            return Err(format!("{} gave none", self.program));
        } else if username == "<token>" {
            login.identitytoken = Some(secret);
        } else {
            login.username = Some(username);
            login.password = Some(secret);
        }
        Ok(login)
    }

    /// The servers that it has logins for.
    pub async fn list(&self) -> Result<Vec<String>, String> {
        let users: BTreeMap<String, IgnoredAny> = self.call("list", "").await?;
        Ok(users.into_keys().collect())
    }

    /// No error repeats what the helper printed, which may hold a password.
    async fn call<T: DeserializeOwned>(&self, action: &str, input: &str) -> Result<T, String> {
        let program = &self.program;
        let run = async {
            let mut child = Command::new(program)
                .arg(action)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .kill_on_drop(true)
                .spawn()?;
            if let Some(mut stdin) = child.stdin.take() {
                // A helper with one login may answer and exit without reading.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
            child.wait_with_output().await
        };
        let output = timeout(TIMEOUT, run)
            .await
            .map_err(|_| format!("{program} did not answer in {TIMEOUT:?}"))?
            .map_err(|error| format!("cannot run {program}: {error}"))?;
        if !output.status.success() {
            return Err(format!("{program} gave none"));
        }
        serde_json::from_slice(&output.stdout)
            .map_err(|_| format!("{program} gave a malformed answer"))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_helper_need_not_read_its_input() {
        let echo = CredentialHelper {
            program: "echo".to_owned(),
        };
        let more_than_a_pipe_holds = "x".repeat(2 << 20);
        assert_eq!(echo.call("7", &more_than_a_pipe_holds).await, Ok(7));
    }

    #[tokio::test(start_paused = true)]
    async fn a_helper_that_never_answers_is_given_up() {
        let sleep = CredentialHelper {
            program: "sleep".to_owned(),
        };
        let error = sleep.call::<u8>("600", "").await.unwrap_err();
        assert_eq!(error, "sleep did not answer in 60s");
    }
}
