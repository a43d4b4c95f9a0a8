//! The connection that executors, builders and deployers work through.

mod endpoint;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;
use datatask_core::ExecutorError;
use datatask_core::executor::Secrets;
use futures_util::{Stream, TryStreamExt};
use tokio::time::timeout;

use crate::config::ConfigFolder;
use crate::error::failed_to;
use crate::image::Pulls;
use endpoint::{Endpoint, Environment};

const LONGEST_IDLE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Daemon {
    pub client: Docker,
    /// Unknown for a client that the host made.
    address: Option<String>,
    /// The same across the daemon's restarts, and by whichever address it is reached.
    pub id: String,
    pub cpus: u64,
    pub config: ConfigFolder,
    pub pulls: Pulls,
    pub secrets: Option<Arc<dyn Secrets>>,
    pub network: Option<String>,
}

impl Daemon {
    pub async fn connect() -> Result<Self, ExecutorError> {
        Self::connect_in(&Environment::current()).await
    }

    async fn connect_in(environment: &Environment) -> Result<Self, ExecutorError> {
        let endpoint = Endpoint::find(environment).await?;
        let mut daemon = Self::identify(endpoint.client()?, &endpoint.action()).await?;
        daemon.address = Some(endpoint.address);
        Ok(daemon)
    }

    pub async fn from_client(client: Docker) -> Result<Self, ExecutorError> {
        Self::identify(client, "reach Docker").await
    }

    async fn identify(client: Docker, action: &str) -> Result<Self, ExecutorError> {
        let failed = |error| failed_to(action, &error);
        let version = client.version().await.map_err(failed)?;
        let mut components = version.components.iter().flatten();
        if let Some(podman) = components.find(|component| component.name == "Podman Engine") {
            return Err(ExecutorError::permanent(format!(
                "cannot {action}: this is Podman {}, which is not supported, since it has no \
                 `local` log driver and no lasting id; use Docker Engine",
                podman.version
            )));
        }
        let client = client.negotiate_version().await.map_err(failed)?;
        let info = client.info().await.map_err(failed)?;
        Ok(Self {
            client,
            address: None,
            id: info.id.unwrap_or_default(),
            cpus: info.ncpu.map_or(1, i64::unsigned_abs).max(1),
            config: ConfigFolder::default(),
            pulls: Pulls::default(),
            secrets: None,
            network: None,
        })
    }

    pub fn use_config(&mut self, folder: PathBuf) {
        self.config = ConfigFolder::new(folder);
        // A pull under way has the other folder's login.
        self.pulls = Pulls::default();
    }

    /// The proxy variables of `config.json`, less those that the caller sets in either case.
    pub async fn proxy_variables(&self, is_set: impl Fn(&str) -> bool) -> BTreeMap<String, String> {
        let config = self.config.read().await.unwrap_or_else(|problem| {
            tracing::warn!("no proxy settings are used: {problem}");
            Default::default()
        });
        let mut variables = BTreeMap::new();
        for (name, value) in config.proxies_for(self.address.as_deref()) {
            let lowercase = name.to_lowercase();
            if !is_set(name) && !is_set(&lowercase) {
                variables.insert(name.to_owned(), value.to_owned());
                variables.insert(lowercase, value.to_owned());
            }
        }
        variables
    }

    /// How long a connection is trusted while it is silent. A NAT or a load balancer may forget an
    /// idle one without telling either end.
    pub fn idle_limit(&self) -> Duration {
        (self.client.timeout() / 4).clamp(Duration::from_secs(1), LONGEST_IDLE)
    }

    /// The next part of a reply that has no reason to pause. The client's own timeout covers only
    /// the headers.
    pub async fn next_part<T>(
        &self,
        reply: &mut (impl Stream<Item = Result<T, Error>> + Unpin),
    ) -> Result<Option<T>, Error> {
        let part = timeout(self.client.timeout(), reply.try_next()).await;
        part.unwrap_or(Err(Error::RequestTimeoutError))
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
