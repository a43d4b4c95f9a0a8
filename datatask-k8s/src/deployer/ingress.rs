//! Publishing a service, and never more openly than its manifest says.

use std::collections::BTreeMap;

use datatask_core::Unsupported;
use datatask_core::definition::Published;
use k8s_openapi::api::networking::v1::{
    HTTPIngressPath, HTTPIngressRuleValue, Ingress, IngressBackend, IngressRule,
    IngressServiceBackend, IngressSpec, IngressTLS, ServiceBackendPort,
};
use kube::api::ObjectMeta;

use super::objects::PORT_NAME;
use crate::pod::labels;

const NGINX: &str = "nginx.ingress.kubernetes.io/";
const NGINX_IS_RETIRED: &str = "the Ingress depends on the annotations of ingress-nginx, which is \
    retired and has had no security fixes since March 2026: use a controller that is maintained, \
    and check that it obeys them";

type Annotations = BTreeMap<String, String>;

/// How the cluster's ingress controller publishes services.
///
/// Kubernetes has no standard way to ask for authentication, so the host gives, for each `access`
/// group, the annotations that make its controller enforce it. A service whose group has none is
/// not published, unless its manifest sets `bypass_auth`.
///
/// ```
/// use datatask_k8s::IngressSettings;
///
/// let middlewares = "traefik.ingress.kubernetes.io/router.middlewares";
/// let settings = IngressSettings::new()
///     .class("traefik")
///     .host("data.example.com")
///     .authentication("analysts", [(middlewares, "auth-analysts@kubernetescrd")]);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct IngressSettings {
    class: Option<String>,
    host: Option<String>,
    tls_secret: Option<String>,
    has_nginx_annotations: bool,
    groups: BTreeMap<String, Annotations>,
}

impl IngressSettings {
    /// The cluster's default class, any host name, and no groups.
    pub fn new() -> Self {
        Self::default()
    }

    /// The IngressClass.
    pub fn class(mut self, class: impl Into<String>) -> Self {
        self.class = Some(class.into());
        self
    }

    /// The host name under which services are published.
    pub fn host(mut self, host: impl Into<String>) -> Self {
        self.host = Some(host.into());
        self
    }

    /// The secret that holds the host name's certificate.
    pub fn tls_secret(mut self, secret: impl Into<String>) -> Self {
        self.tls_secret = Some(secret.into());
        self
    }

    /// Says that the controller understands `nginx.ingress.kubernetes.io` annotations, which carry
    /// `rewrite`, `timeout_ms` and `sticky_sessions`. Otherwise those keys are reported as ignored.
    ///
    /// ingress-nginx itself is retired, so a deploy that uses any such annotation gives a warning.
    pub fn nginx_annotations(mut self) -> Self {
        self.has_nginx_annotations = true;
        self
    }

    /// The annotations that make the controller admit only members of `group`.
    pub fn authentication(
        mut self,
        group: impl Into<String>,
        annotations: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let annotations = annotations.into_iter();
        let annotations = annotations.map(|(key, value)| (key.into(), value.into()));
        self.groups.insert(group.into(), annotations.collect());
        self
    }

    /// The Ingress to the Service that `metadata` names, unless it would be unprotected.
    pub(super) fn ingress(
        &self,
        published: &Published,
        mut metadata: ObjectMeta,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Ingress>, Unsupported> {
        let prefix = published.prefix().ok_or_else(|| {
            let message = "it is missing: set the path to publish under, such as \"/docs/\"";
            Unsupported::new("published.prefix", message)
        })?;
        check_path("prefix", prefix)?;
        check_path("rewrite", published.rewrite().unwrap_or_default())?;
        let Some(protection) = self.protection(published, warnings) else {
            return Ok(None);
        };

        let annotations = metadata.annotations.get_or_insert_default();
        annotations.extend(self.features(published, warnings));
        annotations.extend(protection);
        if annotations.keys().any(|key| key.starts_with(NGINX)) {
            warnings.push(NGINX_IS_RETIRED.to_owned());
        }
        annotations.insert(labels::ADDRESS.to_owned(), self.address(prefix));
        let (path, path_type) = match published.rewrite() {
            Some(_) if self.has_nginx_annotations => {
                let literal = prefix.trim_end_matches('/').replace('.', r"\.");
                let pattern = if literal.is_empty() {
                    "/()(.*)".to_owned()
                } else {
                    format!("{literal}(/|$)(.*)")
                };
                (pattern, "ImplementationSpecific")
            }
            // ingress-nginx refuses `~` in a `Prefix` path, and takes this type as a prefix too.
            _ if self.has_nginx_annotations && prefix.contains('~') => {
                (prefix.to_owned(), "ImplementationSpecific")
            }
            _ => (prefix.to_owned(), "Prefix"),
        };
        let service = IngressServiceBackend {
            name: metadata.name.clone().unwrap_or_default(),
            port: Some(ServiceBackendPort {
                name: Some(PORT_NAME.to_owned()),
                number: None,
            }),
        };
        let path = HTTPIngressPath {
            path: Some(path),
            path_type: path_type.to_owned(),
            backend: IngressBackend {
                service: Some(service),
                resource: None,
            },
        };
        let tls = self.tls_secret.clone().map(|secret| IngressTLS {
            hosts: self.host.clone().map(|host| vec![host]),
            secret_name: Some(secret),
        });
        Ok(Some(Ingress {
            metadata,
            spec: Some(IngressSpec {
                ingress_class_name: self.class.clone(),
                rules: Some(vec![IngressRule {
                    host: self.host.clone(),
                    http: Some(HTTPIngressRuleValue { paths: vec![path] }),
                }]),
                tls: tls.map(|tls| vec![tls]),
                ..Default::default()
            }),
            status: None,
        }))
    }

    /// The annotations that protect it, or nothing if it must not be published.
    fn protection(&self, published: &Published, warnings: &mut Vec<String>) -> Option<Annotations> {
        if published.bypass_auth() {
            warnings.extend(published.access().map(|group| {
                format!("`published.access` is ignored: with `bypass_auth`, not only {group:?} but anyone can call it")
            }));
            return Some(Annotations::new());
        }
        let why = match published.access() {
            None => "it names no `access` group".to_owned(),
            Some(group) => match self.groups.get(group) {
                Some(annotations) if annotations.values().any(|value| !value.is_empty()) => {
                    return Some(annotations.clone());
                }
                _ => format!("this host has no authentication for the `access` group {group:?}"),
            },
        };
        warnings.push(format!(
            "`published` is not honoured, and the service has no Ingress: {why}. Use a group that \
             the host has authentication for, or set `bypass_auth` to let anyone call it"
        ));
        None
    }

    /// The keys that no Ingress has a field for.
    fn features(&self, published: &Published, warnings: &mut Vec<String>) -> Annotations {
        let rewrite = published.rewrite().map(|rewrite| {
            let target = format!("{}/$2", rewrite.trim_end_matches('/'));
            let pairs = vec![("use-regex", "true".to_owned()), ("rewrite-target", target)];
            ("rewrite", pairs)
        });
        let timeout = published.timeout_ms().map(|millis| {
            let seconds = millis.div_ceil(1000).max(1).to_string();
            let names = ["proxy-read-timeout", "proxy-send-timeout"];
            ("timeout_ms", names.map(|n| (n, seconds.clone())).into())
        });
        let sticky = published.sticky_sessions().then(|| {
            let cookie_path = published.prefix().unwrap_or("/").to_owned();
            let pairs = vec![
                ("affinity", "cookie".to_owned()),
                ("session-cookie-path", cookie_path),
            ];
            ("sticky_sessions", pairs)
        });
        let mut annotations = Annotations::new();
        for (key, pairs) in [rewrite, timeout, sticky].into_iter().flatten() {
            if self.has_nginx_annotations {
                let qualify = |(name, value)| (format!("{NGINX}{name}"), value);
                annotations.extend(pairs.into_iter().map(qualify));
            } else {
                warnings.push(format!(
                    "`published.{key}` is ignored: an Ingress has no standard way to say it, and \
                     this host does not use nginx annotations"
                ));
            }
        }
        annotations
    }

    fn address(&self, prefix: &str) -> String {
        match (&self.host, &self.tls_secret) {
            (Some(host), Some(_)) => format!("https://{host}{prefix}"),
            (Some(host), None) => format!("http://{host}{prefix}"),
            (None, _) => prefix.to_owned(),
        }
    }
}

/// Controllers paste paths into their own configuration and regular expressions.
fn check_path(key: &str, path: &str) -> Result<(), Unsupported> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-_.~".contains(c);
    match path.chars().find(|c| !is_plain(*c)) {
        None => Ok(()),
        Some(odd) => Err(Unsupported::new(
            format!("published.{key}"),
            format!("it cannot hold {odd:?}: use letters, digits and `/-_.~`"),
        )),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn publish(settings: &IngressSettings, published: &Published) -> (Value, Vec<String>) {
        let mut warnings = Vec::new();
        let ingress = settings.ingress(published, ObjectMeta::default(), &mut warnings);
        (json!(ingress.unwrap()), warnings)
    }

    #[test]
    fn nothing_is_published_without_authentication_for_its_own_group() {
        let settings = IngressSettings::new()
            .authentication("staff", [("auth", "staff")])
            .authentication("blank", [("auth", "")])
            .authentication("empty", [("", ""); 0]);
        for group in ["", "other", "Staff", "blank", "empty"] {
            let (ingress, warnings) = publish(&settings, &Published::new("/a").with_access(group));
            assert_eq!(ingress, Value::Null, "{group}");
            assert!(warnings[0].contains("no Ingress"));
        }
        let (ingress, warnings) = publish(&settings, &Published::new("/a").with_access("staff"));
        assert_eq!(ingress["metadata"]["annotations"]["auth"], "staff");
        assert!(warnings.is_empty());
    }

    #[test]
    fn controller_specific_keys_are_honoured_or_reported() {
        let published = Published::new("/v1.0/").with_bypass_auth(true);
        let published = published.with_rewrite("/api/").with_timeout_ms(1500);
        let published = published.with_sticky_sessions(true);
        assert_eq!(publish(&IngressSettings::new(), &published).1.len(), 3);

        let (ingress, warnings) = publish(&IngressSettings::new().nginx_annotations(), &published);
        assert_eq!(warnings, [NGINX_IS_RETIRED]);
        let path = &ingress["spec"]["rules"][0]["http"]["paths"][0]["path"];
        assert_eq!(path, r"/v1\.0(/|$)(.*)");
        for (name, value) in [
            ("rewrite-target", "/api/$2"),
            ("proxy-read-timeout", "2"),
            ("affinity", "cookie"),
        ] {
            let key = format!("nginx.ingress.kubernetes.io/{name}");
            assert_eq!(ingress["metadata"]["annotations"][key], value);
        }
    }

    #[test]
    fn a_path_that_is_more_than_a_path_is_refused() {
        let open = |prefix| Published::new(prefix).with_bypass_auth(true);
        for published in [open(""), open("/(.*)"), open("/a").with_rewrite("/b;c")] {
            let (settings, metadata) = (IngressSettings::new(), ObjectMeta::default());
            let refusal = settings.ingress(&published, metadata, &mut Vec::new());
            assert!(refusal.unwrap_err().key().starts_with("published."));
        }
    }
}
