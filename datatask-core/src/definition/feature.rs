//! The keys of a manifest that not every executor knows.

/// A key of a manifest that an executor must [say it supports](crate::Executor::supports).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Feature {
    /// [`Manifest::user`](super::Manifest::user).
    User,
    /// [`Manifest::working_dir`](super::Manifest::working_dir).
    WorkingDir,
    /// [`Manifest::shm_size`](super::Manifest::shm_size).
    ShmSize,
    /// [`Manifest::init`](super::Manifest::init).
    Init,
}

impl Feature {
    /// The key that files use, such as `working-dir`.
    pub fn key(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::WorkingDir => "working-dir",
            Self::ShmSize => "shm-size",
            Self::Init => "init",
        }
    }
}
