//! Looks up the secrets that an attempt names.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use crate::definition::{EnvValue, SecretKeyRef};
use crate::executor::secrets::{find, find_key};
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
                EnvValue::Secret(reference) => value_of(source, reference, context).await?,
            };
            env.push((variable.name().to_owned(), value));
        }
        let mut folder = None;
        if let Some(name) = attempt.manifest().svc_account_secret() {
            let secret = folder.insert(find(source, name).await?);
            for (key, value) in secret.iter() {
                context.mask_secret(name, key, value);
            }
        }
        Ok(Self { env, folder })
    }
}

async fn value_of(
    source: Option<&dyn Secrets>,
    reference: &SecretKeyRef,
    context: &Context,
) -> Result<OsString, String> {
    let value = find_key(source, reference, context).await?;
    if value.contains(&0) {
        let (name, key) = (reference.name(), reference.key());
        return Err(format!(
            "the key {key:?} of the secret {name:?} holds a NUL, which no variable can carry: \
             use svc-account-secret"
        ));
    }
    Ok(OsString::from_vec(value))
}
