use datatask_core::{Error, Outcome, RunState, StateMachine, StepState};

fn diamond() -> StateMachine {
    StateMachine::new(
        ["a", "b", "c", "d"],
        [("a", "b"), ("a", "c"), ("b", "d"), ("c", "d")],
    )
    .unwrap()
}

fn start_all(run: &mut StateMachine) -> Vec<String> {
    std::iter::from_fn(|| run.start_next()).collect()
}

#[test]
fn steps_become_ready_as_their_dependencies_succeed() {
    let mut run = diamond();
    for wave in [&["a"][..], &["b", "c"], &["d"]] {
        assert_eq!(
            (start_all(&mut run), run.state()),
            (
                wave.iter().map(|&step| step.to_owned()).collect(),
                RunState::Running
            )
        );
        wave.iter()
            .for_each(|step| run.finish(step, Outcome::success()).unwrap());
    }
    assert_eq!(run.state(), RunState::Succeeded);
}

#[test]
fn a_cancel_waits_for_the_running_step() {
    let mut run = diamond();
    start_all(&mut run);
    run.cancel();
    assert_eq!(run.state(), RunState::Running);
    run.finish("a", Outcome::stopped()).unwrap();
    assert_eq!(
        (run.state(), run.step_state("d")),
        (RunState::Cancelled, Some(StepState::Cancelled))
    );
}

#[test]
fn misuse_is_an_error() {
    assert!(matches!(
        diamond().finish("a", Outcome::success()),
        Err(Error::Conflict(_))
    ));
    assert!(matches!(
        diamond().finish("z", Outcome::success()),
        Err(Error::NotFound(_))
    ));
    for (edge, expected) in [
        (("a", "z"), "not a step"),
        (("z", "a"), "no step named"),
        (("a", "a"), "cycle"),
    ] {
        assert!(
            StateMachine::new(["a"], [edge])
                .unwrap_err()
                .to_string()
                .contains(expected)
        );
    }
}
