//! Named functions with state, typed values and secrets.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use datatask_core::chrono::NaiveDate;
use datatask_core::executor::{Env, Input, Secret, State};
use datatask_core::{
    Attempt, Context, Engine, Failure, Functions, LogQuery, Manifest, Pipeline, Reason,
    RetryRequest, RunHandle, RunRequest, Secrets, Step, StepState, StepStatus, async_trait,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::{log_text, seconds};

async fn start<S: Clone + Send + Sync + 'static>(functions: Functions<S>, step: Step) -> RunHandle {
    let engine = Engine::builder(functions).start().await.unwrap();
    let steps = Pipeline::builder("test").step(step).build().unwrap();
    engine.run(steps).await.unwrap()
}

async fn end(run: &RunHandle) -> StepStatus {
    run.wait().await.unwrap().steps()[0].clone()
}

fn reasons(step: &StepStatus) -> Vec<Option<Reason>> {
    step.attempts().iter().map(|it| it.reason()).collect()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Plan {
    Free,
    Paid { seats: u8 },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Usage {
    code: String,
    quoted: String,
    rows: u128,
    share: f64,
    late: bool,
    day: NaiveDate,
    note: Option<String>,
    limit: Option<i32>,
    tables: Vec<String>,
    sizes: BTreeMap<String, u32>,
    free: Plan,
    paid: Plan,
    extra: Value,
}

fn usage(code: String) -> Usage {
    Usage {
        code,
        quoted: "\"é\"\n${{ run.id }}".into(),
        rows: u128::MAX,
        share: 0.1 + 0.2,
        late: true,
        day: "2027-01-31".parse().unwrap(),
        note: None,
        limit: Some(-1),
        tables: vec!["a,b".into(), String::new()],
        sizes: [("a".into(), 1)].into(),
        free: Plan::Free,
        paid: Plan::Paid { seats: 2 },
        extra: json!({"a": [1]}),
    }
}

#[derive(Deserialize)]
struct Tenant {
    code: String,
}

#[derive(Deserialize)]
struct Count {
    rows: u8,
}

type Seen = Arc<Mutex<Vec<Usage>>>;

async fn extract(Input(tenant): Input<Tenant>) -> Result<Usage, Failure> {
    Ok(usage(tenant.code))
}

async fn record(State(seen): State<Seen>, Input(usage): Input<Usage>) {
    seen.lock().unwrap().push(usage);
}

async fn count(Input(count): Input<Count>) -> io::Result<Value> {
    Ok(json!({"rows": count.rows}))
}

#[tokio::test]
async fn typed_values_pass_between_functions_unchanged() {
    let seen = Seen::default();
    let functions = Functions::with_state(seen.clone())
        .add("extract", extract)
        .add("record", record);
    let keys = "code quoted rows share late day note limit tables sizes free paid extra";
    let mut last = Step::function("record").with_name("last");
    for key in keys.split(' ') {
        last = last.param_from("extract", key);
    }
    let steps = Pipeline::builder("billing")
        .required_param("code")
        .step(Step::function("extract").pass_params(["code"]))
        .step(last)
        .build()
        .unwrap();
    assert_eq!(Pipeline::from_json(steps.to_json()).unwrap(), steps);
    let engine = Engine::builder(functions).start().await.unwrap();
    let run = engine
        .run(RunRequest::new(&steps).param("code", "007"))
        .await
        .unwrap();
    let status = run.wait().await.unwrap();
    assert!(
        status.is_success() && status.warnings().is_empty(),
        "{status:?}"
    );
    let retry = run
        .retry_with(RetryRequest::new().param("code", "null"))
        .await
        .unwrap();
    retry.wait().await.unwrap();
    assert_eq!(
        *seen.lock().unwrap(),
        [usage("007".into()), usage("null".into())]
    );
}

#[tokio::test]
async fn a_task_that_no_function_can_run_is_refused_when_submitted() {
    let engine = Engine::builder(Functions::new().add("count", count))
        .start()
        .await
        .unwrap();
    for (task, refusal) in [
        (
            Manifest::builder("coumt"),
            "no function `coumt`; did you mean `count`?",
        ),
        (
            Manifest::builder("count").cmd(["false"]),
            "cmd: a function cannot use this",
        ),
    ] {
        let error = engine
            .run(task.build().unwrap())
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains(refusal), "{error}");
    }
}

#[test]
#[should_panic = "the function `count` is added twice"]
fn a_name_is_added_once() {
    let _ = Functions::new().add("count", count).add("count", count);
}

#[tokio::test(start_paused = true)]
async fn a_param_that_does_not_fit_is_named_and_not_retried() {
    for (name, value, message, warnings) in [
        ("rows", "300", "`rows`: expected u8", 0),
        ("row", "3", "missing field `rows`", 1),
    ] {
        let step = Step::function("count").param(name, value).retries(2);
        let run = start(Functions::new().add("count", count), step).await;
        let step = end(&run).await;
        assert_eq!(reasons(&step), [Some(Reason::BadInput)]);
        assert!(
            step.attempts()[0].message().unwrap().contains(message),
            "{step:?}"
        );
        assert_eq!(run.status().await.unwrap().warnings().len(), warnings);
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_is_retried_unless_it_is_permanent() {
    async fn flaky(attempt: Attempt) -> Result<(), Failure> {
        if attempt.id().number() == 1 {
            "x".parse::<u8>()?;
        }
        Err(Failure::permanent("the card was declined"))
    }
    let run = start(
        Functions::new().add("flaky", flaky),
        Step::function("flaky").retries(5),
    )
    .await;
    let step = end(&run).await;
    let messages: Vec<_> = step
        .attempts()
        .iter()
        .map(|it| it.message().unwrap())
        .collect();
    assert_eq!(
        messages,
        ["invalid digit found in string", "the card was declined"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_result_that_cannot_be_outputs_fails_without_repeating_the_work() {
    for value in [
        json!(3),
        json!({"a b": 1}),
        json!({"big": "x".repeat(5000)}),
    ] {
        let give = |State(value): State<Value>| async { Ok::<_, Failure>(value) };
        let functions = Functions::with_state(value).add("give", give);
        let run = start(functions, Step::function("give").retries(1)).await;
        assert_eq!(reasons(&end(&run).await), [Some(Reason::BadOutput)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_function_can_finish_despite_a_stop_within_its_grace() {
    async fn charge(State(time): State<u64>, context: Context) {
        context.finish_despite_stop();
        seconds(time).await;
    }
    let step = Step::function("charge")
        .timeout(Duration::from_secs(5))
        .retries(1);
    for (time, expected) in [(10, vec![None]), (100, vec![Some(Reason::Timeout); 2])] {
        let run = start(
            Functions::with_state(time).add("charge", charge),
            step.clone(),
        )
        .await;
        assert_eq!(reasons(&end(&run).await), expected);
    }
    let run = start(Functions::with_state(3).add("charge", charge), step).await;
    seconds(1).await;
    run.cancel().await.unwrap();
    assert_eq!(end(&run).await.state(), StepState::Succeeded);
}

#[tokio::test(start_paused = true)]
async fn the_error_of_a_stopped_function_is_kept_in_its_log() {
    async fn load(context: Context) -> Result<(), &'static str> {
        context.stop_requested().await;
        seconds(1).await;
        Err("rolled back")
    }
    let run = start(Functions::new().add("load", load), Step::function("load")).await;
    seconds(1).await;
    run.cancel().await.unwrap();
    assert_eq!(end(&run).await.state(), StepState::Cancelled);
    assert_eq!(log_text(&run, LogQuery::new()).await, ["rolled back"]);
}

struct Vault;

#[async_trait]
impl Secrets for Vault {
    async fn get(&self, _: &str) -> io::Result<Secret> {
        Ok([("token", &b"hunter2-hunter2"[..]), ("binary", b"\xff")]
            .into_iter()
            .collect())
    }
}

#[tokio::test]
async fn a_function_reads_secrets_which_are_masked() {
    async fn leak(env: Env, context: Context) -> Result<(), Failure> {
        let token = env.get("TOKEN").ok_or("no token")?;
        assert_eq!(token, "hunter2-hunter2");
        assert!(!format!("{env:?}").contains(token));
        context.log(format!("using {token}")).await;
        Err(format!("{token} was refused").into())
    }
    let functions = Functions::new().add("leak", leak);
    let step = |key| Step::function("leak").env_secret("TOKEN", "api", key);
    let run = start(functions.clone().secrets(Vault), step("token")).await;
    assert_eq!(
        end(&run).await.attempts()[0].message(),
        Some("*** was refused")
    );
    assert_eq!(log_text(&run, LogQuery::new()).await, ["using ***"]);

    for (functions, key) in [
        (functions.clone().secrets(Vault), "absent"),
        (functions.clone().secrets(Vault), "binary"),
        (functions, "token"),
    ] {
        let run = start(functions, step(key)).await;
        assert_eq!(reasons(&end(&run).await), [Some(Reason::CannotStart)]);
    }
}
