//! `STATE_FOLDER`, and the freshness of sources.

use datatask_core::report::PartState;

use super::{BUILD, Built, NODES, Shop, source_data};
use crate::backend::Backend;

const CHANGED: &str = "build, --select, 'state:modified+ source_status:fresher+'";
const FRESHNESS: &str = "source, freshness";

#[tokio::test]
#[ignore = "needs the testbed's Docker, and .ci/dbt-image"]
async fn the_last_good_build_tells_what_is_modified_or_fresher_and_is_deferred_to() {
    let shop = Shop::open(Backend::Docker).await;
    let folder = "env:\n  STATE_FOLDER: /warehouse/state";
    shop.stage.edit(BUILD, "env:", folder);
    let freshness = dbt(&shop, FRESHNESS).await;
    assert_eq!(freshness.in_state(PartState::Warned), "orders visits");
    let orders = freshness.part("orders");
    let loaded = "last loaded at 2026-03-05T10:30:00+00:00";
    assert_eq!(orders.message(), Some(loaded));
    assert!(orders.metrics()["age-seconds"].as_u64() > Some(86_400));
    // With no state yet, everything is modified.
    assert_eq!(dbt(&shop, CHANGED).await.parts.len(), NODES);

    let orders = source_data("orders") + "7,3,placed,2026-03-06 09:00:00\n";
    shop.land(&[("orders", &orders)]).await;
    let model = "models/web/popular_pages.sql";
    shop.git.commit_edit(model, ">=", ">");
    dbt(&shop, FRESHNESS).await;
    let built = "customer_value daily_revenue orders popular_pages revenue_by_country stg_orders";
    assert_eq!(dbt(&shop, CHANGED).await.built(), built);

    // The schema `dev` has no `stg_visits` for this model to read.
    shop.stage.edit(BUILD, "env:", "env:\n  SCHEMA: dev");
    let dev = dbt(&shop, "build, --select, daily_visits, --defer").await;
    assert_eq!(dev.built(), "daily_visits");
    assert_eq!(
        dev.tables["dev.daily_visits"],
        dev.tables["main.daily_visits"]
    );
}

async fn dbt(shop: &Shop, arguments: &str) -> Built {
    let (usual, command) = ("[dbt.sh, build]", format!("[dbt.sh, {arguments}]"));
    shop.stage.edit(BUILD, usual, &command);
    let built = shop.build().await;
    shop.stage.edit(BUILD, &command, usual);
    built.ended.assert_states("succeeded: build=succeeded");
    built
}
