//! A service's containers, which are all that Docker remembers of it.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use bollard::query_parameters::{ListContainersOptionsBuilder, LogsOptionsBuilder};
use datatask_core::executor::LogBatch;
use datatask_core::executor::Update;
use datatask_core::{Context, ExecutorError, LogLine};

use crate::container::{Container, LogReader, Masks, label, state};
use crate::daemon::Daemon;
use crate::error::{NOT_FOUND, failed_to, status};

pub(super) const SERVICE_LABEL: &str = "datatask.service";
pub(super) const INDEX_LABEL: &str = "datatask.replica";
pub(super) const REVISION_LABEL: &str = "datatask.revision";

pub(super) struct ReplicaContainer {
    pub name: String,
    pub index: u32,
    pub container: Container,
}

impl ReplicaContainer {
    /// `None` for any other container, one made from a committed replica's image included.
    pub fn new(container: Container) -> Option<Self> {
        let name = container
            .name
            .as_deref()?
            .trim_start_matches('/')
            .to_owned();
        let index = label(&container, INDEX_LABEL)?.parse().ok()?;
        let (id, revision) = (
            label(&container, SERVICE_LABEL)?,
            label(&container, REVISION_LABEL)?,
        );
        (name == name_of(id, index, revision)).then_some(Self {
            name,
            index,
            container,
        })
    }

    pub fn revision(&self) -> Option<&str> {
        label(&self.container, REVISION_LABEL)
    }

    pub fn restarts(&self) -> u32 {
        (self
            .container
            .restart_count
            .and_then(|count| count.try_into().ok()))
        .unwrap_or(0)
    }

    pub fn is_running(&self) -> bool {
        state(&self.container).running == Some(true)
    }

    pub fn is_restarting(&self) -> bool {
        state(&self.container).restarting == Some(true)
    }

    /// The port within the container, and its address on the daemon's machine.
    pub fn binding(&self) -> Option<(u16, SocketAddr)> {
        let bindings = self
            .container
            .host_config
            .as_ref()?
            .port_bindings
            .as_ref()?;
        let (inner, outer) = bindings.iter().next()?;
        let outer = outer.as_ref()?.first()?;
        let address = SocketAddr::new(
            outer.host_ip.as_ref()?.parse().ok()?,
            outer.host_port.as_ref()?.parse().ok()?,
        );
        Some((inner.strip_suffix("/tcp")?.parse().ok()?, address))
    }

    pub fn address(&self) -> Option<SocketAddr> {
        self.binding().map(|(_, address)| address)
    }
}

pub(super) fn name_of(id: &str, index: u32, revision: &str) -> String {
    let service = datatask_core::service::Service::workload_name(id);
    format!("{service}-{index}-{revision:.8}")
}

pub(super) fn filter(id: &str) -> HashMap<&'static str, Vec<String>> {
    HashMap::from([("label", vec![format!("{SERVICE_LABEL}={id}")])])
}

impl Daemon {
    /// In order of index.
    pub(super) async fn replicas(&self, id: &str) -> Result<Vec<ReplicaContainer>, ExecutorError> {
        let options = ListContainersOptionsBuilder::new()
            .all(true)
            .filters(&filter(id));
        let listed = self.client.list_containers(Some(options.build())).await;
        let listed = listed.map_err(|error| failed_to("list containers", &error))?;
        let mut replicas = Vec::new();
        for container in listed.into_iter().filter_map(|summary| summary.id) {
            replicas.extend(self.replica(&container).await?);
        }
        replicas.sort_by_key(|replica| replica.index);
        Ok(replicas)
    }

    pub(super) async fn replica(
        &self,
        name: &str,
    ) -> Result<Option<ReplicaContainer>, ExecutorError> {
        Ok(self.inspect(name).await?.and_then(ReplicaContainer::new))
    }

    /// Sends its stop signal, and kills it after its grace. Docker will not restart it.
    pub(super) async fn stop(&self, replica: &ReplicaContainer) -> Result<(), ExecutorError> {
        let grace = replica
            .container
            .config
            .as_ref()
            .and_then(|c| c.stop_timeout);
        let patience =
            self.client.timeout() + Duration::from_secs(grace.map_or(0, i64::unsigned_abs));
        let client = self.client.clone().with_timeout(patience);
        match client.stop_container(&replica.name, None).await {
            Err(error) if status(&error) != Some(NOT_FOUND) => {
                Err(failed_to(&format!("stop {}", replica.name), &error))
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn retire(&self, replica: &ReplicaContainer) -> Result<(), ExecutorError> {
        self.stop(replica).await?;
        self.remove(&replica.name).await
    }

    /// With its secrets masked.
    pub(super) async fn last_lines(
        &self,
        replica: &ReplicaContainer,
        tail: usize,
    ) -> Result<Vec<LogLine>, ExecutorError> {
        let tail = tail.min(i32::MAX as usize).to_string();
        let options = LogsOptionsBuilder::new()
            .stdout(true)
            .stderr(true)
            .timestamps(true);
        let mut frames = pin!(
            self.client
                .logs(&replica.name, Some(options.tail(&tail).build()))
        );
        let action = format!("read the log of {}", replica.name);
        let (mut reader, mut batch) = (LogReader::after(None), LogBatch::new());
        while let Some(frame) = self
            .next_part(&mut frames)
            .await
            .map_err(|e| failed_to(&action, &e))?
        {
            let pushed = reader.push(&mut batch, &frame);
            pushed.map_err(|why| ExecutorError::transient(format!("cannot {action}: {why}")))?;
        }
        reader.finish(&mut batch);

        let (masks, masked) = Context::new();
        let unnamed = Masks {
            context: &masks,
            written: Vec::new(),
        };
        self.mask_secrets_of(&replica.container, &unnamed).await?;
        masks.write_logs(batch).await;
        Ok(match masked.try_next() {
            Some(Update::Logs(batch)) => batch.lines().collect(),
            _ => Vec::new(),
        })
    }
}
