//! Finding the cluster, and checking at once all that would otherwise fail in mid-run.

use std::fmt;

use datatask_core::ExecutorError;
use futures_util::future::try_join_all;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, Client};

use super::Cluster;
use super::renewal::renewing_client;
use super::source::Source;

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
        let mut cluster = match self.client {
            Some(client) => Cluster::new(client, self.namespace),
            None => {
                let found = tokio::task::spawn_blocking(Source::find).await;
                let found = found.map_err(ExecutorError::permanent)?;
                let (source, client) = found.map_err(ExecutorError::permanent)?;
                let client = renewing_client(source.clone(), client);
                Cluster {
                    source: Some(source),
                    ..Cluster::new(client, self.namespace)
                }
            }
        };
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

async fn namespace_uid(cluster: &Cluster, role: &str) -> Result<String, ExecutorError> {
    let name = &cluster.namespace;
    let is_legal = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if !(1..=63).contains(&name.len()) || !name.bytes().all(is_legal) {
        return Err(ExecutorError::permanent(format!(
            "{name:?} cannot name a Kubernetes namespace: use up to 63 of a-z, 0-9 and -"
        )));
    }
    let message = match cluster.get_namespace().await {
        Ok(namespace) => return Ok(namespace.metadata.uid.unwrap_or_default()),
        Err(failure) if failure.is_not_found() => {
            format!("{cluster} does not exist: create it, or choose another")
        }
        // Only an administrator is told that a namespace is missing.
        Err(failure) if failure.is_forbidden() && !failure.is_transient() => format!(
            "{failure}. Either the namespace does not exist, or the Role {role} is not bound to \
             this user there"
        ),
        Err(failure) if failure.is_unauthenticated() => failure.to_string(),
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
