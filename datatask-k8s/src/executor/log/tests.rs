//! The kubelet's rarer behaviours, played by a stand-in on a paused clock.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use datatask_core::executor::{Supervisor, Update};
use futures_util::{StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use tokio::time::Instant;

use super::*;

/// `answer` maps a request's path and query to a status and a body, or to nothing if the API server
/// is unavailable. A followed response never ends.
fn cluster(answer: impl Fn(&str) -> Option<(u16, String)> + Send + Sync + 'static) -> Cluster {
    let answer = Arc::new(answer);
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let uri = request.uri().to_string();
        let response = answer(&uri).map(|(status, text)| {
            let frame = Ok::<_, Infallible>(Frame::data(Bytes::from(text)));
            let silence = stream::pending().take(usize::from(uri.contains("follow")));
            let body = StreamBody::new(stream::iter([frame]).chain(silence));
            http::Response::builder().status(status).body(body).unwrap()
        });
        std::future::ready(response.ok_or("connection refused"))
    });
    Cluster::new(kube::Client::new(service, "test"), None)
}

fn line(second: u32, text: &str) -> String {
    format!("2027-01-15T08:00:{second:02}.000000000Z {text}\n")
}

fn logged(supervisor: &Supervisor) -> Vec<String> {
    let updates = std::iter::from_fn(|| supervisor.try_next());
    let lines = updates.flat_map(|update| match update {
        Update::Logs(batch) => batch.lines().collect(),
        _ => Vec::new(),
    });
    lines.map(|line| line.text().into()).collect()
}

/// How long it takes for the line `next` to be copied, when the first response falls silent.
async fn time_to_recover(first: String) -> Duration {
    let cluster = &cluster(move |uri| {
        let is_first = uri.contains("follow") && !uri.contains("sinceTime");
        Some((
            200,
            if is_first {
                line(1, &first)
            } else {
                line(2, "next")
            },
        ))
    });
    let ((context, supervisor), began) = (&Context::new(), Instant::now());
    let (_sender, progress) = watch::channel(Progress::Running("pod".to_owned()));
    let arrival = async {
        while !logged(supervisor).contains(&"next".to_owned()) {
            assert!(began.elapsed().as_secs() < 600, "it never recovered");
            sleep(Duration::from_millis(100)).await;
        }
    };
    let copier = LogCopier { cluster, context };
    tokio::select! {
        result = copier.copy(progress) => panic!("{result:?}"),
        () = arrival => began.elapsed(),
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_response_is_replaced() {
    assert!(time_to_recover("short".to_owned()).await.as_secs() < 35);
}

#[tokio::test(start_paused = true)]
async fn a_busy_response_that_missed_a_rotation_is_replaced_before_the_next_one() {
    assert!(time_to_recover("x".repeat(BUSY)).await.as_secs() < 10);
}

async fn drain(cluster: &Cluster) -> (Result<(), ExecutorError>, Vec<String>) {
    let (context, supervisor) = &Context::new();
    let (_sender, progress) = watch::channel(Progress::Ended("pod".to_owned()));
    let result = LogCopier { cluster, context }.copy(progress).await;
    (result, logged(supervisor))
}

#[tokio::test(start_paused = true)]
async fn a_log_that_cannot_be_read_is_noted_and_fails_nothing() {
    let cluster = cluster(|uri| match uri.contains("readyz") {
        true => Some((200, "ok".to_owned())),
        false => Some((500, "no route to the node".to_owned())),
    });
    let (result, lines) = drain(&cluster).await;
    assert!(result.is_ok());
    assert!(matches!(&lines[..], [note] if note.ends_with("no route to the node")));
}

#[tokio::test(start_paused = true)]
async fn a_log_is_not_given_up_while_the_api_server_is_unavailable_or_starting() {
    for answer in [None, Some((403, "roles are not read yet".to_owned()))] {
        let (result, lines) = drain(&cluster(move |_| answer.clone())).await;
        assert!(result.unwrap_err().is_transient() && lines.is_empty());
    }
}
