//! Who has sent a request, and what they may do.

use axum::extract::FromRequestParts;
use axum::http::Extensions;
use axum::http::request::Parts;

use crate::dashboard::App;
use crate::error::{ApiError, Cause, Result};
use crate::people::{Role, User};

#[derive(Clone, Debug)]
pub(crate) struct Caller {
    /// `None` on an open server, and for the server's own token. Either is an admin.
    pub user: Option<User>,
    /// Whether a cookie has let them in, so that they can sign out.
    pub has_session: bool,
}

impl Caller {
    pub const NAMELESS: Self = Self {
        user: None,
        has_session: false,
    };

    pub fn of(user: User) -> Result<Self> {
        if !user.has_valid_name() {
            return Err(Cause::Forbidden.because(
                "a user's name must be 1 to 256 bytes with no control character, and not start with `local:`",
            ));
        }
        Ok(Self {
            user: Some(user),
            has_session: false,
        })
    }

    pub fn of_request(extensions: &Extensions) -> Result<&Self> {
        let caller = extensions.get();
        caller.ok_or_else(|| Cause::Internal.because("this route does not identify its caller"))
    }

    pub fn name(&self) -> Option<&str> {
        self.user.as_ref().map(User::name)
    }

    pub fn role(&self) -> Role {
        self.user.as_ref().map_or(Role::Admin, User::role)
    }

    pub fn require(&self, role: Role) -> Result<()> {
        match &self.user {
            Some(user) if user.role() < role => Err(Cause::Forbidden.because(format!(
                "this takes the role `{role}`, and that of {} is `{}`",
                user.name(),
                user.role()
            ))),
            _ => Ok(()),
        }
    }

    /// Whether they may decide an approval that asks for any of `groups`.
    pub fn may_decide(&self, groups: &[String]) -> bool {
        let is_member = |user: &User| groups.iter().any(|group| user.groups().contains(group));
        match self.role() {
            Role::Viewer => false,
            Role::Operator => groups.is_empty() || self.user.as_ref().is_some_and(is_member),
            Role::Admin => true,
        }
    }
}

impl FromRequestParts<App> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        Self::of_request(&parts.extensions).cloned()
    }
}
