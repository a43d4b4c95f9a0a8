//! Times child processes, and takes medians.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use wait4::Wait4;

use crate::report::Missing;

/// The unit of the times in `/proc`.
const TICKS_A_SECOND: f64 = 100.0;

#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub seconds: f64,
    pub peak_bytes: f64,
}

/// Runs a command, which must succeed, and returns its cost and its standard output.
pub fn run(command: &mut Command) -> Result<(Sample, String)> {
    // Files, so that this process does nothing while the other is timed.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null());
    command.stdout(stdout.try_clone()?);
    command.stderr(stderr.try_clone()?);
    let began = Instant::now();
    let end = command.spawn().and_then(|mut child| child.wait4());
    let seconds = began.elapsed().as_secs_f64();
    let program = command.get_program().display();
    let end = end.with_context(|| format!("cannot run {program}"))?;

    if !end.status.success() {
        let last_words = tail(stderr, 500)?;
        bail!("{program} ended with {}: {}", end.status, last_words.trim());
    }
    let sample = Sample {
        seconds,
        peak_bytes: end.rusage.maxrss as f64,
    };
    Ok((sample, tail(stdout, u64::MAX)?))
}

fn tail(mut file: File, bytes: u64) -> Result<String> {
    let mut text = Vec::new();
    let start = file.metadata()?.len().saturating_sub(bytes);
    file.seek(SeekFrom::Start(start))?;
    file.read_to_end(&mut text)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

/// Gives each contender a turn in each round, so that a slow spell falls on all, and returns the
/// medians of each.
pub fn interleave<C, const N: usize>(
    rounds: usize,
    contenders: [C; N],
    mut sample: impl FnMut(&C) -> Result<Sample>,
) -> Result<[Sample; N]> {
    let mut samples = [const { Vec::new() }; N];
    for round in 0..rounds {
        for turn in (0..N).map(|turn| (turn + round) % N) {
            samples[turn].push(sample(&contenders[turn])?);
        }
    }
    Ok(samples.map(|samples| Sample {
        seconds: median(samples.iter().map(|sample| sample.seconds)),
        peak_bytes: median(samples.iter().map(|sample| sample.peak_bytes)),
    }))
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values, 50)
}

/// By nearest rank. That of no values is not a number.
pub fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let rank = (values.len() * percent).div_ceil(100);
    rank.checked_sub(1).map_or(f64::NAN, |index| values[index])
}

/// One of the sizes in Linux's `/proc/PID/status`, such as `VmHWM`, in bytes.
pub fn memory_of(pid: u32, field: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let size = status.lines().find_map(|line| line.strip_prefix(field));
    let size = size.and_then(|size| size.split_whitespace().nth(1));
    let kibibytes: f64 = size.with_context(|| format!("no {field}"))?.parse()?;
    Ok(kibibytes * 1024.0)
}

/// A process's user and system time together, over all its threads.
pub fn cpu_seconds_of(pid: u32) -> Result<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, fields) = stat.rsplit_once(") ").context("/proc has another form")?;
    let times = fields.split(' ').skip(11).take(2).map(str::parse::<f64>);
    Ok(times.sum::<Result<f64, _>>()? / TICKS_A_SECOND)
}

/// The variable that says where a backend is. None is ever looked for at a default address.
pub fn require_variable(name: &str, backend: &str) -> Result<String, Missing> {
    let value = std::env::var(name).ok().filter(|value| !value.is_empty());
    value.ok_or_else(|| Missing(format!("no {backend}: {name} is not set")))
}

/// The output of a command that succeeds only where `what` is available.
pub fn require(what: &str, command: &mut Command) -> Result<String, Missing> {
    let result = run(command).map_err(|error| Missing(format!("no {what}: {error:#}")));
    result.map(|(_, output)| output)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        assert_eq!(median([9.0, 1.0, 2.0]), 2.0);
        assert_eq!(percentile((1..=200).rev().map(f64::from), 99), 198.0);
        assert!(median([]).is_nan());
    }

    #[test]
    fn contenders_take_turns_to_go_first_and_keep_their_own_samples() -> Result<()> {
        let mut order = Vec::new();
        let medians = interleave(3, [1.0, 2.0], |&seconds| {
            order.push(seconds);
            Ok(Sample {
                seconds,
                ..Sample::default()
            })
        })?;
        assert_eq!(order, [1.0, 2.0, 2.0, 1.0, 1.0, 2.0]);
        assert_eq!(medians.map(|sample| sample.seconds), [1.0, 2.0]);
        Ok(())
    }

    #[test]
    fn a_command_that_fails_is_no_sample() {
        let error = run(Command::new("sh").args(["-c", "echo oops >&2; exit 3"])).err();
        assert!(error.is_some_and(|error| error.to_string().ends_with("3: oops")));
    }
}
