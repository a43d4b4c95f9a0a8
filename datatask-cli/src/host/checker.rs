//! Checks requests before an engine is started.

use datatask_core::{DryRun, EngineBuilder, Error};

use super::state::{OpenStore, State};

/// It opens the store only for a pool that no option declares, so most checks need no database.
pub struct Checker {
    builder: EngineBuilder,
    /// Taken at the first try to open it.
    state: Option<State>,
    store: Option<OpenStore>,
}

impl Checker {
    /// # Errors
    /// A setting is out of range.
    pub fn new(builder: EngineBuilder, state: Option<State>) -> Result<Self, Error> {
        builder.dry_run()?;
        Ok(Self {
            builder,
            state,
            store: None,
        })
    }

    /// A store that cannot be opened fails one check. Later ones go without it.
    pub async fn check<T>(
        &mut self,
        check: impl AsyncFn(DryRun) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut result = check(self.builder.dry_run()?).await;
        if result.as_ref().is_err_and(is_about_a_pool)
            && let Some(state) = self.state.take()
        {
            let store = state.existing_store().await?;
            self.builder = store.give_to(std::mem::take(&mut self.builder));
            self.store = Some(store);
            result = check(self.builder.dry_run()?).await;
        }
        if let Some(store) = &self.store {
            store.close().await;
        }
        result
    }

    /// For [`State::open`], which replaces any store that was read here.
    pub fn into_builder(self) -> EngineBuilder {
        self.builder
    }
}

fn is_about_a_pool(error: &Error) -> bool {
    let Error::Invalid(invalid) = error else {
        return false;
    };
    let mut problems = invalid.problems().iter();
    problems.any(|problem| problem.path().ends_with("pool"))
}
