//! Says why a run that belongs to another engine is not moving.

use std::time::Duration;

use tokio::time::sleep;

use crate::session::Run;
use crate::ui;

const PAUSE: Duration = Duration::from_secs(1);

/// Waits for `work`, and meanwhile says so each time that `run` is queued or loses its engine.
pub async fn explaining_stalls<T>(run: &Run, work: impl Future<Output = T>) -> T {
    let run = run.clone();
    let explainer = tokio::spawn(async move {
        let mut reported = None;
        loop {
            sleep(PAUSE).await;
            if let Ok(summary) = run.summary().await
                && summary.waiting() != reported.as_deref()
            {
                reported = summary.waiting().map(str::to_owned);
                if let Some(reason) = &reported {
                    ui::note(format_args!("run {}: {reason}", run.id()));
                }
            }
        }
    });
    let result = work.await;
    explainer.abort();
    result
}
