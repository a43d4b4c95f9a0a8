//! The objects that a service should have.

use std::collections::BTreeMap;

use datatask_core::Unsupported;
use datatask_core::definition::Kind;
use datatask_core::service::Service;
use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::api::core::v1::{
    self as core, Container, ContainerPort, PodTemplateSpec, Probe, ServicePort, ServiceSpec,
    TCPSocketAction,
};
use k8s_openapi::api::networking::v1::Ingress;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ObjectMeta;

use super::IngressSettings;
use crate::pod::{PodRules, Program, labels};

/// The Ingress and the Service find the port by name, so that old pods still serve while it changes.
pub(super) const PORT_NAME: &str = "main";
/// With no port to probe, a replica is ready once it has stayed up this long.
const SETTLING_SECONDS: i32 = 3;

pub(super) struct Objects {
    pub deployment: Deployment,
    pub service: Option<core::Service>,
    pub ingress: Option<Ingress>,
    pub warnings: Vec<String>,
}

impl Objects {
    pub fn of(
        service: &Service,
        rules: &PodRules,
        settings: &IngressSettings,
    ) -> Result<Self, Unsupported> {
        let (manifest, name) = (service.manifest(), Service::workload_name(service.id()));
        let port = manifest.container_port();
        if port.is_none() && (manifest.kind() == Kind::Service || manifest.published().is_some()) {
            let message = "it is missing: set the port that the program listens on";
            return Err(Unsupported::new("container-port", message));
        }
        let replicas = i32::try_from(manifest.replicas().unwrap_or(1))
            .map_err(|_| Unsupported::new("replicas", "it is more than Kubernetes can count"))?;
        let template = rules.metadata(manifest, service.id(), &[(labels::SERVICE, &name)]);
        let selector = BTreeMap::from([(labels::SERVICE.to_owned(), name.clone())]);
        let metadata = ObjectMeta {
            name: Some(name),
            ..template.clone()
        };

        let mut warnings = [service.job_only_keys(), rules.warnings(manifest)].concat();
        let ingress = match manifest.published() {
            Some(published) => settings.ingress(published, metadata.clone(), &mut warnings)?,
            None => None,
        };
        let deployment = Deployment {
            metadata: metadata.clone(),
            spec: Some(DeploymentSpec {
                replicas: Some(replicas),
                min_ready_seconds: port.is_none().then_some(SETTLING_SECONDS),
                selector: LabelSelector {
                    match_labels: Some(selector.clone()),
                    match_expressions: None,
                },
                template: pod_template(service, rules, template)?,
                ..Default::default()
            }),
            status: None,
        };
        let service = port.map(|port| core::Service {
            metadata,
            spec: Some(ServiceSpec {
                selector: Some(selector),
                ports: Some(vec![ServicePort {
                    name: Some(PORT_NAME.to_owned()),
                    port: port.into(),
                    target_port: Some(IntOrString::String(PORT_NAME.to_owned())),
                    ..Default::default()
                }]),
                ..Default::default()
            }),
            status: None,
        });
        Ok(Self {
            deployment,
            service,
            ingress,
            warnings,
        })
    }
}

fn pod_template(
    service: &Service,
    rules: &PodRules,
    mut metadata: ObjectMeta,
) -> Result<PodTemplateSpec, Unsupported> {
    let program = Program {
        manifest: service.manifest(),
        image: service.image(),
        cmd: service.cmd(),
        args: service.args(),
        env: service.env().to_vec(),
    };
    let port = service.manifest().container_port().map(i32::from);
    let container = Container {
        ports: port.map(|container_port| {
            vec![ContainerPort {
                name: Some(PORT_NAME.to_owned()),
                container_port,
                ..Default::default()
            }]
        }),
        ..Default::default()
    };
    let mut spec = rules.spec(program, container)?;
    // Set last, since a probe from a patch must replace this one rather than merge with it.
    if let Some((container, port)) = spec.containers.first_mut().zip(port) {
        container.readiness_probe.get_or_insert(Probe {
            tcp_socket: Some(TCPSocketAction {
                port: IntOrString::Int(port),
                host: None,
            }),
            period_seconds: Some(2),
            ..Default::default()
        });
    }
    let revision = serde_json::to_vec(&(&metadata, &spec)).unwrap_or_default();
    let own_labels = metadata.labels.get_or_insert_default();
    own_labels.insert(labels::REVISION.to_owned(), labels::short_hash(revision));
    Ok(PodTemplateSpec {
        metadata: Some(metadata),
        spec: Some(spec),
    })
}
