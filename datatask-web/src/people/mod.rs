//! Who may use a dashboard, as its host describes them.

mod proxy;
mod role;
mod token_hash;
mod user;

pub use proxy::Proxy;
pub use role::Role;
pub use token_hash::TokenHash;
pub use user::User;

/// Text that is no [`Role`] or no [`TokenHash`]. It says what to write, and never repeats the text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError(&'static str);

impl std::fmt::Display for ParseError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for ParseError {}
