//! Test the source data, then build.

use crate::backend::Backend;
use crate::stage::Stage;

crate::on_every_backend! {
    bad_data_blocks_the_build_until_it_is_mended,
}

async fn bad_data_blocks_the_build_until_it_is_mended(backend: Backend) {
    let stage = Stage::new(backend).await;
    let good = stage.run("quickstart/sessions", &[]).await;
    good.assert_states("succeeded: test=succeeded build=succeeded");
    assert_eq!(good.log("build"), "user=ada events=3\nuser=bob events=1");

    let bad = stage.run("quickstart/sessions", &[("data", "bad")]).await;
    bad.assert_states("failed: test=failed build=blocked");
    assert_eq!(bad.log("test"), "FAIL: event 3 has no user");
    assert_eq!(bad.launched(), ["test"]);

    stage.edit("quickstart/test-events/manifest.json", " 3, ", " 3,eve ");
    let mended = bad.retry().await;
    mended.assert_states("succeeded: test=succeeded build=succeeded");
    assert_eq!(mended.log("build"), "user=ada events=3\nuser=eve events=1");
}

#[tokio::test]
async fn every_sample_can_be_planned() {
    let stage = Stage::new(Backend::Process).await;
    let references = stage.engine.catalog().list().await.unwrap();
    assert!(references.len() > 10, "{references:?}");
    for reference in references {
        // A service is deployed, and has no plan.
        if reference.to_string() != "shop/site" {
            stage.engine.plan(reference).await.unwrap();
        }
    }
}
