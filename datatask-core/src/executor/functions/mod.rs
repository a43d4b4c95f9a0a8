//! An executor of named async functions.

mod arguments;
mod handler;
mod input;
mod output;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use super::function::run_function;
use super::{Attempt, Context, Executor, ExecutorError, Outcome, Secrets, Unsupported};
use crate::definition::{FUNCTIONS, Manifest, closest};
use crate::{AttemptId, Reason};
use arguments::{Call, Fields};
pub use arguments::{Env, Input, State};
pub use handler::Function;

/// Runs async functions of the host's own. Its name is `functions`.
///
/// A task's `name` says which function it calls, and [`Step::function`](crate::Step::function)
/// makes such a task. A run that names an unknown function is refused. [`Function`] lists what one
/// may take and return. They stop as a closure of [`from_fn`](super::from_fn) does.
///
/// ```
/// use datatask_core::executor::{Input, State};
/// use datatask_core::{Engine, Failure, Functions, Pipeline, RunRequest, Step};
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Deserialize)]
/// struct Month { days: u64 }
/// #[derive(Serialize, Deserialize)]
/// struct Usage { hours: u64 }
/// #[derive(Serialize)]
/// struct Invoice { cents: u64 }
///
/// async fn measure(Input(month): Input<Month>) -> Result<Usage, Failure> {
///     Ok(Usage { hours: month.days * 24 })
/// }
///
/// async fn bill(State(rate): State<u64>, Input(usage): Input<Usage>) -> Result<Invoice, Failure> {
///     Ok(Invoice { cents: usage.hours * rate })
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
/// let functions = Functions::with_state(5).add("measure", measure).add("bill", bill);
/// let billing = Pipeline::builder("billing")
///     .required_param("days")
///     .step(Step::function("measure").pass_params(["days"]))
///     .step(Step::function("bill").param_from("measure", "hours"))
///     .build()?;
///
/// let engine = Engine::builder(functions).start().await?;
/// let status = engine.run(RunRequest::new(billing).param("days", "30")).await?.wait().await?;
/// assert_eq!(status.steps()[1].outputs().get("cents"), Some("3600"));
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Functions<S = ()> {
    state: S,
    entries: BTreeMap<String, Entry<S>>,
    secrets: Option<Arc<dyn Secrets>>,
}

type Erased<S> = dyn Fn(Call<S>) -> BoxFuture<'static, Outcome> + Send + Sync;

#[derive(Clone)]
struct Entry<S> {
    function: Arc<Erased<S>>,
    fields: Fields,
}

impl Functions {
    /// No functions yet, and no state.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<S: Clone + Send + Sync + 'static> Functions<S> {
    /// No functions yet. Each call of one that takes a [`State`] gets a clone of `state`.
    pub fn with_state(state: S) -> Self {
        Self {
            state,
            entries: BTreeMap::new(),
            secrets: None,
        }
    }

    /// Adds a function.
    ///
    /// # Panics
    /// One of that name was added already.
    #[track_caller]
    pub fn add<F: Function<S, A>, A>(mut self, name: impl Into<String>, function: F) -> Self {
        let name = name.into();
        assert!(
            !self.entries.contains_key(&name),
            "the function `{name}` is added twice; keep one"
        );
        let entry = Entry {
            function: Arc::new(move |call| function.call(call)),
            fields: F::fields(),
        };
        self.entries.insert(name, entry);
        self
    }

    /// Where to find the secrets that a step's `env` names. Functions read them from [`Env`].
    pub fn secrets(mut self, secrets: impl Secrets) -> Self {
        self.secrets = Some(Arc::new(secrets));
        self
    }

    fn find(&self, name: &str) -> Result<&Entry<S>, String> {
        self.entries.get(name).ok_or_else(|| {
            let known = || self.entries.keys().map(String::as_str);
            let fix = match closest(name, known()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("add it, or name one of {:?}", Vec::from_iter(known())),
            };
            format!("the host has no function `{name}`; {fix}")
        })
    }
}

#[async_trait]
impl<S: Clone + Send + Sync + 'static> Executor for Functions<S> {
    async fn run(&self, attempt: Attempt, context: Context) -> Result<Outcome, ExecutorError> {
        context.end_with_engine();
        let prepare = async {
            // The run may have been submitted to an earlier version of the host.
            let entry = self.find(attempt.manifest().name())?;
            let env = Env::resolve(self.secrets.as_deref(), &attempt, &context).await?;
            Ok::<_, String>((entry, env))
        };
        let (entry, env) = tokio::select! {
            biased;
            _ = context.stop_requested() => return Ok(Outcome::stopped()),
            prepared = prepare => match prepared {
                Ok(prepared) => prepared,
                Err(message) => return Ok(Outcome::failed(Reason::CannotStart, message)),
            },
        };
        let grace = attempt.manifest().stop_grace();
        let work = |context| async move {
            let call = Call {
                state: self.state.clone(),
                attempt,
                context,
                env,
            };
            (entry.function)(call).await
        };
        Ok(run_function(&context, grace, work).await)
    }

    async fn release(&self, _: &AttemptId) -> Result<(), ExecutorError> {
        Ok(())
    }

    fn name(&self) -> &str {
        FUNCTIONS
    }

    fn check(&self, manifest: &Manifest) -> Result<(), Unsupported> {
        let of_programs = [
            ("cmd", !manifest.cmd().is_empty()),
            ("args", !manifest.args().is_empty()),
            ("image-source", manifest.image().is_some()),
            (
                "svc-account-secret",
                manifest.svc_account_secret().is_some(),
            ),
            ("volumes", !manifest.volumes().is_empty()),
        ];
        if let Some((key, _)) = of_programs.into_iter().find(|(_, is_set)| *is_set) {
            let message = "a function cannot use this; remove it, or name another `executor`";
            return Err(Unsupported::new(key, message));
        }
        match self.find(manifest.name()) {
            Ok(_) => Ok(()),
            Err(message) => Err(Unsupported::new("name", message)),
        }
    }

    fn warnings(&self, manifest: &Manifest) -> Vec<String> {
        let name = manifest.name();
        let mut warnings = Vec::new();
        if let Some(fields) = self.entries.get(name).and_then(|entry| entry.fields) {
            for (param, _) in manifest.params().iter() {
                if !fields.contains(&param) {
                    warnings.push(format!(
                        "the input of the function `{name}` has no field for the param `{param}`; its fields are {fields:?}"
                    ));
                }
            }
        }
        let has_container_settings = manifest.cpu_request().or(manifest.cpu_limit()).is_some()
            || manifest.memory_request().is_some()
            || manifest.memory_limit().is_some()
            || manifest.gpu_limit().is_some()
            || manifest.service_account().is_some()
            || manifest.kubernetes().is_some();
        if has_container_settings {
            warnings.push(
                "a function ignores resource limits, service-account and kubernetes".to_owned(),
            );
        }
        warnings
    }
}

impl<S> fmt::Debug for Functions<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Functions")
            .field(&self.entries.keys())
            .finish()
    }
}
