//! Waits for a replica to be ready, or finds the words for why it is not.

use std::time::Duration;

use datatask_core::service::ServiceError;
use tokio::time::{Instant, sleep};

use super::readiness::Readiness;
use super::replica::ReplicaContainer;
use super::rollout::{Rollout, add_once};

const PAUSE: Duration = Duration::from_millis(250);
/// How long a replica with neither a health check nor a port to look at must stay up.
const SETTLING: Duration = Duration::from_secs(2);
/// Exits during one wait that are taken for a crash loop.
const MOST_RESTARTS: u32 = 3;
const LINES_SHOWN: usize = 20;

impl Rollout<'_> {
    pub(super) async fn wait_until_ready(
        &self,
        name: &str,
        is_new: bool,
        warnings: &mut Vec<String>,
    ) -> Result<(), ServiceError> {
        let mut earlier_restarts = is_new.then_some(0);
        // Since when it has run, and after how many restarts.
        let mut steady = None;
        loop {
            let removed = || ServiceError::NotReady(format!("{name} was removed"));
            let replica = self.daemon.replica(name).await?.ok_or_else(removed)?;
            let restarts = replica.restarts();
            let exits = restarts.saturating_sub(*earlier_restarts.get_or_insert(restarts));
            let why = match self.daemon.readiness(&replica).await? {
                Readiness::Serving => return Ok(()),
                Readiness::Failed(why) => return Err(self.not_ready(&replica, &why).await),
                Readiness::Running => {
                    steady = steady.filter(|&(_, count)| count == restarts);
                    let (since, _) = *steady.get_or_insert((Instant::now(), restarts));
                    if since.elapsed() >= SETTLING {
                        if replica.binding().is_some() {
                            add_once(warnings, UNCHECKED.to_owned());
                        }
                        return Ok(());
                    }
                    "it has not stayed up for long".to_owned()
                }
                // Docker tells how it exited only while it is between restarts.
                Readiness::NotYet(why) if exits >= MOST_RESTARTS && replica.is_restarting() => {
                    let why = format!("it keeps exiting: {why}");
                    return Err(self.not_ready(&replica, &why).await);
                }
                Readiness::NotYet(why) => {
                    steady = None;
                    why
                }
            };
            if self.time_left().is_zero() {
                let why = format!("at `start-timeout`, {why}");
                return Err(self.not_ready(&replica, &why).await);
            }
            sleep(PAUSE).await;
        }
    }

    async fn not_ready(&self, replica: &ReplicaContainer, why: &str) -> ServiceError {
        let lines = self.daemon.last_lines(replica, LINES_SHOWN).await;
        let mut message = format!("{}: {why}", replica.name);
        for line in lines.unwrap_or_default() {
            message += &format!("\n  {}", line.text());
        }
        ServiceError::NotReady(message)
    }
}

const UNCHECKED: &str = "`container-port` was not checked, as the image has neither a HEALTHCHECK \
                         nor `cat`: a replica counts as ready while it runs";
