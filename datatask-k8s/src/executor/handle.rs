//! What a checkpoint holds. Its text is a stored format.

use std::fmt;

use datatask_core::{Context, ExecutorError, Reason};

/// The UID of the Job and, once it has one, of its first pod.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Handle {
    pub job: String,
    pub pod: Option<String>,
    /// The pod was stopped by deleting it, which can leave nothing in the cluster to say so.
    pub is_deleted: bool,
    /// Why the executor deleted the Job before it started, which the cluster will not remember.
    pub given_up: Option<(Reason, String)>,
}

impl Handle {
    pub fn parse(text: &str) -> Self {
        let mut fields = text.splitn(4, '/').map(str::to_owned);
        let job = fields.next().unwrap_or_default();
        let pod = fields.next().filter(|pod| !pod.is_empty());
        let word = fields.next().unwrap_or_default();
        Self {
            job,
            pod,
            is_deleted: word == "deleted",
            given_up: word.parse().ok().zip(fields.next()),
        }
    }

    /// Stores why the Job is about to be deleted, since the next host would otherwise take it for
    /// one that someone else had deleted.
    pub async fn give_up(
        &mut self,
        context: &Context,
        reason: Reason,
        message: &str,
    ) -> Result<(), ExecutorError> {
        self.given_up = Some((reason, message.to_owned()));
        context.checkpoint(self.to_string()).await
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.job)?;
        if let Some((reason, message)) = self.given_up.as_ref().filter(|_| !self.is_deleted) {
            let pod = self.pod.as_deref().unwrap_or_default();
            write!(f, "/{pod}/{reason}/{message}")?;
        } else if let Some(pod) = &self.pod {
            write!(f, "/{pod}")?;
            if self.is_deleted {
                f.write_str("/deleted")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_handles_keep_their_meaning() {
        let given_up = Some((Reason::ImagePull, "no a/b:1".to_owned()));
        for (text, pod, is_deleted, given_up) in [
            ("j", None, false, None),
            ("j/p", Some("p"), false, None),
            ("j/p/deleted", Some("p"), true, None),
            (
                "j/p/image-pull/no a/b:1",
                Some("p"),
                false,
                given_up.clone(),
            ),
            ("j//image-pull/no a/b:1", None, false, given_up),
        ] {
            let handle = Handle {
                job: "j".to_owned(),
                pod: pod.map(str::to_owned),
                is_deleted,
                given_up,
            };
            assert_eq!(Handle::parse(text), handle);
            assert_eq!(handle.to_string(), text);
        }
    }
}
