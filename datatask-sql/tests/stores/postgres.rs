use datatask_core::RunId;
use datatask_core::store::conformance::Suite;
use datatask_sql::PostgresStore;
use sqlx::{Connection, Executor};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn it_conforms() {
    let suite = Suite::with_handles(move || async move {
        let url = std::env::var("DATATASK_TEST_POSTGRES").unwrap();
        sqlx::PgConnection::connect(&url)
            .await
            .unwrap()
            .execute("DROP SCHEMA IF EXISTS datatask CASCADE")
            .await
            .unwrap();
        let handles = [(); 3].map(|()| PostgresStore::connect(&url));
        futures_util::future::try_join_all(handles).await.unwrap()
    });
    suite.run_all().await;
}
