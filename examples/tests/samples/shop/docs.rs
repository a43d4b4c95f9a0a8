//! All that a good run of `shop/refresh` leaves: parts, datasets, lineage and a documentation site.

use std::collections::BTreeMap;
use std::process::Command;

use datatask_core::Definition;
use datatask_core::service::{Deployer, Service, ServiceStatus};
use datatask_docker::DockerDeployer;
use datatask_k8s::KubernetesDeployer;

use super::{NODES, Shop};
use crate::backend::{Backend, Volume, inside_testbed, succeed};

crate::in_containers! {
    a_good_run_reports_its_lineage_and_a_service_shows_its_documentation,
}

async fn a_good_run_reports_its_lineage_and_a_service_shows_its_documentation(backend: Backend) {
    let (shop, site) = (Shop::open(backend).await, Volume::new(backend));
    for file in ["shop/docs.task.yaml", "shop/site.task.yaml"] {
        shop.stage.edit(file, "shop-docs", &site.name);
    }
    let built = shop
        .inspect(shop.stage.start("shop/refresh", &[]).await)
        .await;
    let states = "succeeded: build=succeeded docs=succeeded";
    built.ended.assert_states(states);
    assert_eq!(built.parts.len(), NODES);
    let summary = "  Done. PASS=33 WARN=1 ERROR=0 SKIP=0 NO-OP=1 TOTAL=35";
    assert!(built.ended.log("build").ends_with(summary), "{built:#?}");
    // Two of these are the parents of an ephemeral model.
    let parents = "model.shop.stg_orders model.shop.stg_payments seed.shop.payment_methods";
    assert_eq!(built.part("orders").after().join(" "), parents);

    assert!(shop.datasets().await.iter().eq(built.tables.keys()));
    let datasets = shop.stage.engine.datasets();
    let payments = datasets.get("main.stg_payments").await.unwrap();
    assert_eq!(payments.from, ["raw.payments"]);
    assert_eq!(payments.latest.metrics["rows"], 6.into());
    let exposure = datasets.consumers().await.unwrap().remove(0);
    assert_eq!(exposure.name, "revenue_dashboard");
    let inputs = ["main.daily_revenue", "main.revenue_by_country"];
    assert!(exposure.from.iter().eq(inputs), "{exposure:?}");

    let page = deploy_and_fetch(&shop, backend, &site.name).await;
    assert!(page.contains("One row for each order, with what was paid for it."));
    // A column's type is known only to the catalog, which comes from the warehouse.
    assert!(page.contains("DECIMAL(12,2)"));
}

async fn deploy_and_fetch(shop: &Shop, backend: Backend, id: &str) -> String {
    let reference = "shop/site".parse().unwrap();
    let entry = shop.stage.engine.catalog().get(&reference).await.unwrap();
    let Definition::Manifest(manifest) = entry.definition().clone() else {
        panic!("the site is a pipeline");
    };
    let deployer: Box<dyn Deployer> = match backend {
        Backend::Kubernetes => Box::new(KubernetesDeployer::connect().await.unwrap()),
        _ => Box::new(DockerDeployer::connect().await.unwrap()),
    };
    let service = Service::new(id, manifest, BTreeMap::new()).unwrap();
    let deployed = deployer.deploy(&service).await.unwrap();
    let url = format!("http://{}/", address(backend, &deployed.status));
    let mut wget = inside_testbed("busybox");
    let fetched = wget.args(["wget", "-Y", "off", "-qO-", &url]).output();
    assert!(deployer.undeploy(id).await.unwrap());
    assert_eq!(deployed.warnings, [] as [&str; 0]);
    String::from_utf8(fetched.unwrap().stdout).unwrap()
}

fn address(backend: Backend, status: &ServiceStatus) -> String {
    if backend == Backend::Docker {
        return status.addresses[0].clone();
    }
    // The testbed has no kube-proxy, so the pod is called rather than its Service.
    let pod = ["get", "pod", &status.replicas[0].name];
    let format = "--output=jsonpath={.status.podIP}:8080";
    succeed(Command::new("kubectl").args(pod).arg(format))
}
