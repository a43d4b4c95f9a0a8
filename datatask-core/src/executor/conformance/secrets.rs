//! Secrets reach the program, and nothing else.

use std::io;

use async_trait::async_trait;

use super::case::{Case, assert_cannot_start, assert_exited, assert_lines};
use super::{Check, Suite, checks};
use crate::executor::{Secret, Secrets};

const TOKEN: &str = "token-$$-$(home)";
const KEY_FILE: &str = "{\n  \"private_key\": \"not a real key\"\n}\n";

/// The secret that the suite's jobs use.
///
/// Give it to an executor that takes [`Secrets`], or create it in the backend from
/// [`NAME`](Self::NAME) and [`secret`](Self::secret).
#[derive(Clone, Copy, Debug, Default)]
pub struct FixedSecret;

impl FixedSecret {
    /// The secret's name.
    pub const NAME: &str = "datatask-conformance";

    /// Its keys and values.
    pub fn secret() -> Secret {
        Secret::from_iter([("key.json", KEY_FILE), ("token", TOKEN)])
    }
}

#[async_trait]
impl Secrets for FixedSecret {
    async fn get(&self, name: &str) -> io::Result<Secret> {
        let missing = || io::Error::new(io::ErrorKind::NotFound, format!("no secret {name:?}"));
        (name == Self::NAME).then(Self::secret).ok_or_else(missing)
    }
}

pub fn checks(suite: &Suite) -> Vec<Check> {
    checks![
        a_missing_secret_folder_cannot_start,
        a_missing_env_secret_cannot_start,
        a_missing_key_of_a_secret_cannot_start if suite.has_secret,
        a_secret_is_a_folder_of_files if suite.has_secret,
        env_can_point_the_google_credentials_elsewhere if suite.has_secret,
        env_secrets_arrive_byte_for_byte if suite.has_secret,
        secrets_are_masked_in_logs_and_outputs if suite.has_secret && suite.masks_secrets,
        secrets_stay_masked_after_attaching
            if suite.has_secret && suite.masks_secrets && suite.reattaches,
    ]
}

async fn a_missing_secret_folder_cannot_start(case: &Case) {
    let job = case.script("true").svc_account_secret("no-such-secret");
    assert_cannot_start(&case.run(job).await, "no-such-secret");
}

async fn a_missing_env_secret_cannot_start(case: &Case) {
    let job = case.script("true").env_secret("V", "no-such-secret", "k");
    assert_cannot_start(&case.run(job).await, "no-such-secret");
}

async fn a_missing_key_of_a_secret_cannot_start(case: &Case) {
    let job = case.script("true");
    let job = job.env_secret("V", FixedSecret::NAME, "no-such-key");
    assert_cannot_start(&case.run(job).await, "no-such-key");
}

/// Values are printed in capitals, which no mask matches.
async fn a_secret_is_a_folder_of_files(case: &Case) {
    let script = r#"ls "$DATATASK_SECRET_DIR"
        cat "$GOOGLE_APPLICATION_CREDENTIALS" "$DATATASK_SECRET_DIR/token" | tr a-z A-Z"#;
    let job = case.script(script).svc_account_secret(FixedSecret::NAME);
    let record = case.run(job).await;
    assert_exited(&record, 0);
    let values = format!("{KEY_FILE}{TOKEN}").to_uppercase();
    let expected = ["key.json", "token"].into_iter().chain(values.lines());
    assert_lines(&record.stdout(), expected);
}

async fn env_can_point_the_google_credentials_elsewhere(case: &Case) {
    let job = case
        .script(r#"echo "$GOOGLE_APPLICATION_CREDENTIALS""#)
        .svc_account_secret(FixedSecret::NAME)
        .env("GOOGLE_APPLICATION_CREDENTIALS", "/elsewhere");
    assert_eq!(case.run(job).await.stdout(), ["/elsewhere"]);
}

async fn env_secrets_arrive_byte_for_byte(case: &Case) {
    let job = case
        .script(r#"printf '%s<%s>' "$FILE" "$TOKEN" | tr a-z A-Z"#)
        .env_secret("FILE", FixedSecret::NAME, "key.json")
        .env_secret("TOKEN", FixedSecret::NAME, "token");
    let record = case.run(job).await;
    assert_exited(&record, 0);
    let expected = format!("{KEY_FILE}<{TOKEN}>").to_uppercase();
    assert_lines(&record.stdout(), expected.lines());
}

async fn secrets_are_masked_in_logs_and_outputs(case: &Case) {
    let script = r#"echo "<$TOKEN>"; echo "leak=$TOKEN" >>"$DATATASK_OUTPUT""#;
    let job = case.script(script);
    let job = job.env_secret("TOKEN", FixedSecret::NAME, "token");
    let record = case.run(job).await;
    assert_eq!(record.stdout(), ["<***>"]);
    assert_eq!(record.outcome().outputs().get("leak"), Some("***"));

    let job = case.script(r#"cat "$DATATASK_SECRET_DIR/key.json""#);
    let record = case.run(job.svc_account_secret(FixedSecret::NAME)).await;
    assert_eq!(record.stdout(), ["{", "  ***", "}"]);
}

async fn secrets_stay_masked_after_attaching(case: &Case) {
    let script = r#"echo ready; sleep 2; echo "<$TOKEN>"; cat "$DATATASK_SECRET_DIR/key.json""#;
    let job = case.script(script).svc_account_secret(FixedSecret::NAME);
    let attempt = case.attempt(job.env_secret("TOKEN", FixedSecret::NAME, "token"));
    let earlier = case.start_idle(&attempt).await.detach().await;
    let record = case.trial(&attempt).attach(&earlier).finish().await;
    assert_eq!(record.stdout(), ["ready", "<***>", "{", "  ***", "}"]);
}
