//! The signature of Standard Webhooks.

use std::fmt;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::SetupError;

const MIN_KEY_BYTES: usize = 24;

#[derive(Clone)]
pub(super) struct SigningKey(Hmac<Sha256>);

impl SigningKey {
    pub fn parse(secret: &str) -> Result<Self, SetupError> {
        let decode = |text: &str| {
            BASE64_STANDARD_NO_PAD
                .decode(text.trim_end_matches('='))
                .ok()
        };
        let key = secret.strip_prefix("whsec_").and_then(decode);
        let key = key.filter(|key| key.len() >= MIN_KEY_BYTES);
        let mac = key.and_then(|key| Hmac::new_from_slice(&key).ok());
        mac.map(Self).ok_or(SetupError::Secret)
    }

    pub fn sign(&self, id: &str, time: i64, body: &str) -> String {
        let mac = self.0.clone().chain_update(format!("{id}.{time}.{body}"));
        format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SigningKey").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_is_that_of_the_reference_library() {
        let secret = format!("whsec_{}", BASE64_STANDARD.encode(Vec::from_iter(0..32u8)));
        for secret in [&secret, secret.trim_end_matches('=')] {
            let key = SigningKey::parse(secret).unwrap();
            assert_eq!(
                key.sign("msg_1", 1_800_000_000, r#"{"type":"run.failed"}"#),
                "v1,oIxrkFp3ValgLx4VF95G3peX5rBrueMSLmt4/+/i3oc="
            );
        }
    }

    #[test]
    fn a_secret_that_is_short_or_has_another_form_is_refused() {
        let key = BASE64_STANDARD.encode([7; 32]);
        for secret in ["", "whsec_", "whsec_c2hvcnQ=", "whsec_not base64", &key] {
            assert_eq!(SigningKey::parse(secret).err(), Some(SetupError::Secret));
        }
    }
}
