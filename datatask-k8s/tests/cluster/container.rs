//! `user`, `working-dir`, `shm-size` and `init`.

use datatask_core::definition::{Kind, ManifestBuilder, Volume};
use datatask_core::service::{Deployer, Service};
use datatask_core::{Engine, Executor, Manifest, Reason, Stop};
use datatask_k8s::{KubernetesDeployer, Restrictions};
use kube::ResourceExt;
use serde_json::json;

use crate::sandbox::*;

const DESCRIBE: &str = r#"echo "$(id -u):$(id -g) $PWD $(($$ > 1))" \
    "$(df -m /dev/shm | awk 'END {print $2}')""#;
const DESCRIPTION: &str = "1234:5678 /tmp 1 200";

fn with_all_keys(job: ManifestBuilder) -> ManifestBuilder {
    let job = job.user("1234:5678").working_dir("/tmp");
    job.shm_size("200Mi").init(true)
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_job_has_its_user_folder_shared_memory_and_init() {
    let sandbox = Sandbox::new().await;
    let create = "create secret generic login --from-literal=k=v";
    sandbox.kubectl(create).await;
    let executor = sandbox.executor().await;
    let job = script(&format!(
        "{DESCRIBE}; dd if=/dev/zero of=/dev/shm/x bs=1M count=100 2>/dev/null &&
        echo k=$(cat $DATATASK_SECRET_DIR/k) >>$DATATASK_OUTPUT"
    ));
    let job = with_all_keys(job.svc_account_secret("login"));
    let (record, plain) = tokio::join!(run(&executor, job), run(&executor, script(DESCRIBE)));
    assert_log(&record, [DESCRIPTION]);
    assert_eq!(record.outcome().outputs().get("k"), Some("v"));
    assert_log(&plain, ["0:0 / 0 64"]);

    let engine = Engine::builder(executor).start().await.unwrap();
    let run = engine.run(with_all_keys(script("exit 3")).build().unwrap());
    let status = run.await.unwrap().wait().await.unwrap();
    assert_eq!(status.steps()[0].attempts()[0].exit_code(), Some(3));
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn with_init_orphans_are_reaped_and_a_program_with_no_handler_stops() {
    let sandbox = Sandbox::new().await;
    let executor = sandbox.executor().await;
    // `exec` leaves a program that neither reaps nor handles signals.
    let orphan = r#"(orphan=$(sh -c 'sleep 1 >/dev/null & echo $!')
        while test -e /proc/$orphan; do usleep 100000; done; echo reaped) & exec sleep 600"#;
    let attempt = attempt(script(orphan).init(true));
    let trial = trial(&executor, &attempt).run();
    trial.wait_for_line("reaped").await;
    trial.stop(Stop::Graceful);
    let record = trial.finish().await;
    assert_failed(&record, Reason::Cancelled, "stopped");
    assert_eq!(record.outcome().exit_code(), Some(143));
    sandbox.release_all(&executor, &[&attempt]).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn with_init_what_the_program_leaves_running_ends_with_it() {
    let sandbox = Sandbox::new().await;
    let builder = sandbox.builder();
    let builder = builder.restrictions(Restrictions::new().any_pod_patch());
    // The sidecar keeps the pod alive, and shares its processes.
    let watch = "until pid=$(pidof tail); do usleep 100000; done; touch /proc/$pid/root/tmp/seen
        while test -e /proc/$pid; do usleep 100000; done; echo gone";
    let sidecar = json!({"name": "watch", "image": IMAGE, "command": ["sh", "-c", watch]});
    let job = "tail -f /dev/null & until test -e /tmp/seen; do usleep 100000; done";
    let job = script(job).init(true);
    let attempt = attempt(job.kubernetes(json!({"containers": [sidecar]})));
    let executor = builder.connect().await.unwrap();
    assert_succeeded(&trial(&executor, &attempt).run().finish().await);
    let pod = sandbox.pod_of(&attempt).await.name_any();
    let logs = format!("logs {pod} -c watch");
    let is_gone = async || sandbox.kubectl(&logs).await == "gone\n";
    eventually("the leftover to end", is_gone).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_service_has_them_too_and_from_the_hosts_defaults() {
    let sandbox = Sandbox::with_role(KubernetesDeployer::ROLE).await;
    let defaults = Manifest::builder("defaults").user("1234:5678").init(true);
    let builder = KubernetesDeployer::builder().client(sandbox.client());
    let deployer = builder.defaults(defaults.build().unwrap()).connect();
    let deployer = deployer.await.unwrap();
    let manifest = script(&format!("{DESCRIBE}; exec sleep 600")).kind(Kind::Deployment);
    let manifest = manifest.working_dir("/tmp").shm_size("200Mi");
    let service = Service::new("worker", manifest.build().unwrap(), Default::default()).unwrap();
    let deployed = deployer.deploy(&service).await.unwrap();
    assert_eq!(deployed.warnings, [""; 0]);
    let logs = deployer.logs("worker", 1).await.unwrap();
    assert_eq!(
        logs[&deployed.status.replicas[0].name][0].text(),
        DESCRIPTION
    );
    assert!(!deployer.deploy(&service).await.unwrap().changed);
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn undoing_the_hosts_defaults_takes_the_permission_that_a_patch_would() {
    let sandbox = Sandbox::new().await;
    let (host, job) = (|| Manifest::builder("defaults"), || script(DESCRIBE));
    let patched = |patch| host().kubernetes(patch);
    let pod_user = patched(json!({"securityContext": {"runAsUser": 1000, "runAsGroup": 1000}}));
    let sidecar = json!({"name": "proxy", "image": IMAGE});
    let shm = json!({
        "volumes": [{"name": "own", "emptyDir": {}}],
        "containers": [{"name": "main", "volumeMounts": [{"name": "own", "mountPath": "/dev/shm"}]}],
    });
    let shared = "shareProcessNamespace";
    let cases = [
        (pod_user.clone(), job().user("0"), "user", "securityContext"),
        (
            pod_user.clone(),
            job().user("1000:0"),
            "user",
            "securityContext",
        ),
        (host().user("1000"), job().user("0"), "user", "containers"),
        (
            host().working_dir("/"),
            job().working_dir("/tmp"),
            "working-dir",
            "containers",
        ),
        (
            host().shm_size("1Mi"),
            job().shm_size("2Mi"),
            "shm-size",
            "volumes",
        ),
        (
            patched(shm.clone()),
            job().shm_size("2Mi"),
            "shm-size",
            "volumes",
        ),
        (
            patched(json!({shared: false})),
            job().init(true),
            "init",
            shared,
        ),
        (
            patched(json!({"containers": [sidecar]})),
            job().init(true),
            "init",
            shared,
        ),
    ];
    let connect = async |defaults: ManifestBuilder, restrictions| {
        let builder = sandbox.builder().defaults(defaults.build().unwrap());
        builder.restrictions(restrictions).connect().await.unwrap()
    };
    for (defaults, job, key, patch_key) in cases {
        let job = job.build().unwrap();
        let others = Restrictions::new().pod_patch_keys(["nodeSelector"]);
        let strict = connect(defaults.clone(), others).await;
        let refusal = strict.check(&job).unwrap_err();
        assert_eq!(refusal.key(), key);
        assert!(refusal.to_string().contains(patch_key), "{refusal}");
        let lenient = connect(defaults, Restrictions::new().pod_patch_keys([patch_key])).await;
        assert_eq!(lenient.check(&job), Ok(()));
    }

    let same = connect(with_all_keys(host()), Restrictions::new()).await;
    assert_eq!(same.check(&with_all_keys(job()).build().unwrap()), Ok(()));
    let twice = with_all_keys(job()).volume(Volume::new("data", "/dev/shm"));
    assert_eq!(
        same.check(&twice.build().unwrap()).unwrap_err().key(),
        "shm-size"
    );

    let defaults = patched(shm).user("1000:1000").working_dir("/");
    let lenient = connect(defaults, Restrictions::new().any_pod_patch()).await;
    assert_log(&run(&lenient, with_all_keys(job())).await, [DESCRIPTION]);
}
