//! Where executors without a secret store of their own find secrets.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::{fmt, fs, io};

use async_trait::async_trait;

use super::Context;
use crate::definition::SecretKeyRef;

/// A source of named secrets, such as a folder or a vault.
///
/// ```
/// use std::collections::HashMap;
/// use std::io;
///
/// use datatask_core::executor::Secret;
/// use datatask_core::{Functions, Secrets, async_trait};
///
/// struct Tokens(HashMap<String, String>);
///
/// #[async_trait]
/// impl Secrets for Tokens {
///     async fn get(&self, name: &str) -> io::Result<Secret> {
///         let missing = || io::Error::other(format!("`{name}` is not among the host's tokens"));
///         let token = self.0.get(name).ok_or_else(missing)?;
///         Ok(Secret::from_iter([("token", token.as_str())]))
///     }
/// }
///
/// let functions = Functions::new().secrets(Tokens(HashMap::new()));
/// ```
#[async_trait]
pub trait Secrets: Send + Sync + 'static {
    /// The secret called `name`.
    ///
    /// # Errors
    /// It does not exist or cannot be read. The error's text is shown as the reason why the attempt
    /// cannot start, so it should say where the secret was looked for.
    async fn get(&self, name: &str) -> io::Result<Secret>;
}

/// A secret's keys and their values. `Debug` shows the keys alone.
#[derive(Clone, Default)]
pub struct Secret(BTreeMap<String, Vec<u8>>);

impl Secret {
    /// The value of `key`, byte for byte.
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.0.get(key).map(Vec::as_slice)
    }

    /// Keys and values, ordered by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}

impl<K: Into<String>, V: Into<Vec<u8>>> FromIterator<(K, V)> for Secret {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter();
        Self(pairs.map(|(k, v)| (k.into(), v.into())).collect())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Secret").field(&self.0.keys()).finish()
    }
}

/// Secrets kept as `FOLDER/NAME/KEY` files, as Kubernetes mounts them. They are read at each use.
#[derive(Clone, Debug)]
pub struct SecretFolder(PathBuf);

impl SecretFolder {
    /// The secrets under `folder`.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }
}

#[async_trait]
impl Secrets for SecretFolder {
    async fn get(&self, name: &str) -> io::Result<Secret> {
        let parts: Vec<_> = Path::new(name).components().collect();
        if !matches!(parts[..], [Component::Normal(_)]) {
            let message = format!("{name:?} cannot name a secret");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let folder = self.0.join(name);
        let place = folder.display().to_string();
        let secret = tokio::task::spawn_blocking(move || read_keys(&folder)).await?;
        secret.map_err(|error| {
            let message = format!(
                "cannot read the secret {name:?}, a folder with a file for each key, at {place}: {error}"
            );
            io::Error::new(error.kind(), message)
        })
    }
}

/// An error says why the attempt cannot start.
pub(super) async fn find(source: Option<&dyn Secrets>, name: &str) -> Result<Secret, String> {
    let source = source.ok_or_else(|| {
        format!("it needs the secret {name:?}, but its executor was given no secrets")
    })?;
    source.get(name).await.map_err(|error| error.to_string())
}

/// The value of a variable's secret, which is masked from now on unless the variable says not to.
pub(super) async fn find_key(
    source: Option<&dyn Secrets>,
    reference: &SecretKeyRef,
    context: &Context,
) -> Result<Vec<u8>, String> {
    let (name, key) = (reference.name(), reference.key());
    let value = find(source, name).await?.0.remove(key);
    let value = value.ok_or_else(|| format!("the secret {name:?} has no key {key:?}"))?;
    if reference.mask() {
        context.mask_secret(name, key, &value);
    }
    Ok(value)
}

fn read_keys(folder: &Path) -> io::Result<Secret> {
    let mut keys = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.path().is_file() {
            let key = entry.file_name().to_string_lossy().into_owned();
            keys.insert(key, fs::read(entry.path())?);
        }
    }
    Ok(Secret(keys))
}
