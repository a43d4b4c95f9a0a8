//! The launch in two phases, which any later host can take up at any point.

use std::collections::HashMap;

use bollard::errors::Error;
use bollard::models::{
    ContainerCreateBody, ContainerCreateResponse, ContainerStateStatusEnum as Status, HealthConfig,
};
use chrono::Utc;
use datatask_core::executor::LogBatch;
use datatask_core::{ExecutorError, LogStream, Outcome, Reason};

use super::Job;
use super::handle::{Handle, Phase};
use super::history::predates_daemon;
use crate::container::{
    Container, Masks, OUTPUT_FILE, Resolved, Workload, is_intact, require_image, state,
};
use crate::error::{Fault, NOT_FOUND, failed_to, refusal, status, was_never_sent};

/// One file that never rotates, since the log cursor counts from its start, and that drops no line.
/// The daemon adds its own defaults for every option that is left out.
const KEEP_WHOLE_LOG: &[(&str, &str)] = &[
    ("max-size", "1p"),
    ("max-file", "1"),
    ("compress", "false"),
    ("mode", "blocking"),
];
/// A daemon with a default `max-buffer-size` refuses `blocking`. A buffer that never fills drops
/// no line either.
const UNBOUNDED_BUFFER: [(&str, &str); 2] = [("mode", "non-blocking"), ("max-buffer-size", "1p")];

/// What a daemon that starts gives each container whose end the last one had not stored.
const UNKNOWN_EXIT_CODE: i32 = 255;

impl Job<'_> {
    pub async fn carry_out(&self) -> Result<Outcome, Fault> {
        let stored = self.context.handle();
        let (handle, is_new) = match &stored {
            Some(text) => (Handle::parse(text)?, false),
            None => {
                let (container, is_new) = self.create().await?;
                let phase = Phase::Created;
                (Handle { container, phase }, is_new)
            }
        };
        if is_new {
            self.start(&handle).await?;
            return self.follow(&handle, &self.inspect(&handle).await?).await;
        }
        let mut container = self.inspect(&handle).await?;
        self.daemon
            .mask_secrets_of(&container, &Masks::of(self.attempt, self.context))
            .await?;
        let found = state(&container);
        // Starting a container in any other state would run it again.
        if found.status == Some(Status::CREATED) {
            if let Some(error) = found.error.filter(|error| !error.is_empty()) {
                return Err(cannot_start(&error));
            }
            // An earlier host may have asked for its start, and died with the daemon.
            if stored.is_some() && predates_daemon(&self.daemon.client, &handle.container).await {
                return Err(may_have_run());
            }
            self.start(&handle).await?;
            container = self.inspect(&handle).await?;
        } else if stored.is_none() {
            self.context.checkpoint(handle.to_string()).await?;
        }
        let outcome = self.follow(&handle, &container).await?;
        if found.status == Some(Status::EXITED) {
            self.note_unwatched_end(&handle.container, &outcome).await;
            if outcome.reason() == Some(Reason::ExitCode)
                && outcome.exit_code() == Some(UNKNOWN_EXIT_CODE)
                && predates_daemon(&self.daemon.client, &handle.container).await
            {
                let message = "Docker restarted, and does not know how the container ended";
                return Err(Fault::Workload(Reason::Interrupted, message.to_owned()));
            }
        }
        Ok(outcome)
    }

    pub(super) async fn inspect(&self, handle: &Handle) -> Result<Container, Fault> {
        let container = self.daemon.inspect(&handle.container).await?;
        container.filter(is_intact).ok_or_else(removed)
    }

    /// Returns the container's id, and whether it was made just now.
    ///
    /// A call that changes the daemon is never abandoned for a stop: it could take effect after the
    /// attempt's release.
    async fn create(&self) -> Result<(String, bool), Fault> {
        let (attempt, daemon) = (self.attempt, self.daemon);
        let image =
            require_image(attempt.image()).map_err(|e| Fault::cannot_start(e.to_string()))?;
        let resolved = self.unless_stopped(self.gather(image)).await?;
        let id = attempt.id();
        let workload = Workload {
            manifest: attempt.manifest(),
            image,
            cmd: attempt.cmd(),
            args: attempt.args(),
            resolved: &resolved,
            owner: HashMap::from([
                ("datatask.run".to_owned(), id.run().to_string()),
                ("datatask.step".to_owned(), id.step().to_owned()),
                ("datatask.attempt".to_owned(), id.number().to_string()),
            ]),
            log_options: KEEP_WHOLE_LOG,
        };
        let name = id.workload_name();
        let mut body = workload.body(&name, daemon);
        // The image's health check would only run programs beside the job.
        body.healthcheck = Some(HealthConfig {
            test: Some(vec!["NONE".to_owned()]),
            ..HealthConfig::default()
        });
        let created = self.create_with_whole_log(&name, body).await;
        let (id, is_new) = match created.map_err(|e| Fault::of("create the container", e))? {
            Some(created) => {
                self.note(created.warnings).await;
                (created.id, true)
            }
            // An earlier host got this far. Its container is adopted, never replaced, since it may
            // be we who are the former owner.
            None => {
                let pending = || ExecutorError::transient("the container is still being created");
                let found = daemon.inspect(&name).await?.ok_or_else(pending)?;
                let is_inert = state(&found).status == Some(Status::CREATED);
                let id = found.id.unwrap_or_default();
                if !is_inert {
                    return Ok((id, false));
                }
                (id, false)
            }
        };
        daemon.fill_secret(&name, &workload).await?;
        daemon.upload_output_file(&id).await?;
        let volumes = attempt.manifest().volumes();
        daemon.open_new_volumes(&id, volumes).await?;
        Ok((id, is_new))
    }

    async fn create_with_whole_log(
        &self,
        name: &str,
        mut body: ContainerCreateBody,
    ) -> Result<Option<ContainerCreateResponse>, Error> {
        match self.daemon.create(name, body.clone()).await {
            Err(error) if refusal(&error).is_some_and(|why| why.contains("max-buffer-size")) => {
                let host = body.host_config.get_or_insert_default();
                let log = host.log_config.get_or_insert_default();
                let options = UNBOUNDED_BUFFER.map(|(key, value)| (key.into(), value.into()));
                log.config.get_or_insert_default().extend(options);
                self.daemon.create(name, body).await
            }
            created => created,
        }
    }

    /// Secrets come first, so that a missing one is reported before a long pull.
    async fn gather(&self, image: &str) -> Result<Resolved, Fault> {
        let manifest = self.attempt.manifest();
        let mut resolved = self.daemon.resolve(manifest, &self.attempt.env()).await?;
        resolved.mask(self.attempt, self.context);
        resolved.env.push(format!("DATATASK_OUTPUT={OUTPUT_FILE}"));
        let on_pull = || self.context.waiting(format!("pulling image {image}"));
        (self
            .daemon
            .obtain_image(image, manifest.pull_policy(), on_pull))
        .await?;
        Ok(resolved)
    }

    async fn start(&self, handle: &Handle) -> Result<(), Fault> {
        if handle.phase != Phase::Created {
            return Err(may_have_run());
        }
        // Repeated after attaching, since it also proves that this host still owns the attempt.
        let checkpoint = async { Ok(self.context.checkpoint(handle.to_string()).await?) };
        self.unless_stopped(checkpoint).await?;
        tracing::debug!(attempt = %self.attempt.id(), container = handle.container, "starting");
        let Err(error) = self
            .daemon
            .client
            .start_container(&handle.container, None)
            .await
        else {
            return Ok(());
        };
        if status(&error) == Some(NOT_FOUND) {
            // So is a missing network.
            self.inspect(handle).await?;
        }
        if let Some(message) = refusal(&error) {
            return Err(cannot_start(message));
        }
        if !was_never_sent(&error) {
            (self
                .context
                .checkpoint(handle.in_phase(Phase::StartUnconfirmed)))
            .await?;
        }
        Err(failed_to("start the container", &error).into())
    }

    async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        tokio::select! {
            biased;
            _ = self.context.stop_requested() => Err(Fault::Workload(Reason::Cancelled, "stopped before it started".to_owned())),
            done = work => done,
        }
    }

    /// Adds lines of our own to the attempt's log.
    pub(super) async fn note(&self, lines: Vec<String>) {
        let mut batch = LogBatch::new();
        for line in lines {
            batch.push(LogStream::System, Utc::now(), line.as_bytes());
        }
        if !batch.is_empty() {
            self.context.write_logs(batch).await;
        }
    }
}

fn removed() -> Fault {
    Fault::Workload(Reason::Interrupted, "the container was removed".to_owned())
}

fn may_have_run() -> Fault {
    let message = "Docker was lost while it started the container, which may have run";
    Fault::Workload(Reason::Interrupted, message.to_owned())
}

fn cannot_start(message: &str) -> Fault {
    Fault::cannot_start(format!("cannot start the container: {message}"))
}
