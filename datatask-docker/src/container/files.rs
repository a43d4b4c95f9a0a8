//! Moves files in and out of a container as archives. The daemon may be remote, so no bind mounts.

use std::io::{self, Read};
use std::pin::pin;

use bollard::query_parameters::{
    ContainerArchiveInfoOptionsBuilder, DownloadFromContainerOptionsBuilder,
    UploadToContainerOptionsBuilder,
};
use datatask_core::executor::Secret;
use datatask_core::{ExecutorError, Outputs};

use crate::daemon::Daemon;
use crate::error::{CONFLICT, Fault, NOT_FOUND, failed_to, status};

pub(crate) const OUTPUT_FILE: &str = "/.datatask/output";
pub(super) const SECRET_FOLDER: &str = "/.datatask/secret";

/// Ample for the headers that precede a file in an archive.
const HEADER_ROOM: usize = 64 << 10;

impl Daemon {
    /// Creates the empty output file, which any user of the container may append to.
    pub async fn upload_output_file(&self, container: &str) -> Result<(), Fault> {
        let file = (OUTPUT_FILE.trim_start_matches('/'), &[][..]);
        let archive = archive([file], 0o666);
        (self.upload(container, "/", archive, "create the output file")).await
    }

    pub(super) async fn upload_secret(
        &self,
        container: &str,
        secret: &Secret,
    ) -> Result<(), Fault> {
        let archive = archive(secret.iter(), 0o444);
        (self.upload(container, SECRET_FOLDER, archive, "write the secret")).await
    }

    pub(super) async fn upload(
        &self,
        container: &str,
        folder: &str,
        archive: io::Result<Vec<u8>>,
        action: &str,
    ) -> Result<(), Fault> {
        let archive = archive.map_err(|e| Fault::cannot_start(format!("cannot {action}: {e}")))?;
        let options = UploadToContainerOptionsBuilder::new().path(folder).build();
        let body = bollard::body_full(archive.into());
        let uploaded = (self.client).upload_to_container(container, Some(options), body);
        uploaded.await.map_err(|error| Fault::of(action, error))
    }

    /// The start of the output file, up to the limit. `None` if it is no longer a plain file.
    pub async fn read_output_file(
        &self,
        container: &str,
    ) -> Result<Option<Vec<u8>>, ExecutorError> {
        // A download makes the daemon start a process, and most jobs set no outputs.
        let options = ContainerArchiveInfoOptionsBuilder::new()
            .path(OUTPUT_FILE)
            .build();
        let info = (self.client).get_container_archive_info(container, Some(options));
        match info.await {
            // Go keeps a file's type above its permissions and their three special bits.
            Ok(info) if info.file_mode >> 24 != 0 => Ok(None),
            Ok(info) if info.size == 0 => Ok(Some(Vec::new())),
            Err(error) if matches!(status(&error), Some(NOT_FOUND | CONFLICT)) => Ok(None),
            _ => {
                let files = self
                    .download(container, OUTPUT_FILE, Outputs::LIMIT)
                    .await?;
                Ok(files.and_then(|files| files.into_iter().next()))
            }
        }
    }

    /// The first `limit` bytes of the files at `path`. `None` if it, or the container, has gone.
    pub(super) async fn download(
        &self,
        container: &str,
        path: &str,
        limit: usize,
    ) -> Result<Option<Vec<Vec<u8>>>, ExecutorError> {
        let archive = self.download_archive(container, path, limit).await?;
        let files = archive.map(|archive| unpack(&archive, limit)).transpose();
        files.map_err(|error| ExecutorError::transient(format!("cannot read {path}: {error}")))
    }

    /// The start of the archive of `path`, with at least `limit` bytes of its contents.
    pub(super) async fn download_archive(
        &self,
        container: &str,
        path: &str,
        limit: usize,
    ) -> Result<Option<Vec<u8>>, ExecutorError> {
        let options = DownloadFromContainerOptionsBuilder::new()
            .path(path)
            .build();
        let mut chunks = pin!(
            self.client
                .download_from_container(container, Some(options))
        );
        let mut archive = Vec::new();
        while archive.len() < limit.saturating_add(HEADER_ROOM) {
            match self.next_part(&mut chunks).await {
                Ok(Some(chunk)) => archive.extend_from_slice(&chunk),
                Ok(None) => break,
                Err(e) if matches!(status(&e), Some(NOT_FOUND | CONFLICT)) => return Ok(None),
                Err(error) => return Err(failed_to(&format!("read {path}"), &error)),
            }
        }
        Ok(Some(archive))
    }
}

fn archive<'a>(
    files: impl IntoIterator<Item = (&'a str, &'a [u8])>,
    mode: u32,
) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, contents) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        header.set_mode(mode);
        archive.append_data(&mut header, path, contents)?;
    }
    archive.into_inner()
}

fn unpack(archive: &[u8], mut limit: usize) -> io::Result<Vec<Vec<u8>>> {
    let mut files = Vec::new();
    for entry in tar::Archive::new(archive).entries()? {
        let entry = entry?;
        if entry.header().entry_type().is_file() {
            let mut contents = Vec::new();
            limit -= entry.take(limit as u64).read_to_end(&mut contents)?;
            files.push(contents);
        }
        if limit == 0 {
            break;
        }
    }
    Ok(files)
}
