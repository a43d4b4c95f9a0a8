//! What a function may take.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::input;
use crate::definition::EnvValue;
use crate::executor::secrets::find_key;
use crate::executor::{Attempt, Context, Secrets};

/// A function's argument: a clone of what [`Functions::with_state`](super::Functions::with_state)
/// was given.
#[derive(Clone, Copy, Debug)]
pub struct State<S>(pub S);

/// A function's argument: the task's params, as a struct or a map.
///
/// Each field's type says how its text is read. A string is the text itself, a number or a `bool`
/// is parsed, and a list, a map or a struct is JSON. An `Option` is `None` if its param is absent or
/// empty. A param that does not fit fails the step as `bad-input`, with no retry.
#[derive(Clone, Copy, Debug)]
pub struct Input<T>(pub T);

/// A function's argument: the step's `env`, with the values of its secrets. It holds nothing of the
/// host's own environment, and `Debug` shows the names alone.
#[derive(Clone)]
pub struct Env(Arc<BTreeMap<String, String>>);

impl Env {
    /// The value of the variable `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// An error says why the attempt cannot start.
    pub(super) async fn resolve(
        source: Option<&dyn Secrets>,
        attempt: &Attempt,
        context: &Context,
    ) -> Result<Self, String> {
        let mut env = BTreeMap::new();
        for variable in attempt.env() {
            let value = match variable.value() {
                EnvValue::Text(text) => text.clone(),
                EnvValue::Secret(secret) => {
                    let (name, key) = (secret.name(), secret.key());
                    String::from_utf8(find_key(source, secret, context).await?).map_err(|_| {
                        format!("the key {key:?} of the secret {name:?} is not UTF-8 text; encode it, such as in base64")
                    })?
                }
            };
            env.insert(variable.name().to_owned(), value);
        }
        Ok(Self(Arc::new(env)))
    }
}

impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Env").field(&self.0.keys()).finish()
    }
}

/// All that a function's arguments are taken from.
#[derive(Debug)]
pub struct Call<S> {
    pub(super) state: S,
    pub(super) attempt: Attempt,
    pub(super) context: Context,
    pub(super) env: Env,
}

/// The params that a function's input reads, if it is a plain struct.
pub type Fields = Option<&'static [&'static str]>;

#[diagnostic::on_unimplemented(
    message = "a function cannot take `{Self}`",
    note = "take `State<{S}>`, `Input<T>` where `T` derives `Deserialize`, `Env`, `Attempt` or `Context`"
)]
pub trait Argument<S>: Sized {
    fn take(call: &Call<S>) -> Result<Self, String>;

    fn fields() -> Fields {
        None
    }
}

impl<S: Clone> Argument<S> for State<S> {
    fn take(call: &Call<S>) -> Result<Self, String> {
        Ok(Self(call.state.clone()))
    }
}

impl<S, T: DeserializeOwned> Argument<S> for Input<T> {
    fn take(call: &Call<S>) -> Result<Self, String> {
        let input = input::read(call.attempt.params());
        input.map(Self).map_err(|error| {
            let name = call.attempt.manifest().name();
            format!("the params do not fit the input of the function `{name}`: {error}")
        })
    }

    fn fields() -> Fields {
        input::fields::<T>()
    }
}

impl<S> Argument<S> for Env {
    fn take(call: &Call<S>) -> Result<Self, String> {
        Ok(call.env.clone())
    }
}

impl<S> Argument<S> for Attempt {
    fn take(call: &Call<S>) -> Result<Self, String> {
        Ok(call.attempt.clone())
    }
}

impl<S> Argument<S> for Context {
    fn take(call: &Call<S>) -> Result<Self, String> {
        Ok(call.context.clone())
    }
}
