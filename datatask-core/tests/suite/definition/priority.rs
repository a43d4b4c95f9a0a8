//! The key `priority`, which a manifest and a pipeline share.

use datatask_core::definition::ParseOptions;
use datatask_core::{Manifest, Pipeline, Step};

fn manifest(priority: &str) -> String {
    format!(r#"{{"name": "m", "priority": {priority}}}"#)
}

fn pipeline(priority: &str) -> String {
    format!(r#"{{"name": "p", "priority": {priority}, "tasks": [{{"name": "a", "task": "t"}}]}}"#)
}

#[test]
fn a_file_and_a_builder_give_the_same_priority() {
    for (written, priority) in [("-100", -100), ("0", 0), (r#""+7""#, 7), ("100.0", 100)] {
        let built = Manifest::builder("m").priority(priority).build().unwrap();
        assert_eq!(built.priority(), Some(priority));
        assert_eq!(Manifest::from_json(manifest(written)).unwrap(), built);
        assert_eq!(Manifest::from_json(built.to_json()).unwrap(), built);

        let built = Pipeline::builder("p").step(Step::new("a", "t"));
        let built = built.priority(priority).build().unwrap();
        assert_eq!(built.priority(), Some(priority));
        assert_eq!(Pipeline::from_json(pipeline(written)).unwrap(), built);
        assert_eq!(Pipeline::from_json(built.to_json()).unwrap(), built);
    }
}

#[test]
fn a_misfit_is_refused_or_with_unknown_keys_allowed_ignored() {
    let lenient = ParseOptions::new().allow_unknown_keys(true);
    for written in ["101", "-101", "1000", "1.5", r#""high""#, "[1]"] {
        for invalid in [
            Manifest::from_json(manifest(written)).unwrap_err(),
            Pipeline::from_json(pipeline(written)).unwrap_err(),
        ] {
            let [problem] = invalid.problems() else {
                panic!("{invalid}")
            };
            assert_eq!(problem.path(), "priority");
            assert!(problem.message().contains("a whole number"), "{invalid}");
        }

        let task = lenient.manifest(manifest(written)).unwrap();
        assert_eq!(task.warnings().len(), 1);
        assert!(!task.value().to_json().contains("priority"));
        let steps = lenient.pipeline(pipeline(written)).unwrap();
        assert_eq!(steps.warnings().len(), 1);
        assert!(!steps.value().to_json().contains("priority"));
    }
}

#[test]
fn a_builder_refuses_a_priority_out_of_range() {
    let steps = Pipeline::builder("p").step(Step::new("a", "t"));
    for invalid in [
        Manifest::builder("m").priority(101).build().unwrap_err(),
        steps.priority(-101).build().unwrap_err(),
    ] {
        assert!(invalid.to_string().contains("-100 to 100"), "{invalid}");
    }
}

#[test]
fn a_priority_on_a_step_or_in_defaults_is_pointed_to_its_place() {
    let file = r#"{"name": "p", "defaults": {"priority": 1},
        "tasks": [{"name": "a", "task": "t", "priority": 1}]}"#;
    let invalid = Pipeline::from_json(file).unwrap_err();
    let advice = invalid.to_string();
    assert_eq!(advice.matches("top of the pipeline").count(), 2, "{advice}");
}
