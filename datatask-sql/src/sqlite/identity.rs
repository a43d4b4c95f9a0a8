//! Notices when the store's files are no longer those that it opened.
//!
//! SQLite goes on writing to a file that has been deleted, and all that it writes is then lost.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::SystemTime;
use std::{fs, io};

/// Tells a file from another that took its name.
#[derive(PartialEq, Eq)]
struct FileId {
    #[cfg(unix)]
    inode: (u64, u64),
    /// A file system may give the inode of a closed file to a new one.
    created: Option<SystemTime>,
}

impl FileId {
    /// Never opens the file, because closing it would drop this process's locks on it.
    fn of(path: &Path) -> io::Result<Self> {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        let metadata = fs::metadata(path)?;
        Ok(Self {
            #[cfg(unix)]
            inode: (metadata.dev(), metadata.ino()),
            created: metadata.created().ok(),
        })
    }

    fn check(&self, path: &Path) -> io::Result<()> {
        let change = match Self::of(path) {
            Ok(found) if found == *self => return Ok(()),
            Ok(_) => "replaced",
            Err(error) if error.kind() == io::ErrorKind::NotFound => "deleted or moved",
            Err(error) => return Err(error),
        };
        Err(io::Error::other(format!(
            "{} was {change} while the store was open; move it back, or stop every process that \
             uses the store, restore a backup if the database is lost, and start them again",
            path.display(),
        )))
    }
}

/// The `-wal` and `-shm` files, which must stay for as long as any connection is open.
pub(super) struct LogFiles(Vec<(PathBuf, FileId)>);

pub(super) struct Identity {
    path: PathBuf,
    database: FileId,
    /// With links followed, which is where SQLite keeps its log.
    real_path: PathBuf,
    log_files: Mutex<Weak<LogFiles>>,
}

impl Identity {
    pub fn of(path: &Path) -> io::Result<Self> {
        Ok(Self {
            path: path.into(),
            database: FileId::of(path)?,
            real_path: fs::canonicalize(path)?,
            log_files: Mutex::default(),
        })
    }

    /// For a connection that has just been opened to keep. The files are checked while any does.
    pub fn hold_log_files(&self) -> Arc<LogFiles> {
        let mut held = self.log_files();
        if let Some(files) = held.upgrade() {
            return files;
        }
        let mut files = Vec::new();
        for suffix in ["-wal", "-shm"] {
            let mut path = self.real_path.clone();
            path.as_mut_os_string().push(suffix);
            if let Ok(id) = FileId::of(&path) {
                files.push((path, id));
            }
        }
        let files = Arc::new(LogFiles(files));
        *held = Arc::downgrade(&files);
        files
    }

    /// Blocks only for a `stat` of each local file, which costs less than a trip to another thread.
    pub fn check(&self) -> io::Result<()> {
        self.database.check(&self.path)?;
        // Locked throughout, so that only connections and this check count as holders.
        let held = self.log_files();
        let Some(files) = held.upgrade() else {
            return Ok(());
        };
        let checked = files.0.iter().try_for_each(|(path, id)| id.check(path));
        // If the last connection has closed meanwhile, it was SQLite that deleted them.
        if Arc::into_inner(files).is_some() {
            return Ok(());
        }
        checked
    }

    fn log_files(&self) -> MutexGuard<'_, Weak<LogFiles>> {
        self.log_files
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}
