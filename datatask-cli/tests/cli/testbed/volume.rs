//! A persistent volume in a temporary folder, since the testbed has nothing that provisions one.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Bed, tool};

pub struct Volume {
    name: String,
    claim: String,
    folder: TempDir,
}

impl Volume {
    /// It is set aside for the claim of this name in the bed's namespace.
    pub fn new(bed: &Bed, claim: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        let spec = json!({
            "capacity": {"storage": "20Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": folder.path()},
            "claimRef": {"namespace": bed.name, "name": claim},
        });
        create(bed, "PersistentVolume", &bed.name, spec);
        Self {
            name: bed.name.clone(),
            claim: claim.to_owned(),
            folder,
        }
    }

    pub fn claim(&self, bed: &Bed) {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        create(bed, "PersistentVolumeClaim", &self.claim, spec);
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        tool(&format!(
            "kubectl delete persistentvolume {} --wait=false",
            self.name
        ));
    }
}

fn create(bed: &Bed, kind: &str, name: &str, spec: Value) {
    let object =
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    bed.project.write(".object.json", object.to_string());
    bed.kubectl(&format!(
        "create -f {}",
        bed.project.path(".object.json").display()
    ));
}
