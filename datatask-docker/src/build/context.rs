//! Streams a folder as a build's context, in bounded memory. All of it blocks.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tar::Header;
use tokio::sync::mpsc::Sender;

use super::BuildError;
use super::ignore::Ignore;

/// The first that exists applies.
const IGNORE_FILES: [&str; 2] = ["Dockerfile.dockerignore", ".dockerignore"];
/// The daemon needs these, and itself hides them from `COPY` if they are ignored.
const ALWAYS_SENT: [&str; 2] = ["Dockerfile", ".dockerignore"];
const CHUNK: usize = 64 << 10;

pub(super) type Chunk = io::Result<Bytes>;

pub(super) fn read_ignore_file(root: &Path) -> Result<Ignore, BuildError> {
    for path in IGNORE_FILES.map(|name| root.join(name)) {
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            read => {
                let bytes = read.map_err(unreadable(&path))?;
                let ignore = Ignore::parse(&String::from_utf8_lossy(&bytes));
                return ignore.map_err(io::Error::other).map_err(unreadable(&path));
            }
        }
    }
    Ok(Ignore::default())
}

/// A receiver that goes away is no error here: whoever dropped it knows why.
pub(super) fn send(root: &Path, ignore: &Ignore, sender: Sender<Chunk>) -> Result<(), BuildError> {
    let mut archive = tar::Builder::new(Chunks(sender.clone(), Vec::new()));
    let walked = append_all(&mut archive, root, ignore);
    if sender.is_closed() {
        return Ok(());
    }
    if walked.is_ok() {
        let _ = archive.finish().and_then(|()| archive.get_mut().flush());
    } else {
        // Breaks the request, so that the daemon never builds from half a context.
        let _ = sender.blocking_send(Err(io::Error::other("the context cannot be read")));
    }
    walked
}

fn append_all(
    archive: &mut tar::Builder<impl Write>,
    root: &Path,
    ignore: &Ignore,
) -> Result<(), BuildError> {
    let mut pending = children(root, Path::new(""))?;
    while let Some(relative) = pending.pop() {
        let path = root.join(&relative);
        let parts: Vec<_> = relative.iter().map(|part| part.to_string_lossy()).collect();
        let name = parts.join("/");
        let metadata = match &*name {
            "Dockerfile" => fs::metadata(&path),
            _ => fs::symlink_metadata(&path),
        };
        let metadata = metadata.map_err(unreadable(&path))?;
        let is_sent = !ignore.excludes(&name) || ALWAYS_SENT.contains(&&*name);
        if is_sent {
            append(archive, &path, &relative, &metadata).map_err(unreadable(&path))?;
        }
        if metadata.is_dir() && (is_sent || ignore.may_include_below(&name)) {
            pending.extend(children(root, &relative)?);
        }
    }
    Ok(())
}

/// In reverse order, for a stack.
fn children(root: &Path, folder: &Path) -> Result<Vec<PathBuf>, BuildError> {
    let path = root.join(folder);
    let entries = fs::read_dir(&path).map_err(unreadable(&path))?;
    let children: io::Result<Vec<_>> = entries.map(|e| Ok(folder.join(e?.file_name()))).collect();
    let mut children = children.map_err(unreadable(&path))?;
    children.sort_by(|a, b| b.cmp(a));
    Ok(children)
}

/// Links are sent as links, so none can bring in a file from outside. Sockets and pipes are left out.
fn append(
    archive: &mut tar::Builder<impl Write>,
    path: &Path,
    name: &Path,
    metadata: &Metadata,
) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_metadata(metadata);
    header.set_uid(0);
    header.set_gid(0);
    if metadata.is_symlink() {
        archive.append_link(&mut header, name, fs::read_link(path)?)
    } else if metadata.is_dir() {
        archive.append_data(&mut header, name, io::empty())
    } else if metadata.is_file() {
        let mut contents = File::open(path)?.take(metadata.len());
        archive.append_data(&mut header, name, &mut contents)?;
        match contents.limit() {
            0 => Ok(()),
            _ => Err(io::Error::other("it shrank while it was being sent")),
        }
    } else {
        Ok(())
    }
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> BuildError {
    move |source| BuildError::Unreadable {
        path: path.to_owned(),
        source,
    }
}

/// Unlike a `BufWriter`, it sends nothing more when dropped.
struct Chunks(Sender<Chunk>, Vec<u8>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.extend_from_slice(bytes);
        if self.1.len() >= CHUNK {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let chunk = Ok(std::mem::take(&mut self.1).into());
        (self.0.blocking_send(chunk)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}
