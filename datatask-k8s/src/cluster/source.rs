//! Where the cluster's address and credentials come from: a kubeconfig, or the pod's own account.

use std::time::Duration;

use kube::client::AuthError;
use kube::config::{Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use rustls::crypto::{CryptoProvider, ring};

use super::proxy;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// It can be read again for new credentials, and then still leads to the same cluster.
#[derive(Clone, Debug)]
pub(super) struct Source {
    /// The kubeconfig's context, or nothing for the pod's own account.
    context: Option<String>,
    /// The API server's host and port.
    pub server: String,
    /// The proxy's host and port.
    pub proxy: Option<String>,
}

impl Source {
    /// The kubeconfig's current context, or else the pod's account. It blocks, since it reads
    /// files and may run a credential plugin.
    pub fn find() -> Result<(Self, Client), String> {
        let found = Kubeconfig::read().and_then(|file| {
            let context = file.current_context.clone();
            Ok((context, from_kubeconfig(file)?))
        });
        let (context, mut config) = match found {
            Ok(found) => found,
            Err(error @ (KubeconfigError::ParseNoProxy(_) | KubeconfigError::ParseProxyUrl(_))) => {
                return Err(describe(&error));
            }
            Err(error) => match Config::incluster() {
                Ok(config) => (None, config),
                Err(in_pod) => {
                    return Err(format!(
                        "cannot find a Kubernetes cluster: set KUBECONFIG ({error}), or run in a \
                         pod ({in_pod})"
                    ));
                }
            },
        };
        config.apply_debug_overrides();
        let source = Self {
            context,
            server: proxy::address(&config.cluster_url),
            proxy: config.proxy_url.as_ref().map(proxy::address),
        };
        let client = client(config).map_err(|problem| {
            let server = &source.server;
            format!("cannot make a client for the Kubernetes cluster at {server}: {problem}")
        })?;
        Ok((source, client))
    }

    /// A client with the credentials as they are now. It blocks.
    pub fn reload(&self) -> Result<Client, String> {
        let mut config = match &self.context {
            Some(context) => {
                let config = Kubeconfig::read().and_then(|mut file| {
                    // `kubectl config use-context` must not move a running host.
                    file.current_context = Some(context.clone());
                    from_kubeconfig(file)
                });
                config.map_err(|error| describe(&error))?
            }
            None => Config::incluster().map_err(|error| error.to_string())?,
        };
        config.apply_debug_overrides();
        let server = proxy::address(&config.cluster_url);
        if server != self.server {
            return Err(format!(
                "the kubeconfig's context now leads to {server}: restore it, or restart the host"
            ));
        }
        client(config)
    }
}

fn from_kubeconfig(file: Kubeconfig) -> Result<Config, KubeconfigError> {
    let proxy_url = proxy_url(&file).map(str::parse).transpose();
    let proxy_url = proxy_url.map_err(KubeconfigError::ParseProxyUrl)?;
    let mut config = Config::try_from(file)?;
    // As in kubectl, NO_PROXY has no say over `proxy-url`.
    config.proxy_url = match proxy_url {
        Some(url) => Some(url),
        None => proxy::from_environment(&config),
    };
    Ok(config)
}

/// The `proxy-url` of the current context's cluster.
fn proxy_url(file: &Kubeconfig) -> Option<&str> {
    let current = file.current_context.as_ref()?;
    let context = file.contexts.iter().find(|named| named.name == *current)?;
    let name = &context.context.as_ref()?.cluster;
    let cluster = file.clusters.iter().find(|named| named.name == *name)?;
    let url = cluster.cluster.as_ref()?.proxy_url.as_deref();
    url.filter(|url| !url.is_empty())
}

fn describe(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::ParseNoProxy(cause) => format!(
            "NO_PROXY is invalid ({cause}): list names, addresses and ranges with one comma \
             between each two, and none at either end"
        ),
        KubeconfigError::ParseProxyUrl(cause) => format!(
            "HTTPS_PROXY or the kubeconfig's `proxy-url` is invalid ({cause}): write it as \
             http://HOST:PORT"
        ),
        _ => error.to_string(),
    }
}

fn client(mut config: Config) -> Result<Client, String> {
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    // rustls makes this choice itself when ring is its only provider, but panics when the host
    // links a second one. A provider that the host has installed stays.
    if CryptoProvider::get_default().is_none() {
        #[allow(deprecated, reason = "it is the provider that kube brings")]
        let _ = ring::default_provider().install_default();
    }
    // kube's own messages would show the proxy's password, and what the plugin printed.
    Client::try_from(config).map_err(|error| match error {
        kube::Error::ProxyProtocolUnsupported { proxy_url } => format!(
            "the URL of the proxy {} must begin with http://, https:// or socks5://",
            proxy::address(&proxy_url)
        ),
        kube::Error::Auth(AuthError::AuthExecRun { cmd, out }) => {
            let complaint = String::from_utf8_lossy(&out.stderr);
            let failed = format!("the credential plugin {cmd} failed ({})", out.status);
            format!("{failed} {:.500}", complaint.trim())
                .trim_end()
                .to_owned()
        }
        error => error.to_string(),
    })
}
