//! Finding the cluster, and being refused by it.

use datatask_core::{Executor, Manifest};
use datatask_k8s::KubernetesExecutor;
use serde_json::json;
use tokio::process::Command;

use crate::proxy::Proxy;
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

async fn host_with(kubeconfig: &str, env: &[(&str, &str)]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig).unwrap();
    let mut host = Command::new(std::env::current_exe().unwrap());
    host.args(own_arguments())
        .env_clear()
        .envs(env.iter().copied());
    output_of(host.env(AS_HOST, "1").env("KUBECONFIG", file.path()), "").await
}

#[tokio::test]
async fn an_unreachable_cluster_is_named_by_its_address_and_a_missing_one_by_its_fix() {
    if std::env::var_os(AS_HOST).is_some() {
        return act_as_host().await;
    }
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
    let said = host_with(&kubeconfig.to_string(), &[]).await;
    assert!(said.contains("transient=true"), "{said}");
    assert!(
        said.contains(&format!("at {address}: Connection refused")),
        "{said}"
    );

    let said = host_with("", &[]).await;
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
    let sandbox = Sandbox::new().await;
    let scope = sandbox.executor().await.scope();
    assert_ne!(scope, Sandbox::new().await.executor().await.scope());
    let expected = format!(r#"{scope} ["hello"]"#);

    let said = host_with(&sandbox.kubeconfig().await.to_string(), &[]).await;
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
        "name": "host", "image": IMAGE, "command": [program], "args": own_arguments(),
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
    assert!(executor.probe().await.is_err());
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

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_proxy_is_used_or_passed_by_as_the_environment_and_the_kubeconfig_say() {
    if std::env::var_os(AS_HOST).is_some() {
        return act_as_host().await;
    }
    let sandbox = Sandbox::new().await;
    let (kubeconfig, server) = (sandbox.kubeconfig().await, sandbox.server());
    let connect = format!("CONNECT {server} ");
    let socks = format!("SOCKS {server}");
    // HTTPS_PROXY and `proxy-url` without their address, NO_PROXY, and what the proxy is sent.
    let cases = [
        (Some("http://"), None, "example.com", Some(&*connect)),
        (Some(""), None, "", Some(&*connect)),
        (Some("http://a:b@"), None, "", Some("Basic YTpi")),
        (Some("http://"), None, "localhost, 127.0.0.0/8", None),
        (Some("http://"), None, &*server, None),
        (None, Some("http://"), "127.0.0.1", Some(&*connect)),
        (Some("http://"), Some("socks5://"), "", Some(&*socks)),
    ];
    let checks = cases.map(async |case| {
        let (variable, key, no_proxy, request) = case;
        let proxy = Proxy::start(&sandbox).await;
        let url = |start: Option<&str>| start.map(|start| format!("{start}{}", proxy.address));
        let mut kubeconfig = kubeconfig.clone();
        kubeconfig["clusters"][0]["cluster"]["proxy-url"] = json!(url(key));
        let variable = url(variable).unwrap_or_default();
        let env = [("HTTPS_PROXY", &*variable), ("NO_PROXY", no_proxy)];
        let said = host_with(&kubeconfig.to_string(), &env).await;
        assert!(said.contains(r#"["hello"]"#), "{case:?}: {said}");
        let requests = proxy.take_requests();
        assert_eq!(requests.is_empty(), request.is_none(), "{case:?}");
        let is_expected = |sent: &String| request.is_some_and(|words| sent.contains(words));
        assert!(requests.iter().all(is_expected), "{case:?}: {requests:?}");
    });
    futures_util::future::join_all(checks).await;
}

#[tokio::test]
async fn a_proxy_that_cannot_be_used_is_named_without_its_password() {
    if std::env::var_os(AS_HOST).is_some() {
        return act_as_host().await;
    }
    // The port stays ours, but nothing listens on it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let cluster = json!({"server": format!("https://{address}"), "insecure-skip-tls-verify": true});
    let kubeconfig = json!({
        "current-context": "c",
        "clusters": [{"name": "c", "cluster": cluster}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
    });
    let refused = format!("through the proxy {address}: Connection refused");
    for (scheme, no_proxy, words) in [
        ("http", "", &*refused),
        ("ftp", "", "must begin with http://"),
        ("http", "a,,b", "NO_PROXY is invalid"),
    ] {
        let url = format!("{scheme}://user:hunter2@{address}");
        let env = [("HTTPS_PROXY", &*url), ("NO_PROXY", no_proxy)];
        let said = host_with(&kubeconfig.to_string(), &env).await;
        assert!(said.contains(words) && !said.contains("hunter2"), "{said}");
    }
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn only_a_named_scope_survives_a_namespace_that_is_made_again() {
    let first = Sandbox::new().await;
    let namespace = first.namespace.clone();
    let builder = KubernetesExecutor::builder().client(first.admin.clone());
    let unnamed = builder.namespace(&namespace).connect().await.unwrap();
    let named = unnamed.clone().with_scope("prod");
    let found = first.get(&format!("namespace {namespace}")).await;
    let uid = found["metadata"]["uid"].as_str().unwrap();
    // Runs store these.
    assert_eq!(
        unnamed.scope().to_string(),
        format!("kubernetes:{namespace}:{uid}")
    );
    assert_eq!(
        named.scope().to_string(),
        format!("kubernetes:{namespace}:prod")
    );
    first.executor().await.probe().await.unwrap();

    first
        .kubectl(&format!("delete namespace {namespace}"))
        .await;
    let error = named.probe().await.unwrap_err();
    assert!(error.to_string().contains("not found"), "{error}");
    let second = Sandbox::named(namespace, KubernetesExecutor::ROLE).await;
    let restarted = second.executor().await;
    assert_ne!(restarted.scope(), unnamed.scope());
    assert_eq!(restarted.with_scope("prod").scope(), named.scope());
    named.probe().await.unwrap();
    let error = unnamed.probe().await.unwrap_err();
    assert!(error.to_string().contains("made again"), "{error}");
}
