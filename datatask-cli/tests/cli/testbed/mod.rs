//! On the testbed's real Docker and Kubernetes: `eval "$(.ci/testbed env)"`.

mod children;
mod crashes;
mod deployment;
mod images;
mod platform;
mod reports;
mod services;
mod soak;
mod tutorial;
mod volume;
mod witness;

use std::process::Command;

use datatask_core::RunId;

use crate::support::Project;

const BUSYBOX: &str = "localhost:5000/busybox:1";
/// The testbed's machine, as its containers and pods know it.
const NODE: &str = "10.200.0.1";
const TESTBED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/testbed");

/// Asked of the script, so that these tests can reach no other daemon or cluster.
fn testbed_env() -> [(&'static str, String); 3] {
    let script = r#"eval "$("$0" env)"; printf '%s\n' "$DOCKER_HOST" "$KUBECONFIG" "$PATH""#;
    let values = stdout(Command::new("bash").args(["-c", script, TESTBED]));
    let mut values = values.lines().map(str::to_owned);
    ["DOCKER_HOST", "KUBECONFIG", "PATH"].map(|name| (name, values.next().unwrap()))
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Runs `docker` or `kubectl`, with arguments that hold no spaces.
fn tool(line: &str) -> String {
    stdout(
        Command::new("env")
            .envs(testbed_env())
            .args(line.split(' ')),
    )
}

fn inside() -> Command {
    let mut command = Command::new(TESTBED);
    command.arg("inside");
    command
}

/// A project on one backend. On Kubernetes it has a namespace to itself.
struct Bed {
    project: Project,
    executor: &'static str,
    /// Unique: the namespace, and a part of whatever else must not clash.
    name: String,
}

impl Bed {
    fn new(executor: &'static str) -> Self {
        let name = format!("cli-{}", RunId::random());
        if executor == "kubernetes" {
            tool(&format!("kubectl create namespace {name}"));
            tool(&format!(
                "kubectl -n {name} wait --for=create serviceaccount/default --timeout=120s"
            ));
        }
        let project = testbed_env()
            .into_iter()
            .fold(Project::new(), |project, (name, value)| {
                project.env(name, value)
            });
        let project = project
            .env("DATATASK_EXECUTOR", executor)
            .env("DATATASK_NAMESPACE", &name);
        Self {
            project,
            executor,
            name,
        }
    }

    fn kubectl(&self, line: &str) -> String {
        tool(&format!("kubectl -n {} {line}", self.name))
    }

    /// Whatever is left of manifests that have the label `test`, set to this bed's name.
    fn leftovers(&self) -> String {
        match self.executor {
            "docker" => tool(&format!("docker ps -aq --filter label=test={}", self.name)),
            _ => self.kubectl("get jobs,pods,deployments,replicasets,services,ingresses -o name"),
        }
    }
}

impl Drop for Bed {
    fn drop(&mut self) {
        match self.executor {
            "docker" => self
                .leftovers()
                .lines()
                .for_each(|id| drop(tool(&format!("docker rm -fv {id}")))),
            _ => drop(tool(&format!(
                "kubectl delete namespace {} --wait=false",
                self.name
            ))),
        }
    }
}
