//! What a server keeps of a user's token.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::ParseError;

const PREFIX: &str = "sha256:";

/// The SHA-256 of a token, written as `sha256:` and 64 hexadecimal digits.
///
/// It need not be kept secret, as long as the token is long and random. It is no hash for passwords.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TokenHash(String);

impl TokenHash {
    /// White space around `token` is ignored. The hash of an empty token lets nobody in.
    pub fn of(token: &str) -> Self {
        let digest = Sha256::digest(token.trim());
        Self(digest.iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

impl fmt::Display for TokenHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", self.0)
    }
}

impl FromStr for TokenHash {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.strip_prefix(PREFIX)
            .filter(|digits| digits.len() == 64 && digits.bytes().all(|it| it.is_ascii_hexdigit()))
            .map(|digits| Self(digits.to_ascii_lowercase()))
            .ok_or(ParseError(
                "write a token's hash, not the token: `sha256:` and 64 hexadecimal digits",
            ))
    }
}

impl TryFrom<String> for TokenHash {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

impl From<TokenHash> for String {
    fn from(hash: TokenHash) -> Self {
        hash.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_what_sha256sum_prints() {
        let text = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        assert_eq!(TokenHash::of(" abc\n").to_string(), text);
        assert_eq!(text.parse(), Ok(TokenHash::of("abc")));
        for wrong in ["abc", &text[7..], &text[..70], &text.replace('f', "g")] {
            assert!(wrong.parse::<TokenHash>().is_err(), "{wrong}");
        }
    }
}
