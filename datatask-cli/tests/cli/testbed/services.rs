//! `deploy`, `service` and `undeploy`.

use serde_json::{Value, json};

use super::*;
use crate::support::*;

/// Returns its reference, which on Docker must be unique.
fn write_site(bed: &Bed, port: u16, more: Value) -> String {
    let serve = format!(
        r#"echo "$PAGE" | tee /tmp/index.html; trap exit TERM; httpd -f -p {port} -h /tmp & wait"#
    );
    let site = json!({
        "type": "service", "image-source": BUSYBOX, "container-port": port, "labels": {"test": bed.name},
        "params": {"page": "one"}, "env": [{"name": "PAGE", "value": "${{ params.page }}"}],
    });
    let reference = format!("{}/site", bed.name);
    bed.project
        .task(&reference, with(with(script(&serve), site), more));
    reference
}

fn lives_a_whole_life(executor: &'static str) {
    let (bed, port) = (Bed::new(executor), fastrand::u16(20_000..30_000));
    let (project, site) = (&bed.project, write_site(&bed, port, json!({})));
    let page = || {
        let status = project.json(&format!("service status {site}"));
        assert_eq!(status["replicas"][0]["ready"], true);
        assert_has_keys(&status, &["desired", "replicas", "addresses"]);
        assert_has_keys(&status["replicas"][0], &["name", "restarts", "message"]);
        // The testbed has no kube-proxy, so the pod is called rather than its Service.
        let address = match executor {
            "docker" => status["addresses"][0].as_str().unwrap().to_owned(),
            _ => {
                let pod = status["replicas"][0]["name"].as_str().unwrap();
                format!(
                    "{}:{port}",
                    bed.kubectl(&format!("get pod {pod} -o jsonpath={{.status.podIP}}"))
                )
            }
        };
        stdout(inside().args([
            "busybox",
            "wget",
            "-Y",
            "off",
            "-qO-",
            &format!("http://{address}/"),
        ]))
    };
    assert_says(
        &project.ok(&format!("deploy {site}")).out,
        &["Deployed", "1 of 1 ready"],
    );
    assert_eq!(page(), "one");
    let deployed = project.json(&format!("deploy {site}"));
    assert_eq!(deployed["changed"], false);
    assert_has_keys(&deployed, &["status", "warnings"]);
    assert_eq!(
        project.json(&format!("deploy {site} --param page=two"))["changed"],
        true
    );
    assert_eq!(page(), "two");
    assert_says(&project.ok(&format!("service logs {site}")).out, &["two\n"]);
    let logs = project.json(&format!("service logs {site}"));
    let lines = logs.as_object().unwrap().values().next().unwrap();
    assert_has_keys(&lines[0], &["number", "stream", "time", "text"]);

    std::fs::remove_dir_all(project.path(&site)).unwrap();
    assert_says(
        &project.ok(&format!("service status {site}")).out,
        &["1 of 1 ready", "REPLICA"],
    );
    assert_eq!(project.json(&format!("undeploy {site}"))["removed"], true);
    assert_eq!(bed.leftovers(), "");
    assert_eq!(project.json(&format!("undeploy {site}"))["removed"], false);
    assert_says(
        &project.exits(2, &format!("service status {site}")).err,
        &["not deployed"],
    );
    assert!(!project.path(".datatask").exists());
}

#[test]
#[ignore = "needs the testbed"]
fn on_docker_a_service_is_deployed_answers_is_updated_and_is_removed() {
    lives_a_whole_life("docker");
}

#[test]
#[ignore = "needs the testbed"]
fn on_kubernetes_a_service_is_deployed_answers_is_updated_and_is_removed() {
    lives_a_whole_life("kubernetes");
}

#[test]
#[ignore = "needs the testbed"]
fn a_protected_service_gets_an_ingress_only_once_its_group_has_authentication() {
    let bed = Bed::new("kubernetes");
    let site = write_site(
        &bed,
        8080,
        json!({"published": {"prefix": "/site/", "access": "staff"}}),
    );
    assert_says(
        &bed.project.ok(&format!("deploy {site}")).err,
        &["warning", "staff"],
    );
    assert_eq!(bed.kubectl("get ingresses -o name"), "");
    let options = "--ingress-auth staff=example.com/auth=staff-only --ingress-host apps.example";
    bed.project.ok(&format!("deploy {site} {options}"));
    assert_says(
        &bed.kubectl("get ingresses -o json"),
        &["staff-only", "apps.example"],
    );
}
