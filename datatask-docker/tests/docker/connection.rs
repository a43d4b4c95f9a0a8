//! Finding the daemon, and losing it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use datatask_core::executor::conformance::{FixedSecret, Record, Trial};
use datatask_core::{Attempt, Executor, LogStream, Reason};
use datatask_docker::DockerExecutor;
use datatask_docker::bollard::Docker;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, UnixStream};
use tokio::time::sleep;

use crate::support::*;

#[derive(Clone, Copy)]
enum Trouble {
    DropRequest,
    DropReply,
    Reply(&'static str),
}

/// Serves the daemon on a loopback port until the test ends, spoiling requests whose first line
/// holds `target`: the first if they are dropped, and all if they are answered.
async fn proxy(target: &'static str, trouble: Trouble) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("tcp://{}", listener.local_addr().unwrap());
    let has_struck = Arc::new(AtomicBool::new(false));
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let has_struck = has_struck.clone();
            tokio::spawn(async move {
                let mut request = Vec::with_capacity(64 << 10);
                client.read_buf(&mut request).await?;
                let text = String::from_utf8_lossy(&request);
                let is_target = text
                    .lines()
                    .next()
                    .is_some_and(|line| line.contains(target));
                let strikes = is_target && !has_struck.swap(true, Ordering::SeqCst);
                match trouble {
                    Trouble::Reply(reply) if is_target => {
                        return client.write_all(reply.as_bytes()).await;
                    }
                    Trouble::DropRequest if strikes => return Ok(()),
                    _ => {}
                }
                let mut daemon = UnixStream::connect(socket()).await?;
                daemon.write_all(&request).await?;
                match strikes {
                    true => daemon.read_u8().await.map(drop),
                    false => copy_bidirectional(&mut client, &mut daemon).await.map(drop),
                }
            });
        }
    });
    address
}

async fn executor_behind(target: &'static str, trouble: Trouble) -> DockerExecutor {
    let client = Docker::connect_with_host(&proxy(target, trouble).await).unwrap();
    DockerExecutor::from_client(client)
        .await
        .unwrap()
        .secrets(FixedSecret)
}

/// What `connect` gives in a process with these variables: the scope, or the error.
async fn connect_with(variables: &[(&str, &str)]) -> String {
    let mut child = this_test("connection::an_absent_daemon_is_reported_with_its_address");
    output_of(child.env("CONNECT", "1").envs(variables.iter().copied())).await
}

#[tokio::test]
async fn an_absent_daemon_is_reported_with_its_address() {
    if std::env::var_os("CONNECT").is_some() {
        return match DockerExecutor::connect().await {
            Ok(executor) => println!("{}", executor.scope()),
            Err(error) => println!("{error}"),
        };
    }
    let folder = TempDir::new().unwrap();
    let socket = folder.path().join("docker.sock");
    let host = format!("unix://{}", socket.display());
    assert_mentions(&connect_with(&[("DOCKER_HOST", &host)]).await, &host);
    drop(std::os::unix::net::UnixListener::bind(&socket).unwrap());
    let dead = connect_with(&[("DOCKER_HOST", &host)]).await;
    assert_mentions(&dead, &host);
    assert_mentions(&dead, "refused");
}

#[tokio::test]
async fn a_request_for_tls_is_never_served_in_the_clear() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let host = format!("tcp://{}", listener.local_addr().unwrap());
    let said = connect_with(&[("DOCKER_HOST", &host), ("DOCKER_TLS_VERIFY", "1")]).await;
    assert_mentions(&said, "from_client");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_tcp_docker_host_is_honoured_and_has_the_same_scope() {
    let host = proxy("no request", Trouble::DropRequest).await;
    let said = connect_with(&[("DOCKER_HOST", &host)]).await;
    assert_mentions(&said, &executor().await.scope().to_string());
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn losing_any_reply_still_gives_one_start_and_the_true_result() {
    let text =
        r#"echo start >>/starts; sleep 1; cat /starts; echo a=1 >>"$DATATASK_OUTPUT"; exit 3"#;
    for target in [
        "/containers/create",
        "-filler?",
        "-filler&",
        "/archive?path=%2F.datatask%2Fsecret",
        "/start",
        "/wait",
        "/logs",
        "GET /containers",
        "output",
    ] {
        let executor = executor_behind(target, Trouble::DropReply).await;
        let record = run(
            &executor,
            script(text).svc_account_secret(FixedSecret::NAME),
        )
        .await;
        assert_eq!(
            record.outcome().exit_code(),
            Some(3),
            "{target}: {record:#?}"
        );
        assert_eq!(record.outcome().outputs().get("a"), Some("1"), "{target}");
        assert_eq!(record.stdout(), ["start"], "{target}");
        assert_eq!(record.text(LogStream::System), [""; 0], "{target}");
        // A download stands in for a lost look at the output file.
        assert_eq!(
            record.transient_errors().len(),
            usize::from(target != "output"),
            "{target}"
        );
    }
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_start_that_may_have_happened_is_never_repeated() {
    let executor = executor_behind("/start", Trouble::DropRequest).await;
    assert_failed(
        &run(&executor, script("true")).await,
        Reason::Interrupted,
        "may have run",
    );
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_log_that_cannot_be_read_does_not_fail_the_job() {
    let reply = Trouble::Reply("HTTP/1.1 500 Error\r\nContent-Length: 7\r\n\r\ncorrupt");
    let record = run(&executor_behind("/logs", reply).await, script("sleep 1")).await;
    assert!(record.outcome().is_success(), "{record:#?}");
    assert_mentions(&record.text(LogStream::System).concat(), "corrupt");
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_limit_that_the_daemon_drops_is_reported_in_the_log() {
    let reply =
        "HTTP/1.1 201 Created\r\n\r\n{\"Id\": \"none\", \"Warnings\": [\"Limitation discarded\"]}";
    let executor = executor_behind("/containers/create", Trouble::Reply(reply)).await;
    let record = run(&executor, script("true")).await;
    assert_eq!(record.text(LogStream::System), ["Limitation discarded"]);
}

#[tokio::test]
#[ignore = "needs the testbed, and restarts its daemon"]
async fn jobs_outlive_a_restart_of_the_daemon_with_their_exit_codes_and_whole_logs() {
    let executor = executor().await;
    // The first fills its pipe and has to wait for the daemon; the second ends while it is away.
    let attempts = [
        "seq 50000; sleep 1; exit 7",
        r#"echo a=1 >>"$DATATASK_OUTPUT"; exit 9"#,
    ]
    .map(|text| attempt(script(&format!("trap 'sleep 3; {text}' USR1; {IDLE}"))));
    let [outliving, ending] = attempts
        .clone()
        .map(|a| Trial::builder(executor.clone(), a).run());
    outliving.wait_for_line("ready").await;
    ending.wait_for_line("ready").await;
    let [first, second] = attempts.each_ref().map(|a| a.id().workload_name());
    docker(&["kill", "--signal=USR1", &first, &second]).await;
    output_of(&mut testbed(&["stop", "dockerd"])).await;
    sleep(Duration::from_secs(6)).await;
    output_of(&mut testbed(&["start", "dockerd"])).await;

    let (outlived, ended) = (outliving.finish().await, ending.finish().await);
    for attempt in &attempts {
        release(&executor, attempt).await;
    }
    assert_eq!(outlived.outcome().exit_code(), Some(7), "{outlived:#?}");
    assert!(!outlived.transient_errors().is_empty(), "{outlived:#?}");
    let expected = (1..=50_000).map(|number| number.to_string());
    assert!(
        outlived.stdout()[1..].iter().cloned().eq(expected),
        "{outlived:#?}"
    );
    assert_eq!(outlived.text(LogStream::System), [""; 0]);

    assert_eq!(ended.outcome().exit_code(), Some(9), "{ended:#?}");
    assert_eq!(ended.outcome().outputs().get("a"), Some("1"));
    assert_mentions(&ended.text(LogStream::System).concat(), "daemon was down");
    assert_eq!(crate::support::executor().await.scope(), executor.scope());
}

#[tokio::test]
#[ignore = "needs the testbed, and stops its Docker daemon"]
async fn what_a_new_daemon_cannot_know_of_a_container_is_not_guessed() {
    let executor = executor().await;
    let trial = |attempt: &Attempt| Trial::builder(executor.clone(), attempt.clone());
    let [unstarted, unknown, known] = ["true", "exit 255", "exit 9"].map(|it| attempt(script(it)));
    let launch = trial(&unstarted).leave_checkpoints_unanswered().run();
    let has_handle = |record: &Record| record.handle().is_some();
    launch.wait_for("the checkpoint", has_handle).await;
    let launched = launch.detach().await;
    let ended = trial(&unknown).run().finish().await;
    let seen = trial(&unknown).attach(&ended).finish().await;
    assert_failed(&seen, Reason::ExitCode, "255");
    let failed = trial(&known).run().finish().await;

    output_of(&mut testbed(&["stop", "dockerd"])).await;
    output_of(&mut testbed(&["start", "dockerd"])).await;
    eventually("the daemon", async || executor.probe().await.is_ok()).await;
    for (attempt, earlier, reason, words) in [
        (&unstarted, &launched, Reason::Interrupted, "may have run"),
        (&unknown, &ended, Reason::Interrupted, "does not know how"),
        (&known, &failed, Reason::ExitCode, "9"),
    ] {
        assert_failed(
            &trial(attempt).attach(earlier).finish().await,
            reason,
            words,
        );
        release(&executor, attempt).await;
    }
}
