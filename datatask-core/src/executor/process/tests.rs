use std::fs;
use std::path::Path;
use std::time::Duration;

use super::*;
use crate::RunId;
use crate::definition::{ManifestBuilder, Volume};
use crate::executor::conformance::{FixedSecret, Record, Suite, Trial};
use crate::executor::{Stop, Update};

fn script(script: &str) -> ManifestBuilder {
    Manifest::builder("job").cmd(["sh", "-c", script])
}

fn attempt_in(folder: &Path, job: ManifestBuilder) -> Attempt {
    let id = AttemptId::new(RunId::random(), "job", 1);
    let attempt = Attempt::builder(id, job.build().unwrap());
    attempt.folder(folder).build().unwrap()
}

fn attempt(job: ManifestBuilder) -> Attempt {
    attempt_in(Path::new("/"), job)
}

fn executor() -> ProcessExecutor {
    ProcessExecutor::new().secrets(FixedSecret)
}

async fn run(attempt: Attempt) -> Record {
    let executor = executor();
    let trial = Trial::builder(executor.clone(), attempt.clone()).run();
    let record = trial.finish().await;
    executor.release(attempt.id()).await.unwrap();
    record
}

#[tokio::test]
async fn it_conforms() {
    Suite::new(executor()).reattaches(false).run_all().await;
}

#[tokio::test]
async fn a_program_is_found_and_run_in_the_manifests_folder() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/bin/sh", folder.path().join("shell")).unwrap();
    fs::write(folder.path().join("job.sh"), "echo here").unwrap();
    let job = Manifest::builder("job").cmd(["./shell", "job.sh"]);
    assert_eq!(run(attempt_in(folder.path(), job)).await.stdout(), ["here"]);
}

#[tokio::test]
async fn a_missing_folder_is_not_blamed_on_the_program() {
    let record = run(attempt_in(Path::new("/no/such/folder"), script("true"))).await;
    let message = record.outcome().message();
    assert_eq!(message, Some("its folder /no/such/folder is gone"));
}

#[tokio::test]
async fn a_death_by_a_signal_names_it() {
    let record = run(attempt(script("kill -9 $$"))).await;
    assert_eq!(record.outcome().reason(), Some(Reason::ExitCode));
    assert_eq!(record.outcome().exit_code(), Some(137));
    assert!(record.outcome().message().unwrap().contains("SIGKILL"));
}

#[tokio::test]
async fn no_file_outlives_the_release() {
    let job = script(r#"echo "$DATATASK_OUTPUT""#).svc_account_secret(FixedSecret::NAME);
    let attempt = attempt(job);
    let name = attempt.id().workload_name();
    assert!(run(attempt).await.stdout()[0].contains(&name));
    let entries = fs::read_dir(std::env::temp_dir()).unwrap();
    let mut names = entries.map(|entry| entry.unwrap().file_name());
    assert_eq!(names.find(|n| n.to_string_lossy().contains(&name)), None);
}

#[tokio::test]
async fn children_get_the_signal_and_the_grace_even_if_their_shell_dies_at_once() {
    let child = "trap 'sleep 1; echo tidied; exit' TERM; echo ready; while :; do sleep 1; done";
    let job = script(r#"sh -c "$CHILD"; true"#).env("CHILD", child);
    let attempt = attempt(job.stop_grace(Duration::from_secs(500)));
    let trial = Trial::builder(executor(), attempt.clone()).run();
    trial.wait_for_line("ready").await;
    trial.stop(Stop::Graceful);
    assert_eq!(trial.finish().await.stdout(), ["ready", "tidied"]);
    executor().release(attempt.id()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_shortage_of_descriptors_or_processes_is_waited_out_but_no_other_error() {
    use rustix::io::Errno;
    let mut errors = [Errno::MFILE, Errno::AGAIN, Errno::NOENT].into_iter();
    let mut waits = 0;
    let fail = || errors.next().map_or(Ok(()), |errno| Err(errno.into()));
    let result = command::despite_shortage(fail, |_| waits += 1).await;
    assert_eq!(result.unwrap_err().kind(), io::ErrorKind::NotFound);
    assert_eq!(waits, 2);
}

#[test]
fn it_needs_a_cmd_and_says_in_the_same_words_what_it_ignores() {
    let image = Manifest::builder("job").image("x:1").build().unwrap();
    assert_eq!(executor().check(&image).unwrap_err().key(), "cmd");
    let warnings = |job: ManifestBuilder| executor().warnings(&job.build().unwrap());
    assert_eq!(warnings(script("true")), [""; 0]);
    assert_eq!(executor().warnings(&image).len(), 1);
    for job in [
        script("true").memory_limit("1Gi"),
        script("true").volume(Volume::new("data", "/data")),
    ] {
        assert_eq!(warnings(job), executor().warnings(&image));
    }
    assert!(warnings(script("true").service_account("a"))[0].contains("service-account"));
}

#[cfg(target_os = "linux")]
mod survivors {
    use super::*;

    /// Prints the ids of a child, of one in a session of its own, and of the shell; then `ready`.
    const FAMILY: &str = r#"sleep 600 & echo $!
        mkfifo left; setsid sh -c 'echo $$ >left; exec sleep 600' & cat left
        echo $$; echo ready"#;

    fn living(lines: &[String]) -> usize {
        let stat = |pid| fs::read_to_string(format!("/proc/{pid}/stat"));
        let is_alive = |pid| stat(pid).is_ok_and(|stat| !stat.contains(") Z "));
        lines.iter().filter(|&pid| is_alive(pid)).count()
    }

    /// Runs until `ready`, then leaks the future: after `kill -9`, no destructor runs either.
    async fn orphan(attempt: &Attempt) -> Vec<String> {
        let (context, supervisor) = Context::new();
        let (executor, mut lines) = (executor(), Vec::new());
        let mut run = executor.run(attempt.clone(), context);
        while lines.last().is_none_or(|line| line != "ready") {
            tokio::select! {
                end = &mut run => panic!("{end:?} after {lines:?}"),
                update = supervisor.next() => if let Update::Logs(batch) = update {
                    lines.extend(batch.lines().map(|line| line.text().into_owned()));
                }
            }
        }
        std::mem::forget(run);
        lines
    }

    #[tokio::test]
    async fn a_stop_leaves_no_child() {
        for stop in [Stop::Graceful, Stop::Kill] {
            let folder = tempfile::tempdir().unwrap();
            let job = script(&format!("{FAMILY}; wait")).stop_grace(Duration::from_secs(500));
            let attempt = attempt_in(folder.path(), job);
            let trial = Trial::builder(executor(), attempt.clone()).run();
            let family = trial.wait_for_line("ready").await.stdout();
            assert_eq!(living(&family), 3);
            trial.stop(stop);
            trial.finish().await;
            executor().release(attempt.id()).await.unwrap();
            assert_eq!(living(&family), 0);
        }
    }

    #[tokio::test]
    async fn dropping_the_future_kills_the_group() {
        let attempt = attempt(script("sleep 600 & echo $!; echo $$; echo ready; wait"));
        let trial = Trial::builder(executor(), attempt.clone()).run();
        let family = trial.wait_for_line("ready").await.stdout();
        assert_eq!(living(&family), 2);
        trial.detach().await;
        let all_gone = async {
            while living(&family) > 0 {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let waited = tokio::time::timeout(Duration::from_secs(60), all_gone).await;
        executor().release(attempt.id()).await.unwrap();
        waited.unwrap();
    }

    #[tokio::test]
    async fn an_exit_leaves_no_child() {
        let folder = tempfile::tempdir().unwrap();
        let record = run(attempt_in(folder.path(), script(FAMILY))).await;
        assert!(record.outcome().is_success());
        assert_eq!((record.stdout().len(), living(&record.stdout())), (4, 0));
    }

    #[tokio::test]
    async fn a_child_that_cannot_be_found_does_not_hold_the_attempt_open() {
        let folder = tempfile::tempdir().unwrap();
        let hide = "mkfifo left; setsid env -i /bin/sh -c 'echo >left; exec /usr/bin/yes >&2' &
            read _ <left; printf done";
        let record = run(attempt_in(folder.path(), script(hide))).await;
        assert!(record.outcome().is_success());
        assert_eq!(record.stdout(), ["done"]);
    }

    #[tokio::test]
    async fn attaching_after_a_crash_kills_the_survivors_and_keeps_the_outputs() {
        let folder = tempfile::tempdir().unwrap();
        let job = format!(r#"echo "id=42 $TOKEN" >>"$DATATASK_OUTPUT"; {FAMILY}; wait"#);
        let job = script(&job).env_secret("TOKEN", FixedSecret::NAME, "token");
        let attempt = attempt_in(folder.path(), job);
        let family = orphan(&attempt).await;
        assert_eq!(living(&family), 3);

        let trial = Trial::builder(executor(), attempt.clone()).attach(&Record::default());
        let record = trial.finish().await;
        assert_eq!(living(&family), 0);
        assert_eq!(record.outcome().reason(), Some(Reason::Interrupted));
        assert_eq!(record.outcome().outputs().get("id"), Some("42 ***"));
        executor().release(attempt.id()).await.unwrap();
    }

    #[tokio::test]
    async fn releasing_after_a_crash_kills_a_program_that_cleared_its_environment() {
        let cmd = [
            "env",
            "-i",
            "/bin/sh",
            "-c",
            "/bin/sleep 600 & echo $!; echo $$; echo ready; wait",
        ];
        let attempt = attempt(Manifest::builder("job").cmd(cmd));
        let family = orphan(&attempt).await;
        assert_eq!(living(&family), 2);
        let next = AttemptId::new(attempt.id().run().clone(), "job", 2);
        executor().release(&next).await.unwrap();
        assert_eq!(living(&family), 2);
        executor().release(attempt.id()).await.unwrap();
        assert_eq!(living(&family), 0);
    }
}
