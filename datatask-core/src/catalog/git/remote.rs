//! A repository's URL, and how to speak of it without its credentials.

const HIDDEN: &str = "***";

/// Shorter parts of credentials are hidden only inside URLs, as they occur in ordinary words.
const SHORTEST_HIDDEN_PART: usize = 4;

/// It has no `Debug` or `Display`, so that the URL cannot be shown by accident.
#[derive(Clone)]
pub(super) struct Remote {
    url: String,
    shown: String,
    /// Longest first.
    secrets: Vec<String>,
}

impl Remote {
    /// An error completes "the URL …", and never repeats it.
    pub fn new(url: &str) -> Result<Self, &'static str> {
        if url.is_empty() {
            return Err("is empty; write one, or a path");
        }
        if url.contains(char::is_control) {
            return Err("holds a control character; remove it");
        }
        if url.starts_with('-')
            || url.contains("://-")
            || url.starts_with("ext::")
            || url.starts_with("fd::")
        {
            return Err("would be read as an option or a command; write a URL or a path");
        }
        let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        let host = authority.rsplit('@').next().unwrap_or_default();
        let port = host
            .rsplit(']')
            .next()
            .and_then(|host| host.split_once(':'));
        if !scheme.is_empty() && port.is_some_and(|(_, port)| port.parse::<u16>().is_err()) {
            return Err(
                "has a port that is not a number; in a password, write `/`, `?` and `#` as `%2F`, `%3F` and `%23`",
            );
        }
        if rest
            .split_once('?')
            .is_some_and(|(_, query)| query.contains('@'))
        {
            return Err("has an `@` after a `?`; write `%3F` in a password, or `%40` in a query");
        }

        // Over SSH a bare user is no secret; elsewhere it is often a token.
        let is_secret =
            |user: &str| user.contains(':') || !matches!(scheme, "" | "ssh://" | "file://");
        let (user, address) = rest
            .rsplit_once('@')
            .filter(|(user, _)| is_secret(user))
            .unwrap_or(("", rest));
        let (address, query) = address.split_once('?').unwrap_or((address, ""));
        let at = if user.is_empty() { "" } else { "***@" };

        let parts = user
            .split([':', '/', '@'])
            .chain(query.split(['&', '=']))
            .chain([user, query]);
        let mut secrets: Vec<String> = parts
            .flat_map(|part| {
                [
                    part.to_owned(),
                    percent_encoding::percent_decode_str(part)
                        .decode_utf8_lossy()
                        .into_owned(),
                ]
            })
            .filter(|part| part.len() >= SHORTEST_HIDDEN_PART)
            .collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Ok(Self {
            url: url.to_owned(),
            shown: format!("{scheme}{at}{address}"),
            secrets,
        })
    }

    /// For `git` alone.
    pub fn expose(&self) -> &str {
        &self.url
    }

    pub fn shown(&self) -> &str {
        &self.shown
    }

    /// The same under any user and password, and from any current directory. Only for hashing.
    pub fn identity(&self) -> String {
        if let Some((scheme, rest)) = self.url.split_once("://") {
            let authority = rest.split('/').next().unwrap_or_default();
            let host_start = authority.rfind('@').map_or(0, |at| at + 1);
            return format!("{scheme}://{}", &rest[host_start..]);
        }
        let is_path = self
            .url
            .split('/')
            .next()
            .is_some_and(|start| !start.contains(':'));
        match std::path::absolute(&self.url) {
            Ok(path) if is_path => path.display().to_string(),
            _ => self.url.clone(),
        }
    }

    /// What `git` said, on one line. Its configuration may rewrite URLs, so all lose their users.
    pub fn redact(&self, said: &str) -> String {
        let said = self
            .secrets
            .iter()
            .fold(said.to_owned(), |said, secret| said.replace(secret, HIDDEN));
        let words = said
            .split_whitespace()
            .map(|word| match word.split_once("://") {
                Some((scheme, rest)) if let Some((_, address)) = rest.rsplit_once('@') => {
                    format!("{scheme}://{HIDDEN}@{address}")
                }
                _ => word.to_owned(),
            });
        words
            .collect::<Vec<_>>()
            .join(" ")
            .replace(char::is_control, "")
    }
}
