//! Services as containers that Docker restarts.

mod exposure;
mod readiness;
mod replica;
mod rollout;
mod waiting;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bollard::Docker;
use bollard::query_parameters::ListVolumesOptionsBuilder;
use datatask_core::executor::Secrets;
use datatask_core::service::{Deployed, Deployer, Replica, Service, ServiceError, ServiceStatus};
use datatask_core::{ExecutorError, LogLine};
use futures_util::future::try_join_all;

use crate::container::{ignored_keys, owner_of_secret_volume, require_image};
use crate::daemon::Daemon;
use crate::error::failed_to;
use readiness::Readiness;
use rollout::Rollout;

/// Keeps each replica of a service in a container that Docker restarts. Cheap to clone.
///
/// ```no_run
/// use datatask_core::Manifest;
/// use datatask_core::service::{Deployer, Service};
/// use datatask_docker::DockerDeployer;
///
/// # async fn host() -> Result<(), Box<dyn std::error::Error>> {
/// let manifest = Manifest::from_json(
///     r#"{"name": "docs", "type": "service", "image-source": "docs:1", "container-port": 8080}"#,
/// )?;
/// let service = Service::new("analytics/docs", manifest, Default::default())?;
/// let deployed = DockerDeployer::connect().await?.deploy(&service).await?;
/// println!("{:?}", deployed.status.addresses);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct DockerDeployer {
    daemon: Daemon,
    public_address: IpAddr,
}

impl DockerDeployer {
    /// Connects as [`DockerExecutor::connect`](crate::DockerExecutor::connect) does.
    ///
    /// # Errors
    /// The daemon does not answer, or is Podman. The error names its address.
    pub async fn connect() -> Result<Self, ExecutorError> {
        Daemon::connect().await.map(Self::on)
    }

    /// Uses a client of your own, such as one for TLS or SSH.
    ///
    /// # Errors
    /// The daemon does not answer, or is Podman.
    pub async fn from_client(client: Docker) -> Result<Self, ExecutorError> {
        Daemon::from_client(client).await.map(Self::on)
    }

    fn on(daemon: Daemon) -> Self {
        Self {
            daemon,
            public_address: Ipv4Addr::LOCALHOST.into(),
        }
    }

    /// Where secrets are found. Without it, a service that names one cannot start.
    #[must_use]
    pub fn secrets(mut self, secrets: impl Secrets) -> Self {
        self.daemon.secrets = Some(Arc::new(secrets));
        self
    }

    /// The folder of the `config.json` that holds logins and proxies. The default is
    /// `DOCKER_CONFIG`, or else `~/.docker`.
    #[must_use]
    pub fn docker_config(mut self, folder: impl Into<PathBuf>) -> Self {
        self.daemon.use_config(folder.into());
        self
    }

    /// The Docker network that containers join, in place of the default bridge.
    #[must_use]
    pub fn network(mut self, name: impl Into<String>) -> Self {
        self.daemon.network = Some(name.into());
        self
    }

    /// The address, on the daemon's machine, of services that are `published` with `bypass_auth`.
    /// The default is loopback, and every other service stays there whatever this says.
    #[must_use]
    pub fn publish_on(mut self, address: IpAddr) -> Self {
        self.public_address = address;
        self
    }
}

#[async_trait]
impl Deployer for DockerDeployer {
    async fn deploy(&self, service: &Service) -> Result<Deployed, ServiceError> {
        let image = require_image(service.image())?;
        let manifest = service.manifest();
        exposure::check_network(manifest, self.daemon.network.as_deref())?;
        let (address, exposure_warnings) = exposure::address(manifest, self.public_address);
        let mut deployed = Deployed::default();
        deployed.warnings = service.job_only_keys();
        deployed
            .warnings
            .extend(ignored_keys(manifest, &self.daemon));
        deployed.warnings.extend(exposure_warnings);
        let rollout = Rollout::prepare(&self.daemon, service, image, address).await?;
        rollout.apply(&mut deployed).await?;
        deployed.status = self.status(service.id()).await?.unwrap_or_default();
        Ok(deployed)
    }

    async fn undeploy(&self, id: &str) -> Result<bool, ServiceError> {
        let replicas = self.daemon.replicas(id).await?;
        try_join_all(replicas.iter().map(|replica| self.daemon.retire(replica))).await?;
        // A deploy that was cut short may have left a secret without its container.
        let options = ListVolumesOptionsBuilder::new().filters(&replica::filter(id));
        let volumes = self.daemon.client.list_volumes(Some(options.build())).await;
        let volumes = volumes.map_err(|error| failed_to("list volumes", &error))?;
        let volumes = volumes.volumes.unwrap_or_default();
        for owner in volumes
            .iter()
            .filter_map(|v| owner_of_secret_volume(&v.name))
        {
            self.daemon.remove(owner).await?;
        }
        Ok(!replicas.is_empty() || !volumes.is_empty())
    }

    async fn status(&self, id: &str) -> Result<Option<ServiceStatus>, ServiceError> {
        let replicas = self.daemon.replicas(id).await?;
        let mut status = ServiceStatus::default();
        for found in &replicas {
            let mut replica = Replica::default();
            replica.name.clone_from(&found.name);
            replica.restarts = found.restarts();
            match self.daemon.readiness(found).await? {
                Readiness::Serving | Readiness::Running => replica.ready = true,
                Readiness::NotYet(why) | Readiness::Failed(why) => replica.message = Some(why),
            }
            status.replicas.push(replica);
            status
                .addresses
                .extend(found.address().map(|address| address.to_string()));
        }
        status.addresses.dedup();
        // Two containers share an index only while one replaces the other.
        status.desired = replicas.chunk_by(|a, b| a.index == b.index).count() as u32;
        Ok((!replicas.is_empty()).then_some(status))
    }

    async fn logs(
        &self,
        id: &str,
        tail: usize,
    ) -> Result<BTreeMap<String, Vec<LogLine>>, ServiceError> {
        let mut logs = BTreeMap::new();
        for replica in self.daemon.replicas(id).await? {
            let lines = self.daemon.last_lines(&replica, tail).await?;
            logs.insert(replica.name, lines);
        }
        if logs.is_empty() {
            return Err(ServiceError::NotDeployed(id.to_owned()));
        }
        Ok(logs)
    }
}
