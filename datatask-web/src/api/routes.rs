//! Every route of the API, with the least role that may use it.

use axum::handler::Handler;
use axum::routing::{self, MethodRouter};

use super::{
    actions, alerts, backfills, catalog, datasets, diagram, events, graph, grid, lineage, logs,
    overview, parts, plan, pool_usage, pools, runs, schedules, server, subscriptions, triggers,
};
use crate::dashboard::App;
use crate::people::Role::{self, Admin, Operator, Viewer};

pub(super) struct Route {
    #[cfg(test)]
    method: &'static str,
    pub path: &'static str,
    pub role: Role,
    pub handler: MethodRouter<App>,
}

/// Two handlers ask for more than their row: abandoning a run takes an admin, and an approval with
/// `groups` a member or an admin.
#[rustfmt::skip]
pub(super) fn all() -> Vec<Route> {
    vec![
        get("/api/info", Viewer, server::info),
        get("/api/health", Viewer, server::health),
        get("/api/overview", Viewer, overview::show),
        get("/api/openapi.json", Viewer, server::openapi),
        post("/api/prune", Admin, server::prune),
        get("/api/events", Viewer, events::of_store),

        get("/api/catalog", Viewer, catalog::list),
        get("/api/catalog/folders", Viewer, catalog::folders),
        get("/api/uses", Viewer, catalog::uses),
        get("/api/plan", Viewer, plan::of_target),
        get("/api/graph", Viewer, graph::of_target),
        get("/api/diagram", Viewer, diagram::of_target),
        get("/api/grid", Viewer, grid::show),
        get("/api/service", Viewer, catalog::service),
        post("/api/preview", Operator, actions::preview),

        get("/api/runs", Viewer, runs::list),
        post("/api/runs", Operator, actions::start),
        get("/api/runs/{id}", Viewer, runs::status),
        get("/api/runs/{id}/summary", Viewer, runs::summary),
        get("/api/runs/{id}/step", Viewer, runs::step),
        get("/api/runs/{id}/effects", Viewer, runs::effects),
        get("/api/runs/{id}/plan", Viewer, plan::of_run),
        get("/api/runs/{id}/graph", Viewer, graph::of_run),
        get("/api/runs/{id}/diagram", Viewer, diagram::of_run),
        get("/api/runs/{id}/parts", Viewer, parts::list),
        get("/api/runs/{id}/parts/graph", Viewer, parts::graph),
        get("/api/runs/{id}/logs", Viewer, logs::page),
        get("/api/runs/{id}/logs/text", Viewer, logs::download),
        get("/api/runs/{id}/events", Viewer, events::of_run),
        post("/api/runs/{id}/cancel", Operator, actions::cancel),
        post("/api/runs/{id}/retry", Operator, actions::retry),
        post("/api/runs/{id}/decide", Operator, actions::decide),

        get("/api/schedules", Viewer, schedules::list),
        post("/api/schedules/pause", Operator, schedules::pause),
        post("/api/schedules/resume", Operator, schedules::resume),
        get("/api/triggers", Viewer, triggers::list),
        post("/api/triggers/pause", Operator, triggers::pause),
        post("/api/triggers/resume", Operator, triggers::resume),

        get("/api/datasets", Viewer, datasets::list),
        get("/api/datasets/history", Viewer, datasets::history),
        post("/api/datasets/remove", Admin, datasets::remove),
        get("/api/lineage", Viewer, lineage::show),

        get("/api/backfills", Viewer, backfills::list),
        post("/api/backfills", Operator, backfills::start),
        post("/api/backfills/preview", Operator, backfills::preview),
        get("/api/backfills/{id}", Viewer, backfills::status),
        post("/api/backfills/{id}/cancel", Operator, backfills::cancel),

        get("/api/pools", Viewer, pools::list),
        get("/api/pools/usage", Viewer, pool_usage::show),
        post("/api/pools/set", Admin, pools::set),
        post("/api/pools/remove", Admin, pools::remove),

        get("/api/alerts", Viewer, alerts::list),
        post("/api/alerts/test", Operator, alerts::test),
        get("/api/subscriptions", Viewer, subscriptions::list),
        post("/api/subscriptions/skip", Admin, subscriptions::skip),
        post("/api/subscriptions/remove", Admin, subscriptions::remove),
    ]
}

fn get<T: 'static>(path: &'static str, role: Role, handler: impl Handler<T, App>) -> Route {
    Route {
        #[cfg(test)]
        method: "get",
        path,
        role,
        handler: routing::get(handler),
    }
}

fn post<T: 'static>(path: &'static str, role: Role, handler: impl Handler<T, App>) -> Route {
    Route {
        #[cfg(test)]
        method: "post",
        path,
        role,
        handler: routing::post(handler),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::*;

    /// The integration tests go on from the document: they try each operation with each role.
    #[test]
    fn the_document_lists_exactly_the_routes_and_their_roles() {
        let document: Value = serde_json::from_str(server::OPENAPI).unwrap();
        let mut documented = BTreeSet::new();
        for (path, methods) in document["paths"].as_object().unwrap() {
            for (method, operation) in methods.as_object().unwrap() {
                documented.insert(format!("{method} {path} {}", operation["x-role"]));
            }
        }
        let row = |it: Route| format!("{} {} \"{}\"", it.method, it.path, it.role);
        assert_eq!(documented, all().into_iter().map(row).collect());
    }
}
