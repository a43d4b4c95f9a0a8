//! Reaps orphans when the command is PID 1, as it is in a container that has no init.
//!
//! The kernel hands orphans to the main thread, while a child that we start belongs to the thread
//! that started it. So the command moves to another thread, and the main one waits only for its own
//! children. That takes no exit status from tokio, and signals still reach this one process.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use rustix::process::{WaitOptions, wait};

use crate::failure::{Failure, Result};

/// Linux's `__WNOTHREAD`.
const OF_THIS_THREAD: WaitOptions = WaitOptions::from_bits_retain(0x2000_0000);
const REAP_EVERY: Duration = Duration::from_millis(250);
/// As much as a main thread usually has.
const STACK_BYTES: usize = 8 << 20;

pub fn is_init() -> bool {
    cfg!(target_os = "linux") && std::process::id() == 1
}

/// Call it on the main thread. A thread that starts a child must outlive it, or else the kernel
/// hands that child to the main thread too.
pub fn reap_during<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (running, ended) = channel::<()>();
    let thread = std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || {
            let _running = running;
            work()
        })
        .map_err(|error| Failure::unavailable(format!("cannot start threads: {error}")))?;
    while ended.recv_timeout(REAP_EVERY) == Err(RecvTimeoutError::Timeout) {
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG | OF_THIS_THREAD) {}
    }
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
