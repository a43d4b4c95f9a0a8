//! Pulls, and the logins that they use.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datatask_core::definition::PullPolicy;
use datatask_core::executor::conformance::Trial;
use datatask_core::{Executor, Reason, Stop};
use datatask_docker::bollard::Docker;
use datatask_docker::{Build, DockerBuilder, DockerExecutor};
use futures_util::future::join_all;
use tempfile::TempDir;
use tokio::process::Command;

use crate::support::*;

/// Puts an image with `$VERSION` set in the open registry, and leaves no copy on the daemon.
async fn publish(tag: &str, version: &str) {
    make_image(tag, &format!("ENV VERSION={version}")).await;
    docker(&["push", tag]).await;
    docker(&["rmi", tag]).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn each_pull_policy_decides_between_the_daemons_copy_and_the_registrys() {
    let (executor, image) = (executor().await, unique("localhost:5000/policy") + ":1");
    publish(&image, "registry").await;
    let job = || script("echo $VERSION").image(&image);
    let never = run(&executor, job().pull_policy(PullPolicy::Never)).await;
    assert_failed(&never, Reason::ImagePull, "Never");

    make_image(&image, "ENV VERSION=daemon").await;
    for job in [
        job(),
        job().pull_policy(PullPolicy::Never),
        job().pull_policy(PullPolicy::IfNotPresent),
    ] {
        assert_eq!(run(&executor, job).await.stdout(), ["daemon"]);
    }
    let always = run(&executor, job().pull_policy(PullPolicy::Always)).await;
    assert_eq!(always.stdout(), ["registry"]);
    assert_eq!(always.waiting(), [format!("pulling image {image}")]);

    let digest = inspect(&image).await["RepoDigests"][0]
        .as_str()
        .unwrap()
        .to_owned();
    docker(&["rmi", &image]).await;
    assert_eq!(
        run(&executor, job().image(&digest)).await.stdout(),
        ["registry"]
    );
    docker(&["rmi", &digest]).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn jobs_that_name_no_tag_share_one_pull_of_latest_alone() {
    let repository = unique("localhost:5000/tags");
    publish(&format!("{repository}:latest"), "latest").await;
    publish(&format!("{repository}:other"), "other").await;
    let pulls = Arc::new(AtomicUsize::new(0));
    let counter = pulls.clone();
    let client = Docker::connect_with_host(&format!("unix://{}", socket())).unwrap();
    let client = client.with_request_modifier(move |request| {
        let is_pull = request.uri().path().ends_with("/images/create");
        counter.fetch_add(is_pull.into(), Ordering::SeqCst);
        request
    });
    let executor = DockerExecutor::from_client(client).await.unwrap();
    let jobs = (0..4).map(|_| run(&executor, script("echo $VERSION").image(&repository)));
    for record in join_all(jobs).await {
        assert_eq!(record.stdout(), ["latest"]);
    }
    assert_eq!(pulls.load(Ordering::SeqCst), 1);
    assert_eq!(
        docker(&["images", "--format={{.Tag}}", &repository]).await,
        "latest"
    );
    docker(&["rmi", &repository]).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_missing_or_malformed_image_fails_as_a_pull() {
    let executor = executor().await;
    for (image, words) in [
        ("localhost:5000/no-such-image:1", "manifest unknown"),
        ("localhost:5000/UPPER:1", "lowercase"),
        ("localhost:5000/a?b", "cannot name an image"),
    ] {
        let job = script("true")
            .image("${{ params.image }}")
            .param("image", image);
        assert_failed(&run(&executor, job).await, Reason::ImagePull, words);
    }
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_private_image_needs_the_right_login() {
    let image = format!("{PRIVATE_REGISTRY}/private/busybox:1");
    let pull = async |config: TempDir| {
        let job = script("echo ran")
            .image(&image)
            .pull_policy(PullPolicy::Always);
        run(&executor().await.docker_config(config.path()), job).await
    };
    let anonymous = pull(TempDir::new().unwrap()).await;
    assert_failed(&anonymous, Reason::ImagePull, "docker login localhost:5001");
    let wrong = pull(login(PRIVATE_REGISTRY, "mistyped")).await;
    assert_failed(&wrong, Reason::ImagePull, "unauthorized");
    assert!(!format!("{wrong:?}").contains("mistyped"));
    assert_eq!(
        pull(login(PRIVATE_REGISTRY, "secret")).await.stdout(),
        ["ran"]
    );
    docker(&["rmi", "-f", &image]).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_password_that_the_two_base64_alphabets_spell_differently_pushes_builds_and_pulls() {
    const PASSWORD: &str = "???>>>~~~";
    let (folder, port) = (TempDir::new().unwrap(), some_port());
    let root = folder.path().display();
    let users = output_of(Command::new("htpasswd").args(["-Bbn", "tester", PASSWORD])).await;
    let config = format!(
        "version: 0.1\nstorage: {{filesystem: {{rootdirectory: {root}/data}}}}\n\
         http: {{addr: '127.0.0.1:{port}'}}\nauth: {{htpasswd: {{realm: test, path: {root}/users}}}}"
    );
    write_files(
        folder.path(),
        &[("users", &users), ("registry.yaml", &config)],
    );
    let _registry = Server::start(
        port,
        &["docker-registry", "serve", &format!("{root}/registry.yaml")],
    )
    .await;
    let login = login(&format!("localhost:{port}"), PASSWORD);

    let builder = DockerBuilder::connect()
        .await
        .unwrap()
        .docker_config(login.path());
    let mut base = BUSYBOX.to_owned();
    for name in ["base", "task"] {
        let image = format!("localhost:{port}/{name}:1");
        let dockerfile = format!("FROM {base}\nENV NAMES=\"${{NAMES}}{name} \"");
        write_files(folder.path(), &[("code/Dockerfile", &dockerfile)]);
        let manifest = script("").image_destination(&image).build().unwrap();
        builder
            .build(&Build::new(&manifest, folder.path()), drop)
            .await
            .unwrap();
        docker(&["rmi", &image]).await;
        base = image;
    }
    let executor = executor().await.docker_config(login.path());
    let record = run(&executor, script("echo $NAMES").image(&base)).await;
    assert_eq!(record.stdout(), ["base task"], "{record:#?}");
    docker(&["rmi", &base, &format!("localhost:{port}/base:1")]).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_pull_from_a_silent_registry_says_why_it_waits_and_can_be_stopped() {
    let port = some_port();
    let listen = format!("TCP-LISTEN:{port},bind=127.0.0.1,fork");
    let _registry = Server::start(port, &["socat", "-u", &listen, "OPEN:/dev/null"]).await;
    let attempt = attempt(script("true").image(format!("127.0.0.1:{port}/slow:1")));
    let trial = Trial::builder(executor().await, attempt.clone()).run();
    let waiting = trial
        .wait_for("the pull", |record| !record.waiting().is_empty())
        .await;
    assert_mentions(&waiting.waiting()[0], "pulling image 127.0.0.1");
    trial.stop(Stop::Graceful);
    assert_eq!(
        trial.finish().await.outcome().reason(),
        Some(Reason::Cancelled)
    );
    assert_eq!(leftovers(&attempt.id().workload_name()).await, "");
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn pulling_ahead_fetches_an_image_but_leaves_its_tag_to_the_step() {
    let (executor, repository) = (executor().await, unique("localhost:5000/ahead"));
    let image = format!("{repository}:1");
    let copies = async || docker(&["images", "--format={{.Tag}}", &repository]).await;
    publish(&image, "early").await;
    assert_eq!(copies().await, "");
    executor.prefetch(&image).await;
    assert_eq!(copies().await, "<none>");

    // As an earlier step might.
    publish(&image, "late").await;
    let record = run(&executor, script("echo $VERSION").image(&image)).await;
    assert_eq!(record.stdout(), ["late"]);
    for id in docker(&["images", "--quiet", &repository]).await.lines() {
        docker(&["rmi", "--force", id]).await;
    }
}
