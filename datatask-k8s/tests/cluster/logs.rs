//! Logs that are long, odd or quiet.

use datatask_core::Executor;
use datatask_k8s::KubernetesExecutor;
use kube::ResourceExt;

use crate::sandbox::*;

/// Writes 800,000 lines steadily, and counts those that arrive, in order and once each.
async fn lines_kept(sandbox: &Sandbox, executor: &KubernetesExecutor) -> usize {
    let steady = "for i in $(seq 0 79); do seq $((i*10000+1)) $((i*10000+10000)); sleep 0.5; done";
    let attempt = attempt(script(&format!("{steady}; sleep 3")));
    let record = trial(executor, &attempt).run().finish().await;
    assert_succeeded(&record);
    let pod = sandbox.pod_of(&attempt).await.name_any();
    let head = format!("logs {pod} --limit-bytes=2");
    assert_ne!(sandbox.kubectl(&head).await, "1\n", "it was never rotated");
    executor.release(attempt.id()).await.unwrap();

    let lines = record.stdout().into_iter();
    let numbers = Vec::from_iter(lines.map(|line| line.parse::<u32>().unwrap()));
    assert!(numbers.is_sorted_by(|a, b| a < b), "{record:#?}");
    numbers.len()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the testbed"]
async fn the_log_is_whole_across_rotations_bad_bytes_and_a_long_silence() {
    let sandbox = Sandbox::new().await;
    let executor = sandbox.executor().await;
    // The kubelet can skip lines that are written while it changes files, and no client can read
    // those. That is down to chance, where a loss of ours would come every time.
    let steady = async {
        let mut counts = Vec::new();
        while counts.last() != Some(&800_000) {
            assert!(counts.len() < 3, "only {counts:?} lines were kept");
            counts.push(lines_kept(&sandbox, &executor).await);
        }
        println!("lines kept at each try: {counts:?}");
    };
    let quiet = script(r"printf 'a\377\376b\nhalf'; sleep 40; echo ' a line'; echo after");
    let ((), quiet_log) = tokio::join!(steady, run(&executor, quiet));

    assert_succeeded(&quiet_log);
    let bytes = Vec::from_iter(quiet_log.lines().iter().map(|line| line.bytes()));
    assert_eq!(bytes, [&b"a\xff\xfeb"[..], b"half a line", b"after"]);
}
