//! Who a container's program runs as, and what it finds around it.

use std::time::Duration;

use datatask_core::definition::{EnvVar, Kind, ManifestBuilder, Volume};
use datatask_core::executor::conformance::{FixedSecret, Trial};
use datatask_core::executor::{Feature, SecretFolder};
use datatask_core::service::{Deployer, Service};
use datatask_core::{Executor, Stop};
use datatask_docker::DockerDeployer;
use tempfile::TempDir;

use crate::support::*;

/// Prints the user, the folder, the KiB of `/dev/shm` and the name of PID 1.
const DESCRIBE: &str = r#"touch /data/file && cat "$DATATASK_SECRET_DIR/token" >/dev/null &&
    echo $(id -u):$(id -g) $PWD $(df -k /dev/shm | awk 'END {print $2}') $(cat /proc/1/comm)"#;

#[tokio::test]
#[ignore = "needs the testbed"]
async fn user_folder_shared_memory_and_init_apply_to_jobs_and_services() {
    let (executor, volumes) = (executor().await, [unique("job"), unique("service")]);
    for feature in [
        Feature::User,
        Feature::WorkingDir,
        Feature::ShmSize,
        Feature::Init,
    ] {
        assert!(executor.supports(feature), "{feature:?}");
    }
    let manifest = |then: &str, volume: &str| {
        script(&format!("{DESCRIBE}; {then}"))
            .svc_account_secret(FixedSecret::NAME)
            .volume(Volume::new(volume, "/data"))
    };
    let set = |manifest: ManifestBuilder| {
        let manifest = manifest.user("1234:5678").working_dir("/not/in/image");
        manifest.shm_size("200Mi").init(true)
    };
    let expected = "1234:5678 /not/in/image 204800 docker-init";

    let job = || manifest(r#"echo a=1 >>"$DATATASK_OUTPUT""#, &volumes[0]);
    let record = run(&executor, set(job())).await;
    assert_eq!(record.stdout(), [expected], "{record:#?}");
    assert_eq!(record.outcome().outputs().get("a"), Some("1"));
    assert_eq!(run(&executor, job()).await.stdout(), ["0:0 / 65536 sh"]);
    let record = run(&executor, script("id -u; id -g").user("1234")).await;
    assert_eq!(record.stdout(), ["1234", "0"]);

    let deployer = DockerDeployer::connect()
        .await
        .unwrap()
        .secrets(FixedSecret);
    let manifest = set(manifest("exec sleep 600", &volumes[1])).kind(Kind::Deployment);
    let id = unique("team/worker");
    let service = Service::new(&id, manifest.build().unwrap(), Default::default()).unwrap();
    deployer.deploy(&service).await.unwrap();
    let logs = deployer.logs(&id, 10).await.unwrap();
    deployer.undeploy(&id).await.unwrap();
    docker(&["volume", "rm", &volumes[0], &volumes[1]]).await;
    let lines: Vec<_> = logs.values().flatten().map(|line| line.text()).collect();
    assert_eq!(lines, [expected]);
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn with_init_orphans_are_reaped_and_a_signal_needs_no_handler() {
    let executor = executor().await;
    // Unlike a shell, `sleep` reaps nobody.
    let job = script("(sleep 1 & echo $!); echo ready; exec sleep 600").init(true);
    let attempt = attempt(job.stop_grace(Duration::from_secs(500)));
    let trial = Trial::builder(executor.clone(), attempt.clone()).run();
    let started = trial
        .wait_for("the orphan", |r| r.stdout().len() == 2)
        .await;
    let (name, orphan) = (attempt.id().workload_name(), started.stdout()[0].clone());
    let is_reaped = async || {
        let processes = docker(&["exec", &name, "ls", "/proc"]).await;
        processes.lines().all(|process| process != orphan)
    };
    eventually("the orphan's end", is_reaped).await;
    trial.stop(Stop::Graceful);
    let record = trial.finish().await;
    release(&executor, &attempt).await;
    assert_eq!(record.outcome().exit_code(), Some(128 + 15));
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_value_with_mask_off_is_shown_even_after_a_takeover() {
    let folder = TempDir::new().unwrap();
    let files = [("db/user", "analytics"), ("db/password", "hunter2")];
    write_files(folder.path(), &files);
    let executor = executor().await.secrets(SecretFolder::new(folder.path()));
    let job = script("echo $U $P; echo ready; sleep 2; echo $U $P");
    let job = job.env_var(EnvVar::secret("U", "db", "user").with_mask(false));
    let attempt = attempt(job.env_secret("P", "db", "password"));
    let trial = || Trial::builder(executor.clone(), attempt.clone());
    let first = trial().run();
    first.wait_for_line("ready").await;
    let record = trial().attach(&first.detach().await).finish().await;
    release(&executor, &attempt).await;
    assert_eq!(record.stdout(), ["analytics ***", "ready", "analytics ***"]);
}
