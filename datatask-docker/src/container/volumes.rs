//! Makes a new volume usable by a container that does not run as root.

use std::io;

use datatask_core::definition::Volume;
use tar::{EntryType, Header};

use super::Container;
use crate::daemon::Daemon;
use crate::error::{Fault, failed_to};

const AS_DOCKER_MAKES_IT: u32 = 0o755;
const OPEN_TO_ALL: u32 = 0o777;

impl Daemon {
    /// Docker makes a volume that only root may write to. One that is still empty and unchanged is
    /// opened to all users, since steps that share it may run as different ones.
    ///
    /// It goes by what the volume holds, so it is safe to repeat, and a crash cannot skip it.
    pub async fn open_new_volumes(&self, container: &str, volumes: &[Volume]) -> Result<(), Fault> {
        let writable: Vec<_> = volumes.iter().filter(|v| !v.read_only()).collect();
        if writable.is_empty() || self.inspect(container).await?.is_none_or(runs_as_root) {
            return Ok(());
        }
        for volume in writable {
            let details = self.client.inspect_volume(volume.name()).await;
            let details = details.map_err(|error| failed_to("inspect the volume", &error))?;
            // Any other is a share or a folder of the machine, whose permissions are its owner's.
            if details.driver != "local" || !details.options.is_empty() {
                continue;
            }
            let start = self.download_archive(container, volume.path(), 0).await?;
            if start.is_some_and(|archive| is_new(&archive)) {
                let action = format!("make the volume {} writable", volume.name());
                let archive = open_folder(volume.path());
                self.upload(container, "/", archive, &action).await?;
            }
        }
        Ok(())
    }
}

/// Docker fills in the image's user when the manifest names none.
fn runs_as_root(container: Container) -> bool {
    let user = container.config.and_then(|config| config.user);
    let user = user.unwrap_or_default();
    matches!(user.split(':').next(), Some("" | "0" | "root"))
}

fn is_new(archive: &[u8]) -> bool {
    let mut archive = tar::Archive::new(archive);
    let Ok(mut entries) = archive.entries() else {
        return false;
    };
    let Some(Ok(folder)) = entries.next() else {
        return false;
    };
    let header = folder.header();
    header.entry_type().is_dir()
        && header.uid().is_ok_and(|uid| uid == 0)
        && (header.mode()).is_ok_and(|mode| mode & 0o7777 == AS_DOCKER_MAKES_IT)
        && entries.next().is_none()
}

fn open_folder(path: &str) -> io::Result<Vec<u8>> {
    let mut header = Header::new_gnu();
    header.set_entry_type(EntryType::Directory);
    header.set_mode(OPEN_TO_ALL);
    header.set_size(0);
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_data(&mut header, path.trim_start_matches('/'), io::empty())?;
    archive.into_inner()
}
