//! What people and their programs do meanwhile, through the API.

use std::collections::{BTreeMap, VecDeque};

use chrono::{DateTime, TimeDelta, Timelike, Utc};
use serde_json::{Value, json};

use super::evidence::{Run, body};
use crate::serve::Server;
use crate::support::eventually;

/// The build comes first, so that it has to wait.
pub const SCHEDULED: [&str; 3] = ["build", "sales", "crm"];
const DAYS_AT_ONCE: usize = 2;

pub fn day(number: i64) -> DateTime<Utc> {
    "2020-01-01T00:00:00Z".parse::<DateTime<Utc>>().unwrap() + TimeDelta::days(number)
}

/// The ticks of `crm` that are backfilled.
pub fn backfilled() -> impl Iterator<Item = DateTime<Utc>> {
    (0..7).map(|minute| day(-1) + TimeDelta::minutes(minute))
}

#[derive(Default)]
pub struct Team {
    days: i64,
    /// Each is sent twice, with a fault in between.
    unsent: VecDeque<(&'static str, i64)>,
    /// The ids that each target and day was answered with.
    pub answers: BTreeMap<(&'static str, i64), Vec<String>>,
    /// Each run as it was first seen to have ended.
    pub ended: BTreeMap<String, Run>,
}

fn post(server: &Server, path: &str, header: &str, json: Value) -> Option<Value> {
    let response = server.ask(&format!("POST /api/{path}"), header, &json.to_string());
    body(&response).map(|text| serde_json::from_str(text).unwrap())
}

/// `None` while the replica has yet to get over a fault.
fn runs(server: &Server, query: &str) -> Option<Vec<Run>> {
    let response = server.get(&format!("/api/runs?{query}"));
    Some(serde_json::from_str(body(&response)?).unwrap())
}

impl Team {
    pub fn start(server: &Server) -> Self {
        eventually("the triggers were stored", || {
            server.get("/api/triggers").contains("export")
        });
        let to = backfilled().last().unwrap() + TimeDelta::seconds(1);
        let week = json!({"target": "crm", "from": day(-1), "to": to, "max-runs": 2});
        post(server, "backfills", "Accept: */*", week).unwrap();
        Self::default()
    }

    pub fn work(&mut self, server: &Server) {
        let builds = runs(server, "target=build&state=queued,running");
        if self.unsent.is_empty() && builds.is_some_and(|it| it.len() < DAYS_AT_ONCE) {
            self.unsent.extend(SCHEDULED.map(|it| (it, self.days)));
            self.days += 1;
        }
        self.finish(server);
    }

    /// Pauses the schedules after the same tick, and says when.
    pub fn stop(&self, server: &Server) -> DateTime<Utc> {
        eventually("each schedule had fired in this minute", || {
            let minute = Utc::now().format("%FT%H:%M:00Z");
            let has_fired = |target| {
                let query = format!("target={target}&scheduled-from={minute}");
                runs(server, &query).is_some_and(|runs| !runs.is_empty())
            };
            SCHEDULED.into_iter().all(has_fired) && (1..45).contains(&Utc::now().second())
        });
        for id in SCHEDULED {
            post(server, "schedules/pause", "Accept: */*", json!({"id": id})).unwrap();
        }
        Utc::now()
    }

    /// Starts no new day, and says whether anything is still under way.
    pub fn finish(&mut self, server: &Server) -> bool {
        for (target, number) in std::mem::take(&mut self.unsent) {
            self.request(server, target, number);
        }
        for run in runs(server, "state=succeeded,failed,cancelled&limit=30").unwrap_or_default() {
            self.ended.entry(run.id.clone()).or_insert(run);
        }
        let Some(active) = runs(server, "state=queued,running&limit=500") else {
            return true;
        };
        for run in active.iter().filter(|run| run.target == "export") {
            // It is refused if it comes early, or again.
            let decision = json!({"step": "sign-off", "decision": "approve"});
            post(
                server,
                &format!("runs/{}/decide", run.id),
                "Accept: */*",
                decision,
            );
        }
        !active.is_empty() || !self.unsent.is_empty()
    }

    fn request(&mut self, server: &Server, target: &'static str, number: i64) {
        let mut request = json!({"target": target, "scheduled-time": day(number)});
        if target == "build" && number % 4 == 0 {
            request["params"] = json!({"data": "bad"});
        }
        let key = format!("Idempotency-Key: {target}-{number}");
        let ids = self.answers.entry((target, number)).or_default();
        let answer = post(server, "runs", &key, request);
        ids.extend(answer.map(|run| run["id"].as_str().unwrap().to_owned()));
        if ids.len() < 2 {
            self.unsent.push_back((target, number));
        }
    }
}
