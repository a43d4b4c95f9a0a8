use datatask_core::definition::{ManifestBuilder, Volume};
use serde_json::json;

use super::*;

fn job() -> ManifestBuilder {
    Manifest::builder("job").image("busybox:1")
}

fn rules(restrictions: Restrictions) -> PodRules {
    PodRules {
        restrictions,
        ..Default::default()
    }
}

#[track_caller]
fn refused_key(rules: &PodRules, job: ManifestBuilder) -> String {
    let refusal = rules.check(&job.build().unwrap()).unwrap_err();
    refusal.key().to_owned()
}

fn program<'a>(manifest: &'a Manifest, env: &[EnvVar]) -> Program<'a> {
    Program {
        manifest,
        image: manifest.image(),
        cmd: &[],
        args: &[],
        env: env.to_vec(),
    }
}

#[test]
fn a_manifest_may_name_only_what_the_host_allows() {
    let restrictions = Restrictions::new().secrets(["ok"]).volumes(["ok"]);
    let rules = rules(restrictions.service_accounts(["ok"]).any_pod_patch());
    let naming = |name: &str| {
        let patched = |patch| ("kubernetes", job().kubernetes(patch));
        let volume =
            |source: &str, key: &str| json!({"volumes": [{"name": "v", source: {key: name}}]});
        let env_from = json!([{"secretRef": {"name": name}}]);
        [
            ("env.V", job().env_secret("V", name, "k")),
            ("svc-account-secret", job().svc_account_secret(name)),
            ("image-pull-secrets", job().image_pull_secret(name)),
            ("volumes", job().volume(Volume::new(name, "/v"))),
            ("service-account", job().service_account(name)),
            patched(json!({"serviceAccountName": name})),
            patched(json!({"imagePullSecrets": [{"name": name}]})),
            patched(json!({"containers": [{"name": "main", "envFrom": env_from}]})),
            patched(volume("secret", "secretName")),
            patched(volume("persistentVolumeClaim", "claimName")),
        ]
    };
    for (key, job) in naming("other") {
        assert_eq!(refused_key(&rules, job), key);
    }
    for (_, job) in naming("ok") {
        assert_eq!(rules.check(&job.build().unwrap()), Ok(()));
    }
}

#[test]
fn a_steps_own_env_is_restricted_too() {
    let (manifest, env) = (job().build().unwrap(), [EnvVar::secret("V", "other", "k")]);
    let rules = rules(Restrictions::new().secrets(["ok"]));
    let refusal = rules.spec(program(&manifest, &env), Default::default());
    assert_eq!(refusal.unwrap_err().key(), "env.V");
}

#[test]
fn a_patch_needs_the_hosts_leave_for_each_key() {
    let patched = job().kubernetes(json!({"hostNetwork": true}));
    let selectors_only = Restrictions::new().pod_patch_keys(["nodeSelector"]);
    for restrictions in [Restrictions::new(), selectors_only] {
        assert_eq!(
            refused_key(&rules(restrictions), patched.clone()),
            "kubernetes"
        );
    }
}

#[test]
fn a_patch_that_would_be_dropped_or_break_a_promise_is_refused_with_its_path() {
    let rules = rules(Restrictions::new().any_pod_patch());
    let output = json!({"name": "main", "terminationMessagePath": "/x"});
    for (patch, path) in [
        (json!({"nodeSelectors": {}}), ".nodeSelectors"),
        (
            json!({"tolerations": [{"keys": "a"}]}),
            ".tolerations[0].keys",
        ),
        (json!({"tolerations": 3}), ""),
        (json!({"restartPolicy": "OnFailure"}), ".restartPolicy"),
        (json!({"containers": [{"image": "x"}]}), ".containers[0]"),
        (
            json!({"containers": [output]}),
            ".containers[0].terminationMessagePath",
        ),
    ] {
        assert_eq!(
            refused_key(&rules, job().kubernetes(patch)),
            format!("kubernetes{path}")
        );
    }
}

#[test]
fn a_missing_image_and_illegal_or_reserved_label_keys_are_refused() {
    let rules = PodRules::default();
    assert_eq!(
        refused_key(&rules, Manifest::builder("job")),
        "image-source"
    );
    for key in ["a b", "Example.com/a", "datatask.workload", "job-name"] {
        assert_eq!(refused_key(&rules, job().label(key, "v")), "labels");
    }
    let legal = job().label("app.kubernetes.io/name", "v");
    assert_eq!(rules.check(&legal.build().unwrap()), Ok(()));
}

#[test]
fn default_env_is_merged_by_name_and_exempt_from_restrictions() {
    let defaults = Manifest::builder("defaults").env("A", "default");
    let mut rules = rules(Restrictions::new().secrets(["ok"]));
    rules.defaults = Some(defaults.env_secret("B", "host", "k").build().unwrap());
    let (manifest, env) = (job().build().unwrap(), [EnvVar::new("A", "$(own)")]);
    let spec = rules.spec(program(&manifest, &env), Default::default());
    let secret = json!({"secretKeyRef": {"name": "host", "key": "k"}});
    let expected = json!([{"name": "A", "value": "$$(own)"}, {"name": "B", "valueFrom": secret}]);
    assert_eq!(json!(spec.unwrap().containers[0].env), expected);
}
