//! What the containers of jobs and of services have in common.

mod files;
mod limits;
mod logs;
mod secrets;
mod spec;
mod volumes;

use std::time::Duration;

use bollard::errors::Error;
use bollard::models::{
    ContainerCreateBody, ContainerCreateResponse, ContainerInspectResponse, ContainerState,
    ContainerStateStatusEnum as Status,
};
use bollard::query_parameters::{
    CreateContainerOptionsBuilder, RemoveContainerOptionsBuilder, RemoveVolumeOptions,
};
use datatask_core::ExecutorError;
use tokio::time::sleep;

pub(crate) use files::OUTPUT_FILE;
pub(crate) use logs::{LogReader, continues};
pub(crate) use secrets::{Masks, Resolved};
pub(crate) use spec::{Workload, ignored_keys, require_image};

use crate::daemon::Daemon;
use crate::error::{CONFLICT, NOT_FOUND, failed_to, status};

/// How often, and how long apart, to look whether someone else's removal has finished.
const REMOVAL_LOOKS: u32 = 300;
const REMOVAL_PAUSE: Duration = Duration::from_millis(100);

pub(crate) type Container = ContainerInspectResponse;

pub(crate) fn state(container: &Container) -> ContainerState {
    container.state.clone().unwrap_or_default()
}

/// Whether its removal has not begun.
pub(crate) fn is_intact(container: &Container) -> bool {
    !matches!(
        state(container).status,
        Some(Status::REMOVING | Status::DEAD)
    )
}

pub(crate) fn label<'a>(container: &'a Container, key: &str) -> Option<&'a str> {
    let labels = container.config.as_ref()?.labels.as_ref()?;
    labels.get(key).map(String::as_str)
}

fn secret_volume(container: &str) -> String {
    format!("{container}-secret")
}

pub(crate) fn owner_of_secret_volume(volume: &str) -> Option<&str> {
    volume.strip_suffix("-secret")
}

fn secret_filler(container: &str) -> String {
    format!("{container}-filler")
}

impl Daemon {
    /// Creates a container without starting it. `None` means that the name is taken.
    pub async fn create(
        &self,
        name: &str,
        body: ContainerCreateBody,
    ) -> Result<Option<ContainerCreateResponse>, Error> {
        let options = CreateContainerOptionsBuilder::new().name(name).build();
        match self.client.create_container(Some(options), body).await {
            Err(error) if status(&error) == Some(CONFLICT) => Ok(None),
            created => created.map(Some),
        }
    }

    pub async fn inspect(&self, container: &str) -> Result<Option<Container>, ExecutorError> {
        match self.client.inspect_container(container, None).await {
            Ok(found) => Ok(Some(found)),
            Err(error) if status(&error) == Some(NOT_FOUND) => Ok(None),
            Err(error) => Err(failed_to("inspect the container", &error)),
        }
    }

    /// Removes the container called `name` and all that was made for it, whichever of them exist.
    pub async fn remove(&self, name: &str) -> Result<(), ExecutorError> {
        self.remove_container(&secret_filler(name)).await?;
        self.remove_container(name).await?;
        let volume = secret_volume(name);
        let remove = || (self.client).remove_volume(&volume, None::<RemoveVolumeOptions>);
        until_gone("remove the secret's volume", remove).await
    }

    async fn remove_container(&self, name: &str) -> Result<(), ExecutorError> {
        // `v` takes the anonymous volumes that an image declares, and never a named one.
        let options = RemoveContainerOptionsBuilder::new()
            .force(true)
            .v(true)
            .build();
        let remove = || self.client.remove_container(name, Some(options.clone()));
        until_gone("remove the container", remove).await
    }
}

/// A conflict means that another removal is under way, which may yet fail.
async fn until_gone<F>(action: &str, remove: impl Fn() -> F) -> Result<(), ExecutorError>
where
    F: Future<Output = Result<(), Error>>,
{
    let mut looks = 1..REMOVAL_LOOKS;
    while let Err(error) = remove().await {
        match status(&error) {
            Some(NOT_FOUND) => break,
            Some(CONFLICT) if looks.next().is_some() => sleep(REMOVAL_PAUSE).await,
            _ => return Err(failed_to(action, &error)),
        }
    }
    Ok(())
}
