//! The builder, and the router that it makes.

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::from_fn_with_state;
use datatask_core::Engine;

use crate::extract::MAX_BODY;
use crate::guard::{self, Policy, Token};
use crate::health::HealthChecks;
use crate::reads::HeavyReads;
use crate::{api, assets, pages};

/// The pages and the JSON API of one [`Engine`].
///
/// By default it answers only to `localhost` and loopback addresses, asks for no token, and lets
/// its users start what is in the engine's catalog. Pages of other origins can do nothing with it.
///
/// ```
/// use datatask_core::{Engine, from_fn};
/// use datatask_web::Dashboard;
///
/// # #[tokio::main] async fn main() -> Result<(), datatask_core::Error> {
/// # let engine = Engine::builder(from_fn(|_, _| async {})).start().await?;
/// # let token = "0f6c1b0e9d7a4c35b8e2";
/// let router = Dashboard::new(engine)
///     .token(token)
///     .allow_host("jobs.example.com")
///     .read_only(true)
///     .into_router();
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Dashboard {
    engine: Engine,
    policy: Policy,
}

/// What every handler shares.
#[derive(Clone)]
pub(crate) struct App {
    pub engine: Engine,
    pub policy: Arc<Policy>,
    pub run_reads: Arc<HeavyReads>,
    /// Apart, so that a catalog that hangs holds up no read of a run.
    pub catalog_reads: Arc<HeavyReads>,
    /// Apart, so that a log page does not queue behind the readers of its run's whole status.
    pub step_reads: Arc<HeavyReads>,
    pub health: Arc<HealthChecks>,
}

impl Dashboard {
    /// A dashboard for the runs, schedules and catalog of `engine`.
    pub fn new(engine: Engine) -> Self {
        Self {
            engine,
            policy: Policy::default(),
        }
    }

    /// Whether to refuse every request that would change anything, such as to start or cancel a run.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.policy.read_only = read_only;
        self
    }

    /// Requires this token: as `Authorization: Bearer …` from programs, and once a week from
    /// browsers. Make it long and random, since guesses are not rate-limited.
    ///
    /// White space around it is ignored. An empty token lets nobody in.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.policy.token = Some(Token::new(&token.into()));
        self
    }

    /// Also answers to this name or address in the `Host` header, on any port. `"*"` is every host.
    ///
    /// Other names are refused, because any web page can make its own name resolve to this server.
    /// With a [token](Self::token), every IP address is allowed.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.policy.hosts.allow(&host.into());
        self
    }

    /// The router, to serve, merge or nest.
    ///
    /// Under a prefix, prefer [`Router::nest_service`]: it takes both `/prefix` and `/prefix/`,
    /// where [`Router::nest`] takes only the one that it was given. All else works with either.
    ///
    /// Streams of events stay open until the engine is [shut down](Engine::shutdown), so do that
    /// before waiting for a server's graceful shutdown.
    ///
    /// A router never sees connections, and `axum::serve` neither limits them nor times them out.
    /// Have your server or a proxy do both, or idle ones can take the engine's file descriptors.
    pub fn into_router(self) -> Router {
        let app = App {
            engine: self.engine,
            policy: Arc::new(self.policy),
            run_reads: Arc::new(HeavyReads::new()),
            catalog_reads: Arc::new(HeavyReads::new()),
            step_reads: Arc::new(HeavyReads::new()),
            health: Arc::default(),
        };
        api::router(&app)
            .merge(pages::router())
            .merge(assets::router())
            .merge(guard::session::router())
            .layer(DefaultBodyLimit::max(MAX_BODY))
            .layer(from_fn_with_state(app.clone(), guard::every_request))
            .with_state(app)
    }
}
