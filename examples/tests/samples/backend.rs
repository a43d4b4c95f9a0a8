//! The three executors, and what tests set up beside them.

use std::process::Command;

use datatask_core::{Engine, EngineBuilder, ProcessExecutor, RunId};
use datatask_docker::DockerExecutor;
use datatask_k8s::KubernetesExecutor;
use serde_json::json;
use tempfile::TempDir;

use crate::stage::EXAMPLES;

#[derive(Clone, Copy, PartialEq)]
pub enum Backend {
    Process,
    Docker,
    Kubernetes,
}

impl Backend {
    pub async fn engine(self) -> EngineBuilder {
        match self {
            Self::Process => Engine::builder(ProcessExecutor::new()),
            Self::Docker => Engine::builder(DockerExecutor::connect().await.unwrap()),
            Self::Kubernetes => Engine::builder(KubernetesExecutor::connect().await.unwrap()),
        }
    }
}

/// An empty Docker volume or claim, removed when it is dropped.
pub struct Volume {
    pub name: String,
    backend: Backend,
    folder: TempDir,
}

impl Volume {
    pub fn new(backend: Backend) -> Self {
        let name = format!("samples-{}", RunId::random());
        let folder = TempDir::new().unwrap();
        let volume = Self {
            name,
            backend,
            folder,
        };
        if backend == Backend::Kubernetes {
            volume.claim();
        }
        volume
    }

    fn claim(&self) {
        let (metadata, size) = (json!({"name": self.name}), json!({"storage": "1Gi"}));
        let modes = ["ReadWriteOnce"];
        let objects = json!({"apiVersion": "v1", "kind": "List", "items": [
            {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": {
                "accessModes": modes, "capacity": size, "storageClassName": self.name,
                "hostPath": {"path": self.folder.path().join("data"), "type": "DirectoryOrCreate"},
            }},
            {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": {
                "accessModes": modes, "resources": {"requests": size}, "storageClassName": self.name,
            }},
        ]});
        let file = self.folder.path().join("objects.json");
        std::fs::write(&file, objects.to_string()).unwrap();
        succeed(Command::new("kubectl").args(["create", "-f"]).arg(file));
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        let (program, arguments) = match self.backend {
            Backend::Process => return,
            Backend::Docker => ("docker", ["volume", "rm", "--force"]),
            Backend::Kubernetes => ("kubectl", ["delete", "pvc,pv", "--wait=false"]),
        };
        let _ = Command::new(program)
            .args(arguments)
            .arg(&self.name)
            .output();
    }
}

/// Returns its standard output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub fn inside_testbed(program: &str) -> Command {
    let mut testbed = Command::new(format!("{EXAMPLES}/../.ci/testbed"));
    testbed.args(["inside", program]);
    testbed
}
