//! `user`, `working-dir`, `shm-size` and `init`, each of which is short for a pod patch.
//!
//! An image or a program could choose as much for itself, so these need no permission until they would
//! undo something that the host's defaults set. Then they need the permission that the patch would.

use datatask_core::definition::User;
use datatask_core::{Manifest, Unsupported};
use k8s_openapi::api::core::v1::{
    Container, EmptyDirVolumeSource, PodSpec, SecurityContext, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::{CONTAINER, Restrictions};

const SHM_PATH: &str = "/dev/shm";
const SHM_VOLUME: &str = "datatask-shm";

/// The patch that the manifest's keys stand for.
pub(super) fn patch(manifest: &Manifest) -> PodSpec {
    let volume = manifest.shm_size().map(shm_volume);
    let mount = volume.as_ref().map(|volume| VolumeMount {
        name: volume.name.clone(),
        mount_path: SHM_PATH.to_owned(),
        ..Default::default()
    });
    let main = Container {
        name: CONTAINER.to_owned(),
        security_context: manifest.user().map(|user| SecurityContext {
            run_as_user: Some(user.uid().into()),
            run_as_group: user.gid().map(i64::from),
            ..Default::default()
        }),
        working_dir: manifest.working_dir().map(str::to_owned),
        volume_mounts: mount.map(|mount| vec![mount]),
        ..Default::default()
    };
    PodSpec {
        containers: vec![main],
        volumes: volume.map(|volume| vec![volume]),
        // The pod's pause process is then PID 1, and reaps orphans.
        share_process_namespace: manifest.init().then_some(true),
        ..Default::default()
    }
}

/// Refuses a key that would undo part of `host`, the defaults' patches, unless that is allowed.
pub(super) fn check(
    manifest: &Manifest,
    host: &PodSpec,
    restrictions: &Restrictions,
) -> Result<(), Unsupported> {
    let unset = Container::default();
    let main = host.containers.iter().find(|c| c.name == CONTAINER);
    let main = main.unwrap_or(&unset);
    let needs = |key: &str, why: &str, patch_key: &str| {
        if restrictions.allows_patch_key(patch_key) {
            return Ok(());
        }
        let message = format!(
            "this host's pod defaults {why}: leave `{key}` out, or have the host allow the pod \
             patch key {patch_key:?}"
        );
        Err(Unsupported::new(key, message))
    };

    if let Some(user) = manifest.user() {
        let own = main.security_context.clone().unwrap_or_default();
        let pod = host.security_context.clone().unwrap_or_default();
        let why = "set another user or group";
        if differs(user, own.run_as_user, own.run_as_group) {
            needs("user", why, "containers")?;
        }
        let uid = own.run_as_user.or(pod.run_as_user);
        let gid = own.run_as_group.or(pod.run_as_group);
        // A patch could change the pod's user by either key.
        if differs(user, uid, gid) && !restrictions.allows_patch_key("containers") {
            needs("user", why, "securityContext")?;
        }
    }
    if let Some((wanted, set)) = manifest.working_dir().zip(main.working_dir.as_deref())
        && wanted != set
    {
        needs("working-dir", &format!("set {set:?}"), "containers")?;
    }
    if let Some(size) = manifest.shm_size() {
        if manifest.volumes().iter().any(|v| is_shm(v.path())) {
            let message = "`volumes` mounts /dev/shm too: remove one of them";
            return Err(Unsupported::new("shm-size", message));
        }
        let mut mounts = main.volume_mounts.iter().flatten();
        let mut volumes = host.volumes.iter().flatten();
        if mounts.any(|mount| is_shm(&mount.mount_path))
            && !volumes.any(|volume| *volume == shm_volume(size))
        {
            needs("shm-size", "set /dev/shm", "volumes")?;
        }
    }
    if manifest.init() {
        let others = host.containers.iter().filter(|c| c.name != CONTAINER);
        let init = host.init_containers.iter().flatten();
        let mut sidecars = others.chain(init.filter(|c| c.restart_policy.is_some()));
        let why = match host.share_process_namespace {
            Some(false) => "forbid a shared process namespace, which `init` needs",
            None if sidecars.next().is_some() => {
                "add a sidecar, whose processes and files `init` would show to the program"
            }
            _ => return Ok(()),
        };
        needs("init", why, "shareProcessNamespace")?;
    }
    Ok(())
}

fn differs(user: User, uid: Option<i64>, gid: Option<i64>) -> bool {
    let groups = user.gid().map(i64::from).zip(gid);
    uid.is_some_and(|uid| uid != i64::from(user.uid()))
        || groups.is_some_and(|(wanted, set)| wanted != set)
}

fn is_shm(path: &str) -> bool {
    path.trim_end_matches('/') == SHM_PATH
}

#[allow(
    clippy::needless_update,
    reason = "later API versions have more fields"
)]
fn shm_volume(bytes: u64) -> Volume {
    Volume {
        name: SHM_VOLUME.to_owned(),
        empty_dir: Some(EmptyDirVolumeSource {
            medium: Some("Memory".to_owned()),
            size_limit: Some(Quantity(bytes.to_string())),
            ..Default::default()
        }),
        ..Default::default()
    }
}
