//! The files in `deploy/`, used as the manual says.
//!
//! The testbed has no DNS, no storage provisioner and nothing that routes a Service's address, so
//! the test stands in for those, from the Services' own endpoints.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::sync::Once;
use std::thread;

use serde_json::json;

use super::volume::Volume;
use super::*;
use crate::remote::{client, new_user};
use crate::support::*;

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy");
const POSTGRES: &str = "datatask-postgres-0";

const PIPELINE: &str = "
tasks:
  - {name: before, task: hello}
  - {name: count, task: count, after: [before]}
  - {name: after, task: hello, after: [count]}
";

const COUNT: &str = "
image: localhost:5000/busybox:1
script: |
  n=0
  until [ -e /tmp/enough ]; do n=$((n + 1)); echo line $n; sleep 0.2; done
  echo last=$n >>$DATATASK_OUTPUT
  sleep 1
";

fn build_images() {
    static BUILD: Once = Once::new();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/server-image");
    BUILD.call_once(|| {
        drop(stdout(
            Command::new(script).arg(env!("CARGO_BIN_EXE_datatask")),
        ))
    });
}

fn copy(folder: &str, project: &Project) {
    for file in fs::read_dir(format!("{DEPLOY}/{folder}"))
        .unwrap()
        .flatten()
    {
        fs::copy(
            file.path(),
            project.path(file.file_name().to_str().unwrap()),
        )
        .unwrap();
    }
}

/// The pods that a Service would send to, each with its `ADDRESS:PORT`, in the order of their names.
fn endpoints(namespace: &str, service: &str) -> Vec<(String, String)> {
    let label = format!("kubernetes.io/service-name={service}");
    let slices = tool(&format!(
        "kubectl -n {namespace} get endpointslices -l {label} -o json"
    ));
    let slices: serde_json::Value = serde_json::from_str(&slices).unwrap();
    let slice = &slices["items"][0];
    let all = slice["endpoints"].as_array().into_iter().flatten();
    let mut ready = Vec::new();
    for endpoint in all.filter(|it| it["conditions"]["ready"] == true) {
        let pod = endpoint["targetRef"]["name"].as_str().unwrap();
        let address = endpoint["addresses"][0].as_str().unwrap();
        ready.push((
            pod.to_owned(),
            format!("{address}:{}", slice["ports"][0]["port"]),
        ));
    }
    ready.sort();
    ready
}

/// A URL for the Service, whose connections all go to its first ready pod.
fn route(namespace: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            if let Some((_, address)) = endpoints(&namespace, "datatask").first() {
                let mut socat = inside();
                socat.args(["socat", "-", &format!("TCP:{address},connect-timeout=3")]);
                socat.stdin(OwnedFd::from(stream.try_clone().unwrap()));
                socat.stdout(OwnedFd::from(stream));
                thread::spawn(move || socat.status());
            }
        }
    });
    url
}

struct Installation {
    bed: Bed,
    _data: Volume,
}

impl Installation {
    fn apply(users: &str) -> Self {
        let bed = Bed::new("kubernetes");
        let (project, name) = (&bed.project, &bed.name);
        copy("kubernetes", project);
        project.write("three.pipeline.yaml", PIPELINE);
        project.write("count.task.yaml", COUNT);
        project.edit("hello.task.yaml", "busybox:1", BUSYBOX);
        project.edit("datatask.yaml", "\nusers:\n", &format!("\nusers:\n{users}"));
        for (old, new) in [
            ("namespace: datatask", &format!("namespace: {name}")[..]),
            ("registry.example.com/datatask", "datatask"),
            (
                "newTag: \"1\"",
                "newTag: test\n  - {name: postgres, newName: datatask-postgres, newTag: test}",
            ),
            (
                "hello.task.yaml",
                "hello.task.yaml, count.task.yaml, three.pipeline.yaml",
            ),
            (
                "\nresources:",
                "\npatches: [{path: testbed.json}]\nresources:",
            ),
        ] {
            project.edit("kustomization.yaml", old, new);
        }
        let data = Volume::new(&bed, &format!("data-{POSTGRES}"));
        bed.kubectl("create secret generic datatask-postgres --from-literal password=s3cret");

        let installation = Self { bed, _data: data };
        installation.apply_with(json!({"replicas": 0}));
        let database = installation.ready("datatask-postgres", 1).remove(0).1;
        let database =
            json!({"ip": database.replace(":5432", ""), "hostnames": ["datatask-postgres"]});
        let env = json!([
            {"name": "KUBERNETES_SERVICE_HOST", "value": NODE},
            {"name": "KUBERNETES_SERVICE_PORT", "value": "6443"},
        ]);
        let pod =
            json!({"hostAliases": [database], "containers": [{"name": "datatask", "env": env}]});
        installation.apply_with(json!({"template": {"spec": pod}}));
        installation
    }

    /// A warning, such as one of Pod Security, fails it.
    fn apply_with(&self, spec: serde_json::Value) {
        let patch = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "datatask"}, "spec": spec});
        let project = &self.bed.project;
        project.write("testbed.json", patch.to_string());
        tool(&format!(
            "kubectl apply --warnings-as-errors -k {}",
            project.path("").display()
        ));
    }

    fn ready(&self, service: &str, count: usize) -> Vec<(String, String)> {
        let pods = || endpoints(&self.bed.name, service);
        eventually(&format!("{service} was ready"), || pods().len() == count);
        pods()
    }

    fn in_database(&self, line: &str) -> Command {
        let mut command = Command::new("env");
        command.envs(testbed_env());
        command.args([
            "kubectl",
            "-n",
            &self.bed.name,
            "exec",
            "-i",
            POSTGRES,
            "--",
        ]);
        command.args(line.split(' '));
        command
    }
}

impl Drop for Installation {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.bed.kubectl("get pods,events"));
            eprintln!(
                "{}",
                self.bed
                    .kubectl("logs -l app.kubernetes.io/name --ignore-errors --prefix --tail 30")
            );
        }
    }
}

#[test]
#[ignore = "needs the testbed and PostgreSQL's programs"]
fn on_kubernetes_a_run_outlives_its_replica_and_a_backup_is_restored() {
    build_images();
    let (ada, vic) = (new_user("ada --role admin"), new_user("vic"));
    let installation = Installation::apply(&(ada.1 + &vic.1));
    let bed = &installation.bed;
    let (first, _) = installation.ready("datatask", 2).remove(0);
    let url = route(bed.name.clone());
    let [ada, vic] = [ada.0, vic.0].map(|token| client(&url).env("DATATASK_TOKEN", token));
    assert_says(&vic.exits(2, "run three").err, &["operator"]);

    let mut run = ada.start("run three --json");
    run.says("line 3\n");
    bed.kubectl(&format!("delete pod {first}"));
    let step = bed.kubectl("get pods -l datatask.step=count -o name");
    bed.kubectl(&format!("exec {step} -- touch /tmp/enough"));
    let output = run.exits(0);

    let status = output.json();
    let replicas = bed.kubectl("logs -l app.kubernetes.io/name=datatask-server --tail -1");
    assert_says(
        &replicas,
        &["taking over a run", status["id"].as_str().unwrap()],
    );
    assert_eq!(
        states(&status),
        "before=succeeded count=succeeded after=succeeded"
    );
    assert_eq!(status["started-by"], "ada");
    let last: u32 = status["steps"][1]["outputs"]["last"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let shown = output
        .err
        .lines()
        .filter_map(|it| it.split_once("count | line "));
    let shown = Vec::from_iter(shown.map(|(_, number)| number.parse::<u32>().unwrap()));
    assert_eq!(shown, Vec::from_iter(1..=last));
    let pods = bed.kubectl(
        "get events --field-selector involvedObject.kind=Job,reason=SuccessfulCreate -o name",
    );
    assert_eq!(pods.lines().count(), 3, "{pods}");
    vic.ok("doctor");
    assert!(!ada.path(".datatask").exists());

    let dump = bed.project.path("datatask.dump");
    let mut backup = installation.in_database("pg_dump -U datatask --format custom datatask");
    stdout(backup.stdout(File::create(&dump).unwrap()));
    eventually("the run was pruned", || {
        ada.json("prune --older-than 1s")["pruned"] == 1
    });
    bed.kubectl("scale deployment datatask --replicas 0");
    bed.kubectl("wait --for=delete pod -l app.kubernetes.io/name=datatask-server --timeout 2m");
    let mut restore =
        installation.in_database("pg_restore -U datatask --clean --create --dbname postgres");
    stdout(restore.stdin(File::open(&dump).unwrap()));
    bed.kubectl("scale deployment datatask --replicas 2");
    installation.ready("datatask", 2);
    assert_eq!(vic.json("status last"), status);
    assert_says(&vic.ok("logs last after").out, &["Hello from"]);
}

struct Compose(Project);

impl Compose {
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("docker-compose");
        command.envs(testbed_env()).current_dir(self.0.path(""));
        command.args(line.split(' '));
        command
    }

    fn run(&self, line: &str) -> String {
        stdout(&mut self.command(line))
    }
}

impl Drop for Compose {
    fn drop(&mut self) {
        eprintln!("{}", self.run("logs"));
        self.run("down --volumes");
    }
}

#[test]
#[ignore = "needs the testbed, PostgreSQL's programs and docker-compose"]
fn with_compose_a_step_runs_on_docker_and_a_backup_is_restored() {
    build_images();
    let (token, entry) = new_user("ada --role admin");
    let [(_, docker), ..] = testbed_env();
    let socket = docker.trim_start_matches("unix://");
    let compose = Compose(Project::new());
    let project = &compose.0;
    copy("compose", project);
    project.edit(
        "compose.yaml",
        "image: datatask\n",
        "image: datatask:test\n",
    );
    project.edit("datatask.yaml", "\nusers:\n", &format!("\nusers:\n{entry}"));
    project.write(
        "jobs/hello.task.yaml",
        format!("image: {BUSYBOX}\nscript: echo hello"),
    );
    let group = fs::metadata(socket).unwrap().gid();
    project.write(
        ".env",
        format!("WORKSPACE=./jobs\nDOCKER_SOCKET={socket}\nDOCKER_GID={group}\n"),
    );

    let client = client("http://127.0.0.1:8080").env("DATATASK_TOKEN", token);
    let start = |line| Running::spawn(client.command_under(&[TESTBED, "inside"], line));
    let up = || {
        compose.run("up --detach");
        eventually("it served", || compose.run("logs").contains("Serving"));
    };
    up();
    assert_says(&start("run hello").exits(0).out, &["| hello"]);

    let (tar, file) = (
        "run --rm -T --entrypoint tar datatask",
        project.path("datatask.tar"),
    );
    compose.run("stop");
    let mut backup = compose.command(&format!("{tar} -c -C /var/lib/datatask ."));
    stdout(backup.stdout(File::create(&file).unwrap()));
    compose.run("down --volumes");
    let mut restore = compose.command(&format!("{tar} -x -C /var/lib/datatask"));
    stdout(restore.stdin(File::open(&file).unwrap()));
    up();
    assert_eq!(start("logs last hello").exits(0).out, "hello\n");
}

#[test]
fn the_manifests_grant_the_executors_own_role() {
    let rules = |text: &str| {
        let (_, rules) = text.split_once("\nrules:").unwrap();
        let lines = rules.lines().filter(|line| !line.trim().starts_with('#'));
        Vec::from_iter(lines.map(str::to_owned))
    };
    let granted = fs::read_to_string(format!("{DEPLOY}/kubernetes/role.yaml")).unwrap();
    assert_eq!(
        rules(&granted),
        rules(datatask_k8s::KubernetesExecutor::ROLE)
    );
}
