use datatask_core::catalog::MemoryCatalog;
use datatask_core::{Catalog, Manifest};

use super::{list, name, refusal};

#[tokio::test]
async fn edits_reach_clones_and_the_fingerprint_but_not_snapshots() {
    let task = |name: &str| Manifest::builder(name).build().unwrap();
    let catalog = MemoryCatalog::new();
    catalog.insert("etl/load", task("old")).unwrap();
    let (snapshot, before) = (
        catalog.snapshot().await.unwrap().unwrap(),
        catalog.fingerprint().await.unwrap(),
    );

    catalog.clone().insert("etl/load", task("new")).unwrap();
    assert_eq!(name(&catalog, "etl/load").await, "new");
    assert_eq!(name(&snapshot, "etl/load").await, "old");
    assert_ne!(catalog.fingerprint().await.unwrap(), before);
    assert!(
        refusal(&catalog, "etl/laod")
            .await
            .ends_with("did you mean `etl/load`?")
    );

    assert!(catalog.insert("../x", task("x")).is_err());
    assert!(catalog.remove(&"etl/load".parse().unwrap()).is_some());
    assert!(list(&catalog).await.is_empty());
}
