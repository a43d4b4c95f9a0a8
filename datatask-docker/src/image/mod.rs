//! Image names, registry logins and pulls.

mod helper;
mod logins;
mod name;
mod pull;

pub(crate) use logins::{Logins, client_for, wants_login};
pub(crate) use name::ImageName;
pub(crate) use pull::Pulls;
