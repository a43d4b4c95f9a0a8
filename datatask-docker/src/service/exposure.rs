//! Who can reach a service. Docker authenticates nobody, so only an open one may leave loopback.

use std::net::{IpAddr, Ipv4Addr};

use datatask_core::{Manifest, Unsupported};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;
/// Turns 80 into 8080.
const PRIVILEGED_PORT_OFFSET: u16 = 8000;

/// A container that shares another's network listens wherever its program likes.
pub(super) fn check_network(manifest: &Manifest, network: Option<&str>) -> Result<(), Unsupported> {
    match network.filter(|name| *name == "host" || name.starts_with("container:")) {
        Some(name) if manifest.container_port().is_some() => Err(Unsupported::new(
            "container-port",
            format!("it cannot be kept on loopback in the network {name:?}: use a bridge network"),
        )),
        _ => Ok(()),
    }
}

/// The address to bind, and a warning for each key of `published` that is not honoured.
pub(super) fn address(manifest: &Manifest, public: IpAddr) -> (IpAddr, Vec<String>) {
    let Some(published) = manifest.published() else {
        return (LOOPBACK, Vec::new());
    };
    let routing = [
        ("prefix", published.prefix().is_some()),
        ("rewrite", published.rewrite().is_some()),
        ("timeout_ms", published.timeout_ms().is_some()),
        ("sticky_sessions", published.sticky_sessions()),
    ];
    let mut warnings: Vec<_> = (routing.into_iter().filter(|(_, is_set)| *is_set))
        .map(|(key, _)| {
            format!("`published.{key}` is ignored: Docker has no ingress to route by it")
        })
        .collect();
    if !published.bypass_auth() {
        let group = published
            .access()
            .map(|group| format!(" for the `access` group {group:?}"));
        warnings.push(format!(
            "`published` is not honoured: Docker cannot authenticate callers{}, so the port stays on loopback",
            group.unwrap_or_default()
        ));
        return (LOOPBACK, warnings);
    }
    if published.access().is_some() {
        warnings.push("`published.access` is ignored: `bypass_auth` is true".to_owned());
    }
    if public.is_loopback() {
        let warning =
            "`published` reaches only loopback: the host has given no address to publish on";
        warnings.push(warning.to_owned());
    }
    (public, warnings)
}

/// The machine's ports that a new replica may take, best first.
pub(super) fn candidate_ports(container_port: u16) -> impl Iterator<Item = u16> {
    let first = match container_port {
        ..FIRST_UNPRIVILEGED_PORT => container_port + PRIVILEGED_PORT_OFFSET,
        _ => container_port,
    };
    (first..=u16::MAX).chain(FIRST_UNPRIVILEGED_PORT..first)
}
