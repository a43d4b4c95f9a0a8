//! What a URL, a revision, a repository's content or a bad server cannot do.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use datatask_core::catalog::{GitCatalog, GitCatalogBuilder, Repository};

use super::git::Origin;
use super::{get, name, refusal, write_task};

#[test]
fn a_url_or_revision_that_git_would_act_on_is_refused() {
    for text in [
        "r=--help",
        "r=-v",
        "r=ssh://-v/x",
        "r=ext::true",
        "r=",
        "r=a\nb",
        "..=x",
        "a/b=x",
        "no-url",
    ] {
        assert!(text.parse::<Repository>().is_err(), "{text}");
    }
    for revision in [
        "--all",
        "+main",
        "main:other",
        "*",
        "a..b",
        "main~1",
        "a b",
        "main@{1}",
        "",
    ] {
        assert!(
            Repository::new("r", "x")
                .unwrap()
                .with_revision(revision)
                .is_err(),
            "{revision}"
        );
    }
    let twice = GitCatalog::builder("x")
        .repository("r=a".parse().unwrap())
        .repository("r=b".parse().unwrap());
    assert!(
        twice
            .build()
            .unwrap_err()
            .to_string()
            .contains("two repositories are named `r`")
    );
}

#[test]
fn credentials_are_never_shown_however_the_url_is_written() {
    for text in [
        "r=https://ci:hunter2@example.com/r.git#main",
        "r=https://hunter2@example.com/r.git",
        "r=https://ci:hunter2@x@example.com/r.git",
        "r=https://ci:hunter2/x@example.com/r.git",
        "r=https://ci:12/hunter2@example.com/r.git",
        "r=https://ci:hunter2#x@example.com/r.git",
        "r=https://ci:x/y#hunter2@example.com/r.git",
        "r=https://ci:hunter2?x@example.com/r.git",
        "r=https://example.com/r.git?token=hunter2",
        "r=https://example.com/r.git?user=a@b&token=hunter2",
        "r=ci:hunter2@example.com:r.git",
        "https://ci:hunter2@example.com/r.git",
        "https://ci:hunter2@example.com/r.git?a=b",
    ] {
        let shown = match text.parse::<Repository>() {
            Ok(repository) => {
                let builder = GitCatalog::builder("x").repository(repository.clone());
                format!("{repository} {repository:?} {builder:?}")
                    + &format!("{:?}", builder.build())
            }
            Err(invalid) => format!("{invalid} {invalid:?}"),
        };
        assert!(!shown.contains("hunter2"), "{shown}");
    }
    for plain in [
        "r=git@example.com:r.git",
        "r=ssh://git@[::1]:22/r.git#v1",
        "r=../r",
    ] {
        assert_eq!(plain.parse::<Repository>().unwrap().to_string(), plain);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn no_link_in_a_checkout_leads_out_of_it() {
    let origin = Origin::new();
    write_task(origin.0.path(), "outside", "outside");
    write_task(&origin.path(), "load", "one");
    let outside = origin.0.path().join("outside");
    let link =
        |target: &Path, path| std::os::unix::fs::symlink(target, origin.path().join(path)).unwrap();
    link(&outside, "absolute");
    link("../../../../outside".as_ref(), "relative");
    link(&outside, "load/code");
    link("load".as_ref(), "alias");
    origin.commit("one");

    let catalog = origin.catalog(Duration::MAX);
    assert_eq!(name(&catalog, "etl/alias").await, "one");
    for reference in ["etl/absolute", "etl/relative"] {
        assert!(
            refusal(&catalog, reference)
                .await
                .starts_with("there is no task")
        );
    }
    let entry = get(&catalog, "etl/load").await.unwrap();
    assert!(
        entry
            .folder()
            .unwrap()
            .join("code")
            .symlink_metadata()
            .is_err()
    );
}

/// Serves a repository's files over HTTP to `ci:hunter2`, until it is told to hang.
struct Server {
    port: u16,
    hangs: Arc<AtomicBool>,
    hung_up: std::sync::mpsc::Receiver<()>,
}

impl Server {
    fn start(origin: &Origin) -> Self {
        origin.git(&["update-server-info"]);
        let (listener, root) = (
            TcpListener::bind("127.0.0.1:0").unwrap(),
            origin.path().join(".git"),
        );
        let (hang_up, hung_up) = std::sync::mpsc::channel();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            hangs: Arc::default(),
            hung_up,
        };
        let hangs = Arc::clone(&server.hangs);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                if hangs.load(Ordering::SeqCst) {
                    let _ = stream.read_to_end(&mut Vec::new());
                    let _ = hang_up.send(());
                    continue;
                }
                let path = head
                    .first()
                    .and_then(|line| line.split([' ', '?']).nth(1))
                    .unwrap_or("/");
                let (status, body) = match std::fs::read(root.join(&path[1..])) {
                    _ if !head
                        .iter()
                        .any(|line| line.ends_with("Basic Y2k6aHVudGVyMg==")) =>
                    {
                        ("401 No\r\nWWW-Authenticate: Basic", Vec::new())
                    }
                    Ok(body) => ("200 OK", body),
                    Err(_) => ("404 No", Vec::new()),
                };
                let head = format!(
                    "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        server
    }

    fn catalog(&self, origin: &Origin, user: &str) -> GitCatalogBuilder {
        let repository = format!("etl=http://{user}@127.0.0.1:{}/", self.port);
        GitCatalog::builder(origin.cache()).repository(repository.parse().unwrap())
    }
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                files_under(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

#[tokio::test]
async fn credentials_reach_the_server_but_no_message_or_file() {
    let origin = Origin::new();
    origin.commit("one");
    let server = Server::start(&origin);
    // Git repeats a lone user in its complaint.
    for user in ["ci:hunter3", "hunter3", "hunter%33"] {
        let message = refusal(&server.catalog(&origin, user).build().unwrap(), "etl/load").await;
        assert!(
            message.contains("http://***@127.0.0.1") && !message.contains("hunter"),
            "{message}"
        );
    }
    let entry = get(
        &server.catalog(&origin, "ci:hunter2").build().unwrap(),
        "etl/load",
    )
    .await
    .unwrap();
    let stale = get(
        &server.catalog(&origin, "hunter3").build().unwrap(),
        "etl/load",
    )
    .await
    .unwrap();
    assert_eq!((entry.warnings().len(), stale.warnings().len()), (0, 1));
    assert!(!format!("{entry:?} {stale:?}").contains("hunter"));
    for file in files_under(&origin.cache()) {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains("hunter"),
            "{file:?}"
        );
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_fetch_that_hangs_is_ended_with_its_helpers() {
    let origin = Origin::new();
    origin.commit("one");
    let server = Server::start(&origin);
    server
        .catalog(&origin, "ci:hunter2")
        .build()
        .unwrap()
        .refresh()
        .await
        .unwrap();
    server.hangs.store(true, Ordering::SeqCst);

    let catalog = server
        .catalog(&origin, "ci:hunter2")
        .fetch_timeout(Duration::from_secs(3))
        .build()
        .unwrap();
    let entry = get(&catalog, "etl/load").await.unwrap();
    assert!(
        entry.warnings()[0]
            .message()
            .ends_with("did not finish within 3s"),
        "{entry:?}"
    );
    server
        .hung_up
        .recv_timeout(Duration::from_secs(60))
        .unwrap();
}

#[tokio::test]
async fn a_request_does_not_wait_out_a_slow_fetch_when_it_has_a_commit() {
    let origin = Origin::new();
    origin.commit("one");
    origin.catalog(Duration::MAX).refresh().await.unwrap();
    let lock = files_under(&origin.cache())
        .into_iter()
        .find(|file| file.ends_with("lock"))
        .unwrap();
    let other_process = std::fs::File::create(lock).unwrap();
    other_process.lock().unwrap();

    tokio::time::pause();
    let entry = get(&origin.catalog(Duration::MAX), "etl/load")
        .await
        .unwrap();
    assert!(
        entry.warnings()[0]
            .message()
            .ends_with("it is slow to answer"),
        "{entry:?}"
    );
}
