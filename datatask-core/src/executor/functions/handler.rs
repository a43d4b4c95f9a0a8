//! Which Rust functions can be steps.

use std::future::ready;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::arguments::{Argument, Call, Fields};
use super::output::Return;
use crate::{Outcome, Reason};

/// An async function or closure that [`Functions::add`](super::Functions::add) accepts. It cannot
/// be implemented outside this crate.
///
/// It takes any of [`State`](super::State), [`Input`](super::Input), [`Env`](super::Env),
/// [`Attempt`](crate::Attempt) and [`Context`](crate::Context), in any order.
///
/// It returns nothing, or a `Result<T, E>`. `T` is `()`, or a struct or a map that implements
/// `Serialize`, and each of its fields becomes an output: a string as it is, `None` as empty text,
/// and anything else as JSON. `E` is a [`Failure`](crate::Failure), or anything that can be displayed.
///
/// ```
/// # use datatask_core::executor::{Failure, Functions, Input, State};
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Rows { count: u64 }
///
/// async fn scale(State(by): State<u64>, Input(rows): Input<Rows>) -> Result<Rows, Failure> {
///     Ok(Rows { count: rows.count * by })
/// }
/// let functions = Functions::with_state(2)
///     .add("scale", scale)
///     .add("closure", || async { Ok::<_, Failure>(()) });
/// ```
///
/// # What does not compile
///
/// A param as an argument of its own. Make it a field of an `Input`:
///
/// ```compile_fail,E0277
/// # use datatask_core::Functions;
/// async fn load(table: String) {}
/// Functions::new().add("load", load);
/// ```
///
/// An input that does not derive `Deserialize`:
///
/// ```compile_fail,E0277
/// # use datatask_core::executor::{Functions, Input};
/// struct Rows { count: u64 }
/// async fn load(Input(rows): Input<Rows>) {}
/// Functions::new().add("load", load);
/// ```
///
/// An output that does not derive `Serialize`:
///
/// ```compile_fail,E0277
/// # use datatask_core::{Failure, Functions};
/// struct Rows { count: u64 }
/// async fn count() -> Result<Rows, Failure> { Ok(Rows { count: 1 }) }
/// Functions::new().add("count", count);
/// ```
///
/// State that was not given to [`Functions::with_state`](super::Functions::with_state):
///
/// ```compile_fail,E0277
/// # use datatask_core::executor::{Functions, State};
/// async fn scale(State(by): State<u64>) {}
/// Functions::new().add("scale", scale);
/// ```
///
/// A closure that does not name its error. Write `Ok::<_, Failure>(())`:
///
/// ```compile_fail,E0282
/// # use datatask_core::Functions;
/// Functions::new().add("closure", || async { Ok(()) });
/// ```
#[diagnostic::on_unimplemented(
    message = "this cannot be added to `Functions<{S}>`",
    label = "not a function that a step can call",
    note = "write `async fn name(State(state): State<MyState>, Input(input): Input<MyInput>) -> Result<MyOutput, Failure>`",
    note = "each argument must be `State<_>`, `Input<T>` where `T` derives `Deserialize`, `Env`, `Attempt` or `Context`",
    note = "the state here is `{S}`; to take `State<MyState>`, start from `Functions::with_state(my_state)`",
    note = "it must return nothing, or a `Result` whose value derives `Serialize` and whose error is `Failure` or implements `Display`",
    note = "its future must be `Send`: hold no `Rc` or `std::sync::MutexGuard` across an `.await`"
)]
pub trait Function<S, Arguments>: Send + Sync + 'static {
    #[doc(hidden)]
    fn call(&self, call: Call<S>) -> BoxFuture<'static, Outcome>;

    #[doc(hidden)]
    fn fields() -> Fields;
}

macro_rules! function_of {
    ($($argument:ident)*) => {
        impl<S, F, Fut, $($argument: Argument<S>),*> Function<S, ($($argument,)*)> for F
        where
            F: Fn($($argument),*) -> Fut + Send + Sync + 'static,
            Fut: Future<Output: Return> + Send + 'static,
        {
            #[allow(unused_variables, reason = "a function may take no argument")]
            fn call(&self, call: Call<S>) -> BoxFuture<'static, Outcome> {
                let start = || Ok::<_, String>(self($($argument::take(&call)?),*));
                match start() {
                    Ok(work) => work.map(Return::outcome).boxed(),
                    Err(message) => ready(Outcome::failed(Reason::BadInput, message)).boxed(),
                }
            }

            fn fields() -> Fields {
                let of_each: &[Fields] = &[$($argument::fields()),*];
                of_each.iter().find_map(|fields| *fields)
            }
        }
    };
}

function_of!();
function_of!(A);
function_of!(A B);
function_of!(A B C);
function_of!(A B C D);
function_of!(A B C D E);
