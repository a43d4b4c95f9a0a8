//! A manifest's keys and the host's defaults, as they reach the cluster.

use datatask_core::definition::{PullPolicy, Volume};
use datatask_core::{Executor, Manifest, Reason, Stop};
use datatask_k8s::Restrictions;
use serde_json::json;

use crate::sandbox::*;

/// The testbed has no GPU, so the pod is examined while it waits for one.
#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_pod_has_the_manifests_settings_over_the_hosts_defaults() {
    let sandbox = Sandbox::new().await;
    let defaults = Manifest::builder("defaults")
        .cpu_request("100m")
        .memory_limit("1Gi")
        .label("team", "data")
        .label("app", "default")
        .service_account("host")
        .image_pull_secret("shared")
        .pull_policy(PullPolicy::Never)
        .kubernetes(json!({"nodeSelector": {"kubernetes.io/os": "linux"}}));
    let builder = sandbox.builder().defaults(defaults.build().unwrap());
    let builder = builder.annotation("example.com/inject", "false");
    let restrictions = Restrictions::new().secrets(["own"]).any_pod_patch();
    let executor = builder.restrictions(restrictions).connect().await.unwrap();
    let job = script("true")
        .cpu_limit("0.5")
        .memory_request("1.5Gi")
        .gpu_limit(2)
        .label("app", "my app")
        .image_pull_secret("own")
        .stop_signal("SIGINT")
        .kubernetes(json!({"containers": [{"name": "main", "workingDir": "/tmp"}]}));
    let attempt = attempt(job);
    assert_eq!(executor.warnings(attempt.manifest()).len(), 2);
    let trial = trial(&executor, &attempt).run();
    let lacks_gpu = |why: &String| why.contains("Insufficient nvidia.com/gpu");
    (trial.wait_for("a reason", |r| r.waiting().iter().any(lacks_gpu))).await;

    let objects = sandbox.get("jobs,pods").await;
    for object in objects["items"].as_array().unwrap() {
        let labels = &object["metadata"]["labels"];
        assert_eq!(labels["team"], "data");
        assert!(labels["app"].as_str().unwrap().starts_with("my-app-"));
        assert_eq!(labels["datatask.run"], attempt.id().run().as_str());
    }
    let pod = &objects["items"][1];
    assert_eq!(
        pod["metadata"]["annotations"]["example.com/inject"],
        "false"
    );
    let (spec, container) = (&pod["spec"], &pod["spec"]["containers"][0]);
    let resources = json!({
        "requests": {"cpu": "100m", "memory": "1610612736", "nvidia.com/gpu": "2"},
        "limits": {"cpu": "500m", "memory": "1610612736", "nvidia.com/gpu": "2"},
    });
    assert_eq!(container["resources"], resources);
    assert_eq!(container["imagePullPolicy"], "Never");
    assert_eq!(container["workingDir"], "/tmp");
    assert_eq!(spec["serviceAccountName"], "host");
    assert_eq!(
        spec["imagePullSecrets"],
        json!([{"name": "own"}, {"name": "shared"}])
    );
    assert_eq!(spec["nodeSelector"], json!({"kubernetes.io/os": "linux"}));

    trial.stop(Stop::Graceful);
    assert_failed(&trial.finish().await, Reason::Cancelled, "stopped");
    sandbox.release_all(&executor, &[&attempt]).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn only_a_job_that_names_an_account_gets_its_token() {
    let sandbox = Sandbox::new().await;
    let executor = sandbox.executor().await;
    let job = script("test -s /var/run/secrets/kubernetes.io/serviceaccount/token");
    let named = job.clone().service_account("host");
    let (unnamed, named) = tokio::join!(run(&executor, job), run(&executor, named));
    assert_eq!(unnamed.outcome().exit_code(), Some(1));
    assert_succeeded(&named);
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_volume_carries_files_between_jobs_and_can_be_read_only() {
    let sandbox = Sandbox::new().await;
    let (executor, name) = (sandbox.executor().await, &sandbox.namespace);
    let folder = tempfile::tempdir().unwrap();
    let (modes, size) = (["ReadWriteOnce"], json!({"storage": "1Mi"}));
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {
            "accessModes": modes, "capacity": size, "hostPath": {"path": folder.path()},
            "claimRef": {"namespace": name, "name": "data"},
        },
    });
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
        "spec": {"accessModes": modes, "resources": {"requests": size}},
    });
    sandbox.create(volume).await;
    sandbox.create(claim).await;

    let writable = Volume::new("data", "/out");
    let written = run(
        &executor,
        script("echo kept >/out/file").volume(writable.clone()),
    )
    .await;
    let job = script("cat /in/file; touch /in/file 2>/dev/null || echo read-only");
    let read_only = Volume::new("data", "/in").with_read_only(true);
    let read = run(&executor, job.volume(writable).volume(read_only)).await;
    sandbox
        .kubectl(&format!("delete pv {name} --wait=false"))
        .await;
    assert_succeeded(&written);
    assert_log(&read, ["kept", "read-only"]);
}
