//! `config.json` gives the logins and proxies that it gives the `docker` program.

use std::os::unix::fs::PermissionsExt;
use std::{env, fs};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datatask_core::definition::PullPolicy;
use datatask_core::executor::conformance::Record;
use datatask_core::{Manifest, Reason};
use datatask_docker::{Build, BuildProgress, DockerBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const PRIVATE: &str = "localhost:5001/private/busybox:1";

fn config_folder(config: &Value) -> TempDir {
    let folder = TempDir::new().unwrap();
    write_files(folder.path(), &[("config.json", &config.to_string())]);
    folder
}

fn inline(password: &str) -> Value {
    json!({PRIVATE_REGISTRY: {"auth": STANDARD.encode(format!("tester:{password}"))}})
}

/// Credential helpers, each with the password that it is named after. None reads its input.
fn helpers() -> TempDir {
    let folder = TempDir::new().unwrap();
    for password in ["secret", "stale"] {
        let script = format!(
            r#"#!/bin/sh
            case $1 in
            get) echo '{{"Username": "tester", "Secret": "{password}"}}' ;;
            list) echo '{{"{PRIVATE_REGISTRY}": "tester"}}' ;;
            esac"#
        );
        let program = folder.path().join(format!("docker-credential-{password}"));
        fs::write(&program, script).unwrap();
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    }
    folder
}

async fn pull(config: &TempDir) -> Record {
    let job = script("true")
        .image(PRIVATE)
        .pull_policy(PullPolicy::Always);
    run(&executor().await.docker_config(config.path()), job).await
}

/// Returns what the build printed.
async fn build(config: &TempDir, dockerfile: &str, args: &[(&str, &str)]) -> Vec<BuildProgress> {
    write_files(config.path(), &[("code/Dockerfile", dockerfile)]);
    let image = unique("config") + ":1";
    let manifest = Manifest::builder("task").image_destination(&image);
    let mut build = Build::new(&manifest.build().unwrap(), config.path()).push(false);
    for (name, value) in args {
        build = build.build_arg(*name, *value);
    }
    socket();
    let builder = DockerBuilder::connect().await.unwrap();
    let (builder, mut printed) = (builder.docker_config(config.path()), Vec::new());
    let built = builder.build(&build, |line| printed.push(line)).await;
    assert!(built.is_ok(), "{built:?}");
    docker(&["rmi", &image]).await;
    printed
}

async fn assert_logs_in(config: Value) {
    let folder = config_folder(&config);
    let record = pull(&folder).await;
    assert!(record.outcome().is_success(), "{config}: {record:#?}");
    docker(&["rmi", PRIVATE]).await;
    build(&folder, &format!("FROM {PRIVATE}"), &[]).await;
    docker(&["rmi", PRIVATE]).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_helper_comes_before_a_login_in_the_file_for_pulls_and_builds() {
    let helpers = helpers();
    let path = format!("{}:{}", helpers.path().display(), env::var("PATH").unwrap());
    if ran_alone_with(&[("PATH", &path)]).await {
        return;
    }
    for config in [
        json!({"credsStore": "secret"}),
        json!({"credsStore": "secret", "auths": inline("stale")}),
        json!({"credsStore": "secret", "auths": {PRIVATE_REGISTRY: {"auth": ""}}}),
        json!({"credsStore": "secret", "auths": {PRIVATE_REGISTRY: {}}}),
        json!({"credsStore": "stale", "credHelpers": {PRIVATE_REGISTRY: "secret"}}),
        json!({"credsStore": "stale", "credHelpers": {PRIVATE_REGISTRY: ""}, "auths": inline("secret")}),
        json!({"credsStore": "absent", "auths": inline("secret")}),
    ] {
        assert_logs_in(config).await;
    }
    let record = pull(&config_folder(&json!({"credsStore": "absent"}))).await;
    let words = "cannot run docker-credential-absent";
    assert_failed(&record, Reason::ImagePull, words);
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn docker_auth_config_comes_before_the_file() {
    let variable = json!({"auths": inline("secret")}).to_string();
    if ran_alone_with(&[("DOCKER_AUTH_CONFIG", &variable)]).await {
        return;
    }
    assert_logs_in(json!({})).await;
    assert_logs_in(json!({"auths": inline("stale")})).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn proxies_reach_jobs_and_builds_as_with_dockers_own_client_unless_they_set_their_own() {
    let show = "echo $(env | grep -i _proxy= | sort)";
    let proxies = json!({"httpsProxy": "http://proxy.invalid:1", "noProxy": "a,b", "ftpProxy": ""});
    let other = json!({"httpProxy": "http://other.invalid:2"});
    for proxies in [
        json!({"default": proxies, "tcp://other.invalid:2375": other}),
        json!({"default": other, format!("unix://{}", socket()): proxies}),
    ] {
        let folder = config_folder(&json!({"proxies": proxies}));
        let config = format!("--config={}", folder.path().display());
        let expected = docker(&[&config, "run", "--rm", BUSYBOX, "sh", "-c", show]).await;
        assert_mentions(&expected, "https_proxy=http://proxy.invalid:1");
        let own = "HTTPS_PROXY=own NO_PROXY=a,b no_proxy=a,b";

        let executor = executor().await.docker_config(folder.path());
        assert_eq!(run(&executor, script(show)).await.stdout(), [&*expected]);
        let job = script(show).env("HTTPS_PROXY", "own");
        assert_eq!(run(&executor, job).await.stdout(), [own]);

        for (args, line) in [(&[][..], &*expected), (&[("HTTPS_PROXY", "own")], own)] {
            let dockerfile = format!("FROM {BUSYBOX}\nRUN {show} # {}", unique("uncached"));
            let printed = build(&folder, &dockerfile, args).await;
            let line = BuildProgress::Output(line.to_owned());
            assert!(printed.contains(&line), "{printed:#?}");
        }
    }
}
