//! The connection that executors, builders and deployers work through.

use std::env;
use std::fmt;
use std::sync::Arc;

use bollard::Docker;
use datatask_core::ExecutorError;
use datatask_core::executor::Secrets;

use crate::error::failed_to;
use crate::image::{Logins, Pulls};

#[cfg(not(windows))]
const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";
#[cfg(windows)]
const DEFAULT_HOST: &str = "npipe:////./pipe/docker_engine";

#[derive(Clone)]
pub(crate) struct Daemon {
    pub client: Docker,
    /// The same across the daemon's restarts, and by whichever address it is reached.
    pub id: String,
    pub cpus: u64,
    pub logins: Logins,
    pub pulls: Pulls,
    pub secrets: Option<Arc<dyn Secrets>>,
    pub network: Option<String>,
}

impl Daemon {
    pub async fn connect() -> Result<Self, ExecutorError> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let host = variable("DOCKER_HOST").unwrap_or_else(|| DEFAULT_HOST.to_owned());
        // Built without TLS, bollard would ignore the variable and speak in the clear.
        if variable("DOCKER_TLS_VERIFY").is_some() && host.starts_with("tcp://") {
            return Err(ExecutorError::permanent(format!(
                "cannot reach Docker at {host}: DOCKER_TLS_VERIFY is set, and TLS needs a client \
                 made by the host: enable bollard's `ssl` feature and use `from_client`"
            )));
        }
        let action = format!("reach Docker at {host} (DOCKER_HOST sets the address)");
        let client = Docker::connect_with_host(&host).map_err(|e| failed_to(&action, &e))?;
        Self::greet(client, &action).await
    }

    pub async fn from_client(client: Docker) -> Result<Self, ExecutorError> {
        Self::greet(client, "reach Docker").await
    }

    async fn greet(client: Docker, action: &str) -> Result<Self, ExecutorError> {
        let failed = |error| failed_to(action, &error);
        let client = client.negotiate_version().await.map_err(failed)?;
        let info = client.info().await.map_err(failed)?;
        Ok(Self {
            client,
            id: info.id.unwrap_or_default(),
            cpus: info.ncpu.map_or(1, i64::unsigned_abs).max(1),
            logins: Logins::default(),
            pulls: Pulls::default(),
            secrets: None,
            network: None,
        })
    }
}

impl fmt::Debug for Daemon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Daemon")
            .field("id", &self.id)
            .field("network", &self.network)
            .finish_non_exhaustive()
    }
}
