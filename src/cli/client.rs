//! The HTTP client for a running router. It turns failed requests into messages and exit codes.

use std::time::Duration;

use clap::Args;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use reqwest::{Method, StatusCode, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::{Failure, note};
use crate::agent::Headers;
use crate::outbound::{describe, is_loopback, parse_url};

const DEFAULT_SERVER: &str = "http://127.0.0.1:8080";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Five times the server's default request timeout, and long enough to embed a large import.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);
/// How many times a rate-limited request is retried, and the longest wait before each retry.
const RATE_LIMIT_RETRIES: usize = 5;
const MAX_RETRY_AFTER_SECS: u64 = 60;

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub(super) struct Connection {
    /// The router's URL [default: http://127.0.0.1:8080]
    #[arg(
        long,
        short,
        global = true,
        env = "ROUTER_SERVER",
        value_name = "URL",
        hide_env_values = true
    )]
    pub server: Option<String>,
    /// A key with full access. Prefer the environment variable: other users can see a process's flags
    #[arg(
        long,
        global = true,
        env = "ROUTER_ADMIN_KEY",
        value_name = "KEY",
        hide_env_values = true
    )]
    pub admin_key: Option<String>,
    /// A key that may route requests
    #[arg(
        long,
        global = true,
        env = "ROUTER_API_KEY",
        value_name = "KEY",
        hide_env_values = true
    )]
    pub api_key: Option<String>,
}

/// Which key a command sends when it has both.
#[derive(Clone, Copy)]
pub(super) enum Needs {
    Route,
    Admin,
}

pub(super) struct Client {
    http: reqwest::Client,
    /// The base URL, without a trailing slash.
    server: String,
    authorization: Option<HeaderValue>,
    pub timeout: Duration,
}

/// A router's response, with any status.
pub(super) struct ApiResponse {
    pub status: StatusCode,
    pub body: String,
    /// The parsed error body, if the status is not a success.
    pub problem: Option<ApiProblem>,
}

#[derive(Deserialize)]
pub(super) struct ApiProblem {
    code: String,
    pub detail: String,
    #[serde(default)]
    pub errors: Vec<FieldProblem>,
}

#[derive(Deserialize)]
pub(super) struct FieldProblem {
    pub field: String,
    pub message: String,
}

fn non_empty(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|v| !v.is_empty())
}

/// Parses the value of `--server`, which may omit `http://`. The error never quotes the value,
/// since it may contain a password.
pub(super) fn parse_server(text: &str) -> Result<Url, Failure> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let usable = |url: &Url| url.query().is_none() && url.fragment().is_none();
    let url = parse_url(&format!("{scheme}{text}")).ok().filter(usable);
    url.ok_or_else(|| {
        Failure::usage(format!(
            "--server or ROUTER_SERVER must be a URL such as {DEFAULT_SERVER}, with no user, password or query"
        ))
    })
}

impl Client {
    pub(super) fn new(connection: &Connection, needs: Needs) -> Result<Self, Failure> {
        let url = parse_server(non_empty(&connection.server).unwrap_or(DEFAULT_SERVER))?;
        let admin = non_empty(&connection.admin_key);
        let api = non_empty(&connection.api_key);
        let key = match needs {
            Needs::Route => api.or(admin),
            Needs::Admin => admin.or(api),
        };
        let header = |key| {
            Headers::value(&format!("Bearer {key}"))
                .ok_or_else(|| Failure::usage("the key must not hold control characters"))
        };
        let mut builder = reqwest::Client::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            // A redirect would turn a write into a GET, and so into a false success.
            .redirect(redirect::Policy::none());
        let loopback = is_loopback(&url);
        if loopback {
            builder = builder.no_proxy();
        }
        if loopback && url.scheme() == "http" {
            // Reading the system's certificates would be most of a command's time.
            builder = builder.tls_certs_only([]);
        }
        Ok(Self {
            http: builder.build().map_err(|e| Failure::failed(describe(e)))?,
            server: url.as_str().trim_end_matches('/').to_owned(),
            authorization: key.map(header).transpose()?,
            timeout: REQUEST_TIMEOUT,
        })
    }

    /// Sends a request and parses its response. Any status other than a success is an error.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<String>,
    ) -> Result<T, Failure> {
        let reply = self.send(method, path, body).await?;
        self.check(&reply)?;
        self.parse(&reply)
    }

    pub(super) async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<String>,
    ) -> Result<ApiResponse, Failure> {
        let mut retries = 0..RATE_LIMIT_RETRIES;
        let response = loop {
            let url = format!("{}{path}", self.server);
            let mut request = self.http.request(method.clone(), url).timeout(self.timeout);
            if let Some(authorization) = &self.authorization {
                request = request.header(AUTHORIZATION, authorization);
            }
            if let Some(body) = &body {
                request = request
                    .header(CONTENT_TYPE, "application/json")
                    .body(body.clone());
            }
            let response = request
                .send()
                .await
                .map_err(|error| self.transport_failure(error))?;
            let wait = response.headers().get(RETRY_AFTER);
            match wait.and_then(|secs| secs.to_str().ok()?.parse().ok()) {
                Some(secs @ ..=MAX_RETRY_AFTER_SECS)
                    if response.status() == StatusCode::TOO_MANY_REQUESTS
                        && retries.next().is_some() =>
                {
                    note(&format!(
                        "The key is over its rate limit; waiting {secs} s."
                    ));
                    tokio::time::sleep(Duration::from_secs(secs)).await;
                }
                _ => break response,
            }
        };
        let status = response.status();
        let body = response
            .text()
            .await
            .map_err(|error| self.transport_failure(error))?;
        let problem = serde_json::from_str(&body).ok();
        Ok(ApiResponse {
            status,
            problem: problem.filter(|_| !status.is_success()),
            body,
        })
    }

    pub(super) fn check(&self, reply: &ApiResponse) -> Result<(), Failure> {
        let Some(ApiProblem { code, detail, .. }) = &reply.problem else {
            return if reply.status.is_success() {
                Ok(())
            } else {
                Err(self.not_a_router(reply))
            };
        };
        let (code, hint) = match (code.as_str(), &self.authorization) {
            ("unauthorized", None) => {
                let message =
                    "the router needs a key: set ROUTER_ADMIN_KEY, or ROUTER_API_KEY to route";
                return Err(Failure::new(Failure::REFUSED, message));
            }
            ("unauthorized" | "forbidden", Some(_)) => (
                Failure::REFUSED,
                " (check ROUTER_ADMIN_KEY and ROUTER_API_KEY)",
            ),
            ("forbidden", None) => (Failure::REFUSED, ""),
            ("invalid_request" | "malformed_json" | "too_large", _) => (Failure::USAGE, ""),
            _ => (Failure::FAILED, ""),
        };
        Err(Failure::new(code, format!("{detail}{hint}")))
    }

    pub(super) fn parse<T: DeserializeOwned>(&self, reply: &ApiResponse) -> Result<T, Failure> {
        serde_json::from_str(&reply.body).map_err(|_| self.not_a_router(reply))
    }

    fn not_a_router(&self, reply: &ApiResponse) -> Failure {
        let message = format!(
            "{} answered {}, but not as a router does; check --server or ROUTER_SERVER",
            self.server, reply.status
        );
        Failure::new(Failure::UNREACHABLE, message)
    }

    fn transport_failure(&self, error: reqwest::Error) -> Failure {
        let server = &self.server;
        let connected = !error.is_connect();
        let cause = describe(error);
        let message = if connected {
            format!("the router at {server} gave no reply: {cause}")
        } else {
            format!(
                "cannot reach a router at {server}: {cause}\n\
                 Start one with `decision-router serve` or `decision-router demo`, or name another with --server or ROUTER_SERVER."
            )
        };
        Failure::new(Failure::UNREACHABLE, message)
    }
}
