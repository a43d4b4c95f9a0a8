//! Lists a server's runs, over as many pages as it takes.

use chrono::{DateTime, Utc};
use datatask_core::{RunQuery, RunSummary};

use super::{PAGE_SIZE, Server};
use crate::failure::Result;

pub async fn runs(server: &Server, mut query: RunQuery) -> Result<Vec<RunSummary>> {
    let wanted = query.limit;
    let mut runs = Vec::new();
    while runs.len() < wanted {
        query.limit = PAGE_SIZE.min(wanted - runs.len());
        let page: Vec<RunSummary> = server.get("runs", &pairs(&query)).await?;
        let is_last = page.len() < query.limit;
        query.before_position = page.last().map(RunSummary::position);
        runs.extend(page);
        if is_last {
            break;
        }
    }
    Ok(runs)
}

fn pairs(query: &RunQuery) -> Vec<(&'static str, String)> {
    let time = |time: Option<DateTime<Utc>>| time.map(|time| time.to_rfc3339());
    let states: Vec<_> = query.states.iter().map(|state| state.as_str()).collect();
    let optional = [
        ("target", query.target.clone()),
        ("id-prefix", query.id_prefix.clone()),
        ("state", (!states.is_empty()).then(|| states.join(","))),
        ("created-from", time(query.created_from)),
        ("created-before", time(query.created_before)),
        ("scheduled-from", time(query.scheduled_from)),
        ("scheduled-before", time(query.scheduled_before)),
        (
            "before-position",
            query.before_position.map(|it| it.to_string()),
        ),
    ];
    let mut pairs = vec![("limit", query.limit.to_string())];
    for (key, value) in optional {
        pairs.extend(value.map(|value| (key, value)));
    }
    for (key, value) in &query.labels {
        pairs.push(("label", format!("{key}={value}")));
    }
    pairs
}
