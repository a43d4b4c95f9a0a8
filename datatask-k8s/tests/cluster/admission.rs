//! Quotas, policies and queues that have a say in a job.

use std::time::Duration;

use datatask_core::{Attempt, Executor, Manifest, Reason, Stop};
use futures_util::future::join_all;
use kube::ResourceExt;
use serde_json::json;

use crate::sandbox::*;
use crate::starting::set_quota;

const QUEUE: &str = "kueue.x-k8s.io/queue-name";

/// Refuses an operation in the sandbox, until it is dropped.
struct Policy(String);

impl Policy {
    /// `trial` is a `kubectl` command that it refuses once it is in force.
    async fn refuse(sandbox: &Sandbox, operation: &str, resource: &str, trial: &str) -> Self {
        let name = &sandbox.namespace;
        let object = |kind: &str, spec| {
            json!({
                "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind,
                "metadata": {"name": name}, "spec": spec,
            })
        };
        let rule = json!({
            "apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation],
            "resources": [resource],
        });
        let policy = json!({
            "matchConstraints": {
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
                "resourceRules": [rule],
            },
            "validations": [{
                // The Job controller must still remove its finalizer.
                "expression": "has(object.metadata.deletionTimestamp)",
                "message": "house rules", "reason": "Forbidden",
            }],
        });
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        let guard = Self(name.clone());
        sandbox
            .create(object("ValidatingAdmissionPolicy", policy))
            .await;
        sandbox
            .create(object("ValidatingAdmissionPolicyBinding", binding))
            .await;
        let is_refused = async || {
            let mut kubectl = tokio::process::Command::new("kubectl");
            kubectl.args(["-n", name, "--dry-run=server"]);
            let output = kubectl.args(trial.split(' ')).output().await.unwrap();
            String::from_utf8_lossy(&output.stderr).contains("house rules")
        };
        eventually("the policy to apply", is_refused).await;
        guard
    }
}

impl Drop for Policy {
    fn drop(&mut self) {
        let kinds = "validatingadmissionpolicybinding,validatingadmissionpolicy";
        let mut kubectl = std::process::Command::new("kubectl");
        let _ = kubectl.args(["delete", kinds, &self.0]).output();
    }
}

fn tidy_job() -> Attempt {
    let tidy = "trap 'echo tidying; sleep 2; echo tidied; exit 9' TERM";
    attempt(script(&format!("{tidy}; {IDLE}")))
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_pod_whose_deadline_is_refused_by_a_quota_still_stops_with_its_grace() {
    let quotas = ["limits.memory=1Gi", "pods=0"].map(async |hard| {
        let sandbox = Sandbox::new().await;
        set_quota(&sandbox, &format!("{hard} --scopes=Terminating")).await;
        let (executor, attempt) = (sandbox.executor().await, tidy_job());
        let trial = trial(&executor, &attempt).run();
        trial.wait_for_line("ready").await;
        trial.stop(Stop::Graceful);
        let record = trial.finish().await;
        assert_failed(&record, Reason::Cancelled, "stopped");
        assert_eq!(record.outcome().exit_code(), Some(9));
        assert_log(&record, ["ready", "tidying", "tidied"]);
        sandbox.release_all(&executor, &[&attempt]).await;
    });
    join_all(quotas).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_pod_that_may_not_be_changed_is_stopped_and_a_later_host_knows_it() {
    let sandbox = Sandbox::new().await;
    let executor = sandbox.executor().await;
    let attempts = [tidy_job(), tidy_job(), tidy_job()];
    let trials = attempts.each_ref().map(|a| trial(&executor, a).run());
    for trial in &trials {
        trial.wait_for_line("ready").await;
    }
    let pod = sandbox.pod_of(&attempts[0]).await.name_any();
    let annotate = format!("annotate pod {pod} a=b");
    let _policy = Policy::refuse(&sandbox, "UPDATE", "pods", &annotate).await;

    let [followed, killed, detached] = trials;
    followed.stop(Stop::Graceful);
    killed.stop(Stop::Kill);
    detached.stop(Stop::Graceful);
    detached.wait_for_line("tidying").await;
    let stored = detached.detach().await;
    let record = followed.finish().await;
    assert_failed(&record, Reason::Cancelled, "stopped");
    assert_log(&record, ["ready", "tidying", "tidied"]);
    assert_failed(&killed.finish().await, Reason::Cancelled, "stopped");

    eventually("the pods to go", async || sandbox.pods().await.is_empty()).await;
    let record = trial(&executor, &attempts[2])
        .attach(&stored)
        .finish()
        .await;
    assert_failed(&record, Reason::Cancelled, "stopped");
    sandbox.release_all(&executor, &attempts.each_ref()).await;
}

/// No deadline is set here, so each would otherwise wait for ever.
#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_refusal_that_waiting_cannot_mend_fails_the_start() {
    let cases = [
        ("quota", "must specify limits.memory for: main. Set the"),
        ("range", "maximum memory usage per Container is 64Mi"),
        ("pods", "house rules"),
        ("jobs", "house rules"),
    ];
    let checks = cases.map(async |(refuser, words)| {
        let sandbox = Sandbox::new().await;
        let (mut job, mut _policy) = (script("true"), None);
        match refuser {
            "quota" => set_quota(&sandbox, "limits.memory=1Gi").await,
            "range" => {
                job = job.memory_limit("1Gi");
                let limits = json!([{"type": "Container", "max": {"memory": "64Mi"}}]);
                let range = json!({
                    "apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"},
                    "spec": {"limits": limits},
                });
                sandbox.create(range).await;
            }
            resource => {
                let verb = if resource == "pods" {
                    "run"
                } else {
                    "create job"
                };
                let create = format!("{verb} a --image {IMAGE}");
                _policy = Some(Policy::refuse(&sandbox, "CREATE", resource, &create).await);
            }
        }
        let builder = sandbox.builder().fault_grace(Duration::from_secs(1));
        let record = run(&builder.connect().await.unwrap(), job).await;
        assert_failed(&record, Reason::CannotStart, words);
    });
    join_all(checks).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn the_restricted_level_is_met_by_the_defaults_that_its_refusal_names() {
    let sandbox = Sandbox::new().await;
    let level = "pod-security.kubernetes.io/enforce=restricted";
    let label = format!("label namespace {} {level}", sandbox.namespace);
    sandbox.kubectl(&label).await;
    let job = script("id -u; echo k=v >>$DATATASK_OUTPUT");
    let plain = sandbox
        .builder()
        .fault_grace(Duration::ZERO)
        .connect()
        .await;
    let record = run(&plain.unwrap(), job.clone()).await;
    assert_failed(&record, Reason::CannotStart, "defaults/restricted.json");

    let defaults = Manifest::from_json(include_str!("../../defaults/restricted.json"));
    let executor = sandbox
        .builder()
        .defaults(defaults.unwrap())
        .connect()
        .await;
    let record = run(&executor.unwrap(), job).await;
    assert_log(&record, [1000]);
    assert_eq!(record.outcome().outputs().get("k"), Some("v"));
}

/// Kueue is not installed, so the test gives the Job the label that its webhook would.
#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_job_in_a_kueue_queue_is_refused_by_name_and_never_runs() {
    let sandbox = Sandbox::new().await;
    let executor = sandbox.executor().await;
    let labelled = script("true").label(QUEUE, "batch").build().unwrap();
    let refusal = executor.check(&labelled).unwrap_err();
    assert!(refusal.to_string().contains("Kueue is not supported"));
    let defaults = Manifest::builder("defaults").label(QUEUE, "batch").build();
    let refusal = sandbox
        .builder()
        .defaults(defaults.unwrap())
        .connect()
        .await;
    assert!(refusal.unwrap_err().to_string().contains("Kueue"));

    let attempt = attempt(script("true"));
    let first = trial(&executor, &attempt)
        .leave_checkpoints_unanswered()
        .run();
    let job = attempt.id().workload_name();
    let exists = async || sandbox.kubectl("get jobs -o name").await.contains(&job);
    eventually("the Job", exists).await;
    let stored = first.detach().await;
    sandbox
        .kubectl(&format!("label job {job} {QUEUE}=default"))
        .await;
    let record = trial(&executor, &attempt).attach(&stored).finish().await;
    assert_failed(&record, Reason::CannotStart, r#"Kueue queue "default""#);
    assert_eq!(sandbox.pods_created().await, 0);
    sandbox.assert_empty().await;
}
