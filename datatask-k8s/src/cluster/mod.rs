//! One namespace of one cluster, and calls to it that end in time and explain their failures.

mod connect;
mod failure;
mod proxy;
mod renewal;
mod source;

use std::fmt;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Event, Namespace, Pod};
use kube::api::{GetParams, ListParams};
use kube::core::Request;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

pub(crate) use connect::{Permission, Target};
pub(crate) use failure::{Failure, WEBHOOK_UNAVAILABLE, is_denial};
use source::Source;

/// The client has no read timeout of its own, and retries some failures for minutes.
const CALL_DEADLINE: Duration = Duration::from_secs(30);
/// Warnings that some nodes repeat for every pod, and that hold nothing up.
const NO_NOISE: &str = "reason!=MissingClusterDNS,reason!=DNSConfigForming";

/// A kind of object that lives in a namespace.
pub(crate) trait Object:
    Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + DeserializeOwned + fmt::Debug
{
}

impl<K> Object for K where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
        + Clone
        + DeserializeOwned
        + fmt::Debug
{
}

#[derive(Clone)]
pub(crate) struct Cluster {
    client: Client,
    /// Unknown for a client that the host made.
    source: Option<Source>,
    pub namespace: String,
    pub namespace_uid: String,
}

impl Cluster {
    /// Asks nothing of the cluster, so the namespace's UID is not yet known.
    pub fn new(client: Client, namespace: Option<String>) -> Self {
        Self {
            namespace: namespace.unwrap_or_else(|| client.default_namespace().to_owned()),
            namespace_uid: String::new(),
            client,
            source: None,
        }
    }

    pub fn api<K: Object>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Makes a request that is safe to repeat. `action` completes "cannot …".
    pub async fn call<T, F>(&self, action: &str, request: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = kube::Result<T>>,
    {
        match self.call_once(action, request()).await {
            // An API server that has just started forbids everything until it has read its roles.
            Err(failure) if failure.is_forbidden() => match self.check_ready().await {
                Ok(()) => self.call_once(action, request()).await,
                Err(_) => Err(failure.into_transient()),
            },
            result => result,
        }
    }

    /// Fails unless the API server is reachable and ready.
    pub async fn check_ready(&self) -> Result<(), Failure> {
        let probe = async {
            let request = Request::new("").get("readyz", &GetParams::default());
            let request = request.map_err(kube::Error::BuildRequest)?;
            self.client.request_text(request).await
        };
        let answer = self.call_once("reach the API server", probe).await;
        answer.map(drop).map_err(Failure::into_transient)
    }

    pub async fn get_namespace(&self) -> Result<Namespace, Failure> {
        let api = Api::<Namespace>::all(self.client.clone());
        self.call("get namespaces", || api.get(&self.namespace))
            .await
    }

    pub async fn get<K: Object>(&self, name: &str) -> Result<Option<K>, Failure> {
        let (api, action) = (self.api::<K>(), format!("get {}", K::plural(&())));
        self.call(&action, || api.get_opt(name)).await
    }

    /// The pods whose `label` has this `value`, oldest first.
    pub async fn pods(&self, label: &str, value: &str) -> Result<Vec<Pod>, Failure> {
        let api = self.api::<Pod>();
        let filter = ListParams::default().labels(&format!("{label}={value}"));
        let mut pods = self.call("list pods", || api.list(&filter)).await?.items;
        pods.sort_by_key(|pod| pod.metadata.creation_timestamp.clone());
        Ok(pods)
    }

    /// The last thing that was reported of the object with this UID.
    pub async fn latest_event(&self, uid: &str) -> Result<Option<Event>, Failure> {
        let api = self.api::<Event>();
        let filter = ListParams::default().fields(&format!("involvedObject.uid={uid},{NO_NOISE}"));
        let events = self.call("list events", || api.list(&filter)).await?;
        // Times are whole seconds. A name ends with the nanosecond of the first occurrence.
        Ok(events.into_iter().max_by_key(|event| {
            let last = event.last_timestamp.as_ref().map(|time| time.0);
            let time = last.or(event.event_time.as_ref().map(|time| time.0));
            (time.map(|t| t.as_second()), event.metadata.name.clone())
        }))
    }

    async fn call_once<T>(
        &self,
        action: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Failure> {
        let error = match timeout(CALL_DEADLINE, request).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => Some(error),
            Err(_) => None,
        };
        let failure = Failure::new(&format!("cannot {action} in {self}"), error);
        if !failure.is_unauthenticated() {
            return Err(failure);
        }
        Err(failure.with_advice(match self.source {
            Some(_) => "The credentials were refused: log in again",
            None => {
                "The credentials were refused, and only the host can renew a client that it made"
            }
        }))
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the Kubernetes namespace {:?}", self.namespace)?;
        if let Some(source) = &self.source {
            write!(f, " at {}", source.server)?;
            if let Some(proxy) = &source.proxy {
                write!(f, " through the proxy {proxy}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster")
            .field("source", &self.source)
            .field("namespace", &self.namespace)
            .finish_non_exhaustive()
    }
}
