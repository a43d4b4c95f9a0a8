//! Finds what would refuse a run, without starting it.

use super::submit::{check_labels, fill_params};
use super::{Engine, RunRequest};
use crate::offload::offload;
use crate::{Error, Plan, RunId};

impl Engine {
    /// Makes every check that [`run`](Self::run) makes, and returns the plan that it would run.
    /// Nothing is stored or started.
    ///
    /// ```
    /// use datatask_core::{Engine, Manifest, RunRequest, from_fn};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
    /// let engine = Engine::builder(from_fn(|_, _| async {})).start().await?;
    /// let request = RunRequest::new(Manifest::builder("load").required_param("day").build()?);
    /// assert!(engine.check(request.clone()).await.is_err());
    /// assert!(engine.check(request.param("day", "2027-01-31")).await.is_ok());
    /// # Ok(()) }
    /// ```
    pub async fn check(&self, request: impl Into<RunRequest>) -> Result<Plan, Error> {
        let shared = self.shared().clone();
        let mut submission = shared.plan_request(request.into()).await?;
        offload(submission.plan.len(), move || {
            let plan = submission.plan;
            plan.check_runnable()?;
            check_labels(&submission.labels)?;
            fill_params(&plan, &mut submission.header, &RunId::random())?;
            shared.resources.accept(&plan)?;
            Ok(plan)
        })
        .await
    }
}
