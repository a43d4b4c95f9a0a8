//! Finding the cluster, and being refused by it.

use datatask_core::{Executor, Manifest};
use datatask_k8s::KubernetesExecutor;
use serde_json::json;
use tokio::process::Command;

use crate::sandbox::*;

/// Set for a copy of this program that acts as a host.
const AS_HOST: &str = "DATATASK_TEST_AS_HOST";

/// Connects with no settings, runs a job, and prints what became of it.
async fn act_as_host() {
    match KubernetesExecutor::connect().await {
        Ok(executor) => {
            let log = run(&executor, script("echo hello")).await.stdout();
            println!("{} {log:?}", executor.scope());
        }
        Err(error) => println!("transient={} {error}", error.is_transient()),
    }
}

fn own_arguments(test: &str) -> [String; 4] {
    let test = format!("connecting::{test}");
    [&*test, "--exact", "--include-ignored", "--nocapture"].map(str::to_owned)
}

async fn host_with_kubeconfig(test: &str, kubeconfig: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig).unwrap();
    let mut host = Command::new(std::env::current_exe().unwrap());
    host.args(own_arguments(test)).env_clear();
    output_of(host.env(AS_HOST, "1").env("KUBECONFIG", file.path()), "").await
}

#[tokio::test]
async fn an_unreachable_cluster_is_named_by_its_address_and_a_missing_one_by_its_fix() {
    if std::env::var_os(AS_HOST).is_some() {
        return act_as_host().await;
    }
    let test = "an_unreachable_cluster_is_named_by_its_address_and_a_missing_one_by_its_fix";
    // The port stays ours, but nothing listens on it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let cluster = json!({"server": format!("http://{address}")});
    let kubeconfig = json!({
        "current-context": "c",
        "clusters": [{"name": "c", "cluster": cluster}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
    });
    let said = host_with_kubeconfig(test, &kubeconfig.to_string()).await;
    assert!(said.contains("transient=true"), "{said}");
    assert!(
        said.contains(&format!("at {address}: Connection refused")),
        "{said}"
    );

    let said = host_with_kubeconfig(test, "").await;
    assert!(
        said.contains("transient=false") && said.contains("KUBECONFIG"),
        "{said}"
    );
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn it_connects_from_a_kubeconfig_and_from_a_pod_to_the_same_scope() {
    if std::env::var_os(AS_HOST).is_some() {
        return act_as_host().await;
    }
    let test = "it_connects_from_a_kubeconfig_and_from_a_pod_to_the_same_scope";
    let sandbox = Sandbox::new().await;
    let scope = sandbox.executor().await.scope();
    assert_ne!(scope, Sandbox::new().await.executor().await.scope());
    let expected = format!(r#"{scope} ["hello"]"#);

    let kubeconfig = sandbox.kubectl("config view --flatten -o json").await;
    let mut kubeconfig: serde_json::Value = serde_json::from_str(&kubeconfig).unwrap();
    let token = sandbox.kubectl("create token host").await;
    kubeconfig["users"][0]["user"] = json!({"token": token.trim()});
    kubeconfig["contexts"][0]["context"]["namespace"] = json!(sandbox.namespace);
    let said = host_with_kubeconfig(test, &kubeconfig.to_string()).await;
    assert!(said.contains(&expected), "{said}");

    // The node is this machine, so a pod can borrow this program and its libraries. With no
    // kube-proxy, it is given the API server's own address.
    let program = std::env::current_exe().unwrap();
    let paths = [program.to_str().unwrap(), "/lib", "/lib64"];
    let paths = paths.iter().filter(|path| std::fs::exists(path).unwrap());
    let (volumes, mounts): (Vec<_>, Vec<_>) = (paths.enumerate())
        .map(|(index, path)| {
            let name = format!("v{index}");
            let mount = json!({"name": name, "mountPath": path, "readOnly": true});
            (json!({"name": name, "hostPath": {"path": path}}), mount)
        })
        .unzip();
    let env = [
        (AS_HOST, "1"),
        ("KUBERNETES_SERVICE_HOST", "10.200.0.1"),
        ("KUBERNETES_SERVICE_PORT", "6443"),
    ];
    let container = json!({
        "name": "host", "image": IMAGE, "command": [program], "args": own_arguments(test),
        "env": env.map(|(name, value)| json!({"name": name, "value": value})),
        "volumeMounts": mounts,
    });
    let spec = json!({
        "serviceAccountName": "host", "restartPolicy": "Never",
        "containers": [container], "volumes": volumes,
    });
    let pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "host"}, "spec": spec});
    sandbox.create(pod).await;
    let wait = "wait pod/host --timeout=120s --for=jsonpath={.status.phase}=Succeeded";
    sandbox.kubectl(wait).await;
    let said = sandbox.kubectl("logs host").await;
    assert!(said.contains(&expected), "{said}");
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_missing_permission_is_named_by_its_verb_and_resource() {
    let role = KubernetesExecutor::ROLE.replace("[list, watch, patch,", "[list,");
    let sandbox = Sandbox::with_role(&role.replace("pods/log", "pods/status")).await;
    let error = sandbox.builder().connect().await.unwrap_err();
    let expected = "forbidden to watch pods, patch pods, get pods/log in";
    assert!(error.to_string().starts_with(expected), "{error}");
    assert!(!error.is_transient());
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_permission_that_is_withdrawn_fails_the_launch() {
    let sandbox = Sandbox::new().await;
    let executor = sandbox.executor().await;
    sandbox.kubectl("delete rolebinding host").await;
    let is_refused = async || sandbox.builder().connect().await.is_err();
    eventually("the Role to be withdrawn", is_refused).await;
    let record = run(&executor, script("true")).await;
    let error = record.error().unwrap();
    assert!(
        error.starts_with("cannot create jobs in") && error.contains("forbidden"),
        "{error}"
    );
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_missing_namespace_is_named() {
    let sandbox = Sandbox::new().await;
    let missing = format!("{}-missing", sandbox.namespace);
    for client in [sandbox.client(), sandbox.admin.clone()] {
        let builder = KubernetesExecutor::builder().client(client);
        let error = builder.namespace(&missing).connect().await.unwrap_err();
        let text = error.to_string();
        assert!(
            text.contains(&missing) && text.contains("does not exist"),
            "{text}"
        );
        assert!(!error.is_transient());
    }
    let error = sandbox.builder().namespace("a/b").connect().await;
    assert!(error.unwrap_err().to_string().contains("cannot name"));
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn defaults_that_would_be_ignored_are_refused() {
    let sandbox = Sandbox::new().await;
    let defaults = Manifest::builder("defaults").image(IMAGE).build().unwrap();
    let error = sandbox.builder().defaults(defaults).connect().await;
    assert!(error.unwrap_err().to_string().contains("image-source"));
}
