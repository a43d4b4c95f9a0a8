//! Logs are whole, whatever their size and however Docker cuts them.

use std::pin::pin;

use datatask_core::executor::Update;
use datatask_core::executor::conformance::Trial;
use datatask_core::{Context, Executor, LogStream};
use datatask_docker::DockerExecutor;
use datatask_docker::bollard::Docker;
use datatask_docker::bollard::query_parameters::RenameContainerOptionsBuilder;

use crate::support::*;

#[tokio::test]
#[ignore = "needs the testbed"]
async fn lines_cut_into_frames_are_joined_byte_for_byte_on_each_stream() {
    let text = r"line() { printf x; yes é | tr -d '\n' | head -c $(($1 - 1)); }
        line 20001; line 20001 >&2; echo; echo >&2
        for size in 16383 16384 16385 32768; do line $size; echo; done
        printf '\377\r\n'; line 16384";
    let record = run(&executor().await, script(text)).await;
    let line = |size: usize| ("x".to_owned() + &"é".repeat(size)).as_bytes()[..size].to_vec();
    let bytes = |stream| -> Vec<_> {
        let lines = record.lines().iter().filter(|line| line.stream() == stream);
        lines.map(|line| line.bytes().to_vec()).collect()
    };
    let mut expected = [20_001, 16_383, 16_384, 16_385, 32_768].map(line).to_vec();
    expected.extend([b"\xFF\r".to_vec(), line(16_384)]);
    assert!(bytes(LogStream::Stdout) == expected, "{record:#?}");
    assert!(bytes(LogStream::Stderr) == [line(20_001)], "{record:#?}");
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_burst_just_before_the_exit_is_whole() {
    let executor = executor().await;
    let expected: Vec<_> = (1..=20_000).map(|number| number.to_string()).collect();
    for _ in 0..5 {
        let record = run(&executor, script("sleep 0.2; seq 20000")).await;
        assert!(record.stdout() == expected, "{record:#?}");
    }
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_gibibyte_of_logs_passes_in_bounded_memory() {
    // Alone in a process, so that the peak is its own.
    if ran_alone_with(&[]).await {
        return;
    }
    let executor = executor().await;
    let job = script(r#"yes "$LINE" | dd bs=1M count=1024 iflag=fullblock status=none"#);
    let attempt = attempt(job.env("LINE", "x".repeat(4095)));
    let (context, supervisor) = Context::new();
    let mut bytes = 0;
    let mut collect = |update| match update {
        Update::Checkpoint(checkpoint) => checkpoint.confirm(),
        Update::Logs(batch) => bytes += batch.lines().map(|l| l.bytes().len() + 1).sum::<usize>(),
        _ => {}
    };
    let mut running = pin!(executor.run(attempt.clone(), context));
    let outcome = loop {
        tokio::select! {
            update = supervisor.next() => collect(update),
            outcome = &mut running => break outcome,
        }
    };
    std::iter::from_fn(|| supervisor.try_next()).for_each(collect);
    release(&executor, &attempt).await;
    assert!(outcome.unwrap().is_success());
    assert_eq!(bytes, 1 << 30);

    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    let kibibytes: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
    println!("peak memory: {kibibytes} KiB");
    assert!(kibibytes < 64 << 10, "{kibibytes} KiB");
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_busy_daemon_is_not_taken_for_one_that_restarted() {
    let (executor, attempt) = (executor().await, attempt(script("echo done")));
    let trial = Trial::builder(executor.clone(), attempt.clone()).run();
    let earlier = trial.finish().await;

    // Each rename is an event. These push the job's end out of the daemon's history.
    let client = Docker::connect_with_host(&format!("unix://{}", socket())).unwrap();
    let other = docker(&["create", BUSYBOX]).await;
    for _ in 0..300 {
        let name = unique("busy");
        let options = RenameContainerOptionsBuilder::new().name(&name).build();
        client.rename_container(&other, options).await.unwrap();
    }
    let renamed = other.clone();
    let client = client.with_request_modifier(move |request| {
        if request.uri().path().ends_with("/events") {
            let mut rename = std::process::Command::new("docker");
            rename.args(["rename", &renamed, &unique("busy")]);
            assert!(rename.status().unwrap().success());
        }
        request
    });
    let successor = DockerExecutor::from_client(client).await.unwrap();
    let trial = Trial::builder(successor, attempt.clone()).attach(&earlier);
    let record = trial.finish().await;
    release(&executor, &attempt).await;
    docker(&["rm", &other]).await;
    assert!(record.outcome().is_success(), "{record:#?}");
    assert_eq!(record.text(LogStream::System), [""; 0]);
}
