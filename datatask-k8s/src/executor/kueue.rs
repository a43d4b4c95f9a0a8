//! Kueue and the executor both suspend and resume a Job, so no Job can belong to both.

use datatask_core::{Manifest, Unsupported};
use k8s_openapi::api::batch::v1::Job;

use crate::pod::labels;

const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";

/// Refuses a manifest that would put its Job in a queue.
pub(super) fn check(manifest: &Manifest) -> Result<(), Unsupported> {
    if manifest.labels().iter().any(|(key, _)| key == QUEUE_LABEL) {
        let message = format!(
            "Kueue is not supported, since DataTask resumes its own Jobs: remove {QUEUE_LABEL:?}, \
             and limit jobs with a pool or a ResourceQuota"
        );
        return Err(Unsupported::new("labels", message));
    }
    Ok(())
}

/// Why a Job that the cluster has put in a queue will not be resumed.
pub(super) fn refusal(job: &Job) -> Option<String> {
    let queue = labels::label(job, QUEUE_LABEL)?;
    Some(format!(
        "the Job was put in the Kueue queue {queue:?}, and Kueue is not supported, since DataTask \
         resumes its own Jobs: use a namespace that Kueue does not manage"
    ))
}
