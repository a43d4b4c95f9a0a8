//! Jobs that cannot start, or must wait.

use std::time::Duration;

use datatask_core::Reason;
use datatask_core::definition::PullPolicy;
use datatask_core::executor::conformance::Record;
use serde_json::json;

use crate::sandbox::*;

fn waits_because(words: &str) -> impl Fn(&Record) -> bool {
    move |record| record.waiting().iter().any(|why| why.contains(words))
}

/// No deadline is set here, so each would otherwise wait for ever.
#[tokio::test]
#[ignore = "needs the testbed"]
async fn each_failure_to_start_has_its_reason_and_the_clusters_own_words() {
    use Reason::{CannotStart, ImagePull, OutOfMemory};

    let sandbox = Sandbox::new().await;
    let executor = sandbox.executor().await;
    let job = || script("true");
    let private = job().image(PRIVATE_IMAGE).pull_policy(PullPolicy::Always);
    let absent = job().image("localhost:5000/absent:1");
    let hungry = script("head -c 200000000 /dev/zero | tail").memory_limit("32Mi");
    let cases = [
        (hungry, OutOfMemory, "OOMKilled"),
        (job().cmd(["nothing"]), CannotStart, "file not found"),
        (absent.clone(), ImagePull, "absent:1: not found"),
        (absent.pull_policy(PullPolicy::Never), ImagePull, "Never"),
        (job().image("UPPER/Case"), ImagePull, "InvalidImageName"),
        (private, ImagePull, "authoriz"),
        (
            job().svc_account_secret("x"),
            CannotStart,
            r#"secret "x" not found"#,
        ),
        (
            job().env_secret("V", "y", "k"),
            CannotStart,
            r#"secret "y" not found"#,
        ),
        (
            job().service_account("z"),
            CannotStart,
            r#"serviceaccount "z" not found"#,
        ),
    ];
    let cases = cases.map(|(job, reason, words)| (attempt(job), reason, words));
    let checks = cases.iter().map(async |(attempt, reason, words)| {
        let record = trial(&executor, attempt).run().finish().await;
        assert_failed(&record, *reason, words);
        // As for the next host, if this one dies before it has stored the outcome.
        let again = trial(&executor, attempt).attach(&record).finish().await;
        assert_failed(&again, *reason, words);
    });
    futures_util::future::join_all(checks).await;
    let attempts = Vec::from_iter(cases.iter().map(|case| &case.0));
    sandbox.release_all(&executor, &attempts).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_pod_that_is_refused_or_whose_init_container_fails_cannot_start() {
    let sandbox = Sandbox::new().await;
    let namespace = &sandbox.namespace;
    let level = "pod-security.kubernetes.io/enforce=baseline";
    sandbox
        .kubectl(&format!("label namespace {namespace} {level}"))
        .await;
    let restrictions = datatask_k8s::Restrictions::new().any_pod_patch();
    let builder = sandbox.builder().restrictions(restrictions);
    let executor = builder.fault_grace(Duration::ZERO).connect().await.unwrap();
    let init = json!({"name": "setup", "image": IMAGE, "command": ["false"]});
    let cases = [
        (
            json!({"initContainers": [init]}),
            r#""setup" exited with code 1"#,
        ),
        (json!({"hostIPC": true}), "violates PodSecurity"),
        (
            json!({"dnsPolicy": "Sometimes"}),
            "dnsPolicy: Unsupported value",
        ),
    ];
    let checks = cases.map(async |(patch, words)| {
        let record = run(&executor, script("true").kubernetes(patch)).await;
        assert_failed(&record, Reason::CannotStart, words);
    });
    futures_util::future::join_all(checks).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_private_image_runs_with_a_pull_secret() {
    let sandbox = Sandbox::new().await;
    let login = "--docker-server=localhost:5001 --docker-username=tester --docker-password=secret";
    let create = format!("create secret docker-registry login {login}");
    sandbox.kubectl(&create).await;
    let job = script("echo pulled").image(PRIVATE_IMAGE);
    let job = job.pull_policy(PullPolicy::Always);
    let record = run(&sandbox.executor().await, job.image_pull_secret("login")).await;
    assert_succeeded(&record);
    assert_log(&record, ["pulled"]);
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_secret_that_appears_within_the_grace_is_used() {
    let sandbox = Sandbox::new().await;
    let builder = sandbox.builder().fault_grace(Duration::from_secs(120));
    let executor = builder.connect().await.unwrap();
    let job = script("cat $DATATASK_SECRET_DIR/k; touch $DATATASK_SECRET_DIR/k 2>/dev/null");
    let trial = trial(&executor, &attempt(job.svc_account_secret("late"))).run();
    trial.wait_for("a reason", waits_because("not found")).await;
    let create = "create secret generic late --from-literal=k=v";
    sandbox.kubectl(create).await;
    let record = trial.finish().await;
    assert_log(&record, ["v"]);
    assert_eq!(record.outcome().exit_code(), Some(1), "it is writable");
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_job_over_quota_says_so_and_runs_when_there_is_room() {
    let quotas = ["pods", "count/jobs.batch"].map(async |resource| {
        let sandbox = Sandbox::new().await;
        set_full_quota(&sandbox, resource).await;
        let trial = trial(&sandbox.executor().await, &attempt(script("echo ran"))).run();
        let waiting = trial.wait_for("a reason", waits_because("exceeded quota"));
        assert_eq!(waiting.await.started_at(), None);
        sandbox.kubectl("delete quota full").await;
        let record = trial.finish().await;
        assert_succeeded(&record);
        assert_log(&record, ["ran"]);
    });
    futures_util::future::join_all(quotas).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_job_that_no_node_fits_says_so_and_runs_when_one_does() {
    let sandbox = Sandbox::new().await;
    let restrictions = datatask_k8s::Restrictions::new().pod_patch_keys(["nodeSelector"]);
    let builder = sandbox.builder().restrictions(restrictions);
    let executor = builder.connect().await.unwrap();
    let label = &sandbox.namespace;
    let job = script("echo ran").kubernetes(json!({"nodeSelector": {label: "yes"}}));
    let trial = trial(&executor, &attempt(job)).run();
    let reason = waits_because("0/1 nodes are available");
    trial.wait_for("a reason", reason).await;
    sandbox
        .kubectl(&format!("label node testbed {label}=yes"))
        .await;
    let record = trial.finish().await;
    sandbox
        .kubectl(&format!("label node testbed {label}-"))
        .await;
    assert_succeeded(&record);
}

pub async fn set_full_quota(sandbox: &Sandbox, resource: &str) {
    set_quota(sandbox, &format!("{resource}=0")).await;
}

pub async fn set_quota(sandbox: &Sandbox, hard: &str) {
    let create = format!("create quota full --hard={hard}");
    sandbox.kubectl(&create).await;
    let is_counted = async || sandbox.get("quota full").await["status"]["used"].is_object();
    eventually("the quota to apply", is_counted).await;
}
