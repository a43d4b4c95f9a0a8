//! Finds an attempt's processes in Linux's `/proc`, with no help from whoever started them.
//!
//! A process id alone proves nothing, since ids are reused. A process is the attempt's if its
//! environment names the attempt, if it has the id and the start time that were noted at the launch
//! (a program may clear its environment), or if it shares a process group with one that is.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpgrp, kill_process_group};
use tokio::task::spawn_blocking;

use super::files::Files;
use crate::AttemptId;

const PAUSE: Duration = Duration::from_millis(20);
/// A process that is stuck in the kernel outlasts any signal.
const MOST_ROUNDS: u32 = 250;

pub struct Survivors<'a> {
    attempt: &'a AttemptId,
    files: &'a Files,
}

impl<'a> Survivors<'a> {
    pub fn new(attempt: &'a AttemptId, files: &'a Files) -> Self {
        Self { attempt, files }
    }

    /// The process groups in which something of the attempt still runs.
    pub async fn groups(&self) -> io::Result<HashSet<Pid>> {
        self.search(HashSet::new()).await
    }

    /// Kills them all, and waits until they are gone.
    pub async fn kill(&self) -> io::Result<()> {
        let mut groups = HashSet::new();
        for _ in 0..MOST_ROUNDS {
            groups = self.search(groups).await?;
            if groups.is_empty() {
                return Ok(());
            }
            let mut refusal = Ok(());
            for &group in &groups {
                match kill_process_group(group, Signal::KILL) {
                    Ok(()) | Err(Errno::SRCH) => {}
                    Err(errno) => refusal = Err(errno),
                }
            }
            refusal?;
            tokio::time::sleep(PAUSE).await;
        }
        let message = format!("the process groups {groups:?} have outlasted SIGKILL so far");
        Err(io::Error::new(io::ErrorKind::TimedOut, message))
    }

    async fn search(&self, groups: HashSet<Pid>) -> io::Result<HashSet<Pid>> {
        if !cfg!(target_os = "linux") {
            return Ok(HashSet::new());
        }
        let signs = Signs {
            variables: [
                format!("DATATASK_RUN_ID={}", self.attempt.run()),
                format!("DATATASK_STEP={}", self.attempt.step()),
                format!("DATATASK_ATTEMPT={}", self.attempt.number()),
            ],
            leader: self.files.read_leader(),
            groups,
        };
        spawn_blocking(move || signs.living_groups()).await?
    }
}

/// Notes which process an attempt began with.
pub fn note_leader(pid: u32, files: &Files) -> io::Result<()> {
    files.write_leader(&Process::read(pid)?.identity(&boot_id()?))
}

struct Signs {
    variables: [String; 3],
    leader: Option<String>,
    /// Those that were the attempt's a moment ago.
    groups: HashSet<Pid>,
}

impl Signs {
    fn living_groups(&self) -> io::Result<HashSet<Pid>> {
        let boot = boot_id()?;
        let (mut ours, mut living) = (self.groups.clone(), HashSet::new());
        for entry in fs::read_dir("/proc")? {
            let Ok(pid) = entry?.file_name().to_string_lossy().parse() else {
                continue;
            };
            let Some(process) = if_visible(Process::read(pid))? else {
                continue;
            };
            // Signalling group 1 would mean every process, and this one's group is the host's.
            let is_killable = |group: &Pid| !group.is_init() && *group != getpgrp();
            let Some(group) = process.group.filter(is_killable) else {
                continue;
            };
            if !process.is_zombie {
                living.insert(group);
            }
            if self.leader == Some(process.identity(&boot)) || self.is_named_by(pid)? {
                ours.insert(group);
            }
        }
        Ok(&ours & &living)
    }

    fn is_named_by(&self, pid: u32) -> io::Result<bool> {
        let environment = if_visible(fs::read(format!("/proc/{pid}/environ")))?.unwrap_or_default();
        let is_set = |variable: &String| {
            let mut entries = environment.split(|&byte| byte == 0);
            entries.any(|entry| entry == variable.as_bytes())
        };
        Ok(self.variables.iter().all(is_set))
    }
}

/// A process may end while it is read, or be another user's.
fn if_visible<T>(read: io::Result<T>) -> io::Result<Option<T>> {
    match read.as_ref().err().and_then(Errno::from_io_error) {
        Some(Errno::NOENT | Errno::SRCH | Errno::ACCESS | Errno::PERM) => Ok(None),
        _ => read.map(Some),
    }
}

struct Process {
    pid: u32,
    group: Option<Pid>,
    is_zombie: bool,
    /// In clock ticks since the boot.
    started: u64,
}

impl Process {
    fn read(pid: u32) -> io::Result<Self> {
        let stat = read_line(&format!("/proc/{pid}/stat"))?;
        Self::parse(pid, &stat).ok_or_else(|| Errno::SRCH.into())
    }

    /// See proc_pid_stat(5). The second field is the program's name, which may hold anything.
    fn parse(pid: u32, stat: &str) -> Option<Self> {
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3).copied();
        Some(Self {
            pid,
            is_zombie: matches!(field(3)?, "Z" | "X") && field(20)? == "1",
            // One that is being reaped shows -1.
            group: Pid::from_raw(field(5)?.parse::<i32>().ok()?.max(0)),
            started: field(22)?.parse().ok()?,
        })
    }

    /// The same for no two processes, ever.
    fn identity(&self, boot: &str) -> String {
        format!("{}.{}.{boot}", self.pid, self.started)
    }
}

/// Enough of it to tell boots apart, and to leave a note that fits in its inode.
fn boot_id() -> io::Result<String> {
    let id = read_line("/proc/sys/kernel/random/boot_id")?;
    Ok(id.chars().take(18).collect())
}

/// The kernel hands over a short file in one read.
fn read_line(path: &str) -> io::Result<String> {
    let mut line = [0; 1024];
    let length = File::open(path)?.read(&mut line)?;
    Ok(String::from_utf8_lossy(&line[..length]).into_owned())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    use super::*;
    use crate::RunId;

    #[test]
    fn a_programs_name_cannot_pass_for_other_fields() {
        let stat = "7 (a) Z 1 9 (b) S 1 42 42 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 1234 0 0\n";
        let process = Process::parse(7, stat).unwrap();
        assert_eq!(process.group, Pid::from_raw(42));
        assert_eq!((process.is_zombie, process.started), (false, 1234));
    }

    #[tokio::test]
    async fn a_process_that_reuses_the_noted_id_is_left_alone() {
        let mut sleep = Command::new("sleep");
        let mut stranger = sleep.arg("600").process_group(0).spawn().unwrap();
        let attempt = AttemptId::new(RunId::random(), "job", 1);
        let (files, boot) = (Files::of(&attempt), boot_id().unwrap());
        let now = Process::read(stranger.id()).unwrap();
        let earlier = Process {
            started: now.started - 1,
            ..now
        };
        let notes = [
            (earlier.identity(&boot), false),
            (now.identity("another boot"), false),
            (now.identity(&boot), true),
        ];
        for (note, is_killed) in notes {
            files.write_leader(&note).unwrap();
            Survivors::new(&attempt, &files).kill().await.unwrap();
            files.remove().unwrap();
            assert_eq!(stranger.try_wait().unwrap().is_some(), is_killed, "{note}");
        }
    }
}
