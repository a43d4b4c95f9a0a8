//! What the cookbook says of its pipelines. The first, with real dbt, is in `dbt`.

use datatask_core::{LogQuery, Reason};
use futures_util::TryStreamExt;

use crate::backend::Backend;
use crate::stage::{Ended, PATIENCE, Stage};

crate::on_every_backend! {
    countries_load_two_at_a_time_and_a_retry_repeats_only_the_failed_one,
    teardown_follows_a_failure_and_a_retry_creates_the_resource_again,
    teardown_follows_a_timeout,
    teardown_follows_a_cancel,
    the_alert_runs_only_on_failure_and_names_the_failed_steps,
    an_unchanged_source_skips_the_branch_but_not_the_join,
    a_value_passes_from_a_param_to_a_step_as_text,
}

const TEARDOWN: &str = "cookbook/teardown.pipeline.yaml";

async fn countries_load_two_at_a_time_and_a_retry_repeats_only_the_failed_one(backend: Backend) {
    let stage = Stage::new(backend).await;
    let failed = stage.run("cookbook/countries", &[("outage", "de")]).await;
    failed.assert_states(
        "failed: list=succeeded load=failed load[0]=succeeded load[1]=failed load[2]=succeeded \
         load[3]=succeeded gather=blocked",
    );
    assert_eq!(failed.log("load[1]"), "de is down");
    assert_eq!(most_at_once(&failed).await, 2);

    let retried = failed.retry().await;
    assert!(retried.status.is_success(), "{retried:#?}");
    assert_eq!(retried.launched(), ["load[1]", "gather"]);
    let tables = r#"merging ["sales_fr","sales_de","sales_es","sales_it"]"#;
    assert_eq!(retried.log("gather"), tables);
}

async fn most_at_once(ended: &Ended) -> i32 {
    use datatask_core::EventKind::{AttemptFinished, AttemptLaunched};
    let (mut events, mut now, mut most) = (ended.run.events(), 0, 0);
    while let Some(event) = events.try_next().await.unwrap() {
        match event.kind() {
            AttemptLaunched { .. } => now += 1,
            AttemptFinished { .. } => now -= 1,
            _ => {}
        }
        most = most.max(now);
    }
    most
}

/// The cluster that this very run created was used and then deleted.
#[track_caller]
fn assert_torn_down(ended: &Ended) {
    assert_eq!(ended.launched(), ["create", "use", "delete"]);
    let cluster = format!("cluster-{}", ended.run.id());
    assert_eq!(ended.log("delete"), format!("deleting {cluster}"));
}

async fn teardown_follows_a_failure_and_a_retry_creates_the_resource_again(backend: Backend) {
    let stage = Stage::new(backend).await;
    let failed = stage.run("cookbook/teardown", &[("exit-code", "1")]).await;
    failed.assert_states("failed: create=succeeded use=failed delete=succeeded");
    assert_torn_down(&failed);

    stage.edit(TEARDOWN, "${{ params.exit-code }}", "0");
    let retried = failed.retry().await;
    retried.assert_states("succeeded: create=succeeded use=succeeded delete=succeeded");
    assert_torn_down(&retried);
    let cluster = format!("using cluster-{}", retried.run.id());
    assert_eq!(retried.log("use"), cluster);
}

async fn teardown_follows_a_timeout(backend: Backend) {
    let stage = Stage::new(backend).await;
    stage.edit(TEARDOWN, "timeout: 30s", "timeout: 1s");
    let ended = stage.run("cookbook/teardown", &[("seconds", "600")]).await;
    ended.assert_states("failed: create=succeeded use=failed delete=succeeded");
    let reason = ended.step("use").attempts()[0].reason();
    assert_eq!(reason, Some(Reason::Timeout));
    assert_torn_down(&ended);

    // The whole run's timeout may find either of the first two steps under way.
    stage.edit(TEARDOWN, "timeout: 1s", "");
    stage.edit(TEARDOWN, "tasks:", "timeout: 2s\ntasks:");
    let ended = stage.run("cookbook/teardown", &[("seconds", "600")]).await;
    assert_eq!(ended.status.state().as_str(), "failed");
    assert!(ended.log("delete").starts_with("deleting "), "{ended:#?}");
}

async fn teardown_follows_a_cancel(backend: Backend) {
    let stage = Stage::new(backend).await;
    let run = stage
        .start("cookbook/teardown", &[("seconds", "600")])
        .await;
    let mut log = run.logs(LogQuery::new().step("use").follow(true));
    let first_line = tokio::time::timeout(PATIENCE, log.try_next()).await;
    assert!(first_line.unwrap().unwrap().is_some());
    run.cancel().await.unwrap();
    let ended = Ended::of(run).await;
    ended.assert_states("cancelled: create=succeeded use=cancelled delete=succeeded");
    assert_torn_down(&ended);
}

async fn the_alert_runs_only_on_failure_and_names_the_failed_steps(backend: Backend) {
    let stage = Stage::new(backend).await;
    let quiet = stage.run("cookbook/alert", &[]).await;
    quiet.assert_states(
        "succeeded: orders=succeeded users=succeeded report=succeeded alert=skipped",
    );

    let loud = stage
        .run("cookbook/alert", &[("broken", "orders,users")])
        .await;
    loud.assert_states("failed: orders=failed users=failed report=blocked alert=succeeded");
    let message = format!("run {} failed at orders,users", loud.run.id());
    assert_eq!(loud.log("alert"), message);
}

async fn an_unchanged_source_skips_the_branch_but_not_the_join(backend: Backend) {
    let stage = Stage::new(backend).await;
    for (changed, branch) in [("yes", "succeeded"), ("no", "skipped")] {
        let ended = stage
            .run("cookbook/if-changed", &[("changed", changed)])
            .await;
        ended.assert_states(&format!(
            "succeeded: check=succeeded rebuild={branch} reindex={branch} publish=succeeded"
        ));
        assert!(ended.log("publish").ends_with(branch), "{ended:#?}");
    }
}

/// It goes through a param, an output, a JSON list and an item on its way.
async fn a_value_passes_from_a_param_to_a_step_as_text(backend: Backend) {
    let value = "it's \"quoted\" \\n $(HOME) $$\n${{ run.id }} été";
    let pipeline = serde_json::json!({"name": "text", "params": {"list": null}, "tasks": [
        {"name": "emit", "env": [{"name": "LIST", "value": "${{ params.list }}"}], "manifest": {
            "name": "emit", "image-source": "busybox:1",
            "cmd": ["sh", "-c", r#"printf 'list=%s' "$LIST" >>"$DATATASK_OUTPUT""#]}},
        {"name": "show", "dependance": ["emit"], "for-each": "${{ steps.emit.outputs.list }}",
         "params": {"text": "${{ item }}"}, "manifest": {
            "name": "show", "image-source": "busybox:1", "params": {"text": null},
            "cmd": ["printf", "%s\\n", "${{ params.text }}"]}},
    ]});
    let pipeline = datatask_core::Pipeline::from_json(pipeline.to_string()).unwrap();
    let list = serde_json::json!([value]).to_string();
    let request = datatask_core::RunRequest::new(pipeline).param("list", list);
    let stage = Stage::new(backend).await;
    let ended = Ended::of(stage.engine.run(request).await.unwrap()).await;
    assert_eq!(ended.log("show[0]"), value, "{ended:#?}");
}
