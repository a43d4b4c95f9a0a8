//! Gets an image onto the daemon, as the pull policy says.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;
use bollard::query_parameters::CreateImageOptionsBuilder;
use datatask_core::definition::PullPolicy;
use datatask_core::{ExecutorError, Reason};
use futures_util::future::{BoxFuture, Shared, WeakShared};
use futures_util::{FutureExt, Stream, TryStreamExt};
use tokio::time::timeout;

use super::{ImageName, Logins, client_for, wants_login};
use crate::config::ConfigFolder;
use crate::daemon::Daemon;
use crate::error::{Fault, failed_to, refusal, status};

/// Long, because layers that queue behind other images' downloads report nothing.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

type Pull = BoxFuture<'static, Result<(), PullError>>;

#[derive(Clone, Debug, PartialEq)]
enum PullError {
    Failed(String),
    DaemonLost(String),
}

/// The pulls under way, by image. One is abandoned when nobody waits for it any more.
#[derive(Clone, Default)]
pub(crate) struct Pulls(Arc<Mutex<HashMap<String, WeakShared<Pull>>>>);

impl Pulls {
    fn join(&self, image: String, start: impl FnOnce() -> Pull) -> Shared<Pull> {
        let mut pulls = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        pulls.retain(|_, pull| pull.upgrade().is_some_and(|pull| pull.peek().is_none()));
        if let Some(pull) = pulls.get(&image).and_then(WeakShared::upgrade) {
            return pull;
        }
        let pull = start().shared();
        pulls.extend(pull.downgrade().map(|weak| (image, weak)));
        pull
    }
}

impl Daemon {
    /// Returns the image's id. `on_pull` is called if it has to be pulled.
    pub async fn obtain_image(
        &self,
        image: &str,
        policy: Option<PullPolicy>,
        on_pull: impl FnOnce(),
    ) -> Result<String, Fault> {
        let failed = |message| Fault::Workload(Reason::ImagePull, message);
        let name = ImageName::parse(image).map_err(failed)?;
        let policy = policy.unwrap_or_else(|| PullPolicy::default_for(image));
        if policy != PullPolicy::Always
            && let Some(id) = self.image_id(image).await?
        {
            return Ok(id);
        }
        if policy == PullPolicy::Never {
            return Err(failed(format!(
                "the image {image} is not on this daemon, and `image-pull-policy` is Never"
            )));
        }
        on_pull();
        let pulled = self.shared_pull(name).await;
        pulled.map_err(|error| match error {
            PullError::Failed(why) => failed(format!("cannot pull {image}: {why}")),
            PullError::DaemonLost(message) => ExecutorError::transient(message).into(),
        })?;
        let id = self.image_id(image).await?;
        id.ok_or_else(|| failed(format!("the image {image} was removed as it was pulled")))
    }

    /// Fetches the layers of an image that the daemon lacks. It goes by digest and sets no tag, which
    /// an earlier step may yet push or build, so the step's own pull still decides what it runs.
    pub async fn pull_ahead(&self, image: &str) -> Result<(), String> {
        let mut name = ImageName::parse(image)?;
        if !matches!(self.image_id(image).await, Ok(None)) {
            return Ok(());
        }
        if name.digest.is_none() {
            let login = Logins::read(&self.config).await.get(name.registry()).await;
            let (login, tagged) = (login.ok(), name.to_string());
            let client = client_for(&self.client, &login);
            let found = client.inspect_registry_image(&tagged, login).await;
            let digest = found.map_err(|error| error.to_string())?.descriptor.digest;
            name.digest = Some(digest.ok_or("the registry gave no digest")?);
            name.tag = None;
        }
        let pulled = self.shared_pull(name).await;
        pulled.map_err(|(PullError::Failed(why) | PullError::DaemonLost(why))| why)
    }

    fn shared_pull(&self, name: ImageName) -> Shared<Pull> {
        let key = name.to_string();
        let start = || pull(self.client.clone(), self.config.clone(), name).boxed();
        self.pulls.join(key, start)
    }

    pub async fn image_id(&self, image: &str) -> Result<Option<String>, ExecutorError> {
        match self.client.inspect_image(image).await {
            Ok(found) => Ok(found.id),
            // A malformed name is left for the pull to explain.
            Err(error) if matches!(status(&error), Some(400 | 404)) => Ok(None),
            Err(error) => Err(failed_to("look for the image", &error)),
        }
    }
}

async fn pull(client: Docker, config: ConfigFolder, name: ImageName) -> Result<(), PullError> {
    tracing::debug!(image = %name, "pulling");
    let login = Logins::read(&config).await.get(name.registry()).await;
    let credentials = login.clone().ok();
    let options = CreateImageOptionsBuilder::new().from_image(&name.to_string());
    let client = client_for(&client, &credentials);
    let pulled = drain(client.create_image(Some(options.build()), None, credentials)).await;
    match (pulled, login) {
        (Err(PullError::Failed(why)), Err(hint)) if wants_login(&why) => {
            Err(PullError::Failed(format!("{why}; {hint}")))
        }
        (pulled, _) => pulled,
    }
}

/// Errors arrive within the progress, which the client's own timeout does not cover.
async fn drain<T>(progress: impl Stream<Item = Result<T, Error>>) -> Result<(), PullError> {
    let mut progress = pin!(progress);
    let stalled = || PullError::Failed("the registry stopped answering".to_owned());
    loop {
        match timeout(LONGEST_SILENCE, progress.try_next()).await {
            Ok(Ok(Some(_))) => {}
            Ok(Ok(None)) => return Ok(()),
            Err(_) | Ok(Err(Error::RequestTimeoutError)) => return Err(stalled()),
            Ok(Err(error)) => {
                return Err(match refusal(&error) {
                    Some(message) => PullError::Failed(message.to_owned()),
                    None => PullError::DaemonLost(failed_to("pull the image", &error).to_string()),
                });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{StreamExt, stream};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_pull_that_falls_silent_fails() {
        let progress = stream::iter([Ok(())]).chain(stream::pending());
        assert!(matches!(drain(progress).await, Err(PullError::Failed(_))));
    }

    #[tokio::test]
    async fn an_error_after_some_progress_fails_the_pull() {
        let error = "no space left".to_owned();
        let failure = Err(PullError::Failed(error.clone()));
        let progress = stream::iter([Ok(()), Err(Error::DockerStreamError { error })]);
        assert_eq!(drain(progress).await, failure);
    }

    #[tokio::test]
    async fn a_finished_pull_is_not_mistaken_for_a_new_one() {
        let pulls = Pulls::default();
        let failure = || async { Err(PullError::Failed(String::new())) }.boxed();
        let success = || async { Ok(()) }.boxed();
        let (first, slow) = (
            pulls.join("x".into(), failure),
            pulls.join("x".into(), success),
        );
        assert!(first.await.is_err());
        assert!(pulls.join("x".into(), success).await.is_ok());
        assert!(slow.await.is_err());
    }
}
