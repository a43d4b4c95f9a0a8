//! Services: deployed, called, updated and removed.

use std::time::Duration;

use datatask_core::definition::{Kind, ManifestBuilder, Published};
use datatask_core::executor::SecretFolder;
use datatask_core::executor::conformance::FixedSecret;
use datatask_core::service::{Deployer, Service, ServiceError};
use datatask_docker::DockerDeployer;
use tempfile::TempDir;

use crate::support::*;

/// The daemon's machine, as its network knows it.
const NODE: &str = "10.200.0.1";

async fn deployer() -> DockerDeployer {
    socket();
    DockerDeployer::connect()
        .await
        .unwrap()
        .secrets(FixedSecret)
}

fn web(port: u16, page: &str) -> ManifestBuilder {
    let text = format!(
        r#"echo "$PAGE" >/tmp/index.html; echo "serving $PAGE$TOKEN"; trap exit TERM
        sleep 1; httpd -f -p {port} -h /tmp & wait"#
    );
    script(&text)
        .kind(Kind::Service)
        .container_port(port)
        .env("PAGE", page)
}

fn service(id: &str, manifest: ManifestBuilder) -> Service {
    Service::new(id, manifest.build().unwrap(), Default::default()).unwrap()
}

async fn get(address: &str) -> Option<String> {
    let url = format!("http://{address}/");
    let mut call = testbed(&["inside", "busybox", "wget", "-Y", "off", "-qO-", &url]);
    let output = call.output().await.unwrap();
    (output.status.success()).then(|| String::from_utf8(output.stdout).unwrap().trim().to_owned())
}

async fn undeploy(deployer: &DockerDeployer, id: &str) {
    assert!(deployer.undeploy(id).await.unwrap());
    assert_eq!(leftovers(&Service::workload_name(id)).await, "");
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_service_is_deployed_answers_is_updated_and_is_removed_without_a_trace() {
    let (deployer, id, port) = (deployer().await, unique("team/web"), some_port());
    let version = |page, replicas| {
        let manifest = web(port, page)
            .replicas(replicas)
            .svc_account_secret(FixedSecret::NAME);
        service(
            &id,
            manifest.env_secret("TOKEN", FixedSecret::NAME, "token"),
        )
    };
    let first = deployer.deploy(&version("one", 2)).await.unwrap();
    let addresses = [port, port + 1].map(|port| format!("127.0.0.1:{port}"));
    assert_eq!(
        (first.changed, first.status.desired, &*first.warnings),
        (true, 2, &[][..])
    );
    assert_eq!(first.status.addresses, addresses);
    assert!(
        first.status.replicas.iter().all(|replica| replica.ready),
        "{first:#?}"
    );
    assert_eq!(get(&addresses[1]).await.as_deref(), Some("one"));
    assert_eq!(get(&format!("{NODE}:{port}")).await, None);

    let name = &first.status.replicas[0].name;
    let before = inspect(name).await;
    let again = deployer.deploy(&version("one", 2)).await.unwrap();
    assert_eq!((again.changed, &again.status), (false, &first.status));
    let fewer = deployer.deploy(&version("one", 1)).await.unwrap();
    assert_eq!(
        (fewer.changed, &*fewer.status.addresses),
        (true, &addresses[..1])
    );
    assert_eq!(inspect(name).await["State"], before["State"]);

    let updated = deployer.deploy(&version("two", 2)).await.unwrap();
    assert_eq!(
        (updated.changed, &*updated.status.addresses),
        (true, &addresses[..])
    );
    assert_eq!(leftovers(name).await, "");
    for address in &addresses {
        assert_eq!(get(address).await.as_deref(), Some("two"));
    }
    let logs = deployer.logs(&id, 10).await.unwrap();
    let lines: Vec<_> = logs.values().flatten().map(|line| line.text()).collect();
    assert_eq!(lines, ["serving two***"; 2]);

    undeploy(&deployer, &id).await;
    assert_eq!(get(&addresses[0]).await, None);
    assert!(!deployer.undeploy(&id).await.unwrap());
    assert_eq!(deployer.status(&id).await.unwrap(), None);
    assert!(matches!(
        deployer.logs(&id, 1).await,
        Err(ServiceError::NotDeployed(_))
    ));
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_failed_rollout_says_why_and_brings_the_previous_version_back() {
    let (deployer, id, port) = (deployer().await, unique("web"), some_port());
    let good = service(&id, web(port, "good"));
    let address = deployer
        .deploy(&good)
        .await
        .unwrap()
        .status
        .addresses
        .remove(0);
    let broken = || web(port, "broken").stop_grace(Duration::ZERO);
    for (manifest, words) in [
        (
            broken().cmd(["sh", "-c", "echo no database; exit 4"]),
            &["code 4", "no database", "started again"][..],
        ),
        (
            broken().cmd(["no-such-program"]),
            &["no-such-program", "started again"],
        ),
        (
            broken().image("localhost:5000/no-such-image:1"),
            &["cannot pull"],
        ),
        (
            broken().svc_account_secret("no-such-secret"),
            &["no-such-secret"],
        ),
    ] {
        let error = deployer.deploy(&service(&id, manifest)).await.unwrap_err();
        assert!(matches!(error, ServiceError::NotReady(_)), "{error}");
        words
            .iter()
            .for_each(|words| assert_mentions(&error.to_string(), words));
        assert!(!deployer.deploy(&good).await.unwrap().changed);
        assert_eq!(get(&address).await.as_deref(), Some("good"));
    }
    undeploy(&deployer, &id).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_service_that_cannot_be_reached_fails_at_its_deadline_and_can_be_looked_into() {
    let (deployer, id, port) = (deployer().await, unique("web"), some_port());
    let manifest = web(port, "").cmd(["httpd", "-f", "-p", &format!("127.0.0.1:{port}")]);
    let manifest = manifest
        .start_timeout(Duration::from_secs(5))
        .stop_grace(Duration::ZERO);
    let error = deployer.deploy(&service(&id, manifest)).await.unwrap_err();
    assert_mentions(&error.to_string(), "listen on 0.0.0.0");
    let replica = deployer
        .status(&id)
        .await
        .unwrap()
        .unwrap()
        .replicas
        .remove(0);
    assert!(!replica.ready);
    assert_mentions(&replica.message.unwrap(), "listen on 0.0.0.0");
    undeploy(&deployer, &id).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn only_a_service_that_bypasses_authentication_leaves_loopback() {
    let deployer = deployer().await.publish_on(NODE.parse().unwrap());
    let (id, port) = (unique("web"), some_port());
    let published = Published::new("/web/").with_sticky_sessions(true);
    let open = web(port, "page").published(published.clone().with_bypass_auth(true));
    let protected = web(port, "page")
        .published(published.with_access("staff"))
        .retries(2);
    for (manifest, is_public, warned) in [
        (
            open,
            true,
            &["published.prefix", "published.sticky_sessions"][..],
        ),
        (protected, false, &["\"staff\"", "loopback", "`retries`"]),
        (web(port, "page"), false, &[]),
    ] {
        let warnings = deployer
            .deploy(&service(&id, manifest))
            .await
            .unwrap()
            .warnings;
        assert_eq!(get(&format!("{NODE}:{port}")).await.is_some(), is_public);
        warned
            .iter()
            .for_each(|words| assert_mentions(&warnings.join("\n"), words));
    }
    let unconfined = deployer.clone().network("host");
    let refused = unconfined.deploy(&service(&id, web(port, "page"))).await;
    assert!(
        matches!(refused, Err(ServiceError::Unsupported(_))),
        "{refused:?}"
    );
    undeploy(&deployer, &id).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_replica_moves_past_a_port_in_use_and_keeps_its_own_when_restarted() {
    let (deployer, id, port) = (deployer().await, unique("web"), some_port());
    let listen = format!("TCP-LISTEN:{port},bind=127.0.0.1,fork");
    let _other = Server::start(port, &["socat", "-u", &listen, "OPEN:/dev/null"]).await;
    let status = deployer
        .deploy(&service(&id, web(port, "page")))
        .await
        .unwrap()
        .status;
    assert_eq!(status.addresses, [format!("127.0.0.1:{}", port + 1)]);

    docker(&["exec", "-d", &status.replicas[0].name, "kill", "1"]).await;
    let is_back = async || {
        let replica = deployer
            .status(&id)
            .await
            .unwrap()
            .unwrap()
            .replicas
            .remove(0);
        replica.restarts == 1 && replica.ready
    };
    eventually("the restart", is_back).await;
    assert_eq!(get(&status.addresses[0]).await.as_deref(), Some("page"));
    undeploy(&deployer, &id).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_new_image_or_secret_under_the_same_name_rolls_out() {
    let (folder, id, image) = (
        TempDir::new().unwrap(),
        unique("worker"),
        unique("worker") + ":1",
    );
    let deployer = deployer().await.secrets(SecretFolder::new(folder.path()));
    let worker = script("trap exit TERM; sleep 600 & wait")
        .kind(Kind::Deployment)
        .image(&image);
    let worker = service(&id, worker.svc_account_secret("gcp"));
    for (version, key, changed) in [
        (1, "old", true),
        (1, "old", false),
        (1, "new", true),
        (2, "new", true),
    ] {
        make_image(&image, &format!("ENV VERSION={version}")).await;
        write_files(folder.path(), &[("gcp/key.json", key)]);
        let deployed = deployer.deploy(&worker).await.unwrap();
        assert_eq!(
            (deployed.changed, deployed.status.addresses.len()),
            (changed, 0)
        );
    }
    undeploy(&deployer, &id).await;
    docker(&["rmi", &image]).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn readiness_is_the_images_health_check_and_a_port_that_cannot_be_checked_is_reported() {
    let (deployer, id, image) = (deployer().await, unique("web"), unique("web") + ":1");
    let web = service(&id, web(some_port(), "page").image(&image));
    make_image(&image, "RUN rm /bin/cat").await;
    assert_mentions(
        &deployer.deploy(&web).await.unwrap().warnings.concat(),
        "was not checked",
    );
    make_image(&image, "HEALTHCHECK --interval=1s --retries=2 CMD false").await;
    assert_mentions(
        &deployer.deploy(&web).await.unwrap_err().to_string(),
        "health check fails",
    );
    make_image(&image, "HEALTHCHECK --interval=1s CMD true").await;
    assert!(deployer.deploy(&web).await.unwrap().status.replicas[0].ready);
    undeploy(&deployer, &id).await;
    docker(&["rmi", &image]).await;
}
