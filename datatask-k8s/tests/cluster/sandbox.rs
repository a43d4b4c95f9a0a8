//! A namespace for one test, with an account that has one Role.

use std::process::Stdio;
use std::time::{Duration, Instant};

use datatask_core::definition::ManifestBuilder;
use datatask_core::executor::conformance::{Record, Trial, TrialBuilder};
use datatask_core::{Attempt, AttemptId, Executor, Manifest, Reason, RunId};
use datatask_k8s::{KubernetesExecutor, KubernetesExecutorBuilder};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::config::AuthInfo;
use kube::{Api, Client, Config, ResourceExt};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

pub const IMAGE: &str = "localhost:5000/busybox:1";
pub const PRIVATE_IMAGE: &str = "localhost:5001/private/busybox:1";
/// Ends a script that runs until it is signalled. A trap interrupts `wait`, but not `sleep`.
pub const IDLE: &str = "echo ready; for i in $(seq 600); do sleep 1 & wait; done";
const TESTBED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/testbed");

pub struct Sandbox {
    pub namespace: String,
    pub admin: Client,
    /// Connects as the account.
    pub config: Config,
}

impl Sandbox {
    pub async fn new() -> Self {
        Self::with_role(KubernetesExecutor::ROLE).await
    }

    pub async fn with_role(role: &str) -> Self {
        Self::named(format!("test-{}", RunId::random()), role).await
    }

    pub async fn named(namespace: String, role: &str) -> Self {
        let mut config = Config::infer().await.unwrap();
        let context = kube::config::Kubeconfig::read().unwrap().current_context;
        assert_eq!(context.as_deref(), Some("testbed"), "not the testbed");
        let admin = Client::try_from(config.clone()).unwrap();
        config.default_namespace = namespace.clone();
        config.auth_info = AuthInfo::default();
        let mut sandbox = Self {
            namespace,
            admin,
            config,
        };

        let role_name = role.lines().find_map(|l| l.strip_prefix("  name: "));
        let objects = [
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": sandbox.namespace}}),
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "host"}}),
            json!({
                "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
                "metadata": {"name": "host"},
                "roleRef": {"kind": "Role", "name": role_name},
                "subjects": [{"kind": "ServiceAccount", "name": "host"}],
            }),
        ];
        let objects = objects.map(|object| format!("\n---\n{object}"));
        let documents = format!("---\n{}\n---\n{role}", objects.concat());
        sandbox.run_kubectl("create -f -", &documents).await;
        let token = sandbox.kubectl("create token host").await;
        sandbox.config.auth_info.token = Some(token.trim().into());
        sandbox
    }

    pub fn client(&self) -> Client {
        Client::try_from(self.config.clone()).unwrap()
    }

    /// The API server's host and port.
    pub fn server(&self) -> String {
        self.config.cluster_url.authority().unwrap().to_string()
    }

    /// A kubeconfig for the account, whose names are all `host`.
    pub async fn kubeconfig(&self) -> Value {
        let testbed = self.kubectl("config view --minify --flatten -o json").await;
        let testbed: Value = serde_json::from_str(&testbed).unwrap();
        let token = self.kubectl("create token host").await;
        let context = json!({"cluster": "host", "user": "host", "namespace": self.namespace});
        json!({
            "current-context": "host",
            "clusters": [{"name": "host", "cluster": testbed["clusters"][0]["cluster"]}],
            "users": [{"name": "host", "user": {"token": token.trim()}}],
            "contexts": [{"name": "host", "context": context}],
        })
    }

    pub fn builder(&self) -> KubernetesExecutorBuilder {
        KubernetesExecutor::builder().client(self.client())
    }

    pub async fn executor(&self) -> KubernetesExecutor {
        self.builder().connect().await.unwrap()
    }

    /// Runs `kubectl` as the administrator, with arguments that hold no spaces.
    pub async fn kubectl(&self, arguments: &str) -> String {
        self.run_kubectl(arguments, "").await
    }

    pub async fn create(&self, object: Value) {
        self.run_kubectl("create -f -", &object.to_string()).await;
    }

    pub async fn apply(&self, yaml: &str) {
        self.run_kubectl("apply -f -", yaml).await;
    }

    pub async fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {what} -o json")).await).unwrap()
    }

    pub fn pod_api(&self) -> Api<Pod> {
        Api::namespaced(self.admin.clone(), &self.namespace)
    }

    pub async fn pods(&self) -> Vec<Pod> {
        let pods = self.pod_api().list(&Default::default()).await;
        pods.unwrap().items
    }

    pub async fn pod_of(&self, attempt: &Attempt) -> Pod {
        let (mut pods, job) = (self.pods().await, attempt.id().workload_name());
        pods.retain(|pod| pod.labels().get("job-name") == Some(&job));
        assert_eq!(pods.len(), 1);
        pods.remove(0)
    }

    /// How many pods the namespace's Jobs have ever created.
    pub async fn pods_created(&self) -> usize {
        let events = self.get("events --field-selector reason=SuccessfulCreate");
        events.await["items"].as_array().unwrap().len()
    }

    pub async fn assert_empty(&self) {
        let jobs = Api::<Job>::namespaced(self.admin.clone(), &self.namespace);
        let jobs = jobs.list(&Default::default()).await.unwrap();
        let pods = self.pods().await;
        let names = jobs.iter().map(Job::name_any);
        let left = Vec::from_iter(names.chain(pods.iter().map(Pod::name_any)));
        assert!(left.is_empty(), "left behind: {left:?}");
    }

    pub async fn release_all(&self, executor: &KubernetesExecutor, attempts: &[&Attempt]) {
        let releases = attempts.iter().map(|a| executor.release(a.id()));
        futures_util::future::try_join_all(releases).await.unwrap();
        self.assert_empty().await;
    }

    async fn run_kubectl(&self, arguments: &str, input: &str) -> String {
        let mut command = Command::new("kubectl");
        command.args(["--context", "testbed", "-n", &self.namespace]);
        output_of(command.args(arguments.split(' ')), input).await
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = std::process::Command::new("kubectl")
            .args(["--context", "testbed"])
            .args(["delete", "namespace", &self.namespace, "--wait=false"])
            .output();
    }
}

/// Makes a copy of this program run the current test, after which its thread is named.
pub fn own_arguments() -> [String; 4] {
    let thread = std::thread::current();
    let test = thread.name().unwrap();
    [test, "--exact", "--include-ignored", "--nocapture"].map(str::to_owned)
}

pub async fn output_of(command: &mut Command, input: &str) -> String {
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(input.as_bytes()).await.unwrap();
    drop(stdin);
    let output = child.wait_with_output().await.unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{command:?}: {text}{errors}");
    text.into_owned()
}

pub async fn testbed(arguments: &[&str]) -> String {
    output_of(Command::new(TESTBED).args(arguments), "").await
}

/// Stops one of the testbed's daemons until it is dropped, even by a panic.
pub struct Stopped(&'static str);

impl Stopped {
    pub async fn daemon(name: &'static str) -> Self {
        testbed(&["stop", name]).await;
        Self(name)
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        let mut start = std::process::Command::new(TESTBED);
        start.args(["start", self.0]).status().unwrap();
    }
}

pub async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed().as_secs() < 180, "waited in vain for {what}");
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
}

pub fn script(script: &str) -> ManifestBuilder {
    let job = Manifest::builder("test").image(IMAGE);
    job.cmd(["sh", "-c", script])
}

pub fn attempt(job: ManifestBuilder) -> Attempt {
    let id = AttemptId::new(RunId::random(), "job", 1);
    Attempt::builder(id, job.build().unwrap()).build().unwrap()
}

pub fn trial(executor: &KubernetesExecutor, attempt: &Attempt) -> TrialBuilder {
    Trial::builder(executor.clone(), attempt.clone()).patience(Duration::from_secs(240))
}

pub async fn run(executor: &KubernetesExecutor, job: ManifestBuilder) -> Record {
    trial(executor, &attempt(job)).run().finish().await
}

#[track_caller]
pub fn assert_succeeded(record: &Record) {
    assert!(record.outcome().is_success(), "{record:#?}");
}

#[track_caller]
pub fn assert_failed(record: &Record, reason: Reason, words: &str) {
    assert_eq!(record.outcome().reason(), Some(reason), "{record:#?}");
    let message = record.outcome().message().unwrap();
    assert!(message.contains(words), "{message:?} omits {words:?}");
}

/// The whole log, with no note of a gap. Shows the first difference alone.
#[track_caller]
pub fn assert_log(record: &Record, expected: impl IntoIterator<Item = impl ToString>) {
    let mut found = record.lines().iter().map(|line| line.text().into_owned());
    for (at, line) in expected.into_iter().enumerate() {
        assert_eq!(found.next(), Some(line.to_string()), "line {at}");
    }
    assert_eq!(found.next(), None);
}
