//! The keys of a manifest whose value is one of a few words.

use std::fmt;
use std::str::FromStr;

use crate::definition::Invalid;
use crate::definition::problem::quoted;

keyword_enum! {
    /// A manifest's `type`.
    #[derive(Default)]
    Kind {
        /// Runs to its end.
        #[default]
        Job = "job",
        /// Is deployed, and keeps running.
        Deployment = "deployment",
        /// Is deployed, keeps running, and answers on a port.
        Service = "service",
    }
}

keyword_enum! {
    /// When an image is pulled.
    PullPolicy {
        /// Before every attempt.
        Always = "Always",
        /// Only if the machine lacks it.
        IfNotPresent = "IfNotPresent",
        /// It must already be there.
        Never = "Never",
    }
}

impl PullPolicy {
    /// Kubernetes' default: `Always` for the tag `latest`, or for neither tag nor digest.
    pub fn default_for(image: &str) -> Self {
        let (name, digest) = image
            .split_once('@')
            .map_or((image, None), |(name, digest)| (name, Some(digest)));
        // A colon before the last slash belongs to the registry's port.
        let last_part = name.rsplit('/').next().unwrap_or(name);
        match (last_part.split_once(':'), digest) {
            (Some((_, "latest")), _) | (None, None) => Self::Always,
            _ => Self::IfNotPresent,
        }
    }
}

/// The signals that can ask a program to stop, with the numbers that are the same everywhere.
const SIGNALS: [(&str, Option<u8>); 10] = [
    ("SIGHUP", Some(1)),
    ("SIGINT", Some(2)),
    ("SIGQUIT", Some(3)),
    ("SIGABRT", Some(6)),
    ("SIGKILL", Some(9)),
    ("SIGALRM", Some(14)),
    ("SIGTERM", Some(15)),
    ("SIGUSR1", None),
    ("SIGUSR2", None),
    ("SIGWINCH", None),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Signal(&'static str);

impl Signal {
    pub fn name(self) -> &'static str {
        self.0
    }
}

impl FromStr for Signal {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let upper = text.trim().to_ascii_uppercase();
        let number = upper.parse().ok();
        let is_meant = |&(name, code): &(&str, Option<u8>)| {
            upper == name || upper == name["SIG".len()..] || (code.is_some() && code == number)
        };
        SIGNALS
            .into_iter()
            .find(is_meant)
            .map(|(name, _)| Self(name))
            .ok_or_else(|| {
                Invalid::because(format!(
                    "{} is not one of {}",
                    quoted(text),
                    SIGNALS.map(|(name, _)| name).join(", ")
                ))
            })
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

written_as_text!(Signal);
