//! What datasets are made from and what reads them, drawn.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use datatask_core::{DatasetConsumer, DatasetStatus, Error};
use serde::Serialize;

use super::datasets::Filter;
use crate::dashboard::App;
use crate::error::Result;
use crate::extract::Query;
use crate::graph::{Drawing, Network};

#[derive(Serialize)]
pub(super) struct Lineage {
    nodes: Vec<Node>,
    /// How many there are, of which `nodes` are the nearest.
    total: usize,
    drawing: Drawing,
}

#[derive(Clone, Serialize)]
struct Node {
    id: String,
    name: String,
    kind: Kind,
    dataset: Option<DatasetStatus>,
    #[serde(skip)]
    from: Vec<String>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Dataset,
    /// Others are made from it, and no run has updated it.
    Source,
    Exposure,
    Target,
}

pub(super) async fn show(
    State(app): State<App>,
    Query(Filter { name }): Query<Filter>,
) -> Result<Json<Lineage>> {
    let store = app.engine.datasets();
    let read = async move {
        let (mut datasets, mut consumers) = (store.list().await?, store.consumers().await?);
        if let Some(name) = &name {
            match store.get(name).await {
                // Another environment's tables have the same names, and other data.
                Ok(DatasetStatus { environment, .. }) => {
                    datasets.retain(|it| it.environment.is_none() || it.environment == environment);
                    consumers
                        .retain(|it| it.environment.is_none() || it.environment == environment);
                }
                Err(Error::NotFound(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let draw =
            move || Lineage::new(nodes(datasets, consumers, name.as_deref()), name.as_deref());
        Ok(Json(tokio::task::spawn_blocking(draw).await?))
    };
    app.surveys.run("lineage", read).await
}

impl Lineage {
    fn new(nodes: Vec<Node>, centre: Option<&str>) -> Self {
        let network = Network::new(nodes.iter().map(|node| (&*node.id, &node.from[..])));
        let wanted = match centre.and_then(|name| network.find(name)) {
            Some(centre) => network.lineage(centre),
            None => network.around(None),
        };
        let total = wanted.len();
        let (drawn, drawing) = network.draw(wanted);
        Self {
            nodes: drawn
                .into_iter()
                .map(|index| nodes[index].clone())
                .collect(),
            total,
            drawing,
        }
    }
}

/// One for each name, and one for `centre` in any case.
fn nodes(
    datasets: Vec<DatasetStatus>,
    consumers: Vec<DatasetConsumer>,
    centre: Option<&str>,
) -> Vec<Node> {
    let all = datasets.into_iter().map(Node::dataset);
    let all = all.chain(consumers.into_iter().map(Node::consumer));
    let mut nodes: BTreeMap<_, _> = all.map(|node| (node.id.clone(), node)).collect();
    let named = nodes
        .values()
        .flat_map(|node| &node.from)
        .map(String::as_str);
    let missing = named
        .chain(centre)
        .filter(|name| !nodes.contains_key(*name));
    let sources: Vec<_> = missing.map(Node::source).collect();
    nodes.extend(sources.into_iter().map(|node| (node.id.clone(), node)));
    nodes.into_values().collect()
}

impl Node {
    fn source(name: &str) -> Self {
        Self {
            id: name.to_owned(),
            name: name.to_owned(),
            kind: Kind::Source,
            dataset: None,
            from: Vec::new(),
        }
    }

    fn dataset(dataset: DatasetStatus) -> Self {
        let source = Self::source(&dataset.name);
        Self {
            kind: Kind::Dataset,
            from: dataset.from.clone(),
            dataset: Some(dataset),
            ..source
        }
    }

    fn consumer(consumer: DatasetConsumer) -> Self {
        let kind = if consumer.exposure {
            Kind::Exposure
        } else {
            Kind::Target
        };
        Self {
            // No dataset's name has a tab.
            id: format!("{kind:?}\t{}", consumer.name),
            name: consumer.name,
            kind,
            dataset: None,
            from: consumer.from,
        }
    }
}
