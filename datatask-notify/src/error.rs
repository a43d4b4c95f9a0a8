//! What can go wrong. No error shows a URL or a key.

/// A setting cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// The URL is not one of HTTP.
    #[error("it is not a URL that starts with https:// or http://")]
    Url,
    /// A signing secret has another form.
    #[error(
        "it is not `whsec_` and the base64 of 24 bytes or more; make one with: echo whsec_$(openssl rand -base64 32)"
    )]
    Secret,
    /// An API key cannot be sent in a header.
    #[error("it is not one word of printable ASCII")]
    ApiKey,
    /// A namespace cannot be passed on to jobs.
    #[error("write 1 to 200 bytes, with no `/` and no control character")]
    Namespace,
    /// The system's certificates cannot be loaded.
    #[error("cannot set up TLS: {0}; install the system's CA certificates")]
    Tls(String),
}

/// A receiver has not taken a message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// No answer came, for this reason.
    #[error("cannot reach the receiver: {0}")]
    Unreachable(String),
    /// No answer came in time.
    #[error("the receiver gave no answer in 15 s")]
    Timeout,
    /// It answered with this status, which is not a success.
    #[error("the receiver answered {0}{advice}", advice = advice(*.0))]
    Status(u16),
}

fn advice(status: u16) -> &'static str {
    match status {
        300..=399 => ", and redirects are not followed; give the final URL",
        401 | 403 | 404 => "; check the URL and the key",
        410 => ", so nothing more is sent to it until a restart; give another URL",
        429 => ", so it is given the time that it asks for",
        _ => "",
    }
}
