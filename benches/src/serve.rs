//! What `serve` costs while nothing is due.

use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use chrono::{Timelike, Utc};
use serde_json::json;

use crate::measure::{self, cpu_seconds_of, memory_of};
use crate::report::{Figure, Row, Unit};
use crate::workspace::Workspace;
use crate::{host, http};

pub const SCHEDULES: usize = 10_000;

/// Longer than the longest pause between two looks at a workspace's files.
const WINDOW: Duration = Duration::from_secs(65);
const TIME_TO_START: Duration = Duration::from_secs(300);
const TIME_TO_SETTLE: Duration = Duration::from_secs(2);

/// A daily schedule that is not due within the hour.
pub fn crontab(index: usize) -> String {
    let hour = (Utc::now().hour() as usize + 2 + index / 60 % 20) % 24;
    format!("{} {hour} * * *", index % 60)
}

/// Adds [`SCHEDULES`] manifests, each with the crontab for its index.
pub fn add_scheduled_tasks(workspace: &Workspace, crontab: impl Fn(usize) -> String) -> Result<()> {
    for index in 0..SCHEDULES {
        let manifest = json!({"name": "true", "cmd": ["true"], "schedule": crontab(index)});
        workspace.add_task(&format!("team-{}/task-{index}", index / 100), &manifest)?;
    }
    Ok(())
}

pub fn at_rest() -> Result<Vec<Row>> {
    let (empty, put, files) = (Workspace::new()?, Workspace::new()?, Workspace::new()?);
    measure::run(host::command("put-schedules")?.arg(put.database()))?;
    add_scheduled_tasks(&files, crontab)?;
    let idle = Server::start(&empty)?;
    let busy = [
        ("put by a host", &put, Server::start(&put)?),
        ("in files", &files, Server::start(&files)?),
    ];
    sleep(TIME_TO_SETTLE);

    let began = Instant::now();
    let before = [busy[0].2.cpu_seconds()?, busy[1].2.cpu_seconds()?];
    sleep(WINDOW);
    let after = [busy[0].2.cpu_seconds()?, busy[1].2.cpu_seconds()?];
    let window = began.elapsed().as_secs_f64();

    let mut rows = vec![Row::new("idle, peak memory", idle.peak()?).under(25.0)];
    for (index, (source, workspace, server)) in busy.iter().enumerate() {
        let (_, count) = measure::run(host::command("count-schedules")?.arg(workspace.database()))?;
        let count: usize = count.trim().parse()?;
        ensure!(count == SCHEDULES, "{count} schedules {source} are active");
        let percent = 100.0 * (after[index] - before[index]) / window;
        let cpu = Figure(percent, Unit::PercentOfACore);
        let work = |measure| format!("10,000 schedules {source}, {measure}");
        rows.push(Row::new(work("CPU"), cpu).under(1.0));
        rows.push(Row::new(work("peak memory"), server.peak()?));
    }
    Ok(rows)
}

/// Killed when dropped.
pub struct Server {
    process: Child,
    pub address: SocketAddr,
}

impl Server {
    pub fn start(workspace: &Workspace) -> Result<Self> {
        Self::start_with(workspace, &[])
    }

    pub fn start_with(workspace: &Workspace, options: &[&str]) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut command = workspace.cli()?;
        command.args(["serve", "--executor", "process", "--listen"]);
        command
            .arg(address.to_string())
            .args(options)
            .stdin(Stdio::null());
        let log = workspace.root().join("serve.log");
        command.stdout(Stdio::null());
        let process = command.stderr(std::fs::File::create(&log)?).spawn()?;
        let (mut server, began) = (Self { process, address }, Instant::now());
        while let Err(error) = server.check_health() {
            if server.process.try_wait()?.is_some() || began.elapsed() > TIME_TO_START {
                let log = std::fs::read_to_string(log)?;
                bail!("`serve` did not start ({error}): {}", log.trim());
            }
            sleep(Duration::from_millis(50));
        }
        Ok(server)
    }

    fn check_health(&self) -> Result<()> {
        http::get(self.address, "/healthz").map(drop)
    }

    /// Of a server that is still well.
    fn peak(&self) -> Result<Figure> {
        self.check_health()?;
        memory_of(self.process.id(), "VmHWM").map(Figure::memory)
    }

    fn cpu_seconds(&self) -> Result<f64> {
        cpu_seconds_of(self.process.id())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It may have ended by itself.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
