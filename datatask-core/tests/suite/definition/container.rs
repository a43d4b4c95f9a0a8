//! The keys that say how a container runs, is masked and is retried.

use datatask_core::definition::{EnvValue, EnvVar, ParseOptions};
use datatask_core::{Manifest, Pipeline, Step};

fn manifest(keys: &str) -> String {
    format!(r#"{{"name": "m", {keys}}}"#)
}

#[test]
fn a_user_is_a_number_or_two() {
    for (written, uid, gid, shown) in [
        ("1000", 1000, None, "1000"),
        (r#""0""#, 0, None, "0"),
        (r#""1000:50""#, 1000, Some(50), "1000:50"),
    ] {
        let read = Manifest::from_json(manifest(&format!(r#""user": {written}"#))).unwrap();
        let user = read.user().unwrap();
        assert_eq!((user.uid(), user.gid()), (uid, gid));
        assert_eq!(user.to_string(), shown);
    }
}

#[test]
fn a_builder_sets_the_same_keys_as_a_file() {
    let built = Manifest::builder("m")
        .user("1:2")
        .working_dir("/app")
        .init(true)
        .shm_size("1.5Ki")
        .no_retry_exit_codes([255, 2])
        .env_var(EnvVar::secret("PORT", "db", "port").with_mask(false))
        .env_secret("PASSWORD", "db", "password")
        .build()
        .unwrap();
    let file = manifest(
        r#""user": "1:2", "working-dir": "/app", "init": true, "shm-size": 1536,
        "no-retry-exit-codes": [2, "255", 2], "env": [
        {"name": "PORT", "valueFrom": {"secretKeyRef": {"name": "db", "key": "port"}}, "mask": false},
        {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}]"#,
    );
    assert_eq!(Manifest::from_json(file).unwrap(), built);
    assert_eq!(Manifest::from_json(built.to_json()).unwrap(), built);
    assert_eq!(built.working_dir(), Some("/app"));
    assert_eq!(built.shm_size(), Some(1536));
    assert!(built.init());
    let is_masked =
        |variable: &EnvVar| matches!(variable.value(), EnvValue::Secret(secret) if secret.mask());
    assert!(built.env().iter().map(is_masked).eq([false, true]));

    let step = Step::new("a", "t").no_retry_exit_codes([0]);
    let refused = Pipeline::builder("p").step(step).build().unwrap_err();
    assert_eq!(refused.problems()[0].path(), "tasks[0].no-retry-exit-codes");
}

const MISFITS: [(&str, &str, &str); 12] = [
    (r#""user": "airflow""#, "user", "takes only numbers"),
    (r#""user": "1000:staff""#, "user", "takes only numbers"),
    (r#""user": -1"#, "user", "from 0 to"),
    (r#""user": 2147483648"#, "user", "from 0 to"),
    (r#""working-dir": "app""#, "working-dir", "absolute"),
    (
        r#""working-dir": "/${{ run.id }}""#,
        "working-dir",
        "not filled in",
    ),
    (r#""shm-size": 0"#, "shm-size", "leave the key out"),
    (r#""init": "tini""#, "init", "neither true nor false"),
    (
        r#""no-retry-exit-codes": 2"#,
        "no-retry-exit-codes",
        "a list",
    ),
    (
        r#""no-retry-exit-codes": [1, 0]"#,
        "no-retry-exit-codes[1]",
        "1 to 255",
    ),
    (
        r#""no-retry-exit-codes": [256]"#,
        "no-retry-exit-codes[0]",
        "1 to 255",
    ),
    (
        r#""env": [{"name": "A", "mask": true}]"#,
        "env[0].mask",
        "only a secret",
    ),
];

#[test]
fn a_value_that_does_not_fit_is_refused_with_advice() {
    for (keys, path, advice) in MISFITS {
        let invalid = Manifest::from_json(manifest(keys)).unwrap_err();
        let [problem] = invalid.problems() else {
            panic!("{invalid}")
        };
        assert_eq!(problem.path(), path);
        assert!(problem.message().contains(advice), "{invalid}");
    }
}

#[test]
fn with_unknown_keys_allowed_a_new_key_that_does_not_fit_is_only_a_warning() {
    let lenient = ParseOptions::new().allow_unknown_keys(true);
    for (keys, path, advice) in MISFITS {
        let parsed = lenient.manifest(manifest(keys)).unwrap();
        let [warning] = parsed.warnings() else {
            panic!("{:?}", parsed.warnings())
        };
        assert_eq!(warning.path(), path);
        assert!(warning.message().contains(advice), "{warning}");
        assert!(warning.line().is_some());
        let key = path
            .trim_start_matches("env[0].")
            .split('[')
            .next()
            .unwrap();
        assert!(!parsed.value().to_json().contains(key), "{keys}");
    }
    let mixed = lenient.manifest(manifest(r#""user": "me", "init": true"#));
    assert!(mixed.unwrap().value().init());
    assert!(
        lenient
            .manifest(manifest(r#""user": "me", "retries": "x""#))
            .is_err()
    );
}
