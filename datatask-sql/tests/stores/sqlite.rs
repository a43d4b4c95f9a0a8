use std::sync::Arc;

use datatask_core::RunId;
use datatask_core::store::conformance::Suite;
use datatask_sql::SqliteStore;

#[tokio::test(flavor = "multi_thread")]
async fn it_conforms() {
    let folder = Arc::new(tempfile::tempdir().unwrap());
    let suite = Suite::with_handles(move || {
        let path = folder.path().join(RunId::random().as_str());
        async move {
            let handles = [(); 3].map(|()| SqliteStore::open(&path));
            futures_util::future::try_join_all(handles).await.unwrap()
        }
    });
    suite.run_all().await;
}
