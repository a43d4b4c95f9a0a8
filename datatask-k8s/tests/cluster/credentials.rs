//! Credentials that are revoked or expire while a host runs.

use std::path::PathBuf;

use datatask_core::service::Deployer;
use datatask_core::{Executor, Reason, Stop};
use datatask_k8s::{KubernetesDeployer, KubernetesExecutor};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::proxy::Proxy;
use crate::sandbox::*;

/// Set for a copy of this program whose kubeconfig is in that folder.
const FOLDER: &str = "DATATASK_TEST_LOGIN";

/// A kubeconfig with a credential plugin, laid over the testbed's.
struct Login(PathBuf);

impl Login {
    /// A process cannot safely change its environment, so this runs the test again in a child, and
    /// returns a login only there.
    async fn in_child() -> Option<Self> {
        if let Some(folder) = std::env::var_os(FOLDER) {
            return Some(Self(folder.into()));
        }
        let folder = tempfile::tempdir().unwrap();
        let own = folder.path().join("kubeconfig");
        std::fs::write(&own, "{}").unwrap();
        let both = format!("{}:{}", own.display(), std::env::var("KUBECONFIG").unwrap());
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(own_arguments()).env(FOLDER, folder.path());
        let said = output_of(child.env("KUBECONFIG", both), "").await;
        assert!(said.contains("1 passed"), "{said}");
        None
    }

    async fn kubeconfig(&self, sandbox: &Sandbox) -> Value {
        let script = r#"echo >>"$0/calls"; cat "$0/credential""#;
        let mut kubeconfig = sandbox.kubeconfig().await;
        kubeconfig["users"][0]["user"] = json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
            "command": "sh", "args": ["-c", script, self.0],
        }});
        kubeconfig
    }

    fn write(&self, name: &str, contents: &Value) {
        std::fs::write(self.0.join("new"), contents.to_string()).unwrap();
        std::fs::rename(self.0.join("new"), self.0.join(name)).unwrap();
    }

    fn issue(&self, status: Value) {
        let credential = json!({"kind": "ExecCredential", "status": status});
        self.write("credential", &credential);
    }

    fn plugin_calls(&self) -> usize {
        std::fs::read(self.0.join("calls")).unwrap().len()
    }
}

async fn until_probe_says(executor: &KubernetesExecutor, words: &str) {
    let says = async || (executor.probe().await).is_err_and(|e| e.to_string().contains(words));
    eventually(words, says).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_revoked_token_is_renewed_for_calls_the_watch_logs_and_the_deployer() {
    let Some(login) = Login::in_child().await else {
        return;
    };
    let mut sandbox = Sandbox::new().await;
    sandbox.apply(KubernetesDeployer::ROLE).await;
    let account = format!("--serviceaccount {}:host", sandbox.namespace);
    let bind = format!("create rolebinding deployer --role datatask-deployer {account}");
    sandbox.kubectl(&bind).await;
    sandbox.kubectl("create secret generic session").await;
    let bound = "create token host --bound-object-kind Secret --bound-object-name session";
    let token = sandbox.kubectl(bound).await;
    login.issue(json!({"token": token.trim()}));
    sandbox.config.auth_info.token = Some(token.trim().into());

    let proxy = Proxy::start(&sandbox).await;
    let mut kubeconfig = login.kubeconfig(&sandbox).await;
    kubeconfig["clusters"][0]["cluster"]["proxy-url"] = json!(format!("http://{}", proxy.address));
    login.write("kubeconfig", &kubeconfig);
    let executor = KubernetesExecutor::connect().await.unwrap();
    let deployer = KubernetesDeployer::connect().await.unwrap();
    let with_own_client = sandbox.executor().await;
    let job = attempt(script(&format!("trap 'echo bye; exit 9' TERM; {IDLE}")));
    let running = trial(&executor, &job).run();
    running.wait_for_line("ready").await;

    sandbox.kubectl("delete secret session").await;
    until_probe_says(&with_own_client, "only the host can renew").await;
    // The watch and the log stream must now be opened again.
    proxy.close_connections();
    until_probe_says(&executor, "log in again").await;
    let before = login.plugin_calls();
    let probes = futures_util::future::join_all((0..50).map(|_| executor.probe())).await;
    assert!(
        probes
            .iter()
            .all(|p| p.as_ref().is_err_and(|e| e.is_transient()))
    );
    assert!(login.plugin_calls() - before < 10);

    let token = sandbox.kubectl("create token host").await;
    login.issue(json!({"token": token.trim()}));
    // The host stays with the context that it began with.
    kubeconfig["current-context"] = json!("another");
    login.write("kubeconfig", &kubeconfig);
    // One request is enough: it is sent again with the new token.
    assert_eq!(deployer.status("docs").await.unwrap(), None);
    running.stop(Stop::Graceful);
    let record = running.finish().await;
    assert_failed(&record, Reason::Cancelled, "stopped");
    assert_eq!(record.outcome().exit_code(), Some(9));
    assert_log(&record, ["ready", "bye"]);

    let later = run(&executor, script("echo later")).await;
    assert_log(&later, ["later"]);
    assert!(later.transient_errors().is_empty(), "{later:#?}");
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_certificate_is_renewed_at_its_expiry_but_never_from_another_cluster() {
    let Some(login) = Login::in_child().await else {
        return;
    };
    let sandbox = Sandbox::new().await;
    let admin = kube::Config::infer().await.unwrap().auth_info;
    let read = |path: Option<String>| std::fs::read_to_string(path.unwrap()).unwrap();
    // The API server still accepts it, so only the stated expiry can cause a renewal.
    login.issue(json!({
        "clientCertificateData": read(admin.client_certificate),
        "clientKeyData": read(admin.client_key),
        "expirationTimestamp": "2020-01-01T00:00:00Z",
    }));
    let kubeconfig = login.kubeconfig(&sandbox).await;
    login.write("kubeconfig", &kubeconfig);
    let executor = KubernetesExecutor::connect().await.unwrap();

    let mut moved = kubeconfig.clone();
    let other = Proxy::start(&sandbox).await.address;
    moved["clusters"][0]["cluster"]["server"] = json!(format!("https://{other}"));
    login.write("kubeconfig", &moved);
    until_probe_says(&executor, &format!("now leads to {other}")).await;

    std::fs::remove_file(login.0.join("credential")).unwrap();
    login.write("kubeconfig", &kubeconfig);
    until_probe_says(
        &executor,
        "cannot be renewed: the credential plugin sh failed",
    )
    .await;

    login.issue(json!({"token": sandbox.kubectl("create token host").await.trim()}));
    eventually("a renewal", async || executor.probe().await.is_ok()).await;
}
