//! The builder, and the router that it makes.

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::request::Parts;
use axum::middleware::from_fn_with_state;
use datatask_core::Engine;
use datatask_core::service::Deployer;

use crate::extract::MAX_BODY;
use crate::guard::{self, Hook, Policy, Token};
use crate::health::HealthChecks;
use crate::index::CatalogIndex;
use crate::overview::Approvals;
use crate::people::{Proxy, TokenHash, User};
use crate::reads::HeavyReads;
use crate::services::Services;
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
    services: Services,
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
    /// Those that look at many runs, or at every dataset.
    pub surveys: Arc<HeavyReads>,
    pub health: Arc<HealthChecks>,
    pub index: Arc<CatalogIndex>,
    pub approvals: Arc<Approvals>,
    pub services: Arc<Services>,
}

impl Dashboard {
    /// A dashboard for the runs, schedules and catalog of `engine`.
    pub fn new(engine: Engine) -> Self {
        Self {
            engine,
            policy: Policy::default(),
            services: Services::default(),
        }
    }

    /// Whether to refuse every request that would change anything, such as to start or cancel a run.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.policy.read_only = read_only;
        self
    }

    /// Lets in whoever has this token, as an [admin](crate::Role::Admin) with no name. Programs send
    /// it as `Authorization: Bearer …`, and browsers once a week. Make it long and random.
    ///
    /// White space around it is ignored. An empty token lets nobody in.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.policy.authentication.token = Some(Token::new(&token.into()));
        self
    }

    /// Lets in whoever has the token with this hash, as `user`. It is sent like the
    /// [server's own](Self::token). A user may have several tokens.
    ///
    /// ```
    /// use datatask_web::{Dashboard, Role, User};
    ///
    /// # fn example(dashboard: Dashboard) -> Result<Dashboard, datatask_web::ParseError> {
    /// let hash = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad".parse()?;
    /// let dashboard = dashboard.user(User::new("ci", Role::Operator), hash);
    /// # Ok(dashboard) }
    /// ```
    pub fn user(mut self, user: User, token: TokenHash) -> Self {
        self.policy.authentication.users.insert(token, user);
        self
    }

    /// Lets in those whom this proxy has signed in.
    pub fn proxy(mut self, proxy: Proxy) -> Self {
        self.policy.authentication.proxy = Some(proxy);
        self
    }

    /// Asks the host who has sent each request for a page or the API, given its headers and
    /// extensions. With `None`, the request is left to the proxy and the tokens, or else refused.
    ///
    /// ```
    /// use datatask_web::{Dashboard, Role, User};
    ///
    /// /// What the host's own middleware has put in the request.
    /// #[derive(Clone)]
    /// struct Employee { email: String, teams: Vec<String> }
    ///
    /// # fn example(dashboard: Dashboard) -> Dashboard {
    /// dashboard.authenticate(|request| async move {
    ///     let employee = request.extensions.get::<Employee>()?;
    ///     Some(User::new(&employee.email, Role::Operator).with_groups(&employee.teams))
    /// })
    /// # }
    /// ```
    pub fn authenticate<F, Fut>(mut self, identify: F) -> Self
    where
        F: Fn(Parts) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Option<User>> + Send + 'static,
    {
        let hook = Hook(Arc::new(move |request| Box::pin(identify(request))));
        self.policy.authentication.hook = Some(hook);
        self
    }

    /// Shows how the services of this backend stand. `name` is what a manifest's `executor` calls
    /// it, and the first is for those that name none. Nothing is ever deployed or removed.
    pub fn deployer(mut self, name: impl Into<String>, deployer: Arc<dyn Deployer>) -> Self {
        self.services.add(name.into(), deployer);
        self
    }

    /// Also answers to this name or address in the `Host` header, on any port. `"*"` is every host.
    ///
    /// Other names are refused, because any web page can make its own name resolve to this server.
    /// With any authentication, such as a [token](Self::token), every IP address is allowed.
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
            surveys: Arc::new(HeavyReads::new()),
            health: Arc::default(),
            index: Arc::default(),
            approvals: Arc::default(),
            services: Arc::new(self.services),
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
