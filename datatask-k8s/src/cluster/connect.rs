//! Finding the cluster, and checking at once all that would otherwise fail in mid-run.

use std::fmt;
use std::time::Duration;

use datatask_core::ExecutorError;
use futures_util::future::try_join_all;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::PostParams;
use kube::{Api, Client, Config};
use rustls::crypto::{CryptoProvider, ring};

use super::Cluster;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// An API group, a resource or `resource/subresource`, and the verbs that are needed on it.
pub(crate) type Permission = (&'static str, &'static str, &'static [&'static str]);

/// Where the host wants to connect.
#[derive(Clone, Default)]
pub(crate) struct Target {
    pub client: Option<Client>,
    pub namespace: Option<String>,
}

impl Target {
    /// `role` names the shipped Role that grants `needs`.
    pub async fn connect(self, role: &str, needs: &[Permission]) -> Result<Cluster, ExecutorError> {
        let (client, address) = match self.client {
            Some(client) => (client, None),
            None => infer().await.map(|(client, url)| (client, Some(url)))?,
        };
        let mut cluster = Cluster::new(client, address, self.namespace);
        cluster.namespace_uid = namespace_uid(&cluster, role).await?;

        let verbs = needs.iter().flat_map(|&(group, resource, verbs)| {
            verbs.iter().map(move |&verb| (verb, group, resource))
        });
        let reviews: Vec<_> = verbs.map(|need| refusal(&cluster, need)).collect();
        let refused: Vec<_> = try_join_all(reviews).await?.into_iter().flatten().collect();
        if refused.is_empty() {
            return Ok(cluster);
        }
        Err(ExecutorError::permanent(format!(
            "forbidden to {} in {cluster}: bind the Role {role} to this user",
            refused.join(", ")
        )))
    }
}

async fn infer() -> Result<(Client, String), ExecutorError> {
    let mut config = Config::infer().await.map_err(|error| {
        ExecutorError::permanent(format!(
            "cannot find a Kubernetes cluster: set KUBECONFIG, or run in a pod ({error})"
        ))
    })?;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    // Without the URL's user and password, if it has any.
    let url = &config.cluster_url;
    let port = url.port().map(|port| format!(":{port}"));
    let address = url.host().unwrap_or_default().to_owned() + &port.unwrap_or_default();

    // rustls makes this choice itself when ring is its only provider, but panics when the host
    // links a second one. A provider that the host has installed stays.
    if CryptoProvider::get_default().is_none() {
        #[allow(deprecated, reason = "it is the provider that kube brings")]
        let _ = ring::default_provider().install_default();
    }
    // It may read certificates and run the kubeconfig's credential plugin.
    let client = tokio::task::spawn_blocking(|| Client::try_from(config).map_err(Box::new)).await;
    match client.map_err(ExecutorError::permanent)? {
        Ok(client) => Ok((client, address)),
        Err(error) => Err(ExecutorError::permanent(format!(
            "cannot make a client for the Kubernetes cluster at {address}: {error}"
        ))),
    }
}

async fn namespace_uid(cluster: &Cluster, role: &str) -> Result<String, ExecutorError> {
    let name = &cluster.namespace;
    let is_legal = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if !(1..=63).contains(&name.len()) || !name.bytes().all(is_legal) {
        return Err(ExecutorError::permanent(format!(
            "{name:?} cannot name a Kubernetes namespace: use up to 63 of a-z, 0-9 and -"
        )));
    }
    let api = Api::<Namespace>::all(cluster.client.clone());
    let message = match cluster.call("get namespaces", || api.get(name)).await {
        Ok(namespace) => return Ok(namespace.metadata.uid.unwrap_or_default()),
        Err(failure) if failure.is_not_found() => {
            format!("{cluster} does not exist: create it, or choose another")
        }
        // Only an administrator is told that a namespace is missing.
        Err(failure) if failure.is_forbidden() && !failure.is_transient() => format!(
            "{failure}. Either the namespace does not exist, or the Role {role} is not bound to \
             this user there"
        ),
        Err(failure) if failure.is_unauthenticated() => {
            format!("{failure}. Its credentials were refused: log in again")
        }
        Err(failure) => return Err(failure.into()),
    };
    Err(ExecutorError::permanent(message))
}

/// The verb and resource, if they are not allowed.
async fn refusal(
    cluster: &Cluster,
    (verb, group, path): (&str, &str, &str),
) -> Result<Option<String>, ExecutorError> {
    let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
    let attributes = ResourceAttributes {
        namespace: Some(cluster.namespace.clone()),
        verb: Some(verb.to_owned()),
        group: Some(group.to_owned()),
        resource: Some(resource.to_owned()),
        subresource: Some(subresource.to_owned()),
        ..Default::default()
    };
    let review = SelfSubjectAccessReview {
        spec: SelfSubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            ..Default::default()
        },
        ..Default::default()
    };
    let (api, params) = (Api::all(cluster.client.clone()), PostParams::default());
    let answer = cluster.call("check permissions", || api.create(&params, &review));
    let allowed = answer.await?.status.is_some_and(|status| status.allowed);
    Ok((!allowed).then(|| format!("{verb} {path}")))
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Target")
            .field("has_client", &self.client.is_some())
            .field("namespace", &self.namespace)
            .finish()
    }
}
