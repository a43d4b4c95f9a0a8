//! What `serve` costs while nothing is due.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use chrono::{Timelike, Utc};
use serde_json::json;

use crate::host;
use crate::measure::{self, memory_of};
use crate::report::{Figure, Row, Unit};
use crate::workspace::Workspace;

pub const SCHEDULES: usize = 10_000;

/// Longer than the longest pause between two looks at a workspace's files.
const WINDOW: Duration = Duration::from_secs(65);
const TIME_TO_START: Duration = Duration::from_secs(300);
const TIME_TO_SETTLE: Duration = Duration::from_secs(2);

/// The unit of the times in `/proc`.
const TICKS_A_SECOND: f64 = 100.0;

/// A daily schedule that is not due within the hour.
pub fn crontab(index: usize) -> String {
    let hour = (Utc::now().hour() as usize + 2 + index / 60 % 20) % 24;
    format!("{} {hour} * * *", index % 60)
}

pub fn at_rest() -> Result<Vec<Row>> {
    let (empty, put, files) = (Workspace::new()?, Workspace::new()?, Workspace::new()?);
    measure::run(host::command("put-schedules")?.arg(put.database()))?;
    for index in 0..SCHEDULES {
        let manifest = json!({"name": "true", "cmd": ["true"], "schedule": crontab(index)});
        files.add_task(&format!("team-{}/task-{index}", index / 100), &manifest)?;
    }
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
struct Server {
    process: Child,
    address: SocketAddr,
}

impl Server {
    fn start(workspace: &Workspace) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut command = workspace.cli()?;
        command.args(["serve", "--executor", "process", "--listen"]);
        command.arg(address.to_string()).stdin(Stdio::null());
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
        let (mut stream, mut reply) = (TcpStream::connect(self.address)?, String::new());
        stream.set_read_timeout(Some(TIME_TO_START))?;
        let request = format!("GET /healthz HTTP/1.0\r\nHost: {}\r\n\r\n", self.address);
        stream.write_all(request.as_bytes())?;
        stream.read_to_string(&mut reply)?;
        let status = reply.split(' ').nth(1);
        ensure!(status == Some("200"), "/healthz said {reply:?}");
        Ok(())
    }

    /// Of a server that is still well.
    fn peak(&self) -> Result<Figure> {
        self.check_health()?;
        memory_of(self.process.id(), "VmHWM").map(Figure::memory)
    }

    /// User and system time together, over all its threads.
    fn cpu_seconds(&self) -> Result<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.process.id()))?;
        let (_, fields) = stat.rsplit_once(") ").context("/proc has another form")?;
        let times = fields.split(' ').skip(11).take(2).map(str::parse::<f64>);
        Ok(times.sum::<Result<f64, _>>()? / TICKS_A_SECOND)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It may have ended by itself.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
