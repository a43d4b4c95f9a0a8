//! Services. The testbed has no kube-proxy and no ingress controller, so requests go to the
//! Service's endpoints, and the Ingress is only read back.

use std::time::Duration;

use datatask_core::definition::{Kind, ManifestBuilder, Published};
use datatask_core::service::{Deployer, Service, ServiceError};
use datatask_k8s::{IngressSettings, KubernetesDeployer};
use serde_json::{Value, json};

use crate::sandbox::*;

const ID: &str = "Analytics/dbt_docs";
const AUTH: &str = "example.com/require-group";

async fn setup() -> (Sandbox, KubernetesDeployer) {
    let sandbox = Sandbox::with_role(KubernetesDeployer::ROLE).await;
    let ingress = IngressSettings::new().host("data.example.com");
    let builder = KubernetesDeployer::builder().client(sandbox.client());
    let builder = builder.ingress(ingress.authentication("staff", [(AUTH, "staff")]));
    let deployer = builder.fault_grace(Duration::from_secs(2)).connect();
    (sandbox, deployer.await.unwrap())
}

fn site(text: &str) -> ManifestBuilder {
    let serve = r#"echo "$TEXT" >/tmp/index.html; echo booting; echo "serving $TEXT"
        trap exit TERM; httpd -f -p $PORT -h /tmp & wait"#;
    let site = script(serve).kind(Kind::Service).container_port(8080);
    site.env("TEXT", text)
        .env("PORT", "8080")
        .label("app", "docs")
}

fn service(manifest: ManifestBuilder) -> Service {
    Service::new(ID, manifest.build().unwrap(), Default::default()).unwrap()
}

async fn items(sandbox: &Sandbox, kinds: &str) -> Vec<Value> {
    let list = sandbox.get(kinds).await;
    list["items"].as_array().unwrap().clone()
}

/// The answers of the Service's ready endpoints, once there are `count`.
async fn answers(sandbox: &Sandbox, count: usize) -> Vec<String> {
    let urls = async || {
        // Each port has a slice of its own.
        let slices = items(sandbox, "endpointslices").await;
        let endpoints = |slice: &Value| slice["endpoints"].as_array().cloned().unwrap_or_default();
        let mut urls = Vec::new();
        for slice in &slices {
            for endpoint in endpoints(slice)
                .iter()
                .filter(|e| e["conditions"]["ready"] == true)
            {
                let address = endpoint["addresses"][0].as_str().unwrap();
                urls.push(format!("http://{address}:{}/", slice["ports"][0]["port"]));
            }
        }
        urls
    };
    eventually("the endpoints", async || urls().await.len() == count).await;
    let mut answers = Vec::new();
    for url in urls().await {
        let fetch = ["inside", "busybox", "wget", "-Y", "off", "-qO-", &url];
        answers.push(testbed(&fetch).await);
    }
    answers
}

async fn assert_no_trace(sandbox: &Sandbox) {
    let kinds = "deployments,replicasets,pods,services,endpoints,endpointslices,ingresses";
    assert_eq!(items(sandbox, kinds).await, [] as [Value; 0]);
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_service_answers_is_updated_and_is_removed_without_a_trace() {
    let (sandbox, deployer) = setup().await;
    let published = Published::new("/docs/").with_access("staff");
    let first = service(site("one $$").replicas(2).published(published.clone()));
    let deployed = deployer.deploy(&first).await.unwrap();
    assert!(deployed.changed && deployed.warnings.is_empty());
    let name = Service::workload_name(ID);
    let inside = format!("{name}.{}:8080", sandbox.namespace);
    let addresses = [&*inside, "http://data.example.com/docs/"];
    assert_eq!(deployed.status.addresses, addresses);
    let ready = deployed.status.replicas.iter().filter(|r| r.ready);
    assert_eq!((deployed.status.desired, ready.count()), (2, 2));
    assert_eq!(answers(&sandbox, 2).await, ["one $$\n"; 2]);

    let ingress = items(&sandbox, "ingresses").await.remove(0);
    assert_eq!(ingress["metadata"]["annotations"][AUTH], "staff");
    let backend = json!({"service": {"name": name, "port": {"name": "main"}}});
    let path = json!({"path": "/docs/", "pathType": "Prefix", "backend": backend});
    let rule = json!({"host": "data.example.com", "http": {"paths": [path]}});
    assert_eq!(ingress["spec"]["rules"], json!([rule]));

    let versions = async || {
        let objects = items(&sandbox, "deployments,services,ingresses").await;
        Vec::from_iter((objects.iter()).map(|o| o["metadata"]["resourceVersion"].clone()))
    };
    let before = versions().await;
    let again = deployer.deploy(&first).await.unwrap();
    assert!(!again.changed);
    assert_eq!((again.status, versions().await), (deployed.status, before));

    let moved = site("two").env("PORT", "9090").container_port(9090);
    let second = service(moved.published(published));
    let updated = deployer.deploy(&second).await.unwrap();
    assert!(updated.changed);
    assert_eq!(answers(&sandbox, 1).await, ["two\n"]);
    let logs = deployer.logs(ID, 1).await.unwrap();
    let lines = &logs[&updated.status.replicas[0].name];
    assert_eq!((logs.len(), lines.len()), (1, 1));
    assert_eq!(lines[0].text(), "serving two");

    assert!(deployer.undeploy(ID).await.unwrap());
    assert_no_trace(&sandbox).await;
    assert!(!deployer.undeploy(ID).await.unwrap());
    assert_eq!(deployer.status(ID).await.unwrap(), None);
    let logs = deployer.logs(ID, 1).await;
    assert!(matches!(logs, Err(ServiceError::NotDeployed(_))));
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn what_should_be_protected_is_never_exposed() {
    let (sandbox, deployer) = setup().await;
    let deploy = async |manifest: ManifestBuilder, published| {
        deployer
            .deploy(&service(manifest.published(published)))
            .await
    };
    let annotations = async || {
        let ingress = items(&sandbox, "ingresses").await.pop();
        ingress.map(|ingress| ingress["metadata"]["annotations"][AUTH].clone())
    };
    let open = || Published::new("/").with_bypass_auth(true);
    let behind = |group| Published::new("/").with_access(group);
    let broken = || site("new").image("NOT/legal");

    deploy(site("old"), behind("staff")).await.unwrap();
    // The protected version is still the one that serves.
    deploy(broken(), open()).await.unwrap_err();
    assert_eq!(annotations().await, Some(json!("staff")));

    let opened = deploy(site("old"), open().with_timeout_ms(5))
        .await
        .unwrap();
    assert!(opened.warnings[0].contains("`published.timeout_ms` is ignored"));
    assert_eq!(annotations().await, Some(Value::Null));

    let closed = deploy(site("old"), behind("unknown")).await.unwrap();
    assert!(closed.changed && closed.warnings[0].contains(r#"group "unknown""#));
    assert_eq!(closed.status.addresses.len(), 1);
    assert_eq!(annotations().await, None);
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_service_that_does_not_become_ready_says_why() {
    let (sandbox, deployer) = setup().await;
    let deaf = site("")
        .container_port(9)
        .start_timeout(Duration::from_secs(25));
    let crashing = script("echo bad config; exit 3").kind(Kind::Deployment);
    let cases = [
        (
            "absent",
            site("").image("localhost:5000/absent:1"),
            "absent:1: not found",
        ),
        (
            "secret",
            site("").svc_account_secret("x"),
            r#"secret "x" not found"#,
        ),
        (
            "account",
            site("").service_account("y"),
            r#"serviceaccount "y" not found"#,
        ),
        (
            "crashing",
            crashing,
            "exited with code 3 (Error)\n  bad config",
        ),
        ("deaf", deaf, "connection refused"),
    ];
    let checks = cases.map(async |(id, manifest, words)| {
        let service = Service::new(id, manifest.build().unwrap(), Default::default());
        match deployer.deploy(&service.unwrap()).await {
            Err(ServiceError::NotReady(why)) => assert!(why.contains(words), "{id}: {why}"),
            other => panic!("{id}: {other:?}"),
        }
        let replicas = deployer.status(id).await.unwrap().unwrap().replicas;
        assert!(replicas.iter().all(|r| !r.ready && r.message.is_some()));
        deployer.logs(id, 5).await.unwrap();
        assert!(deployer.undeploy(id).await.unwrap());
    });
    futures_util::future::join_all(checks).await;
    assert_no_trace(&sandbox).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_refused_deploy_changes_nothing_and_anothers_object_is_left_alone() {
    let (sandbox, deployer) = setup().await;
    let portless = script("true").kind(Kind::Service);
    let bad_path = site("").published(Published::new("/a//b").with_bypass_auth(true));
    for manifest in [portless, bad_path] {
        let result = deployer.deploy(&service(manifest)).await;
        assert!(
            matches!(result, Err(ServiceError::Unsupported(_))),
            "{result:?}"
        );
    }
    assert_no_trace(&sandbox).await;

    let name = Service::workload_name(ID);
    sandbox
        .kubectl(&format!("create service clusterip {name} --tcp=1"))
        .await;
    let error = deployer.deploy(&service(site(""))).await.unwrap_err();
    assert!(error.to_string().contains("not made for this service"));
    assert!(!deployer.undeploy(ID).await.unwrap());
    let left = items(&sandbox, "deployments,services").await;
    assert_eq!(
        (left.len(), &left[0]["spec"]["ports"][0]["port"]),
        (1, &json!(1))
    );
}

/// The revision is a hash of the pod's template, so any change to that replaces the replicas.
#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_service_has_the_revision_that_release_0_1_0_gave_it() {
    let (sandbox, deployer) = setup().await;
    deployer.deploy(&service(site("one"))).await.unwrap();
    let pod = items(&sandbox, "pods").await.remove(0);
    assert_eq!(
        pod["metadata"]["labels"]["datatask.revision"],
        "bb5139697d52"
    );
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn ingress_nginx_is_said_to_be_retired_and_is_given_a_tilde_in_a_path_type_that_it_accepts() {
    let sandbox = Sandbox::with_role(KubernetesDeployer::ROLE).await;
    let builder = KubernetesDeployer::builder().client(sandbox.client());
    let builder = builder.ingress(IngressSettings::new().nginx_annotations());
    let published = Published::new("/~ada/").with_bypass_auth(true);
    let service = service(site("").published(published.with_timeout_ms(1000)));
    let deployed = builder.connect().await.unwrap().deploy(&service).await;
    assert!(matches!(&deployed.unwrap().warnings[..], [only] if only.contains("retired")));
    let ingress = items(&sandbox, "ingresses").await.remove(0);
    let path = &ingress["spec"]["rules"][0]["http"]["paths"][0];
    assert_eq!(path["path"], "/~ada/");
    assert_eq!(path["pathType"], "ImplementationSpecific");
}
