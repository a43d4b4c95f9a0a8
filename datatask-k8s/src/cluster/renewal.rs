//! A client that renews its credentials when they expire or are refused.
//!
//! kube renews only a token that has an expiry, and only by time. Renewing below [`Client`] serves
//! calls, watches and log streams alike.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::{Request, Response, StatusCode};
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use kube::client::{AuthError, Body};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, timeout};
use tower::BoxError;

use super::source::Source;

/// While the credentials stay bad, the plugin is left alone for this long between renewals.
const PAUSE: Duration = Duration::from_secs(5);
/// Shorter than a call's deadline, so that the error can name the plugin.
const DEADLINE: Duration = Duration::from_secs(20);

/// Sends through `first`, and later through clients that are made from `source`.
pub(super) fn renewing_client(source: Source, first: Client) -> Client {
    let namespace = first.default_namespace().to_owned();
    let credentials = Arc::new(Credentials {
        source,
        current: Mutex::new(Arc::new(first)),
        renewal: tokio::sync::Mutex::new(Renewal::Never),
    });
    let service = tower::service_fn(move |request| {
        let credentials = credentials.clone();
        async move { credentials.send(request).await }
    });
    Client::new(service, namespace)
}

struct Credentials {
    source: Source,
    current: Mutex<Arc<Client>>,
    renewal: tokio::sync::Mutex<Renewal>,
}

enum Renewal {
    Never,
    /// It outlives the request that began it, so that a plugin which hangs is not started again.
    Running(JoinHandle<Result<Client, String>>),
    Ended(Instant, Result<(), String>),
}

impl Credentials {
    async fn send(&self, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let mut client = self.current().clone();
        let expiry = *client.valid_until();
        if expiry.is_some_and(|expiry| expiry <= Timestamp::now()) {
            client = self.replace(&client).await?;
        }
        let (head, body) = request.into_parts();
        let spare_body = body.try_clone();
        let answer = client.send(Request::from_parts(head.clone(), body)).await;
        if let Some(body) = spare_body
            && is_unauthenticated(&answer)
        {
            let renewed = self.replace(&client).await?;
            if !Arc::ptr_eq(&renewed, &client) {
                return Ok(renewed.send(Request::from_parts(head, body)).await?);
            }
        }
        Ok(answer?)
    }

    /// A newer client than `stale`, or the same one if it was made only just now.
    async fn replace(&self, stale: &Arc<Client>) -> Result<Arc<Client>, String> {
        let problem = match timeout(DEADLINE, self.renew(stale)).await {
            Ok(Ok(())) => return Ok(self.current().clone()),
            Ok(Err(problem)) => problem,
            Err(_) => "the kubeconfig's credential plugin is still running".to_owned(),
        };
        Err(format!(
            "the credentials are no longer valid, and cannot be renewed: {problem}"
        ))
    }

    async fn renew(&self, stale: &Arc<Client>) -> Result<(), String> {
        let mut renewal = self.renewal.lock().await;
        if !Arc::ptr_eq(stale, &self.current()) {
            return Ok(());
        }
        loop {
            match &mut *renewal {
                Renewal::Running(task) => {
                    let made = task.await.unwrap_or_else(|panic| Err(panic.to_string()));
                    let result = made.map(|client| *self.current() = Arc::new(client));
                    *renewal = Renewal::Ended(Instant::now(), result.clone());
                    return result;
                }
                Renewal::Ended(time, result) if time.elapsed() < PAUSE => return result.clone(),
                Renewal::Never | Renewal::Ended(..) => {
                    tracing::debug!("renewing the Kubernetes credentials");
                    let source = self.source.clone();
                    *renewal = Renewal::Running(spawn_blocking(move || source.reload()));
                }
            }
        }
    }

    fn current(&self) -> MutexGuard<'_, Arc<Client>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_unauthenticated(answer: &kube::Result<Response<Body>>) -> bool {
    match answer {
        Ok(response) => response.status() == StatusCode::UNAUTHORIZED,
        // kube could not refresh a token, but the user may have logged in again since.
        Err(kube::Error::Service(error)) => error.is::<AuthError>(),
        Err(_) => false,
    }
}
