//! A server that jobs tell what they do, so that a test need not take the engine's word for it.

use std::process::Stdio;

use super::{NODE, inside};
use crate::support::Running;

/// It ends when it is dropped, and its input closes.
pub struct Witness {
    process: Running,
    port: u16,
}

impl Witness {
    pub fn start() -> Self {
        let port = fastrand::u16(20_000..30_000);
        let listen = format!("TCP-LISTEN:{port},bind={NODE},fork,backlog=128");
        let script = format!("socat -d -d -u {listen} STDOUT & read _; kill $!");
        let mut command = inside();
        command.args(["sh", "-c", &script]).stdin(Stdio::piped());
        let mut process = Running::spawn(command);
        process.says("listening on");
        Self { process, port }
    }

    /// As `nc` takes it.
    pub fn address(&self) -> String {
        format!("{NODE} {}", self.port)
    }

    /// What it has been told, in order.
    pub fn lines(&mut self) -> Vec<String> {
        let told = self.process.so_far().out;
        told.lines().map(str::to_owned).collect()
    }
}
