//! Which backend keeps a service, and how it is published there.

use std::collections::BTreeMap;
use std::net::IpAddr;

use clap::Args;
use clap::builder::FalseyValueParser;
use datatask_core::service::Deployer;
use datatask_docker::DockerDeployer;
use datatask_k8s::IngressSettings;

use crate::args::values::{self, Pair};
use crate::failure::{Failure, Result};
use crate::host::{Backend, BackendOptions};

#[derive(Args, Default)]
#[command(next_help_heading = "Publishing options")]
pub struct Publishing {
    /// On Docker, the address of services that are published with `bypass_auth` [default: 127.0.0.1]
    #[arg(long, env = "DATATASK_PUBLISH_ON", value_name = "IP")]
    publish_on: Option<IpAddr>,
    /// The IngressClass [default: the cluster's]
    #[arg(long, env = "DATATASK_INGRESS_CLASS", value_name = "NAME")]
    ingress_class: Option<String>,
    /// The host name under which services are published [default: any]
    #[arg(long, env = "DATATASK_INGRESS_HOST", value_name = "NAME")]
    ingress_host: Option<String>,
    /// The secret that holds that name's certificate
    #[arg(long, env = "DATATASK_INGRESS_TLS_SECRET", value_name = "NAME")]
    ingress_tls_secret: Option<String>,
    /// The controller understands nginx's annotations, for `rewrite`, `timeout_ms` and `sticky_sessions`
    #[arg(long, env = "DATATASK_INGRESS_NGINX", value_parser = FalseyValueParser::new())]
    ingress_nginx: bool,
    /// An annotation that makes the controller admit only an `access` group (repeatable)
    #[arg(long, env = "DATATASK_INGRESS_AUTH", hide_env_values = true, value_parser = group_annotation, value_name = "GROUP=KEY=VALUE")]
    ingress_auth: Vec<(String, Pair)>,
}

fn group_annotation(text: &str) -> Result<(String, Pair), &'static str> {
    let parsed = values::pair(text).and_then(|(group, rest)| Ok((group, values::pair(&rest)?)));
    // An empty value, as from a variable that is not set, would protect nothing.
    let parsed = parsed
        .ok()
        .filter(|(_, (_, value))| !value.trim().is_empty());
    parsed.ok_or("write it as GROUP=KEY=VALUE")
}

impl Publishing {
    fn ingress(&self) -> IngressSettings {
        let mut settings = self
            .ingress_class
            .iter()
            .fold(IngressSettings::new(), IngressSettings::class);
        settings = self
            .ingress_host
            .iter()
            .fold(settings, IngressSettings::host);
        settings = self
            .ingress_tls_secret
            .iter()
            .fold(settings, IngressSettings::tls_secret);
        if self.ingress_nginx {
            settings = settings.nginx_annotations();
        }
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (group, annotation) in &self.ingress_auth {
            groups.entry(group).or_default().push(annotation.clone());
        }
        (groups.into_iter()).fold(settings, |settings, (group, all)| {
            settings.authentication(group, all)
        })
    }
}

/// The backend that the manifest names, or else the first.
pub fn choose(options: &BackendOptions, named: Option<&str>) -> Result<Backend> {
    let mut given = options.executor.iter().copied();
    given
        .find(|backend| named.is_none_or(|name| name == backend.name()))
        .ok_or_else(|| {
            let name = named.unwrap_or_default();
            Failure::invalid(format!(
                "the manifest's `executor` is `{name}`; add `--executor {name}`"
            ))
        })
}

pub async fn connect(
    options: &BackendOptions,
    backend: Backend,
    publishing: &Publishing,
) -> Result<Box<dyn Deployer>> {
    let secrets = options.secrets()?.into_iter();
    match backend {
        Backend::Process => Err(Failure::invalid(
            "the process executor cannot keep a service running; use `--executor docker` or `--executor kubernetes`",
        )),
        Backend::Kubernetes => Ok(Box::new(
            options.kubernetes.deployer(publishing.ingress()).await?,
        )),
        Backend::Docker => {
            let docker = secrets.fold(DockerDeployer::connect().await?, DockerDeployer::secrets);
            let docker = options
                .docker_network
                .iter()
                .fold(docker, DockerDeployer::network);
            Ok(Box::new(
                publishing
                    .publish_on
                    .into_iter()
                    .fold(docker, DockerDeployer::publish_on),
            ))
        }
    }
}
