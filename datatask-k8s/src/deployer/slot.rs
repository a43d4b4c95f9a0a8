//! Changing one of a service's objects, and never one that something else made.

use datatask_core::service::{Service, ServiceError};
use datatask_core::{ExecutorError, Unsupported};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Object};
use crate::pod::labels;

const FIELD_MANAGER: &str = "datatask";

/// The place of a service's object of kind `K`, and what was there when it was read.
pub(super) struct Slot<'a, K> {
    cluster: &'a Cluster,
    name: String,
    pub ours: Option<K>,
    is_taken: bool,
}

impl<'a, K: Object + Serialize> Slot<'a, K> {
    pub async fn read(cluster: &'a Cluster, id: &str) -> Result<Self, ExecutorError> {
        let name = Service::workload_name(id);
        let mut ours = cluster.get::<K>(&name).await?;
        let foreign = ours.take_if(|found| labels::annotation(found, labels::ID) != Some(id));
        Ok(Self {
            cluster,
            name,
            ours,
            is_taken: foreign.is_some(),
        })
    }

    /// Fails if [`set`](Self::set) would, but changes nothing.
    pub async fn dry_run(&self, wanted: Option<&K>) -> Result<(), ServiceError> {
        let Some(wanted) = wanted else { return Ok(()) };
        let object = format!("the {} {} in {}", K::kind(&()), self.name, self.cluster);
        if self.is_taken {
            let message = format!("{object} was not made for this service: remove it first");
            return Err(ExecutorError::permanent(message).into());
        }
        if (self.ours.as_ref()).is_some_and(|ours| ours.meta().deletion_timestamp.is_some()) {
            let message = format!("{object} is being removed: deploy again once it is gone");
            return Err(ExecutorError::transient(message).into());
        }
        self.apply(wanted, true).await.map(drop)
    }

    /// Makes the object `wanted`, or removes it, and says whether that changed anything.
    pub async fn set(&self, wanted: Option<&K>) -> Result<bool, ServiceError> {
        if let Some(wanted) = wanted {
            let applied = self.apply(wanted, false).await?;
            return Ok(self.ours.as_ref().map(essence) != Some(essence(&applied)));
        }
        let Some(ours) = &self.ours else {
            return Ok(false);
        };
        // An Ingress must close at once. The others stay until what they own has gone.
        let params = match &*K::kind(&()) {
            "Ingress" => DeleteParams::background(),
            _ => DeleteParams::foreground(),
        };
        let params = params.preconditions(Preconditions {
            uid: ours.meta().uid.clone(),
            resource_version: None,
        });
        let (api, action) = (
            self.cluster.api::<K>(),
            format!("delete {}", K::plural(&())),
        );
        let deleted = (self.cluster).call(&action, || api.delete_opt(&self.name, &params));
        deleted.await.map_err(ExecutorError::from)?;
        Ok(true)
    }

    async fn apply(&self, wanted: &K, dry_run: bool) -> Result<K, ServiceError> {
        let mut params = PatchParams::apply(FIELD_MANAGER).force();
        params.dry_run = dry_run;
        let (api, action) = (self.cluster.api::<K>(), format!("apply {}", K::plural(&())));
        let patch = Patch::Apply(json!(wanted));
        let applied = (self.cluster).call(&action, || api.patch(&self.name, &params, &patch));
        match applied.await {
            Ok(applied) => Ok(applied),
            Err(failure) if dry_run && failure.is_rejected() => {
                Err(Unsupported::new("manifest", failure.to_string()).into())
            }
            Err(failure) => Err(ExecutorError::from(failure).into()),
        }
    }
}

/// An object without what controllers write to it.
fn essence(object: &(impl Object + Serialize)) -> Value {
    let mut annotations = object.meta().annotations.clone().unwrap_or_default();
    annotations.remove("deployment.kubernetes.io/revision");
    json!([json!(object)["spec"], object.meta().labels, annotations])
}
