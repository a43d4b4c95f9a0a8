//! Reading a container's log through the API.

mod reader;

use std::io;
use std::pin::Pin;
use std::time::Duration;

use datatask_core::executor::LogBatch;
use futures_util::{AsyncBufRead, AsyncBufReadExt};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::api::LogParams;
use tokio::time::timeout;

use crate::cluster::{Cluster, Failure};
use crate::pod::CONTAINER;
pub(crate) use reader::Reader;

/// A stalled response cannot be told from a silent program, so both are requested afresh.
const SILENCE: Duration = Duration::from_secs(30);

/// One response of the log endpoint.
pub(crate) struct Response {
    body: Pin<Box<dyn AsyncBufRead + Send>>,
    pub reader: Reader,
}

impl Response {
    /// Requests what follows `cursor`, as narrowed by `params`.
    pub async fn open(
        cluster: &Cluster,
        pod: &str,
        cursor: Option<String>,
        params: LogParams,
    ) -> Result<Self, Failure> {
        let reader = Reader::resume(cursor.as_deref());
        let params = LogParams {
            container: Some(CONTAINER.to_owned()),
            timestamps: true,
            since_time: (reader.since()).and_then(|second| Timestamp::from_second(second).ok()),
            ..params
        };
        let api = cluster.api::<Pod>();
        let body = cluster.call("get pods/log", || api.log_stream(pod, &params));
        let body = Box::pin(body.await?);
        Ok(Self { body, reader })
    }

    /// The next lines, of which there may be none, or nothing at the end. Cancel safe.
    pub async fn next(&mut self) -> io::Result<Option<LogBatch>> {
        let bytes = timeout(SILENCE, self.body.fill_buf()).await??;
        let length = bytes.len();
        let batch = (length > 0).then(|| self.reader.read(bytes));
        self.body.consume_unpin(length);
        Ok(batch)
    }
}
