//! Where kubectl reads `HTTPS_PROXY` and `NO_PROXY` differently from kube.

use std::env;

use http::Uri;
use kube::Config;

/// A URL's host and port, without its user and password.
pub(super) fn address(url: &Uri) -> String {
    let host = url.host().unwrap_or_default();
    match url.port() {
        Some(port) => format!("{host}:{port}"),
        None => host.to_owned(),
    }
}

/// The proxy that kube took from the environment, if kubectl would use it too.
pub(super) fn from_environment(config: &Config) -> Option<Uri> {
    let proxy = config.proxy_url.as_ref()?;
    let server = &config.cluster_url;
    let mut lists = ["NO_PROXY", "no_proxy"].into_iter().flat_map(env::var);
    let no_proxy = lists.find(|list| !list.is_empty()).unwrap_or_default();
    let is_exempt = no_proxy.split(',').any(|entry| exempts(entry, server));
    if is_exempt || server.scheme_str() != Some("https") {
        return None;
    }
    let with_scheme = match proxy.scheme() {
        Some(_) => None,
        None => format!("http://{proxy}").parse().ok(),
    };
    Some(with_scheme.unwrap_or_else(|| proxy.clone()))
}

/// A name also covers its subdomains, and an address may have a port. kube has dealt with ranges
/// and leading dots.
fn exempts(entry: &str, server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().to_ascii_lowercase();
    let port = format!(":{}", server.port_u16().unwrap_or(443));
    let entry = entry.trim().to_ascii_lowercase();
    let name = entry.strip_suffix(&port).unwrap_or(&entry);
    name == "*"
        || host.trim_matches(['[', ']']) == name.trim_matches(['[', ']'])
        || host.ends_with(&format!(".{name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_exempts_itself_and_its_subdomains_on_its_port() {
        let server = Uri::from_static("https://A1.eks.example.com");
        for entry in [
            "*",
            " example.com",
            "EKS.example.com:443",
            "a1.eks.example.com",
        ] {
            assert!(exempts(entry, &server), "{entry}");
        }
        for entry in ["", "ample.com", "example.com:6443", "b.eks.example.com"] {
            assert!(!exempts(entry, &server), "{entry}");
        }
        assert!(exempts("::1", &Uri::from_static("https://[::1]:6443")));
    }
}
