//! Logs that are long, odd or quiet.

use kube::ResourceExt;

use crate::sandbox::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the testbed"]
async fn the_log_is_whole_across_rotations_bad_bytes_and_a_long_silence() {
    let sandbox = Sandbox::new().await;
    let executor = sandbox.executor().await;
    let steady = "for i in $(seq 0 79); do seq $((i*10000+1)) $((i*10000+10000)); sleep 0.5; done";
    let steady = attempt(script(&format!("{steady}; sleep 3")));
    let quiet = script(r"printf 'a\377\376b\nhalf'; sleep 40; echo ' a line'; echo after");
    let (steady_log, quiet_log) = tokio::join!(
        trial(&executor, &steady).run().finish(),
        run(&executor, quiet)
    );

    assert_succeeded(&steady_log);
    // A rotation after the last line is noted as a possible gap, on the system stream.
    let numbers = steady_log
        .stdout()
        .into_iter()
        .map(|line| line.parse().ok());
    let in_order = numbers.zip(1..).take_while(|(found, n)| *found == Some(*n));
    let counts = (in_order.count(), steady_log.stdout().len());
    assert_eq!(counts, (800_000, 800_000), "{steady_log:#?}");
    let pod = sandbox.pod_of(&steady).await.name_any();
    let head = format!("logs {pod} --limit-bytes=2");
    assert_ne!(sandbox.kubectl(&head).await, "1\n", "it was never rotated");

    assert_succeeded(&quiet_log);
    let bytes = Vec::from_iter(quiet_log.lines().iter().map(|line| line.bytes()));
    assert_eq!(bytes, [&b"a\xff\xfeb"[..], b"half a line", b"after"]);
}
