//! Whether a replica is serving.
//!
//! The daemon may be remote, and its proxy accepts connections for a program that is not listening,
//! so the port is looked at from inside the container.

use bollard::errors::Error;
use bollard::exec::StartExecResults;
use bollard::models::{ExecConfig, Health, HealthStatusEnum};
use datatask_core::ExecutorError;

use super::replica::ReplicaContainer;
use crate::container::state;
use crate::daemon::Daemon;
use crate::error::{failed_to, refusal};

/// The kernel lists listening sockets first, so a busy service's tables need not be read whole.
const TABLE_LIMIT: usize = 256 << 10;
const LISTEN: &str = "0A";

#[derive(Debug, PartialEq)]
pub(super) enum Readiness {
    /// Its health check passes, or its port is open.
    Serving,
    /// It runs, and nothing more can be known.
    Running,
    NotYet(String),
    Failed(String),
}

impl Daemon {
    pub(super) async fn readiness(
        &self,
        replica: &ReplicaContainer,
    ) -> Result<Readiness, ExecutorError> {
        let state = state(&replica.container);
        let code = state.exit_code.unwrap_or_default();
        let last_exit = match state.oom_killed {
            Some(true) => "it ran out of memory".to_owned(),
            _ => format!("it exited with code {code}"),
        };
        if let Some(error) = state.error.filter(|error| !error.is_empty()) {
            return Ok(Readiness::Failed(error));
        } else if state.restarting == Some(true) {
            return Ok(Readiness::NotYet(format!(
                "{last_exit}, and is being restarted"
            )));
        } else if state.paused == Some(true) {
            return Ok(Readiness::Failed("it is paused".to_owned()));
        } else if state.running != Some(true) {
            return Ok(Readiness::Failed("it is stopped".to_owned()));
        }
        if let Some(verdict) = state.health.and_then(health) {
            return Ok(verdict);
        }
        let Some((port, _)) = replica.binding() else {
            return Ok(Readiness::Running);
        };
        let mut verdict = Readiness::Running;
        for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
            match self.read_inside(&replica.name, table).await {
                Ok(sockets) => match listening(&sockets, port) {
                    Some(Listener::Reachable) => return Ok(Readiness::Serving),
                    Some(Listener::Loopback) => {
                        verdict = Readiness::NotYet(format!(
                            "it listens on port {port} of its own loopback, which nobody can reach: make it listen on 0.0.0.0"
                        ));
                    }
                    None if verdict == Readiness::Running && sockets.contains("local_address") => {
                        verdict = Readiness::NotYet(format!("nothing listens on its port {port}"));
                    }
                    None => {}
                },
                Err(error) if refusal(&error).is_some() => {
                    return Ok(Readiness::NotYet("it has just exited".to_owned()));
                }
                Err(error) => return Err(failed_to("look at the service's port", &error)),
            }
        }
        Ok(verdict)
    }

    /// In an image without `cat`, this is the runtime's complaint.
    async fn read_inside(&self, container: &str, path: &str) -> Result<String, Error> {
        let command = ExecConfig {
            cmd: Some(vec!["cat".to_owned(), path.to_owned()]),
            attach_stdout: Some(true),
            ..ExecConfig::default()
        };
        let exec = self.client.create_exec(container, command).await?;
        let mut text = String::new();
        if let StartExecResults::Attached { mut output, .. } =
            self.client.start_exec(&exec.id, None).await?
        {
            while text.len() < TABLE_LIMIT
                && let Some(frame) = self.next_part(&mut output).await?
            {
                text.push_str(&String::from_utf8_lossy(frame.as_ref()));
            }
        }
        Ok(text)
    }
}

fn health(health: Health) -> Option<Readiness> {
    let last = health.log.and_then(|mut checks| checks.pop()?.exit_code);
    let code = last
        .map(|code| format!(" (exit code {code})"))
        .unwrap_or_default();
    match health.status? {
        HealthStatusEnum::HEALTHY => Some(Readiness::Serving),
        HealthStatusEnum::STARTING => Some(Readiness::NotYet(format!(
            "its health check has not passed yet{code}"
        ))),
        HealthStatusEnum::UNHEALTHY => {
            Some(Readiness::Failed(format!("its health check fails{code}")))
        }
        _ => None,
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Listener {
    Loopback,
    Reachable,
}

/// Reads rows such as `0: 0100007F:1F90 00000000:0000 0A`. Addresses are little-endian words.
fn listening(table: &str, port: u16) -> Option<Listener> {
    let listeners = table.lines().filter_map(|row| {
        let mut columns = row.split_whitespace().skip(1);
        let (address, found) = columns.next()?.split_once(':')?;
        let is_ours = u16::from_str_radix(found, 16) == Ok(port) && columns.nth(1)? == LISTEN;
        let v4 = address
            .strip_prefix("0000000000000000FFFF0000")
            .unwrap_or(address);
        let is_loopback =
            (v4.len() == 8 && v4.ends_with("7F")) || address == "00000000000000000000000001000000";
        is_ours.then_some(if is_loopback {
            Listener::Loopback
        } else {
            Listener::Reachable
        })
    });
    listeners.max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_listener_beyond_loopback_is_reachable() {
        for (local, state, expected) in [
            ("00000000:1F90", "0A", Some(Listener::Reachable)),
            (
                "00000000000000000000000000000000:1F90",
                "0A",
                Some(Listener::Reachable),
            ),
            ("0100007F:1F90", "0A", Some(Listener::Loopback)),
            (
                "0000000000000000FFFF00000100007F:1F90",
                "0A",
                Some(Listener::Loopback),
            ),
            (
                "00000000000000000000000001000000:1F90",
                "0A",
                Some(Listener::Loopback),
            ),
            ("00000000:1F91", "0A", None),
            ("020011AC:1F90", "06", None),
        ] {
            let table = format!("sl local_address rem_address st\n 0: {local} 0:0 {state} 0");
            assert_eq!(listening(&table, 8080), expected, "{local}");
        }
    }
}
