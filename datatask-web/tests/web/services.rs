use std::collections::BTreeMap;
use std::sync::Arc;

use datatask_core::service::{Deployed, Deployer, Replica, Service, ServiceError, ServiceStatus};
use datatask_core::{LogLine, async_trait};
use serde_json::json;

use crate::fixture::{Client, Fixture};

/// It has deployed `b/docs` at this address, and hangs when asked about `b/slow`.
pub struct OneService(pub &'static str);

#[async_trait]
impl Deployer for OneService {
    async fn deploy(&self, _: &Service) -> Result<Deployed, ServiceError> {
        panic!("a dashboard only reads")
    }

    async fn undeploy(&self, _: &str) -> Result<bool, ServiceError> {
        panic!("a dashboard only reads")
    }

    async fn status(&self, id: &str) -> Result<Option<ServiceStatus>, ServiceError> {
        if id == "b/slow" {
            std::future::pending::<()>().await;
        }
        let (mut status, mut replica) = (ServiceStatus::default(), Replica::default());
        replica.name = "docs-0".into();
        replica.ready = true;
        status.desired = 1;
        status.replicas.push(replica);
        status.addresses.push(self.0.into());
        Ok((id == "b/docs").then_some(status))
    }

    async fn logs(
        &self,
        id: &str,
        _: usize,
    ) -> Result<BTreeMap<String, Vec<LogLine>>, ServiceError> {
        Err(ServiceError::NotDeployed(id.into()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_is_looked_for_on_the_backend_that_its_manifest_names() {
    let fixture = Fixture::new().await;
    let dashboard = fixture
        .dashboard()
        .deployer("docker", Arc::new(OneService("here:80")))
        .deployer("kubernetes", Arc::new(OneService("there:80")));
    let client = Client(dashboard.into_router());
    let get = async |target| client.get(&format!("/api/service?target={target}")).await;
    let on = |executor| json!({"name": "docs", "type": "deployment", "executor": executor});

    assert_eq!(
        get("b/docs").await.json()["status"]["addresses"][0],
        "here:80"
    );
    fixture.write("b/docs", on("kubernetes"));
    assert_eq!(
        get("b/docs").await.json()["status"]["addresses"][0],
        "there:80"
    );
    fixture.write("b/docs", on("nomad"));
    get("b/docs").await.assert_error(409, "conflict", "`nomad`");
    assert_eq!(get("b/other").await.json(), json!({"status": null}));
    get("b/slow")
        .await
        .assert_error(503, "backend-unavailable", "no answer");
    get("../x").await.assert_error(422, "invalid", "workspace");
}
