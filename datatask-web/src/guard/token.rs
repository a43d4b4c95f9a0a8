//! The secret that lets a client in.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// Kept only as a key to sign with, and compared in constant time. An empty one has no key.
#[derive(Clone)]
pub(crate) struct Token(Option<Hmac<Sha256>>);

impl Token {
    pub fn new(text: &str) -> Self {
        let text = text.trim();
        Self(
            Hmac::new_from_slice(text.as_bytes())
                .ok()
                .filter(|_| !text.is_empty()),
        )
    }

    pub fn matches(&self, given: &str) -> bool {
        self.has_signed("token", &Self::new(given).sign("token"))
    }

    pub fn sign(&self, message: &str) -> Vec<u8> {
        let signature = self
            .mac(message)
            .map(|mac| mac.finalize().into_bytes().to_vec());
        signature.unwrap_or_default()
    }

    pub fn has_signed(&self, message: &str, signature: &[u8]) -> bool {
        self.mac(message)
            .is_some_and(|mac| mac.verify_slice(signature).is_ok())
    }

    fn mac(&self, message: &str) -> Option<Hmac<Sha256>> {
        Some(self.0.clone()?.chain_update(message))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").finish_non_exhaustive()
    }
}
