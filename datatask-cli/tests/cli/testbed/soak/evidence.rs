//! What a soak leaves: the store's account, and what was seen from outside it.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::Value;

use super::faults::Replicas;
use super::team::Team;
use crate::alerts::receiver::{Receiver, Request};
use crate::serve::Server;
use crate::testbed::witness::Witness;

const JOBS: [&str; 7] = ["arrive", "land", "hang", "missing", "dbt", "docs", "export"];

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Run {
    pub id: String,
    pub target: String,
    pub state: String,
    pub scheduled_time: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
    pub params: BTreeMap<String, String>,
    #[serde(default)]
    pub triggered_by: Value,
    /// Only those that run a job.
    #[serde(default)]
    pub steps: Vec<Step>,
    #[serde(skip)]
    pub events: Vec<Value>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Step {
    pub name: String,
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Attempt {
    pub number: u32,
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
    pub message: Option<String>,
    pub launched_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
    #[serde(skip)]
    pub log: Vec<String>,
    #[serde(skip)]
    pub seen: Seen,
}

/// What a job told the witness, by place among all that it was told.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub starts: Vec<usize>,
    /// With its exit code.
    pub end: Option<(usize, i32)>,
}

#[derive(Clone)]
pub struct Evidence {
    pub is_docker: bool,
    pub runs: Vec<Run>,
    /// Jobs that the witness heard from, and the store knows nothing of.
    pub strangers: Vec<String>,
    pub ticks: Range<DateTime<Utc>>,
    pub api_outages: Vec<Range<DateTime<Utc>>>,
    pub store_outages: Vec<Range<DateTime<Utc>>>,
    pub answers: BTreeMap<(&'static str, i64), Vec<String>>,
    pub ended: Vec<Run>,
    pub leftovers: String,
    /// All that the store holds, and that the replicas wrote.
    pub text: String,
    pub alerts: Vec<Value>,
    pub lineage: Vec<Value>,
}

/// That of a response that is a success.
pub fn body(response: &str) -> Option<&str> {
    let (head, body) = response.split_once("\r\n\r\n")?;
    head.starts_with('2').then_some(body)
}

fn get(server: &Server, path: &str) -> String {
    let response = server.get(&format!("/api/{path}"));
    let body = body(&response).unwrap_or_else(|| panic!("{path}: {response}"));
    body.to_owned()
}

fn get_json(server: &Server, path: &str) -> Value {
    serde_json::from_str(&get(server, path)).unwrap()
}

fn sightings(witness: &mut Witness) -> BTreeMap<String, Seen> {
    let mut sightings = BTreeMap::<_, Seen>::new();
    for (place, line) in witness.lines().iter().enumerate() {
        let (what, attempt) = line.split_once(' ').unwrap();
        let seen = sightings.entry(attempt.to_owned()).or_default();
        match what.parse() {
            Ok(code) => seen.end = Some((place, code)),
            Err(_) => seen.starts.push(place),
        }
    }
    sightings
}

impl Run {
    fn read(server: &Server, id: &str, sightings: &mut BTreeMap<String, Seen>) -> Self {
        let mut run: Self = serde_json::from_str(&get(server, &format!("runs/{id}"))).unwrap();
        run.steps.retain(|step| JOBS.contains(&step.name.as_str()));
        for Step { name, attempts } in &mut run.steps {
            for attempt in attempts {
                let number = attempt.number;
                let seen = sightings.remove(&format!("{id} {name} {number}"));
                attempt.seen = seen.unwrap_or_default();
                let page = get_json(
                    server,
                    &format!("runs/{id}/logs?step={name}&attempt={number}"),
                );
                let lines = page["lines"].as_array().unwrap().iter();
                let of_job = lines.filter(|line| line["stream"] != "system");
                attempt.log = Vec::from_iter(of_job.map(|it| it["text"].as_str().unwrap().into()));
            }
        }
        // The stream of a run that goes on would not end.
        if run.finished_at.is_some() {
            let events = get(server, &format!("runs/{id}/events"));
            let data = events
                .lines()
                .filter_map(|line| line.strip_prefix("data: "));
            run.events = Vec::from_iter(data.map(|it| serde_json::from_str(it).unwrap()));
        }
        run
    }
}

impl Evidence {
    pub fn gather(
        replicas: &mut Replicas<'_>,
        team: &Team,
        witness: &mut Witness,
        receiver: &Receiver,
        ticks: &Range<DateTime<Utc>>,
    ) -> Self {
        let (bed, database) = (replicas.bed, replicas.database);
        let mut sightings = sightings(witness);
        let list = format!("runs --limit 1000000 --state {}", database.url());
        let ids = crate::support::column(&bed.project.json(&list), "id");
        let read = |id: &String| Run::read(replicas.any(), id, &mut sightings);
        let runs = ids.iter().rev().map(read).collect();
        let received = |path| Vec::from_iter(receiver.requests(path).iter().map(Request::json));
        Self {
            is_docker: bed.executor == "docker",
            runs,
            strangers: sightings.into_keys().collect(),
            ticks: ticks.clone(),
            api_outages: replicas.api_outages.clone(),
            store_outages: replicas.store_outages.clone(),
            answers: team.answers.clone(),
            ended: team.ended.values().cloned().collect(),
            leftovers: bed.leftovers(),
            text: database.dump() + &replicas.output(),
            alerts: received("/alerts"),
            lineage: received("/lineage"),
        }
    }

    /// The database goes with the test, and a long soak is slow to repeat. Gives the file's path.
    pub fn save(&self, name: &str) -> String {
        let file = format!("{}/soak-{name}.txt", env!("CARGO_TARGET_TMPDIR"));
        let outages = [("API", &self.api_outages), ("store", &self.store_outages)];
        let all = format!("{outages:#?}\n{:#?}\n{}", self.runs, self.text);
        std::fs::write(&file, all).unwrap();
        file
    }

    pub fn of<'a>(&'a self, target: &'a str) -> impl Iterator<Item = &'a Run> {
        self.runs.iter().filter(move |run| run.target == target)
    }

    pub fn steps(&self) -> impl Iterator<Item = (&Run, &Step)> {
        (self.runs.iter()).flat_map(|run| run.steps.iter().map(move |step| (run, step)))
    }

    /// Each with its name for messages, and its step's.
    pub fn attempts(&self) -> impl Iterator<Item = (String, &str, &Attempt)> {
        self.steps().flat_map(|(run, step)| {
            let name = |attempt: &Attempt| format!("{} {} {}", run.id, step.name, attempt.number);
            (step.attempts.iter()).map(move |attempt| (name(attempt), &*step.name, attempt))
        })
    }

    /// When its daemon is killed, Docker may lose lines, and forget whether it started a container.
    pub fn lost_its_daemon(&self, attempt: &Attempt) -> bool {
        self.is_docker && attempt.overlaps(&self.api_outages)
    }

    /// Docker keeps no mark of a stop, so one that could not be stored dies with its engine.
    pub fn lost_its_stop(&self, attempt: &Attempt) -> bool {
        self.is_docker && attempt.exit_code == Some(137) && attempt.overlaps(&self.store_outages)
    }
}

impl Attempt {
    fn overlaps(&self, outages: &[Range<DateTime<Utc>>]) -> bool {
        let overlaps = |outage: &Range<_>| {
            self.launched_at <= Some(outage.end) && self.finished_at >= Some(outage.start)
        };
        outages.iter().any(overlaps)
    }

    pub fn is_interrupted(&self) -> bool {
        self.reason.as_deref() == Some("interrupted")
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let attempts = || self.attempts().map(|(.., attempt)| attempt);
        let whole = super::promises::expected_log(self).len();
        let is_short = |it: &&Attempt| it.seen.end.is_some() && it.log.len() < whole;
        write!(
            f,
            "{} runs, {} attempts, {} of them interrupted and {} with lines lost, {} lineage events",
            self.runs.len(),
            attempts().count(),
            attempts().filter(|it| it.is_interrupted()).count(),
            attempts().filter(is_short).count(),
            self.lineage.len(),
        )
    }
}
