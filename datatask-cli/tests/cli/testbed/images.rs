//! `build`, `run --build`, and what only a real backend can refuse.

use serde_json::json;

use super::*;
use crate::support::*;

const REGISTRY: &str = "localhost:5001";
/// The testbed's `tester:secret`, as `docker login` writes it.
const AUTH: &str = "dGVzdGVyOnNlY3JldA==";

/// `a/flow` has one task with code, `a/coded`, and one without. Returns the image's tag.
fn write_code(bed: &Bed, instruction: &str) -> String {
    let (project, image) = (&bed.project, format!("{REGISTRY}/{}/task:1", bed.name));
    project.write(
        ".home/.docker/config.json",
        json!({"auths": {REGISTRY: {"auth": AUTH}}}).to_string(),
    );
    let dockerfile = format!("FROM {BUSYBOX}\nARG WORD=plain\nCOPY . /code\nRUN {instruction}\n");
    project.write("a/coded/code/Dockerfile", dockerfile);
    project.write("a/coded/code/.dockerignore", "private\n");
    project.write("a/coded/code/private", "");
    let more = json!({"image-destination": image, "image-pull-policy": "Always"});
    project.task(
        "a/coded",
        with(
            script("[ ! -e /code/private ] && cat /word && sleep 1"),
            more,
        ),
    );
    project.task(
        "a/plain",
        with(script("true"), json!({"image-source": BUSYBOX})),
    );
    let step = |task| json!({"name": task, "namespacetask": format!("a/{task}")});
    project.pipeline("a/flow", json!([step("coded"), step("plain")]));
    image
}

#[test]
#[ignore = "needs the testbed"]
fn code_is_built_pushed_to_the_private_registry_and_run_on_docker() {
    let bed = Bed::new("docker");
    let (project, image) = (&bed.project, write_code(&bed, "echo $WORD >/word"));
    let images = project.json("build a/flow --build-arg WORD=pushed");
    assert_has_keys(&images[0], &["id", "pushed"]);
    assert_eq!(
        (column(&images, "task"), column(&images, "image")),
        (vec!["a/coded".into()], vec![image.clone()])
    );
    tool(&format!("docker rmi {image}"));
    assert_says(&project.ok("run a/flow").out, &["coded | pushed"]);
    let output = project.ok("run a/coded --build --build-arg WORD=again");
    assert_says(
        &output.out,
        &["Building a/coded", "Step 4/4", "Pushed", "script | again"],
    );
    tool(&format!("docker rmi {image}"));
}

#[test]
#[ignore = "needs the testbed"]
fn code_is_built_pushed_to_the_private_registry_and_run_on_kubernetes() {
    let bed = Bed::new("kubernetes");
    let (project, image) = (&bed.project, write_code(&bed, "echo $WORD >/word"));
    let login = project.path(".home/.docker/config.json");
    bed.kubectl(&format!(
        "create secret docker-registry login --from-file=.dockerconfigjson={}",
        login.display()
    ));
    project.write(
        "pods.json",
        json!({"name": "defaults", "image-pull-secrets": ["login"]}).to_string(),
    );
    let output = project.ok("run a/flow --build --build-arg WORD=cluster --pod-defaults pods.json");
    assert_says(&output.out, &["Pushed", "coded | cluster"]);
    tool(&format!("docker rmi {image}"));
}

#[test]
#[ignore = "needs the testbed"]
fn a_failed_build_shows_the_instruction_and_its_output_and_starts_no_run() {
    let bed = Bed::new("docker");
    write_code(&bed, "echo no such $WORD module; exit 4");
    let output = bed.project.exits(1, "run a/flow --build --json");
    assert_says(
        output.json()["message"].as_str().unwrap(),
        &["Step 4/4 : RUN echo", "no such plain module"],
    );
    assert!(!bed.project.path(".datatask").exists());
}

#[test]
#[ignore = "needs the testbed"]
fn the_hosts_restrictions_decide_what_a_manifest_may_ask_of_kubernetes() {
    let bed = Bed::new("kubernetes");
    let project = &bed.project;
    let more = json!({"image-source": BUSYBOX, "kubernetes": {"hostname": "patched"}, "service-account": "default"});
    project.task("a/patched", with(script("hostname; sleep 1"), more));
    assert_says(
        &project.exits(2, "run a/patched").err,
        &["a/patched/manifest.json", "kubernetes"],
    );
    let narrow = "run a/patched --allow-pod-patch hostname --allow-service-accounts";
    assert_says(
        &project.exits(2, &format!("{narrow} ''")).err,
        &["service-account"],
    );
    assert_says(
        &project.exits(3, "run a/patched --namespace cli-absent").err,
        &["cli-absent"],
    );
    assert!(!project.path(".datatask").exists());
    assert_says(
        &project.ok(&format!("{narrow} default")).out,
        &["script | patched"],
    );
}
