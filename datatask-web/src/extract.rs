//! Extractors whose refusals are the API's own errors.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use datatask_core::{Engine, RunHandle};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::dashboard::App;
use crate::error::{ApiError, Cause, Result};
use crate::guard::Caller;

pub(crate) const MAX_BODY: usize = 1 << 20;

/// The body that names what to act on, and the answer to it.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Named {
    pub name: String,
}

/// A JSON body. None at all counts as `{}`.
pub(crate) struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<App> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let is_json = request
            .headers()
            .get(header::CONTENT_TYPE)
            .and_then(|value| value.to_str().ok()?.split(';').next())
            .is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json"));
        let bytes =
            Bytes::from_request(request, app)
                .await
                .map_err(|refusal| match refusal.status() {
                    StatusCode::PAYLOAD_TOO_LARGE => {
                        Cause::TooLarge.because("the body is over the limit of 1 MiB")
                    }
                    _ => Cause::BadRequest.because(refusal.body_text()),
                })?;
        if !bytes.is_empty() && !is_json {
            return Err(Cause::NotJson.because("send the body as `Content-Type: application/json`"));
        }
        let json = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&bytes);
        let json = match json.trim_ascii_start() {
            [] => b"{}",
            [b'{', ..] => json,
            _ => return Err(Cause::BadRequest.because("the body must be a JSON object")),
        };
        let refuse = |error: String| Cause::BadRequest.because(format!("in the body: {error}"));
        let mut reader = serde_json::Deserializer::from_slice(json);
        let value = serde_path_to_error::deserialize(&mut reader)
            .map_err(|error| refuse(error.to_string()))?;
        reader.end().map_err(|error| refuse(error.to_string()))?;
        Ok(Self(value))
    }
}

/// A query string.
pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        serde_path_to_error::deserialize(serde_html_form::Deserializer::new(pairs))
            .map(Self)
            .map_err(|error| Cause::BadRequest.because(format!("in the query: {error}")))
    }
}

/// The engine, which records what it is asked to do under the caller's name.
pub(crate) struct Acting(pub Engine);

impl FromRequestParts<App> for Acting {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        Ok(Self(match Caller::of_request(&parts.extensions)?.name() {
            Some(name) => app.engine.acting_as(name),
            None => app.engine.clone(),
        }))
    }
}

/// The `{id}` of the path.
pub(crate) struct Id(pub String);

impl FromRequestParts<App> for Id {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let params = RawPathParams::from_request_parts(parts, app)
            .await
            .map_err(|refusal| Cause::BadRequest.because(refusal.body_text()))?;
        // The host's prefix may have params too, which come first.
        let id = params.iter().last().map_or("", |(_, id)| id);
        Ok(Self(id.to_owned()))
    }
}

/// The run that the path names, by its id or a unique prefix. It acts under the caller's name.
pub(crate) struct Run(pub RunHandle);

impl FromRequestParts<App> for Run {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Id(id) = Id::from_request_parts(parts, app).await?;
        let Acting(engine) = Acting::from_request_parts(parts, app).await?;
        Ok(Self(engine.find_run(id).await?))
    }
}

/// The `Idempotency-Key` header.
pub(crate) struct IdempotencyKey(pub Option<String>);

impl FromRequestParts<App> for IdempotencyKey {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        let key = parts.headers.get("idempotency-key");
        key.map(|key| String::from_utf8(key.as_bytes().to_vec()))
            .transpose()
            .map(Self)
            .map_err(|_| Cause::BadRequest.because("the Idempotency-Key must be UTF-8 text"))
    }
}

/// Checks a `limit` of a query.
pub(crate) fn limit(asked: Option<usize>, default: usize, most: usize) -> Result<usize> {
    match asked.unwrap_or(default) {
        limit if (1..=most).contains(&limit) => Ok(limit),
        _ => Err(Cause::BadRequest.because(format!("in the query: make `limit` 1 to {most}"))),
    }
}
