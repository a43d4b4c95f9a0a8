//! Keeps long computations off the host's runtime.

/// Fewer steps than this take about a millisecond, which is not worth a thread.
pub(crate) const LARGE: usize = 2000;

/// Does `work`, whose cost grows with `steps`, on a blocking thread if that is large.
pub(crate) async fn offload<T: Send + 'static>(
    steps: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if steps < LARGE {
        return work();
    }
    match tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| error.try_into_panic())
    {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}
