//! Brings a service's containers in line with its manifest, one replica at a time.
//!
//! Each step is decided from what exists, so a deploy that was cut short is finished by the next.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::time::Duration;

use bollard::models::{ContainerCreateBody, PortBinding, RestartPolicy, RestartPolicyNameEnum};
use bollard::query_parameters::ListContainersOptions;
use datatask_core::ExecutorError;
use datatask_core::service::{Deployed, Service, ServiceError};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, timeout};

use super::exposure::candidate_ports;
use super::replica::{INDEX_LABEL, REVISION_LABEL, ReplicaContainer, SERVICE_LABEL, name_of};
use crate::container::{Resolved, Workload};
use crate::daemon::Daemon;
use crate::error::{Fault, failed_to};

const PORTS_TO_TRY: usize = 10;

pub(super) struct Rollout<'a> {
    pub daemon: &'a Daemon,
    pub service: &'a Service,
    image: &'a str,
    address: IpAddr,
    resolved: Resolved,
    /// A hash of all that a container is made from, but for its index and its port on the machine.
    revision: String,
    began: Instant,
}

impl<'a> Rollout<'a> {
    /// Finds the secrets and the image, before any container is touched.
    pub async fn prepare(
        daemon: &'a Daemon,
        service: &'a Service,
        image: &'a str,
        address: IpAddr,
    ) -> Result<Self, ServiceError> {
        let (manifest, began) = (service.manifest(), Instant::now());
        let resolved = daemon.resolve(manifest, service.env()).await?;
        let obtain = daemon.obtain_image(image, manifest.pull_policy(), || ());
        let too_slow = |_| {
            ServiceError::NotReady(format!("{image} was still being pulled at `start-timeout`"))
        };
        let image_id = timeout(service.start_timeout(), obtain)
            .await
            .map_err(too_slow)??;
        let mut rollout = Self {
            daemon,
            service,
            image,
            address,
            resolved,
            revision: String::new(),
            began,
        };
        let files: Vec<_> = rollout
            .resolved
            .folder
            .iter()
            .flat_map(|f| f.iter())
            .collect();
        let mut recipe = serde_json::json!([image_id, files, rollout.body("", 0, Some(0))]);
        recipe.sort_all_objects();
        let hash = Sha256::digest(recipe.to_string());
        rollout.revision = hash[..16]
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        Ok(rollout)
    }

    pub fn time_left(&self) -> Duration {
        self.service
            .start_timeout()
            .saturating_sub(self.began.elapsed())
    }

    pub async fn apply(&self, deployed: &mut Deployed) -> Result<(), ServiceError> {
        let wanted = self.service.manifest().replicas().unwrap_or(1);
        let existing = self.daemon.replicas(self.service.id()).await?;
        for index in 0..wanted {
            let (current, old): (Vec<_>, Vec<_>) = (existing.iter())
                .filter(|replica| replica.index == index)
                .partition(|replica| replica.revision() == Some(&self.revision));
            let name = name_of(self.service.id(), index, &self.revision);
            if old.is_empty() && current.iter().any(|replica| replica.is_running()) {
                self.wait_until_ready(&name, false, &mut deployed.warnings)
                    .await?;
            } else {
                deployed.changed = true;
                let port = old
                    .iter()
                    .chain(&current)
                    .find_map(|replica| replica.address());
                self.replace(index, &old, port.map(|a| a.port()), &mut deployed.warnings)
                    .await?;
            }
        }
        for surplus in existing.iter().filter(|replica| replica.index >= wanted) {
            deployed.changed = true;
            self.daemon.retire(surplus).await?;
        }
        Ok(())
    }

    /// The old container makes way first, since the new one takes its port and its volumes. It is
    /// kept until the new one is ready, and started again if that never happens.
    async fn replace(
        &self,
        index: u32,
        old: &[&ReplicaContainer],
        port: Option<u16>,
        warnings: &mut Vec<String>,
    ) -> Result<(), ServiceError> {
        let name = name_of(self.service.id(), index, &self.revision);
        for replica in old {
            self.daemon.stop(replica).await?;
        }
        let launched = async {
            self.launch(&name, index, port, warnings).await?;
            self.wait_until_ready(&name, true, warnings).await
        };
        match (
            launched.await,
            old.iter().max_by_key(|replica| replica.is_running()),
        ) {
            (Ok(()), _) => {
                for replica in old {
                    self.daemon.remove(&replica.name).await?;
                }
                Ok(())
            }
            // With nothing to go back to it is left in place, so that its log can be read.
            (Err(error), None) => Err(error),
            (Err(error), Some(previous)) => {
                self.daemon.remove(&name).await?;
                let restored = self
                    .daemon
                    .client
                    .start_container(&previous.name, None)
                    .await;
                let fate = match restored {
                    Ok(()) => "the previous version was started again".to_owned(),
                    Err(error) => failed_to("start the previous version again", &error).to_string(),
                };
                Err(match error {
                    ServiceError::NotReady(why) => ServiceError::NotReady(format!("{why}\n{fate}")),
                    other => other,
                })
            }
        }
    }

    /// Only a start tells whether a port is free on the daemon's machine.
    async fn launch(
        &self,
        name: &str,
        index: u32,
        previous_port: Option<u16>,
        warnings: &mut Vec<String>,
    ) -> Result<(), Fault> {
        let taken = self.ports_of_running_containers().await?;
        let candidates = self
            .service
            .manifest()
            .container_port()
            .into_iter()
            .flat_map(candidate_ports);
        let candidates = previous_port.into_iter().chain(candidates);
        let mut ports = candidates
            .filter(|port| !taken.contains(port))
            .take(PORTS_TO_TRY)
            .peekable();
        loop {
            self.daemon.remove(name).await?;
            let created = self
                .daemon
                .create(name, self.body(name, index, ports.next()))
                .await;
            let created = created.map_err(|error| Fault::of("create the container", error))?;
            let racing = || ExecutorError::transient("another deploy of this service is under way");
            for warning in created.ok_or_else(racing)?.warnings {
                add_once(warnings, warning);
            }
            self.daemon.fill_secret(name, &self.workload()).await?;
            let volumes = self.service.manifest().volumes();
            self.daemon.open_new_volumes(name, volumes).await?;
            let started = self.daemon.client.start_container(name, None).await;
            match started.map_err(|error| Fault::of("start the container", error)) {
                Err(Fault::Workload(_, why)) if is_port_clash(&why) && ports.peek().is_some() => {}
                started => return started,
            }
        }
    }

    async fn ports_of_running_containers(&self) -> Result<HashSet<u16>, ExecutorError> {
        let listed = self
            .daemon
            .client
            .list_containers(None::<ListContainersOptions>)
            .await;
        let listed = listed.map_err(|error| failed_to("list containers", &error))?;
        let ports = listed
            .into_iter()
            .filter_map(|summary| summary.ports)
            .flatten();
        Ok(ports.filter_map(|port| port.public_port).collect())
    }

    fn workload(&self) -> Workload<'_> {
        Workload {
            manifest: self.service.manifest(),
            image: self.image,
            cmd: self.service.cmd(),
            args: self.service.args(),
            resolved: &self.resolved,
            owner: HashMap::from([(SERVICE_LABEL.to_owned(), self.service.id().to_owned())]),
            log_options: &[],
        }
    }

    fn body(&self, name: &str, index: u32, port: Option<u16>) -> ContainerCreateBody {
        let mut body = self.workload().body(name, self.daemon);
        body.labels.get_or_insert_default().extend([
            (INDEX_LABEL.to_owned(), index.to_string()),
            (REVISION_LABEL.to_owned(), self.revision.clone()),
        ]);
        let host = body.host_config.get_or_insert_default();
        host.restart_policy = Some(RestartPolicy {
            name: Some(RestartPolicyNameEnum::UNLESS_STOPPED),
            maximum_retry_count: None,
        });
        if let (Some(inner), Some(outer)) = (self.service.manifest().container_port(), port) {
            let inner = format!("{inner}/tcp");
            let binding = PortBinding {
                host_ip: Some(self.address.to_string()),
                host_port: Some(outer.to_string()),
            };
            host.port_bindings = Some(HashMap::from([(inner.clone(), Some(vec![binding]))]));
            body.exposed_ports = Some(vec![inner]);
        }
        body
    }
}

fn is_port_clash(message: &str) -> bool {
    [
        "port is already allocated",
        "address already in use",
        "ports are not available",
    ]
    .iter()
    .any(|words| message.to_lowercase().contains(words))
}

pub(super) fn add_once(warnings: &mut Vec<String>, warning: String) {
    if !warnings.contains(&warning) {
        warnings.push(warning);
    }
}
