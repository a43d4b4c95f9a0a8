//! Looks up the secrets that an attempt names.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::definition::{EnvValue, SecretKeyRef};
use crate::executor::{Attempt, Context, Secret, Secrets};

/// An attempt's environment and secret folder, with the values of its secrets.
pub struct Resolved {
    pub env: Vec<(String, OsString)>,
    pub folder: Option<Secret>,
}

impl Resolved {
    /// Masks every value that it finds. An error says why the attempt cannot start.
    pub async fn find(
        source: Option<&dyn Secrets>,
        attempt: &Attempt,
        context: &Context,
    ) -> Result<Self, String> {
        let mut env = Vec::new();
        for variable in attempt.env() {
            let value = match variable.value() {
                EnvValue::Text(text) => text.into(),
                EnvValue::Secret(reference) => {
                    let value = value_of(source, reference).await?;
                    if reference.mask() {
                        context.mask_secret(reference.name(), reference.key(), value.as_bytes());
                    }
                    value
                }
            };
            env.push((variable.name().to_owned(), value));
        }
        let mut folder = None;
        if let Some(name) = attempt.manifest().svc_account_secret() {
            let secret = folder.insert(get(source, name).await?);
            for (key, value) in secret.iter() {
                context.mask_secret(name, key, value);
            }
        }
        Ok(Self { env, folder })
    }
}

async fn get(source: Option<&dyn Secrets>, name: &str) -> Result<Secret, String> {
    let source = source.ok_or_else(|| {
        format!("it needs the secret {name:?}, but the process executor was given no secrets")
    })?;
    source.get(name).await.map_err(|error| error.to_string())
}

async fn value_of(
    source: Option<&dyn Secrets>,
    reference: &SecretKeyRef,
) -> Result<OsString, String> {
    let (name, key) = (reference.name(), reference.key());
    match get(source, name).await?.get(key) {
        None => Err(format!("the secret {name:?} has no key {key:?}")),
        Some(value) if value.contains(&0) => Err(format!(
            "the key {key:?} of the secret {name:?} holds a NUL, which no variable can carry: \
             use svc-account-secret"
        )),
        Some(value) => Ok(OsStr::from_bytes(value).to_owned()),
    }
}
