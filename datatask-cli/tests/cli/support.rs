//! A workspace of one test, and the binary run in it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

const DEADLINE: Duration = Duration::from_secs(180);

/// Its commands use the process executor, and can find no Docker or Kubernetes unless told to.
pub struct Project {
    root: TempDir,
    env: Vec<(&'static str, OsString)>,
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

/// A command in the background, killed if the test ends first.
pub struct Running {
    child: Child,
    out: NamedTempFile,
    err: NamedTempFile,
}

impl Project {
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        let socket = format!("unix://{}", root.path().join("no-docker.sock").display());
        let env = vec![
            ("PATH", std::env::var_os("PATH").unwrap()),
            ("HOME", root.path().join(".home").into()),
            ("DOCKER_HOST", socket.into()),
            ("KUBECONFIG", root.path().join("no-kubeconfig").into()),
            ("DATATASK_EXECUTOR", "process".into()),
            ("GATES", root.path().into()),
        ];
        Self { root, env }
    }

    pub fn env(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.env.push((name, value.into()));
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.env.retain(|(known, _)| *known != name);
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = std::fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(old), "no {old:?} in {name}");
        self.write(name, text.replace(old, new));
    }

    pub fn task(&self, reference: &str, manifest: Value) {
        self.write(&format!("{reference}/manifest.json"), manifest.to_string());
    }

    pub fn pipeline(&self, reference: &str, steps: Value) {
        let pipeline = json!({"name": "pipeline", "tasks": steps});
        self.write(&format!("{reference}/pipeline.json"), pipeline.to_string());
    }

    /// `a/story`: `test` fails until the gate `mended` is open, and `build` follows it.
    pub fn with_story(self) -> Self {
        self.task(
            "a/test",
            script(r#"seq 40; [ -e "$GATES/mended" ] || { echo row 3 is bad; exit 7; }"#),
        );
        self.task(
            "a/build",
            script(r#"echo built; echo rows=42 >>"$DATATASK_OUTPUT""#),
        );
        let steps = json!([
            {"name": "test", "namespacetask": "a/test"},
            {"name": "build", "namespacetask": "a/build", "dependance": ["test"]},
        ]);
        self.pipeline("a/story", steps);
        self
    }

    pub fn open_gate(&self, name: &str) {
        self.write(name, "");
    }

    /// `line` is split as a shell would split it.
    pub fn command(&self, line: &str) -> Command {
        self.command_under(&[], line)
    }

    /// The same, started by the program and arguments of `wrapper`.
    pub fn command_under(&self, wrapper: &[&str], line: &str) -> Command {
        let words = [wrapper, &[env!("CARGO_BIN_EXE_datatask")]].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]);
        command
            .env_clear()
            .envs(self.env.iter().cloned())
            .stdin(Stdio::null());
        command
            .current_dir(self.root.path())
            .args(shlex::split(line).unwrap());
        command
    }

    pub fn start(&self, line: &str) -> Running {
        Running::spawn(self.command(line))
    }

    #[track_caller]
    pub fn exits(&self, code: i32, line: &str) -> Output {
        self.start(line).exits(code)
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Output {
        self.exits(0, line)
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.ok(&format!("{line} --json")).json()
    }
}

impl Running {
    pub fn spawn(mut command: Command) -> Self {
        let (out, err) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let handle = |file: &NamedTempFile| -> File { file.reopen().unwrap() };
        let child = command
            .stdout(handle(&out))
            .stderr(handle(&err))
            .spawn()
            .unwrap();
        Self { child, out, err }
    }

    pub fn so_far(&mut self) -> Output {
        let code = self
            .child
            .try_wait()
            .unwrap()
            .and_then(|status| status.code());
        let read =
            |file: &NamedTempFile| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        Output {
            code,
            out: read(&self.out),
            err: read(&self.err),
        }
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits until it has written `words` to either stream.
    #[track_caller]
    pub fn says(&mut self, words: &str) -> &mut Self {
        let has_said = |output: Output| output.out.contains(words) || output.err.contains(words);
        holds_in_time(|| self.has_ended() || has_said(self.so_far()));
        assert!(
            has_said(self.so_far()),
            "no {words:?} in {:#?}",
            self.so_far()
        );
        self
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&mut self, name: &str) -> &mut Self {
        signal(self.id(), name);
        self
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    #[track_caller]
    pub fn exits(&mut self, code: i32) -> Output {
        holds_in_time(|| self.has_ended());
        let output = self.so_far();
        assert_eq!(output.code, Some(code), "{output:#?}");
        output
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Output {
    /// All of standard output, which must be one document.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// Asserts that each of `pieces` is in `text`, in that order.
#[track_caller]
pub fn assert_says(text: &str, pieces: &[&str]) {
    let mut rest = text;
    for piece in pieces {
        let Some((_, after)) = rest.split_once(piece) else {
            panic!("no {piece:?} in its place in:\n{text}");
        };
        rest = after;
    }
}

pub fn signal(process: u32, name: &str) {
    let kill = format!("kill -{name} {process}");
    assert!(
        Command::new("sh")
            .args(["-c", &kill])
            .status()
            .unwrap()
            .success()
    );
}

/// Asserts that `object` has each of these keys of a released document.
#[track_caller]
pub fn assert_has_keys(object: &Value, keys: &[&str]) {
    for key in keys {
        assert!(object.get(key).is_some(), "no {key:?} in {object}");
    }
}

fn holds_in_time(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > DEADLINE {
            return false;
        }
        sleep((start.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_millis(250)));
    }
    true
}

#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_in_time(condition), "it never happened that {what}");
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Runtime::new().unwrap().block_on(work)
}

pub fn script(text: &str) -> Value {
    json!({"name": "script", "cmd": ["sh", "-c", text]})
}

/// `manifest` with the keys of `more`.
pub fn with(mut manifest: Value, more: Value) -> Value {
    manifest
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    manifest
}

/// Shell that says `waiting`, and goes on once the gate is open or the project is gone.
pub fn wait_at(gate: &str) -> String {
    format!(
        r#"echo waiting; while [ -d "$GATES" ] && [ ! -e "$GATES/{gate}" ]; do sleep 0.05; done"#
    )
}

/// Such as `test=failed build=blocked`.
pub fn states(status: &Value) -> String {
    let word = |value: &Value| value.as_str().unwrap().to_owned();
    let steps = status["steps"].as_array().unwrap().iter();
    let states: Vec<_> = steps
        .map(|step| word(&step["name"]) + "=" + &word(&step["state"]))
        .collect();
    states.join(" ")
}

/// The text under `key` in each item of a list.
pub fn column(list: &Value, key: &str) -> Vec<String> {
    let items = list.as_array().unwrap().iter();
    items
        .map(|item| item[key].as_str().unwrap().to_owned())
        .collect()
}
