//! Asks the host's deployers how a service stands.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use datatask_core::service::{Deployer, ServiceStatus};
use tokio::time::timeout;

use crate::error::{Cause, Result};

const LONGEST_WAIT: Duration = Duration::from_secs(20);

/// The deployers by name, the default first.
#[derive(Clone, Default)]
pub(crate) struct Services(Vec<(String, Arc<dyn Deployer>)>);

impl Services {
    pub fn add(&mut self, name: String, deployer: Arc<dyn Deployer>) {
        self.0.push((name, deployer));
    }

    /// `executor` is the one that its manifest names. `None` if it is not deployed.
    pub async fn status(&self, id: &str, executor: Option<&str>) -> Result<Option<ServiceStatus>> {
        let mut deployers = self.0.iter();
        let found = deployers.find(|(name, _)| executor.is_none_or(|wanted| wanted == name));
        let Some((name, deployer)) = found else {
            let place = executor.map_or("any backend".to_owned(), |name| format!("`{name}`"));
            return Err(
                Cause::Conflict.because(format!("this server cannot see services on {place}"))
            );
        };
        let problem = match timeout(LONGEST_WAIT, deployer.status(id)).await {
            Ok(Ok(status)) => return Ok(status),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer in 20 seconds".to_owned(),
        };
        Err(Cause::BackendUnavailable.because(format!("cannot ask `{name}` about {id}: {problem}")))
    }
}

impl fmt::Debug for Services {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.0.iter().map(|(name, _)| name);
        f.debug_list().entries(names).finish()
    }
}
