//! What a URL and the `PG*` variables ask for.
//!
//! sqlx ignores what it does not know, so a misspelt `sslmode` would connect in the clear. Here each
//! key is honoured or refused. No message shows a value, since any might be part of a password.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::IpAddr;
use std::time::Duration;

use datatask_core::store::{StoreError, StoreErrorKind};
use percent_encoding::percent_decode_str;
use sqlx::postgres::PgSslMode;

use super::tls::Tls;
use crate::database::Result;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Keys that sqlx reads as libpq does, along with their variables.
const DRIVER_KEYS: &[&str] = &[
    "application_name",
    "dbname",
    "options",
    "password",
    "statement-cache-capacity",
    "user",
];

/// Keys that do not bear on security, and that the store's own checks of a connection make needless.
const IGNORED_KEYS: &[&str] = &[
    "client_encoding",
    "fallback_application_name",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "sslcompression",
    "tcp_user_timeout",
];

/// Keys that are read here, with their variables.
const OWN_KEYS: &[(&str, &str)] = &[
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("requiressl", "PGREQUIRESSL"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
];

/// Keys for what the store cannot do, with their variables and the values that do not ask for it.
#[rustfmt::skip]
const LIMITED_KEYS: &[(&str, &str, &[&str])] = &[
    ("channel_binding", "PGCHANNELBINDING", &["disable", "prefer"]),
    ("gssencmode", "PGGSSENCMODE", &["disable", "prefer"]),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS", &["disable"]),
    ("require_auth", "PGREQUIREAUTH", &[]),
    ("requirepeer", "PGREQUIREPEER", &[]),
    ("service", "PGSERVICE", &[]),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", &["TLSv1.3"]),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ("sslcertmode", "PGSSLCERTMODE", &["allow"]),
    ("sslcrl", "PGSSLCRL", &[]),
    ("sslcrldir", "PGSSLCRLDIR", &[]),
    ("sslnegotiation", "PGSSLNEGOTIATION", &["postgres"]),
    ("sslsni", "PGSSLSNI", &["1"]),
];

pub(super) struct Settings {
    /// In the order in which they are tried.
    pub hosts: Vec<Host>,
    /// For each host.
    pub connect_timeout: Duration,
    /// SQL that is true on a server that `target_session_attrs` accepts.
    pub session_test: Option<&'static str>,
    pub tls: Tls,
}

pub(super) struct Host {
    /// For sqlx, which takes one host. It may hold the password.
    pub url: String,
    pub address: Option<IpAddr>,
}

impl Settings {
    pub fn parse(url: &str) -> Result<Self> {
        let keys = Keys::read(url)?;
        keys.refuse_unsupported()?;
        let connect_timeout = match keys.parsed::<i32>("connect_timeout")? {
            Some(seconds @ 1..) => Duration::from_secs(seconds.unsigned_abs().into()),
            _ => CONNECT_TIMEOUT,
        };
        Ok(Self {
            hosts: keys.hosts()?,
            connect_timeout,
            session_test: keys.session_test()?,
            tls: keys.tls()?,
        })
    }
}

struct Value {
    text: String,
    /// The key or the variable that gave it.
    source: &'static str,
}

#[derive(Default)]
struct Keys {
    for_driver: Vec<(String, String)>,
    own: BTreeMap<&'static str, Value>,
}

fn keys_and_variables() -> impl Iterator<Item = (&'static str, &'static str)> {
    let limited = LIMITED_KEYS
        .iter()
        .map(|&(key, variable, _)| (key, variable));
    OWN_KEYS.iter().copied().chain(limited)
}

impl Keys {
    /// The URL's query wins over the rest of it, and that over the variables.
    fn read(url: &str) -> Result<Self> {
        let Some(("postgres" | "postgresql", rest)) = url.trim().split_once("://") else {
            return Err(invalid_url(&"it does not start with postgres://"));
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        // An unescaped password would spill into the parts that messages show.
        if database.contains('@') || query.contains('@') || url.contains('#') {
            return Err(invalid_url(&"it has a stray @ or #"));
        }
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(split_port).unzip();

        let mut keys = Self::default();
        for (key, variable) in keys_and_variables() {
            if let Ok(text) = std::env::var(variable) {
                keys.set_own(key, variable, text);
            }
        }
        for (key, text) in [
            ("user", user),
            ("password", password),
            ("dbname", database.trim_start_matches('/')),
            ("host", &hosts.join(",")),
            ("port", &ports.join(",")),
        ] {
            let decoded = percent_decode_str(text).decode_utf8();
            let decoded = decoded.map_err(|_| invalid_url(&format!("its {key} is not UTF-8")))?;
            if !decoded.is_empty() && (key != "port" || ports.iter().any(|it| !it.is_empty())) {
                keys.set(key, &decoded)?;
            }
        }
        if query
            .split('&')
            .any(|it| !it.is_empty() && !it.contains('='))
        {
            return Err(invalid_url(&"one of its parameters has no ="));
        }
        for (key, text) in form_urlencoded::parse(query.as_bytes()) {
            keys.set(&key, &text)?;
        }
        Ok(keys)
    }

    fn set(&mut self, key: &str, text: &str) -> Result<()> {
        let (key, text) = match (key, text) {
            ("ssl", "true") | ("requiressl", "1") => ("sslmode", "require"),
            ("ssl-mode", _) => ("sslmode", text),
            ("ssl-root-cert" | "ssl-ca", _) => ("sslrootcert", text),
            ("ssl-cert", _) => ("sslcert", text),
            ("ssl-key", _) => ("sslkey", text),
            other => other,
        };
        if DRIVER_KEYS.contains(&key) || (key.starts_with("options[") && key.ends_with(']')) {
            self.for_driver.push((key.into(), text.into()));
        } else if let Some((key, _)) = keys_and_variables().find(|(known, _)| *known == key) {
            self.set_own(key, key, text.into());
        } else if !IGNORED_KEYS.contains(&key) {
            let hint = match key {
                "passfile" => "name the file in PGPASSFILE instead",
                "sslpassword" => "give sslkey a key that is not encrypted",
                _ => "correct its spelling, or remove it",
            };
            let why = format!("the URL's parameter {key:?} is not supported; {hint}");
            return Err(misconfigured(&why));
        }
        Ok(())
    }

    fn set_own(&mut self, key: &'static str, source: &'static str, text: String) {
        // As in libpq, an empty value is none, but an empty sslmode is a mistake.
        if !text.is_empty() || key == "sslmode" {
            self.own.insert(key, Value { text, source });
        }
    }

    fn get(&self, key: &str) -> Option<&str> {
        Some(&self.own.get(key)?.text)
    }

    fn list(&self, key: &str) -> Vec<&str> {
        self.get(key)
            .map_or(Vec::new(), |it| it.split(',').collect())
    }

    fn parsed<T: std::str::FromStr>(&self, key: &str) -> Result<Option<T>> {
        let parsed = self.get(key).map(str::parse).transpose();
        parsed.map_err(|_| self.invalid(key))
    }

    fn invalid(&self, key: &str) -> StoreError {
        let hint = match key {
            "sslmode" => " (use disable, allow, prefer, require, verify-ca or verify-full)",
            "target_session_attrs" => " (use any, read-write, read-only, primary or standby)",
            "port" | "hostaddr" => " (give one for each host)",
            _ => "",
        };
        match self.own.get(key) {
            Some(Value { source, .. }) if *source != key => {
                misconfigured(&format!("{source} is not valid{hint}"))
            }
            _ => invalid_url(&format!("its {key} is not valid{hint}")),
        }
    }

    fn refuse_unsupported(&self) -> Result<()> {
        for &(key, _, allowed) in LIMITED_KEYS {
            let Some(Value { text, source }) = self.own.get(key) else {
                continue;
            };
            if allowed.contains(&text.as_str()) {
                continue;
            }
            let mut why = match allowed {
                [] => format!("{source} is not supported; remove it"),
                _ => format!("{source} is supported only as {}", allowed.join(" or ")),
            };
            if key == "channel_binding" {
                why += "; remove it, and let sslmode=verify-full prove who the server is";
            }
            return Err(misconfigured(&why));
        }
        Ok(())
    }

    fn hosts(&self) -> Result<Vec<Host>> {
        let (names, addresses) = (self.list("host"), self.list("hostaddr"));
        let ports = self.list("port");
        if !names.is_empty() && !addresses.is_empty() && names.len() != addresses.len() {
            return Err(self.invalid("hostaddr"));
        }
        let count = names.len().max(addresses.len()).max(1);
        if ports.len() > 1 && ports.len() != count {
            return Err(self.invalid("port"));
        }
        let mut hosts = Vec::new();
        for index in 0..count {
            let port = match ports.get(index).or(ports.first()) {
                None | Some(&"") => 5432_u16,
                Some(port) => port.parse().map_err(|_| self.invalid("port"))?,
            };
            let mut query = form_urlencoded::Serializer::new(String::new());
            query.extend_pairs(&self.for_driver);
            query.append_pair("port", &port.to_string());
            if let Some(name) = names.get(index).or(addresses.get(index)) {
                query.append_pair("host", if name.is_empty() { "localhost" } else { name });
            }
            let address = addresses.get(index).map(|text| text.parse()).transpose();
            hosts.push(Host {
                url: format!("postgres:///?{}", query.finish()),
                address: address.map_err(|_| self.invalid("hostaddr"))?,
            });
        }
        Ok(hosts)
    }

    fn session_test(&self) -> Result<Option<&'static str>> {
        Ok(Some(match self.get("target_session_attrs") {
            None | Some("any") => return Ok(None),
            Some("read-write") => "SELECT current_setting('transaction_read_only') = 'off'",
            Some("read-only") => "SELECT current_setting('transaction_read_only') = 'on'",
            Some("primary") => "SELECT NOT pg_is_in_recovery()",
            Some("standby") => "SELECT pg_is_in_recovery()",
            Some(_) => return Err(self.invalid("target_session_attrs")),
        }))
    }

    fn tls(&self) -> Result<Tls> {
        let system_roots = self.get("sslrootcert") == Some("system");
        let mode = match self.parsed("sslmode")? {
            Some(mode) => mode,
            None if system_roots => PgSslMode::VerifyFull,
            None if self.get("requiressl").is_some_and(|it| it.starts_with('1')) => {
                PgSslMode::Require
            }
            None => PgSslMode::Prefer,
        };
        if system_roots && !matches!(mode, PgSslMode::VerifyFull) {
            let why = "sslrootcert=system needs sslmode=verify-full, since anyone can get a \
                       certificate from a public authority";
            return Err(misconfigured(&why));
        }
        let owned = |key| self.get(key).map(str::to_owned);
        Ok(Tls {
            mode,
            roots: owned("sslrootcert"),
            certificate: owned("sslcert"),
            key: owned("sslkey"),
        })
    }
}

/// Splits `HOST:PORT`, where the host may be `[::1]` and the port may be missing.
fn split_port(address: &str) -> (&str, &str) {
    match address.rsplit_once(':') {
        Some((host, port)) if !port.contains(']') => (host, port),
        _ => (address, ""),
    }
}

fn misconfigured(why: &dyn Display) -> StoreError {
    let message = format!("cannot connect to PostgreSQL: {why}");
    StoreError::new(StoreErrorKind::Misconfigured, message)
}

pub(super) fn invalid_url(why: &dyn Display) -> StoreError {
    let message = format!(
        "the PostgreSQL URL is invalid: {why}; write postgres://USER:PASSWORD@HOST:PORT/DATABASE, \
         and percent-encode any @, /, ? or # in the values"
    );
    StoreError::new(StoreErrorKind::Misconfigured, message)
}
