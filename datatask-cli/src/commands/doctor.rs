//! `datatask doctor`.

use std::collections::HashSet;
use std::fmt::Display;

use clap::Args;
use console::Color;
use datatask_core::EngineBuilder;
use datatask_core::definition::{Problem, TimeZoneRules};
use datatask_core::health::FaultKind;
use serde::{Deserialize, Serialize};

use crate::args::Global;
use crate::failure::{Exit, Result};
use crate::host::{Execution, Host, State};
use crate::remote::{NO_QUERY, Server};
use crate::session::{Definitions, Listed};
use crate::ui::{self, text};

const TIME_ZONES: &str = "time-zones";
const DEFINITION: &str = "broken-definition";

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    execution: Execution,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Report {
    ok: bool,
    store: String,
    executors: Vec<&'static str>,
    definitions: usize,
    time_zone_rules: Option<String>,
    faults: Vec<Finding>,
}

/// It has the keys of the engine's own faults.
#[derive(Deserialize, Serialize)]
struct Finding {
    kind: String,
    subject: String,
    message: String,
    fix: String,
}

impl Doctor {
    pub async fn execute(self, global: &Global) -> Result<Exit> {
        let definitions = Definitions::fetch(global).await?;
        let mut report = match &definitions {
            Definitions::Local(_) => self.check_host(global).await?,
            Definitions::Remote(server) => Report::of_server(server).await?,
        };
        if let Err(failure) = report.check_definitions(&definitions).await {
            let fix = "mend the folder or the repository, or the way to it";
            report.add(
                FaultKind::Catalog.as_str(),
                "workspace",
                failure.message(),
                fix,
            );
        }
        report.ok = report.faults.is_empty();
        ui::result(&report, || report.to_text());
        Ok(if report.ok {
            Exit::Success
        } else {
            Exit::Failed
        })
    }

    async fn check_host(&self, global: &Global) -> Result<Report> {
        let state = State::locate(global)?;
        let backends = &self.execution.backends.executor;
        let mut report = Report {
            executors: backends.iter().map(|backend| backend.name()).collect(),
            ..Report::default()
        };
        let (reachable, failures) = self.execution.connect_to_reachable(backends).await;
        for (backend, failure) in failures {
            let fix =
                "start the backend, or mend the way to it; --executor names the ones to check";
            report.add(
                FaultKind::Backend.as_str(),
                backend.name(),
                failure.message(),
                fix,
            );
        }
        report.note_store(&state, global);
        match TimeZoneRules::current() {
            Ok(rules) => {
                report.time_zone_rules = Some(rules.to_string());
                // A setting that is out of range is no fault of the store's.
                reachable.builder().dry_run()?;
                report.check_engine(state, || reachable.builder()).await?;
            }
            Err(invalid) => {
                let fix = "mend or unset DATATASK_ZONEINFO; until then no engine starts, so the store cannot be checked";
                report.add(TIME_ZONES, "rules", invalid, fix);
            }
        }
        Ok(report)
    }
}

impl Report {
    /// The server checks its own store, executors, runs and schedules.
    async fn of_server(server: &Server) -> Result<Self> {
        #[derive(Deserialize)]
        struct Health {
            faults: Vec<Finding>,
        }
        let health: Health = server.get("health", NO_QUERY).await?;
        Ok(Self {
            store: format!("that of {}", server.url()),
            faults: health.faults,
            ..Self::default()
        })
    }

    fn add(&mut self, kind: &str, subject: impl Display, message: impl Display, fix: &str) {
        self.faults.push(Finding {
            kind: kind.to_owned(),
            subject: subject.to_string(),
            message: message.to_string(),
            fix: fix.to_owned(),
        });
    }

    /// A missing store is a fault only if it was named: the first run makes the default one.
    fn note_store(&mut self, state: &State, global: &Global) {
        let is_named = global.state.as_ref().is_some_and(|state| !state.is_empty());
        let kind = FaultKind::Store.as_str();
        self.store = match state {
            State::Folder(folder) => folder.display().to_string(),
            // The URL may hold a password.
            State::Postgres(_) => "PostgreSQL".to_owned(),
        };
        if let Some(folder) = state.missing_folder() {
            self.store += ", which holds no store yet";
            if is_named {
                let message = format!("{} holds no store", folder.display());
                self.add(
                    kind,
                    "database",
                    message,
                    "check --state; if it is right, the first run makes the store",
                );
            }
        }
    }

    async fn check_engine(
        &mut self,
        state: State,
        builder: impl Fn() -> EngineBuilder,
    ) -> Result<()> {
        let kind = FaultKind::Store.as_str();
        let health = match state.open_existing(builder()).await {
            Ok(host) => {
                host.with(async |host: &Host| Ok(host.engine.health().await))
                    .await?
            }
            Err(failure) => {
                let fix =
                    "check --state, then mend the database or the way to it, or restore a backup";
                self.add(kind, "database", failure.message(), fix);
                // The backends can still be asked.
                builder().start().await?.health().await
            }
        };
        for fault in health.faults() {
            self.add(
                fault.kind().as_str(),
                fault.subject(),
                fault.message(),
                fault.fix(),
            );
        }
        Ok(())
    }

    async fn check_definitions(&mut self, definitions: &Definitions) -> Result<()> {
        // A task's problem is also that of each pipeline that names it.
        let mut reported = HashSet::new();
        for Listed {
            target, problems, ..
        } in definitions.list().await?
        {
            self.definitions += 1;
            let lines: Vec<_> = problems.iter().map(Problem::to_string).collect();
            let message = lines.join("\n");
            if !problems.is_empty() && reported.insert(message.clone()) {
                self.add(
                    DEFINITION,
                    target,
                    message,
                    "mend the file, and check it with `datatask validate`",
                );
            }
        }
        Ok(())
    }

    fn to_text(&self) -> String {
        let mut text = String::new();
        let rules = self.time_zone_rules.clone().unwrap_or_default();
        for (label, value) in [
            ("Store", self.store.clone()),
            ("Executors", self.executors.join(", ")),
            ("Catalog", text::counted(self.definitions, "definition")),
            ("Time zones", rules),
        ] {
            if !value.is_empty() {
                text += &ui::action_line(Color::Cyan, label, value);
            }
        }
        for fault in &self.faults {
            text += "\n";
            text += &ui::action_line(
                Color::Red,
                "Fault",
                format_args!("{}: {}", fault.kind, fault.subject),
            );
            for line in fault.message.lines() {
                text += &ui::action_line(Color::Red, "", line);
            }
            text += &ui::action_line(Color::Yellow, "Fix", &fault.fix);
        }
        text + "\n"
            + &match self.faults.len() {
                0 => ui::action_line(Color::Green, "Found", "no faults"),
                count => ui::action_line(Color::Red, "Found", text::counted(count, "fault")),
            }
    }
}
