//! The program is given exactly what the attempt says.

use chrono::DateTime;
use futures_util::future::join_all;

use super::case::{Case, assert_exited, assert_lines};
use super::{Check, Suite, checks};
use crate::{AttemptId, RunId};

/// Texts that a shell, Kubernetes or a careless encoding would change.
const AWKWARD: [&str; 11] = [
    "$$",
    "$(HOME) $(PATH) $(DATATASK_STEP) $$(HOME)",
    "$HOME ${HOME} `id` $",
    r#"it's "quoted" \ \n"#,
    "two\nlines\n",
    "\r\n\ttab",
    "été 日本 🦀",
    "",
    " a=b; * ",
    "--help",
    "{{ ref('x') }}",
];

/// Defines `hex`, which prints its argument's bytes on one line, whatever they are.
const HEX: &str = r#"hex() { printf %s "$1" | od -An -v -tx1 | tr -d ' \n'; echo; }"#;

pub fn checks(_: &Suite) -> Vec<Check> {
    checks![
        cmd_and_args_arrive_byte_for_byte,
        env_arrives_byte_for_byte,
        a_params_value_is_never_expanded_again,
        a_value_of_100_kib_arrives_whole,
        the_datatask_variables_are_set,
        standard_input_is_empty,
        any_step_name_gets_a_workload_of_its_own,
    ]
}

fn hex(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02x}")).collect()
}

async fn cmd_and_args_arrive_byte_for_byte(case: &Case) {
    let script = format!(r#"{HEX}; for arg; do hex "$arg"; done"#);
    let cmd = ["sh", "-c", &script, "sh"].into_iter().chain(AWKWARD);
    let record = case.run(case.script("").cmd(cmd).args(AWKWARD)).await;
    assert_exited(&record, 0);
    assert_lines(&record.stdout(), AWKWARD.repeat(2).into_iter().map(hex));
}

async fn env_arrives_byte_for_byte(case: &Case) {
    let prints = (0..AWKWARD.len()).map(|i| format!(r#"; hex "${{V{i}-unset}}""#));
    let mut job = case.script(&format!("{HEX}{}", prints.collect::<String>()));
    for (i, text) in AWKWARD.into_iter().enumerate() {
        job = job.env(format!("V{i}"), text);
    }
    let record = case.run(job).await;
    assert_exited(&record, 0);
    assert_lines(&record.stdout(), AWKWARD.map(hex));
}

async fn a_params_value_is_never_expanded_again(case: &Case) {
    let value = "${{ run.id }} $${{ x }} $(HOME) '\"\n";
    let job = case
        .script(&format!(r#"{HEX}; hex "$1"; hex "$VALUE""#))
        .required_param("value")
        .args(["sh", "${{ params.value }}"])
        .env("VALUE", "${{ params.value }}");
    let id = AttemptId::new(RunId::random(), "job", 1);
    let attempt = case.attempt_as(id, job, |attempt| attempt.param("value", value));
    let record = case.trial(&attempt).run().finish().await;
    assert_exited(&record, 0);
    assert_lines(&record.stdout(), [hex(value), hex(value)]);
}

async fn a_value_of_100_kib_arrives_whole(case: &Case) {
    let value = "x".repeat(100 << 10);
    let job = case.script("echo ${#1} ${#VALUE}").args(["sh", &value]);
    let record = case.run(job.env("VALUE", &value)).await;
    assert_exited(&record, 0);
    assert_eq!(record.stdout(), ["102400 102400"]);
}

async fn the_datatask_variables_are_set(case: &Case) {
    let script = r#"printf '%s\n' "$DATATASK_RUN_ID" "$DATATASK_STEP" "$DATATASK_ATTEMPT" \
        "$DATATASK_SCHEDULED_TIME" "${DATATASK_SECRET_DIR-unset}""#;
    let (run, tick) = (RunId::random(), "2026-03-29T03:00:00+02:00");
    let time = DateTime::parse_from_rfc3339(tick).unwrap_or_default();
    let id = AttemptId::new(run.clone(), "load[3]", 2);
    let attempt = case.attempt_as(id, case.script(script), |a| a.scheduled_time(time));
    let record = case.trial(&attempt).run().finish().await;
    assert_exited(&record, 0);
    let expected = [run.as_str(), "load[3]", "2", tick, "unset"];
    assert_lines(&record.stdout(), expected);
}

async fn standard_input_is_empty(case: &Case) {
    let record = case.run(case.script("wc -c | tr -d ' '")).await;
    assert_exited(&record, 0);
    assert_eq!(record.stdout(), ["0"]);
}

async fn any_step_name_gets_a_workload_of_its_own(case: &Case) {
    let long = "Long_".repeat(40);
    let attempts = [
        ("a_b", 1),
        ("a_b", 2),
        ("A-B", 1),
        ("../été $(HOME) $$", 1),
        (&long, 1),
        (&long[..199], 1),
    ];
    let run = RunId::random();
    let script = r#"echo "$DATATASK_STEP/$DATATASK_ATTEMPT""#;
    let trials = attempts.map(|(step, number)| {
        let id = AttemptId::new(run.clone(), step, number);
        let attempt = case.attempt_as(id, case.script(script), |a| a);
        case.trial(&attempt).run().finish()
    });
    for (record, (step, number)) in join_all(trials).await.iter().zip(attempts) {
        assert_exited(record, 0);
        assert_eq!(record.stdout(), [format!("{step}/{number}")]);
    }
}
