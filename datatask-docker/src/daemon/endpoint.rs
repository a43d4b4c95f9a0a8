//! Finds the daemon's address, and makes a client for it.

use std::env;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bollard::{API_DEFAULT_VERSION, BollardRequest, Docker};
use datatask_core::ExecutorError;
use futures_util::TryFutureExt;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::fs;

use crate::config::ConfigFolder;
use crate::error::failed_to;

#[cfg(not(windows))]
const DEFAULT_SOCKET: (&str, &str) = ("unix", "/var/run/docker.sock");
#[cfg(windows)]
const DEFAULT_SOCKET: (&str, &str) = ("npipe", "//./pipe/docker_engine");

/// bollard's default, in seconds.
const REQUEST_TIMEOUT: u64 = 120;
const KEEP_ALIVE: Duration = Duration::from_secs(30);

/// All that decides which daemon is meant.
pub(super) struct Environment {
    host: Option<String>,
    context: Option<String>,
    tls_verify: bool,
    default_socket: PathBuf,
    config: ConfigFolder,
}

impl Environment {
    pub fn current() -> Self {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        Self {
            host: variable("DOCKER_HOST"),
            context: variable("DOCKER_CONTEXT"),
            tls_verify: variable("DOCKER_TLS_VERIFY").is_some(),
            default_socket: DEFAULT_SOCKET.1.into(),
            config: ConfigFolder::default(),
        }
    }

    async fn current_context(&self) -> Result<Option<String>, String> {
        let name = match &self.context {
            Some(name) => Some(name.clone()),
            None => self.config.read().await?.current_context,
        };
        Ok(name.filter(|name| !name.is_empty() && name != "default"))
    }
}

pub(super) struct Endpoint {
    pub address: String,
    /// Tells the user where the address comes from.
    origin: String,
    needs_tls: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ContextFile {
    endpoints: ContextEndpoints,
}

#[derive(Deserialize)]
struct ContextEndpoints {
    docker: ContextEndpoint,
}

#[derive(Deserialize)]
struct ContextEndpoint {
    #[serde(rename = "Host")]
    host: String,
    #[serde(rename = "SkipTLSVerify", default)]
    skip_tls_verify: bool,
}

impl Endpoint {
    /// The default socket comes before the context, so that `docker context use` never moves a
    /// host away from the daemon that holds its runs.
    pub async fn find(environment: &Environment) -> Result<Self, ExecutorError> {
        let at = |address| Self {
            address,
            origin: "DOCKER_HOST sets the address".to_owned(),
            needs_tls: environment.tls_verify,
        };
        if let Some(host) = &environment.host {
            return Ok(at(host.clone()));
        }
        let socket = &environment.default_socket;
        // A socket that cannot be looked at is left for the connection to explain.
        if !fs::try_exists(socket).await.unwrap_or(true) {
            let failed = |why| ExecutorError::permanent(format!("cannot find Docker: {why}"));
            if let Some(name) = environment.current_context().await.map_err(failed)? {
                let endpoint = Self::of_context(&name, environment.config.path()).await;
                let mut endpoint = endpoint.map_err(failed)?;
                endpoint.needs_tls |= environment.tls_verify;
                return Ok(endpoint);
            }
        }
        Ok(at(format!("{}://{}", DEFAULT_SOCKET.0, socket.display())))
    }

    async fn of_context(name: &str, config: &Path) -> Result<Self, String> {
        let hash = Sha256::digest(name);
        let hash: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
        let file = config.join("contexts/meta").join(&hash).join("meta.json");
        let broken = |why: &str| {
            format!(
                "the Docker context {name:?} {why} ({}): choose another from `docker context ls`, \
                 or set DOCKER_HOST",
                file.display()
            )
        };
        let json = fs::read(&file).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound => broken("does not exist"),
            _ => broken(&format!("cannot be read: {error}")),
        })?;
        let context: ContextFile = serde_json::from_slice(&json)
            .map_err(|error| broken(&format!("is malformed: {error}")))?;
        let endpoint = context.endpoints.docker;
        let certificates = config.join("contexts/tls").join(&hash).join("docker");
        let has_certificates = fs::try_exists(certificates).await.unwrap_or(true);
        Ok(Self {
            address: endpoint.host,
            origin: format!("from the Docker context {name:?}; DOCKER_HOST overrides it"),
            needs_tls: has_certificates || endpoint.skip_tls_verify,
        })
    }

    /// What an error says could not be done.
    pub fn action(&self) -> String {
        format!("reach Docker at {} ({})", self.address, self.origin)
    }

    pub fn client(&self) -> Result<Docker, ExecutorError> {
        let needs_own_client = |protocol: &str, feature: &str| {
            ExecutorError::permanent(format!(
                "cannot {}: {protocol} needs a client made by the host: enable bollard's \
                 `{feature}` feature and use `from_client`",
                self.action()
            ))
        };
        let client = match self.address.split_once("://") {
            // Built without TLS, bollard would speak in the clear.
            Some(("tcp" | "http", _)) if self.needs_tls => {
                let tls = "TLS, which DOCKER_TLS_VERIFY or the context asks for,";
                return Err(needs_own_client(tls, "ssl"));
            }
            Some(("tcp" | "http", authority)) => tcp_client(authority),
            _ => Docker::connect_with_host(&self.address),
        };
        client.map_err(|error| match error {
            bollard::errors::Error::UnsupportedURISchemeError { uri }
                if uri.starts_with("ssh:") =>
            {
                needs_own_client("SSH", "ssh")
            }
            error => failed_to(&self.action(), &error),
        })
    }
}

/// bollard's own has no keep-alive, so a NAT could forget a quiet build, which cannot be rejoined.
fn tcp_client(authority: &str) -> Result<Docker, bollard::errors::Error> {
    let mut connector = HttpConnector::new();
    connector.set_keepalive(Some(KEEP_ALIVE));
    connector.set_keepalive_interval(Some(KEEP_ALIVE));
    // With no pool, a request that fails to connect is known not to have been sent.
    let http = Client::builder(TokioExecutor::new())
        .pool_max_idle_per_host(0)
        .build(connector);
    Docker::connect_with_custom_transport(
        move |request: BollardRequest| http.request(request).err_into(),
        Some(format!("http://{authority}")),
        REQUEST_TIMEOUT,
        API_DEFAULT_VERSION,
    )
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use std::process::Command;

    use tempfile::TempDir;

    use super::*;
    use crate::daemon::Daemon;

    /// A machine whose default socket and configuration are in a folder of the test's.
    struct Machine(TempDir);

    impl Machine {
        fn new() -> Self {
            Self(TempDir::new().unwrap())
        }

        fn environment(&self) -> Environment {
            Environment {
                host: None,
                context: None,
                tls_verify: false,
                default_socket: self.0.path().join("default.sock"),
                config: ConfigFolder::new(self.0.path().to_owned()),
            }
        }

        fn in_context(&self, name: &str) -> Environment {
            Environment {
                context: Some(name.to_owned()),
                ..self.environment()
            }
        }

        fn socket(&self, name: &str) -> String {
            format!("unix://{}/{name}.sock", self.0.path().display())
        }

        /// Docker's own client, which writes the contexts.
        fn docker_context(&self, arguments: &[&str]) {
            let mut docker = Command::new("docker");
            docker.env("DOCKER_CONFIG", self.0.path());
            docker.env("DOCKER_HOST", self.socket("none"));
            let output = docker.arg("context").args(arguments).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        }

        fn create_context(&self, name: &str, host: &str) {
            self.docker_context(&["create", name, "--docker", &format!("host={host}")]);
        }
    }

    async fn address(environment: Environment) -> String {
        Endpoint::find(&environment).await.unwrap().address
    }

    async fn refusal(environment: Environment) -> String {
        let error = Daemon::connect_in(&environment).await.unwrap_err();
        error.to_string()
    }

    #[tokio::test]
    #[ignore = "needs the testbed"]
    async fn the_context_is_used_only_without_docker_host_and_the_default_socket() {
        let (machine, testbed) = (Machine::new(), env::var("DOCKER_HOST").unwrap());
        let default = machine.socket("default");
        assert_eq!(address(machine.environment()).await, default);

        machine.create_context("colima", &testbed);
        machine.create_context("rootless", &machine.socket("rootless"));
        machine.docker_context(&["use", "colima"]);
        let daemon = Daemon::connect_in(&machine.environment()).await.unwrap();
        assert_eq!(daemon.address, Some(testbed));
        let chosen = address(machine.in_context("rootless")).await;
        assert_eq!(chosen, machine.socket("rootless"));
        assert_eq!(address(machine.in_context("default")).await, default);

        let mut with_host = machine.in_context("rootless");
        with_host.host = Some(machine.socket("host"));
        assert_eq!(address(with_host).await, machine.socket("host"));

        // Docker Desktop leaves such a link when it is stopped.
        let socket = machine.environment().default_socket;
        std::os::unix::fs::symlink("target.sock", socket).unwrap();
        assert_ne!(address(machine.environment()).await, default);
        std::fs::write(machine.0.path().join("target.sock"), "").unwrap();
        assert_eq!(address(machine.in_context("rootless")).await, default);
    }

    #[tokio::test]
    #[ignore = "needs the docker program"]
    async fn a_context_that_cannot_be_used_is_named_and_never_served_in_the_clear() {
        let machine = Machine::new();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let local = listener.local_addr().unwrap();
        let ca = machine.0.path().join("ca.pem");
        let mut openssl = Command::new("openssl");
        openssl
            .args("req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout ca.key -out".split(' '));
        let made = openssl.arg(&ca).current_dir(&machine.0).output().unwrap();
        assert!(made.status.success(), "{made:?}");

        machine.create_context("stopped", &machine.socket("stopped"));
        machine.create_context("remote", &format!("ssh://me@{local}"));
        machine.create_context("verified", &format!("tcp://{local},ca={}", ca.display()));
        machine.create_context("unverified", &format!("tcp://{local},skip-tls-verify=true"));
        for (name, words) in [
            ("deleted", "does not exist"),
            ("stopped", "stopped.sock"),
            ("remote", "`ssh` feature"),
            ("verified", "`ssl` feature"),
            ("unverified", "`ssl` feature"),
        ] {
            let said = refusal(machine.in_context(name)).await;
            let context = format!("context {name:?}");
            assert!(said.contains(&context) && said.contains(words), "{said}");
        }
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }

    #[tokio::test]
    async fn a_malformed_configuration_is_named() {
        let machine = Machine::new();
        std::fs::write(machine.0.path().join("config.json"), "{\n  oops").unwrap();
        let said = refusal(machine.environment()).await;
        assert!(
            said.contains("config.json is malformed at line 2"),
            "{said}"
        );
    }
}
