//! A daemon behind a network that forgets connections.

use std::io;
use std::time::Duration;

use datatask_core::definition::Kind;
use datatask_core::executor::conformance::Trial;
use datatask_core::service::{Deployer, Service};
use datatask_docker::bollard::Docker;
use datatask_docker::{Build, DockerBuilder, DockerDeployer, DockerExecutor};
use tempfile::TempDir;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, UnixStream};
use tokio::process::Command;
use tokio::sync::watch;

use crate::support::*;

/// Serves the daemon on a loopback port, as a NAT would.
struct Relay {
    address: String,
    forget: watch::Sender<()>,
}

impl Relay {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = format!("tcp://{}", listener.local_addr().unwrap());
        let forget = watch::Sender::new(());
        let orders = forget.clone();
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let mut forgotten = orders.subscribe();
                tokio::spawn(async move {
                    let mut daemon = UnixStream::connect(socket()).await?;
                    tokio::select! {
                        copied = copy_bidirectional(&mut client, &mut daemon) => copied.map(drop),
                        _ = forgotten.changed() => std::future::pending::<io::Result<()>>().await,
                    }
                });
            }
        });
        Self { address, forget }
    }

    /// The connections that are open now stay so, and carry nothing more.
    fn forget_connections(&self) {
        self.forget.send_replace(());
    }
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_quiet_job_whose_connections_are_forgotten_is_still_followed_to_its_end() {
    let relay = Relay::start().await;
    // Silence is trusted for a quarter of the timeout.
    let client = Docker::connect_with_host(&relay.address).unwrap();
    let client = client.with_timeout(Duration::from_secs(12));
    let executor = DockerExecutor::from_client(client).await.unwrap();
    let text = format!("trap 'echo later' USR1; trap 'echo last; exit 7' USR2; {IDLE}");
    let attempt = attempt(script(&text));
    let name = attempt.id().workload_name();
    let trial = Trial::builder(executor.clone(), attempt.clone()).run();
    for (line, signal) in [("ready", "--signal=USR1"), ("later", "--signal=USR2")] {
        trial.wait_for_line(line).await;
        relay.forget_connections();
        docker(&["kill", signal, &name]).await;
    }
    let record = trial.finish().await;
    release(&executor, &attempt).await;
    assert_eq!(record.outcome().exit_code(), Some(7), "{record:#?}");
    assert_eq!(record.stdout(), ["ready", "later", "last"]);
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn over_tcp_a_build_keeps_its_connection_alive_and_its_image_can_be_deployed() {
    let relay = Relay::start().await;
    if ran_alone_with(&[("DOCKER_HOST", &relay.address)]).await {
        return;
    }
    let host = std::env::var("DOCKER_HOST").unwrap();
    let ours = format!("dport = :{}", host.rsplit_once(':').unwrap().1);
    let (folder, image, port) = (
        TempDir::new().unwrap(),
        unique("remote") + ":1",
        some_port(),
    );
    let dockerfile = format!("FROM {BUSYBOX}\nRUN sleep 2 # {image}");
    write_files(folder.path(), &[("code/Dockerfile", &dockerfile)]);
    let manifest = script(&format!("trap exit TERM; httpd -f -p {port} & wait"))
        .image(&image)
        .image_destination(&image)
        .kind(Kind::Service)
        .container_port(port);
    let manifest = manifest.build().unwrap();

    let builder = DockerBuilder::connect().await.unwrap();
    let build = Build::new(&manifest, folder.path()).push(false);
    let has_timer = async || {
        let sockets = output_of(Command::new("ss").args(["-Htno", &ours])).await;
        sockets.contains("keepalive")
    };
    let (built, ()) = tokio::join!(
        builder.build(&build, drop),
        eventually("a keep-alive timer", has_timer)
    );
    built.unwrap();

    // Readiness is read through an upgraded connection.
    let (deployer, id) = (DockerDeployer::connect().await.unwrap(), unique("remote"));
    let service = Service::new(&id, manifest, Default::default()).unwrap();
    let deployed = deployer.deploy(&service).await.unwrap();
    deployer.undeploy(&id).await.unwrap();
    output_of(Command::new("docker").args(["rmi", &image])).await;
    assert_eq!(deployed.warnings, [""; 0]);
}
