//! Shares the process's file descriptors between the engine and its clients.

use rustix::process::{Resource, getrlimit, setrlimit};

/// Process steps inherit the limit, and some programs close or allocate for every descriptor under
/// it. So it is raised to what is needed, not to the hard limit, which may be a billion.
const WANTED: u64 = 8192;

/// 256 process steps hold three quarters of the usual 1,024, and the store needs some too.
const SHARE_FOR_CONNECTIONS: u64 = 8;
const FEWEST_CONNECTIONS: u64 = 8;

/// Raises the soft limit as far as is needed and allowed.
pub fn raise_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = WANTED.min(limit.maximum.unwrap_or(WANTED));
    if limit.current.is_some_and(|current| current < wanted) {
        limit.current = Some(wanted);
        if let Err(error) = setrlimit(Resource::Nofile, limit) {
            tracing::warn!(%error, "cannot raise the limit of open files");
        }
    }
}

pub fn max_connections() -> usize {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(WANTED);
    (limit.min(WANTED) / SHARE_FOR_CONNECTIONS).max(FEWEST_CONNECTIONS) as usize
}
