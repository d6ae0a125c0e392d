//! What the MCP and A2A front ends share: their state, their query string, and JSON-RPC's errors.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use crate::server::{FrontEndState, HttpError};
use crate::service::{ErrorCode, Service};

#[derive(Clone)]
pub(super) struct Rpc(pub Arc<Service>);

impl FrontEndState for Rpc {
    type Error = RpcError;
    const ALWAYS_ROUTES: bool = false;

    fn service(&self) -> &Arc<Service> {
        &self.0
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct RouterName {
    /// Uses the settings in `[routers.NAME]` of the config file.
    pub router: Option<String>,
}

pub(super) struct RpcError {
    cause: HttpError,
    /// The JSON-RPC code. An error that has one of its own has the HTTP status 200.
    pub code: Option<i64>,
    pub id: Value,
}

/// A JSON-RPC error response.
#[derive(Serialize, ToSchema)]
#[schema(as = RpcError)]
pub(super) struct RpcErrorBody {
    jsonrpc: &'static str,
    #[schema(required = false)]
    id: Value,
    #[schema(value_type = Object)]
    error: Value,
}

impl<E: Into<HttpError>> From<E> for RpcError {
    fn from(error: E) -> Self {
        Self {
            cause: error.into(),
            code: None,
            id: Value::Null,
        }
    }
}

impl RpcError {
    pub(super) fn with_code(code: i64, cause: impl Into<HttpError>) -> Self {
        Self {
            code: Some(code),
            ..cause.into().into()
        }
    }

    pub(super) fn cause(&self) -> &HttpError {
        &self.cause
    }

    pub(super) fn body(&self) -> RpcErrorBody {
        let code = self.code.unwrap_or(match self.cause.code() {
            ErrorCode::MalformedJson => -32700,
            _ if self.cause.status().is_client_error() => -32600,
            _ => -32603,
        });
        RpcErrorBody {
            jsonrpc: "2.0",
            id: self.id.clone(),
            error: json!({"code": code, "message": self.cause.message()}),
        }
    }
}

impl IntoResponse for RpcError {
    fn into_response(self) -> Response {
        let status = self.code.map_or(self.cause.status(), |_| StatusCode::OK);
        (self.cause).response(status, "application/json", &self.body())
    }
}
