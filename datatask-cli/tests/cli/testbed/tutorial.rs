//! Follows `docs/tutorial.md`, with the files and commands that the page itself has.
//!
//! A block is a file if the paragraph before it ends with its path and a colon. In a `console`
//! block, each `$ ` line is a command, and the lines after it must be in its output.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use super::{testbed_env, tool};
use crate::alerts::receiver::{Answer, Receiver};
use crate::support::*;

const PAGE: &str = include_str!("../../../../docs/tutorial.md");
/// The one block that is not run: it needs the internet, so `.ci/dbt-image` builds that image.
const IMAGE_BUILD: &str = "docker build -t datatask-dbt:1 examples/dbt/image\n";
const VOLUME: &str = "datatask-tutorial";

enum Action {
    Write { path: String, text: String },
    Run { line: String, shown: Vec<String> },
}

fn actions() -> Vec<Action> {
    let mut actions = Vec::new();
    let pieces: Vec<_> = PAGE.split("```").collect();
    for pair in pieces.chunks_exact(2) {
        let (language, text) = pair[1].split_once('\n').unwrap();
        if language == "console" {
            for command in format!("\n{text}").split("\n$ ").skip(1) {
                let mut lines = command.lines().map(str::to_owned);
                let line = lines.next().unwrap();
                let shown = lines.collect();
                actions.push(Action::Run { line, shown });
            }
        } else if let Some(prose) = pair[0].trim_end().strip_suffix("`:") {
            actions.push(Action::Write {
                path: prose.rsplit('`').next().unwrap().to_owned(),
                text: text.to_owned(),
            });
        } else {
            assert_eq!(text, IMAGE_BUILD, "neither a file nor a session");
        }
    }
    actions
}

/// Whether `line` is `pattern`, in which `…` stands for any text. Runs of spaces count as one.
fn fits(line: &str, pattern: &str) -> bool {
    let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let (line, pattern) = (squeeze(line) + "\n", squeeze(pattern) + "\n");
    let mut pieces = pattern.split('…');
    let rest = line.strip_prefix(pieces.next().unwrap());
    rest.and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}

/// In any order, since dbt's is not fixed.
fn shows(output: &Output, shown: &[String]) -> bool {
    let lines = || output.out.lines().chain(output.err.lines());
    shown
        .iter()
        .all(|pattern| lines().any(|line| fits(line, pattern)))
}

/// A terminal in an empty folder.
struct Terminal {
    project: Project,
    env: Vec<(&'static str, String)>,
}

impl Terminal {
    fn new(chat: &Receiver) -> Self {
        let project = Project::new();
        project.write(
            ".home/.gitconfig",
            "[user]\nname = test\nemail = test@example.com\n",
        );
        let [docker, _, (_, path)] = testbed_env();
        let programs = Path::new(env!("CARGO_BIN_EXE_datatask")).parent().unwrap();
        let env = vec![
            docker,
            ("PATH", format!("{}:{path}", programs.display())),
            ("HOME", project.path(".home").display().to_string()),
            ("CHAT_URL", format!("{}/chat", chat.url)),
            ("DATATASK_LISTEN", "127.0.0.1:0".to_owned()),
        ];
        tool(&format!("docker volume rm --force {VOLUME}"));
        Self { project, env }
    }

    fn start(&self, line: &str) -> Running {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec {line}")]);
        shell.env_clear().envs(self.env.iter().cloned());
        shell.current_dir(self.project.path(""));
        Running::spawn(shell)
    }

    fn run(&self, line: &str, shown: &[String]) {
        let fails = shown.iter().any(|line| line.starts_with("error:"));
        // These list what the server does in the background, which a person would not outrun.
        let may_lag = ["datatask alerts", "datatask schedule list"].contains(&line);
        let start = Instant::now();
        loop {
            let output = self.start(line).exits(i32::from(fails));
            if shows(&output, shown) {
                return;
            }
            assert!(
                may_lag && start.elapsed() < Duration::from_secs(30),
                "`{line}` did not print {shown:#?}, but:\n{}{}",
                output.out,
                output.err
            );
            std::thread::sleep(Duration::from_millis(200));
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let mut docker = Command::new("docker");
        docker.args(["volume", "rm", "--force", VOLUME]);
        // A second panic would hide the first.
        let _ = docker.envs(testbed_env()).output();
    }
}

#[test]
#[ignore = "needs the testbed's Docker, and .ci/dbt-image"]
fn the_tutorial_goes_as_it_is_written() {
    let chat = Receiver::start(|_| Answer::Take);
    let terminal = Terminal::new(&chat);
    let mut server = None;
    for action in actions() {
        match action {
            Action::Write { path, text } => terminal.project.write(&path, text),
            Action::Run { line, shown } if line.starts_with("datatask serve") => {
                let running = server.insert(terminal.start(&line));
                let output = running.says("http://").so_far();
                assert!(shows(&output, &shown), "{output:#?}");
            }
            Action::Run { line, shown } => terminal.run(&line, &shown),
        }
    }
    server.expect("a server").signal("INT").exits(0);

    let messages: Vec<_> = chat.requests("/chat").iter().map(|it| it.json()).collect();
    let [test, failed, recovered] = &messages[..] else {
        panic!("{messages:#?}");
    };
    let text = |message: &serde_json::Value| message["text"].as_str().unwrap().to_owned();
    assert_says(&text(test), &["test"]);
    assert_says(
        &text(failed),
        &["nightly failed", "build", "model shop.countries", "/runs/"],
    );
    assert_says(&text(recovered), &["nightly recovered"]);
}
