//! How a request is refused.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use datatask_core::Error;
use datatask_core::definition::Problem;
use datatask_core::store::StoreErrorKind;
use serde::Serialize;

pub(crate) type Result<T> = std::result::Result<T, ApiError>;

/// The cause of an error, for programs to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Cause {
    BadRequest,
    Unauthorized,
    Forbidden,
    ForeignHost,
    ForeignOrigin,
    ReadOnly,
    NotInCatalog,
    NotFound,
    MethodNotAllowed,
    Conflict,
    TooLarge,
    NotJson,
    Invalid,
    GraphTooLarge,
    Unreadable,
    Internal,
    CatalogUnavailable,
    StoreUnavailable,
    BackendUnavailable,
    ShutDown,
    Busy,
}

impl Cause {
    pub fn because(self, message: impl Into<String>) -> ApiError {
        ApiError {
            error: self,
            message: message.into(),
            problems: Vec::new(),
        }
    }

    fn status(self) -> StatusCode {
        match self {
            Self::BadRequest => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden
            | Self::ForeignHost
            | Self::ForeignOrigin
            | Self::ReadOnly
            | Self::NotInCatalog => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::Conflict => StatusCode::CONFLICT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::NotJson => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::Invalid | Self::GraphTooLarge => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Unreadable | Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::CatalogUnavailable
            | Self::StoreUnavailable
            | Self::BackendUnavailable
            | Self::ShutDown
            | Self::Busy => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct ApiError {
    error: Cause,
    message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    problems: Vec<Problem>,
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Invalid(invalid) => Self {
                problems: invalid.problems().to_vec(),
                ..Cause::Invalid.because(message)
            },
            Error::NotFound(_) => Cause::NotFound.because(message),
            Error::Conflict(_) => Cause::Conflict.because(message),
            Error::Catalog(_) => Cause::CatalogUnavailable.because(message),
            // A 503 tells clients to ask again, which mends none of the first three.
            Error::Store(error) => match error.kind() {
                StoreErrorKind::Corrupt | StoreErrorKind::Newer => Cause::Unreadable,
                StoreErrorKind::Refused => Cause::Internal,
                _ => Cause::StoreUnavailable,
            }
            .because(message),
            Error::ShutDown => Cause::ShutDown.because(message),
            _ => Cause::Internal.because(message),
        }
    }
}

impl From<tokio::task::JoinError> for ApiError {
    fn from(error: tokio::task::JoinError) -> Self {
        Cause::Internal.because(error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = self.error.status();
        if status.is_server_error() {
            tracing::warn!(cause = ?self.error, "a request failed: {}", self.message);
        }
        let mut response = (status, Json(&self)).into_response();
        if self.error == Cause::Unauthorized {
            let bearer = HeaderValue::from_static("Bearer");
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, bearer);
        }
        response
    }
}
