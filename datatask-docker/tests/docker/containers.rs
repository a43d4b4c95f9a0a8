//! How a manifest becomes a container, and how a container's end becomes an outcome.

use std::time::Duration;

use datatask_core::definition::Volume;
use datatask_core::executor::SecretFolder;
use datatask_core::executor::conformance::{FixedSecret, Trial};
use datatask_core::{Executor, Manifest, Reason, Stop};
use serde_json::json;
use tempfile::TempDir;

use crate::support::*;

#[tokio::test]
#[ignore = "needs the testbed"]
async fn cmd_replaces_the_entrypoint_and_args_alone_keep_it() {
    let (executor, image) = (executor().await, unique("entrypoint") + ":1");
    make_image(
        &image,
        "ENTRYPOINT [\"echo\", \"entry\"]\nCMD [\"default\"]",
    )
    .await;
    let job = || Manifest::builder("test").image(&image);
    for (job, expected) in [
        (job(), "entry default"),
        (job().args(["args"]), "entry args"),
        (job().cmd(["echo", "cmd"]), "cmd"),
        (job().cmd(["echo", "cmd"]).args(["args"]), "cmd args"),
    ] {
        assert_eq!(run(&executor, job).await.stdout(), [expected]);
    }
    docker(&["rmi", &image]).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn limits_requests_labels_and_the_network_are_set_on_the_container() {
    let executor = executor().await.network("none");
    let job = script("true")
        .label("app", "x y")
        .cpu_request("250m")
        .cpu_limit("500m");
    let attempt = attempt(job.memory_request("32Mi").memory_limit("64Mi"));
    assert_eq!(executor.warnings(attempt.manifest()), [""; 0]);
    Trial::builder(executor.clone(), attempt.clone())
        .run()
        .finish()
        .await;
    let container = inspect(&attempt.id().workload_name()).await;
    release(&executor, &attempt).await;
    for (key, value) in [
        ("NanoCpus", json!(500_000_000)),
        ("CpuShares", json!(256)),
        ("Memory", json!(64 << 20)),
        ("MemorySwap", json!(64 << 20)),
        ("MemoryReservation", json!(32 << 20)),
        ("AutoRemove", json!(false)),
        ("NetworkMode", json!("none")),
    ] {
        assert_eq!(container["HostConfig"][key], value, "{key}");
    }
    let labels = json!({"app": "x y", "datatask.run": attempt.id().run(), "datatask.step": "job", "datatask.attempt": "1"});
    assert_eq!(container["Config"]["Labels"], labels);
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn what_docker_cannot_honour_is_clamped_or_ignored_with_a_warning() {
    let executor = executor().await;
    let job = script("true")
        .cpu_limit("4096")
        .memory_request("1Mi")
        .service_account("robot");
    let job = job
        .image_pull_secret("pull")
        .kubernetes(json!({"hostname": "x"}));
    let warnings = executor.warnings(&job.clone().build().unwrap()).join("\n");
    for key in [
        "cpu-limit",
        "memory-request",
        "service-account",
        "image-pull-secrets",
        "kubernetes",
    ] {
        assert_mentions(&warnings, &format!("`{key}`"));
    }
    let record = run(&executor, job).await;
    assert!(record.outcome().is_success(), "{record:#?}");

    let without_image = Manifest::builder("test").cmd(["true"]).build().unwrap();
    assert_eq!(
        executor.check(&without_image).unwrap_err().key(),
        "image-source"
    );
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn running_out_of_memory_is_told_from_an_exit_code_even_after_exit_0() {
    let executor = executor().await;
    let hog = "dd if=/dev/zero of=/dev/null bs=256M count=1";
    for (text, code) in [
        (format!("{hog}; sleep 1; exit 137"), 137),
        (format!("{hog}; sleep 1"), 0),
    ] {
        let record = run(&executor, script(&text).memory_limit("32Mi")).await;
        assert_failed(&record, Reason::OutOfMemory, "memory-limit");
        assert_eq!(record.outcome().exit_code(), Some(code));
    }
    let record = run(
        &executor,
        script(&format!("exec {hog}")).memory_limit("32Mi"),
    )
    .await;
    assert_failed(&record, Reason::OutOfMemory, "memory-limit");
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_gpu_that_the_machine_lacks_cannot_start() {
    let record = run(&executor().await, script("true").gpu_limit(1)).await;
    assert_failed(&record, Reason::CannotStart, "nvidia");
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_failed_start_is_reported_again_and_not_retried() {
    let (executor, attempt) = (
        executor().await,
        attempt(script("").cmd(["no-such-program"])),
    );
    let trial = || Trial::builder(executor.clone(), attempt.clone());
    let first = trial().run().finish().await;
    let second = trial().attach(&first).finish().await;
    release(&executor, &attempt).await;
    assert_failed(&second, Reason::CannotStart, "no-such-program");
    assert_eq!(
        second.checkpoints(),
        first.checkpoints(),
        "every start follows a checkpoint"
    );
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_volume_carries_files_between_jobs_and_survives_their_release() {
    let (executor, name) = (executor().await, unique("volume"));
    let volume = Volume::new(&name, "/data");
    run(
        &executor,
        script("echo kept >/data/file").volume(volume.clone()),
    )
    .await;
    let reader = script("cat /data/file; touch /data/other || echo read-only");
    let record = run(&executor, reader.volume(volume.with_read_only(true))).await;
    docker(&["volume", "rm", &name]).await;
    assert_eq!(record.stdout(), ["kept", "read-only"]);
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn any_user_can_write_outputs_and_read_the_secret_which_nobody_can_change() {
    let (executor, image) = (executor().await, unique("nobody") + ":1");
    make_image(&image, "USER 1234\nVOLUME /scratch").await;
    let text = r#"echo "user=$(id -u)" >>"$DATATASK_OUTPUT"; wc -c <"$DATATASK_SECRET_DIR/token"
        touch "$DATATASK_SECRET_DIR/token" 2>&1"#;
    let attempt = attempt(
        script(text)
            .image(&image)
            .svc_account_secret(FixedSecret::NAME),
    );
    let record = Trial::builder(executor.clone(), attempt.clone())
        .run()
        .finish()
        .await;
    let mounts = inspect(&attempt.id().workload_name()).await["Mounts"].take();
    release(&executor, &attempt).await;
    docker(&["rmi", &image]).await;

    assert_eq!(record.outcome().outputs().get("user"), Some("1234"));
    assert_eq!(
        record.stdout()[0],
        FixedSecret::secret()
            .get("token")
            .unwrap()
            .len()
            .to_string()
    );
    assert_mentions(&record.stdout()[1], "Read-only file system");
    assert_eq!(mounts.as_array().unwrap().len(), 2);
    for mount in mounts.as_array().unwrap() {
        assert_eq!(leftovers(mount["Name"].as_str().unwrap()).await, "");
    }
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_secret_stays_masked_after_its_source_has_changed() {
    let folder = TempDir::new().unwrap();
    write_files(
        folder.path(),
        &[("db/password", "hunter2"), ("gcp/key.json", "private")],
    );
    let executor = executor().await.secrets(SecretFolder::new(folder.path()));
    let job = script(r#"echo ready; sleep 2; echo "$P $(cat "$GOOGLE_APPLICATION_CREDENTIALS")""#);
    let attempt = attempt(
        job.env_secret("P", "db", "password")
            .svc_account_secret("gcp"),
    );
    let trial = || Trial::builder(executor.clone(), attempt.clone());
    let first = trial().run();
    first.wait_for_line("ready").await;
    let earlier = first.detach().await;
    folder.close().unwrap();
    let record = trial().attach(&earlier).finish().await;
    release(&executor, &attempt).await;
    assert_eq!(record.stdout(), ["ready", "*** ***"]);
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_binary_secret_cannot_be_a_variable() {
    let folder = TempDir::new().unwrap();
    write_files(folder.path(), &[("db/blob", "hunter\0two")]);
    let executor = executor().await.secrets(SecretFolder::new(folder.path()));
    let record = run(&executor, script("true").env_secret("P", "db", "blob")).await;
    assert_failed(&record, Reason::CannotStart, "svc-account-secret");
    assert!(!format!("{record:?}").contains("hunter"));
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn an_output_file_that_is_huge_or_replaced_fails_the_attempt() {
    let executor = executor().await;
    for (text, words) in [
        (r#"truncate -s 20G "$DATATASK_OUTPUT""#, "4096 bytes"),
        (r#"rm "$DATATASK_OUTPUT""#, "append"),
        (
            r#"rm "$DATATASK_OUTPUT"; ln -s /bin "$DATATASK_OUTPUT""#,
            "append",
        ),
    ] {
        assert_failed(
            &run(&executor, script(text)).await,
            Reason::BadOutput,
            words,
        );
    }
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_stop_sends_the_images_signal_and_is_remembered_after_a_restart() {
    let (executor, image) = (executor().await, unique("sigint") + ":1");
    make_image(&image, "STOPSIGNAL SIGINT").await;
    let job = script(&format!("trap 'exit 0' INT; {IDLE}")).image(&image);
    let attempt = attempt(job.stop_grace(Duration::from_secs(500)));
    let trial = Trial::builder(executor.clone(), attempt.clone()).run();
    trial.wait_for_line("ready").await;
    trial.stop(Stop::Graceful);
    let first = trial.finish().await;
    let second = Trial::builder(executor.clone(), attempt.clone())
        .attach(&first)
        .finish()
        .await;
    release(&executor, &attempt).await;
    docker(&["rmi", &image]).await;
    assert_eq!(first.outcome().reason(), Some(Reason::Cancelled));
    assert_eq!(first.outcome().exit_code(), Some(0));
    assert_eq!(second.outcome(), first.outcome());
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_container_that_someone_removes_is_interrupted() {
    let (executor, attempt) = (executor().await, attempt(script(IDLE)));
    let trial = Trial::builder(executor.clone(), attempt.clone()).run();
    trial.wait_for_line("ready").await;
    docker(&["rm", "-f", &attempt.id().workload_name()]).await;
    assert_failed(&trial.finish().await, Reason::Interrupted, "removed");
}
