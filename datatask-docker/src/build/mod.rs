//! Builds a task's `code/` folder into its image, and pushes it.

mod buildkit;
mod context;
mod ignore;
mod report;
mod request;

use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use bollard::Docker;
use bollard::models::ProgressDetail;
use bollard::query_parameters::{BuildImageOptions, PushImageOptions};
use datatask_core::ExecutorError;
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio::task::{JoinError, spawn_blocking};

pub use report::{BuildError, BuildProgress, Built};
pub use request::Build;

use crate::daemon::Daemon;
use crate::error::{failed_to, refusal};
use crate::image::{ImageName, Logins, client_for, wants_login};
use buildkit::{BuildKitUse, buildkit_uses};
use report::Transcript;

const CHUNKS_IN_FLIGHT: usize = 8;
/// The daemon answers only once it has the whole context, which the client's timeout would cut short.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// Builds and pushes the images of tasks that bring their own code. Cheap to clone.
///
/// ```no_run
/// use datatask_core::Manifest;
/// use datatask_docker::{Build, DockerBuilder};
///
/// # async fn host() -> Result<(), Box<dyn std::error::Error>> {
/// let manifest = Manifest::builder("extract").image_destination("example.com/extract:1").build()?;
/// let build = Build::new(&manifest, "workspace/analytics/extract");
/// let built = DockerBuilder::connect().await?.build(&build, |news| println!("{news}")).await?;
/// println!("pushed {}", built.image);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct DockerBuilder {
    daemon: Daemon,
}

impl DockerBuilder {
    /// Connects as [`DockerExecutor::connect`](crate::DockerExecutor::connect) does.
    ///
    /// # Errors
    /// The daemon does not answer, or is Podman. The error names its address.
    pub async fn connect() -> Result<Self, ExecutorError> {
        Daemon::connect().await.map(|daemon| Self { daemon })
    }

    /// Uses a client of your own, such as one for TLS or SSH.
    ///
    /// # Errors
    /// The daemon does not answer, or is Podman.
    pub async fn from_client(client: Docker) -> Result<Self, ExecutorError> {
        Daemon::from_client(client)
            .await
            .map(|daemon| Self { daemon })
    }

    /// The folder of the `config.json` that holds logins and proxies. The default is
    /// `DOCKER_CONFIG`, or else `~/.docker`.
    #[must_use]
    pub fn docker_config(mut self, folder: impl Into<PathBuf>) -> Self {
        self.daemon.use_config(folder.into());
        self
    }

    /// The Docker network that `RUN` instructions join, in place of the default bridge.
    #[must_use]
    pub fn network(mut self, name: impl Into<String>) -> Self {
        self.daemon.network = Some(name.into());
        self
    }

    /// Builds, tags and pushes, calling `report` as it goes. Dropping the future cancels.
    ///
    /// # Errors
    /// See [`BuildError`]. A build that fails leaves the tag as it was.
    pub async fn build(
        &self,
        build: &Build,
        mut report: impl FnMut(BuildProgress) + Send,
    ) -> Result<Built, BuildError> {
        if !build.has_code().await {
            return Err(BuildError::NoCode(build.code.join("Dockerfile")));
        }
        let name = build.destination()?;
        let image = name.to_string();
        self.make(build, &image, &mut report).await?;
        let cut_short = || ExecutorError::transient("Docker ended the build without an image");
        let id = self.daemon.image_id(&image).await?.ok_or_else(cut_short)?;
        if build.push {
            self.push(&name, &mut report).await?;
        }
        let pushed = build.push;
        Ok(Built { image, id, pushed })
    }

    async fn make(
        &self,
        build: &Build,
        image: &str,
        report: &mut impl FnMut(BuildProgress),
    ) -> Result<(), BuildError> {
        let lost = |error: JoinError| BuildError::Unreadable {
            path: build.code.clone(),
            source: io::Error::from(error),
        };
        let code = build.code.clone();
        let ignore = spawn_blocking(move || context::read_ignore_file(&code));
        let ignore = ignore.await.map_err(lost)??;
        let needs_buildkit = check_dockerfile(build).await?;
        for found in &needs_buildkit {
            report(BuildProgress::Output(format!("warning: {found}")));
        }
        let logins = Logins::read(&self.daemon.config).await.all().await;
        let is_set = |name: &str| build.args.contains_key(name);
        let proxies = self.daemon.proxy_variables(is_set).await;

        let (sender, mut chunks) = mpsc::channel(CHUNKS_IN_FLIGHT);
        let code = build.code.clone();
        let sending = spawn_blocking(move || context::send(&code, &ignore, sender));
        let body = bollard::body_try_stream(stream::poll_fn(move |task| chunks.poll_recv(task)));
        let options = BuildImageOptions {
            dockerfile: "Dockerfile".to_owned(),
            t: Some(image.to_owned()),
            rm: true,
            forcerm: true,
            buildargs: Some(proxies.into_iter().chain(build.args.clone()).collect()),
            networkmode: self.daemon.network.clone(),
            ..BuildImageOptions::default()
        };
        let client = client_for(&self.daemon.client, &logins).with_timeout(UPLOAD_TIMEOUT);
        let mut news = Box::pin(client.build_image(options, Some(logins), Some(body)));
        let mut transcript = Transcript::default();
        let failure = loop {
            match news.next().await {
                Some(Ok(info)) => {
                    transcript.push(&info.stream.unwrap_or_default(), report);
                    if let Some(progress) = transfer(info.status, info.progress_detail) {
                        report(progress);
                    }
                }
                end => break end.and_then(Result::err),
            }
        };
        drop(news);
        transcript.end_line(report);
        // A file that cannot be read is the cause of whatever the request then reported.
        sending.await.map_err(lost)??;
        let Some(error) = failure else {
            return Ok(());
        };
        Err(match (refusal(&error), needs_buildkit.first()) {
            (Some(message), Some(found)) => {
                transcript.into_failure(&format!("{found}. Docker said: {message}"))
            }
            (Some(message), None) => transcript.into_failure(message),
            (None, _) => failed_to("build the image", &error).into(),
        })
    }

    async fn push(
        &self,
        name: &ImageName,
        report: &mut impl FnMut(BuildProgress),
    ) -> Result<(), BuildError> {
        let logins = Logins::read(&self.daemon.config).await;
        let login = logins.get(name.registry()).await;
        let credentials = login.clone().ok();
        let options = PushImageOptions {
            tag: name.tag.clone(),
            ..PushImageOptions::default()
        };
        let client = client_for(&self.daemon.client, &credentials);
        let mut news = pin!(client.push_image(&name.repository, Some(options), credentials));
        while let Some(info) = news.next().await {
            let info = info.map_err(|error| match (refusal(&error), &login) {
                (None, _) => failed_to("push the image", &error).into(),
                (Some(words), login) => BuildError::Push {
                    image: name.to_string(),
                    message: match login {
                        Err(hint) if wants_login(words) => format!("{words}; {hint}"),
                        _ => words.to_owned(),
                    },
                },
            })?;
            if let Some(progress) = transfer(info.status, info.progress_detail) {
                report(progress);
            }
        }
        Ok(())
    }
}

/// Refuses what would build a wrong image. Whatever else needs BuildKit is left to the daemon,
/// since what it accepts depends on its version.
async fn check_dockerfile(build: &Build) -> Result<Vec<BuildKitUse>, BuildError> {
    let path = build.code.join("Dockerfile");
    let bytes = tokio::fs::read(&path).await;
    let bytes = bytes.map_err(|source| BuildError::Unreadable { path, source })?;
    let uses = buildkit_uses(&String::from_utf8_lossy(&bytes), &build.args);
    if let Some(found) = uses.iter().find(|found| found.is_here_document()) {
        return Err(Transcript::default().into_failure(&found.to_string()));
    }
    Ok(uses)
}

fn transfer(status: Option<String>, detail: Option<ProgressDetail>) -> Option<BuildProgress> {
    let ProgressDetail { current, total } = detail.unwrap_or_default();
    match current {
        Some(done) => Some(BuildProgress::Transfer {
            done: done.unsigned_abs(),
            total: total.and_then(|total| total.try_into().ok()),
        }),
        None => status.map(BuildProgress::Output),
    }
}
