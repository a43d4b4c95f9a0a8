//! From a manifest to the container that Docker is asked to create.

use std::collections::HashMap;

use bollard::models::{
    ContainerCreateBody, HostConfig, HostConfigLogConfig, Mount, MountType, MountVolumeOptions,
};
use datatask_core::Unsupported;
use datatask_core::definition::{Manifest, Volume};

use super::files::SECRET_FOLDER;
use super::limits::limits;
use super::secrets::SECRET_ENV_LABEL;
use super::{Resolved, secret_volume};
use crate::daemon::Daemon;

/// A job's or a service's container, with every value filled in.
pub(crate) struct Workload<'a> {
    pub manifest: &'a Manifest,
    pub image: &'a str,
    pub cmd: &'a [String],
    pub args: &'a [String],
    pub resolved: &'a Resolved,
    /// Says whose it is, on the container and on all that is made for it.
    pub owner: HashMap<String, String>,
    pub log_options: &'a [(&'a str, &'a str)],
}

impl Workload<'_> {
    pub fn body(&self, name: &str, daemon: &Daemon) -> ContainerCreateBody {
        let manifest = self.manifest;
        let mut labels = owned(manifest.labels().iter());
        labels.extend(self.owner.clone());
        labels.extend((self.resolved.secret_names()).map(|names| (SECRET_ENV_LABEL.into(), names)));
        let mut mounts: Vec<_> = manifest.volumes().iter().map(volume_mount).collect();
        if self.resolved.folder.is_some() {
            mounts.push(self.secret_mount(name, true));
        }
        let unless_empty = |words: &[String]| (!words.is_empty()).then(|| words.to_vec());
        let grace = manifest.stop_grace().as_secs_f64().ceil();
        ContainerCreateBody {
            image: Some(self.image.to_owned()),
            entrypoint: unless_empty(self.cmd),
            cmd: unless_empty(self.args),
            env: Some(self.resolved.env.clone()),
            labels: Some(labels),
            user: manifest.user().map(|user| match user.gid() {
                Some(gid) => format!("{}:{gid}", user.uid()),
                None => user.uid().to_string(),
            }),
            working_dir: manifest.working_dir().map(str::to_owned),
            stop_signal: manifest.stop_signal().map(str::to_owned),
            stop_timeout: Some((grace as i32).into()),
            host_config: Some(HostConfig {
                mounts: Some(mounts),
                init: manifest.init().then_some(true),
                network_mode: daemon.network.clone(),
                // The daemon's default driver may be unreadable, and `json-file` spoils bytes that
                // are not UTF-8, as well as characters that straddle two frames.
                log_config: Some(HostConfigLogConfig {
                    typ: Some("local".to_owned()),
                    config: Some(owned(self.log_options.iter().copied())),
                }),
                ..limits(manifest, daemon.cpus).0
            }),
            ..ContainerCreateBody::default()
        }
    }

    pub(super) fn secret_mount(&self, container: &str, read_only: bool) -> Mount {
        Mount {
            typ: Some(MountType::VOLUME),
            source: Some(secret_volume(container)),
            target: Some(SECRET_FOLDER.to_owned()),
            read_only: Some(read_only),
            volume_options: Some(MountVolumeOptions {
                no_copy: Some(true),
                labels: Some(self.owner.clone()),
                ..MountVolumeOptions::default()
            }),
            ..Mount::default()
        }
    }
}

fn volume_mount(volume: &Volume) -> Mount {
    Mount {
        typ: Some(MountType::VOLUME),
        source: Some(volume.name().to_owned()),
        target: Some(volume.path().to_owned()),
        read_only: Some(volume.read_only()),
        ..Mount::default()
    }
}

fn owned<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> HashMap<String, String> {
    pairs.map(|(k, v)| (k.to_owned(), v.to_owned())).collect()
}

pub(crate) fn require_image(image: Option<&str>) -> Result<&str, Unsupported> {
    let fix =
        "Docker needs an image: set `image-source`, or `image-destination` beside a code/ folder";
    image.ok_or_else(|| Unsupported::new("image-source", fix))
}

/// A warning for each key that a container cannot honour as it is written.
pub(crate) fn ignored_keys(manifest: &Manifest, daemon: &Daemon) -> Vec<String> {
    let keys = [
        (
            manifest.service_account().is_some(),
            "`service-account` is ignored: Docker has no service accounts",
        ),
        (
            !manifest.image_pull_secrets().is_empty(),
            "`image-pull-secrets` is ignored: Docker pulls with the credentials of `docker login`",
        ),
        (
            manifest.kubernetes().is_some(),
            "`kubernetes` is ignored: Docker has no pod to patch",
        ),
    ];
    let ignored = keys.into_iter().filter(|(is_set, _)| *is_set);
    let ignored = ignored.map(|(_, warning)| warning.to_owned());
    ignored.chain(limits(manifest, daemon.cpus).1).collect()
}
