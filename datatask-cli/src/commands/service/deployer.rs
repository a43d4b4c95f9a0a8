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
        let mut settings = IngressSettings::new();
        if let Some(class) = &self.ingress_class {
            settings = settings.class(class);
        }
        if let Some(host) = &self.ingress_host {
            settings = settings.host(host);
        }
        if let Some(secret) = &self.ingress_tls_secret {
            settings = settings.tls_secret(secret);
        }

        if self.ingress_nginx {
            settings = settings.nginx_annotations();
        }
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (group, annotation) in &self.ingress_auth {
            groups.entry(group).or_default().push(annotation.clone());
        }
        for (group, annotations) in groups {
            settings = settings.authentication(group, annotations);
        }
        settings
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
    let secrets = options.secrets()?;
    match backend {
        Backend::Process => Err(Failure::invalid(
            "the process executor cannot keep a service running; use `--executor docker` or `--executor kubernetes`",
        )),
        Backend::Kubernetes => Ok(Box::new(
            options.kubernetes.deployer(publishing.ingress()).await?,
        )),
        Backend::Docker => {
            let mut docker = DockerDeployer::connect().await?;
            if let Some(secrets) = secrets {
                docker = docker.secrets(secrets);
            }
            if let Some(network) = &options.docker_network {
                docker = docker.network(network);
            }
            if let Some(address) = publishing.publish_on {
                docker = docker.publish_on(address);
            }
            Ok(Box::new(docker))
        }
    }
}
