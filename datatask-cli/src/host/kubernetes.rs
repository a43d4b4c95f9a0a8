//! What a host can set on Kubernetes.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use datatask_core::{Definition, Directory, Manifest};
use datatask_k8s::{IngressSettings, KubernetesDeployer, KubernetesExecutor, Restrictions};

use crate::args::values::{self, Pair};
use crate::failure::{Failure, Result};

#[derive(Args)]
#[command(next_help_heading = "Kubernetes options")]
pub struct KubernetesOptions {
    /// The namespace to work in [default: the kubeconfig's, or the pod's own]
    #[arg(long, env = "DATATASK_NAMESPACE", value_name = "NAME")]
    namespace: Option<String>,
    /// A manifest that fills in what others leave out: limits, service account, pull secrets, env
    #[arg(
        long,
        env = "DATATASK_POD_DEFAULTS",
        value_name = "FILE",
        hide_short_help = true
    )]
    pod_defaults: Option<PathBuf>,
    /// Annotate every workload and pod (repeatable)
    #[arg(long, env = "DATATASK_POD_ANNOTATION", value_parser = values::pair, value_name = "KEY=VALUE", hide_short_help = true)]
    pod_annotation: Vec<Pair>,
    /// The keys of the pod's spec that a manifest's `kubernetes` may set, or `*` [default: none]
    #[arg(
        long,
        env = "DATATASK_ALLOW_POD_PATCH",
        value_delimiter = ',',
        value_name = "KEYS",
        hide_short_help = true
    )]
    allow_pod_patch: Vec<String>,
    /// The only secrets that a manifest may name; '' for none [default: any]
    #[arg(
        long,
        env = "DATATASK_ALLOW_SECRETS",
        value_delimiter = ',',
        value_name = "NAMES",
        hide_short_help = true
    )]
    allow_secrets: Option<Vec<String>>,
    /// The only PersistentVolumeClaims that a manifest may name; '' for none [default: any]
    #[arg(
        long,
        env = "DATATASK_ALLOW_VOLUMES",
        value_delimiter = ',',
        value_name = "NAMES",
        hide_short_help = true
    )]
    allow_volumes: Option<Vec<String>>,
    /// The only service accounts that a manifest may name; '' for none [default: any]
    #[arg(
        long,
        env = "DATATASK_ALLOW_SERVICE_ACCOUNTS",
        value_delimiter = ',',
        value_name = "NAMES",
        hide_short_help = true
    )]
    allow_service_accounts: Option<Vec<String>>,
    /// How long a failed pull or a missing secret is given to mend [default: 15s]
    #[arg(long, env = "DATATASK_FAULT_GRACE", value_parser = values::duration, value_name = "DURATION", hide_short_help = true)]
    fault_grace: Option<Duration>,
}

/// Sets the options on either builder: they share their setters, but no trait.
macro_rules! configured {
    ($options:expr, $builder:expr) => {{
        let mut builder = $builder.restrictions($options.restrictions());
        if let Some(namespace) = &$options.namespace {
            builder = builder.namespace(namespace);
        }
        if let Some(defaults) = $options.defaults().await? {
            builder = builder.defaults(defaults);
        }
        if let Some(grace) = $options.fault_grace {
            builder = builder.fault_grace(grace);
        }
        let annotations = $options.pod_annotation.iter();
        annotations.fold(builder, |builder, (key, value)| {
            builder.annotation(key, value)
        })
    }};
}

impl KubernetesOptions {
    pub async fn executor(&self) -> Result<KubernetesExecutor> {
        Ok(configured!(self, KubernetesExecutor::builder())
            .connect()
            .await?)
    }

    pub async fn deployer(&self, ingress: IngressSettings) -> Result<KubernetesDeployer> {
        Ok(configured!(self, KubernetesDeployer::builder())
            .ingress(ingress)
            .connect()
            .await?)
    }

    pub async fn defaults(&self) -> Result<Option<Manifest>> {
        let Some(file) = &self.pod_defaults else {
            return Ok(None);
        };
        match Directory::new(".").load(file).await?.definition() {
            Definition::Manifest(manifest) => Ok(Some(manifest.clone())),
            Definition::Pipeline(_) => Err(Failure::invalid(format!(
                "--pod-defaults {} is a pipeline; give it a manifest",
                file.display()
            ))),
        }
    }

    fn restrictions(&self) -> Restrictions {
        let named = |names: &Vec<String>| -> Vec<String> {
            names
                .iter()
                .filter(|name| !name.is_empty())
                .cloned()
                .collect()
        };
        let mut rules = match self.allow_pod_patch.iter().any(|key| key == "*") {
            true => Restrictions::new().any_pod_patch(),
            false => Restrictions::new().pod_patch_keys(named(&self.allow_pod_patch)),
        };
        rules = self
            .allow_secrets
            .iter()
            .map(named)
            .fold(rules, Restrictions::secrets);
        rules = self
            .allow_volumes
            .iter()
            .map(named)
            .fold(rules, Restrictions::volumes);
        let accounts = self.allow_service_accounts.iter().map(named);
        accounts.fold(rules, Restrictions::service_accounts)
    }
}
