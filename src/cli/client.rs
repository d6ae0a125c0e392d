//! The HTTP client for a running router. It turns failed requests into messages and exit codes.

use std::fmt::Display;
use std::time::Duration;

use clap::Args;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use url::Url;

use super::{Failure, note};
use crate::agent::template::RESERVED;
use crate::json::FieldError;
use crate::outbound::{
    CappedBody, HttpClient, Proxies, ReplyLimit, Request, Retry, Tls, parse_url, secret_header,
    with_retries,
};

const DEFAULT_SERVER: &str = "http://127.0.0.1:8080";
/// Five times the server's default request timeout, and long enough to embed a large import.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);
/// How many times a rate-limited request is retried, and the longest wait before each retry.
const RATE_LIMIT_RETRIES: u32 = 5;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub(super) struct Connection {
    /// The router's URL [default: http://127.0.0.1:8080]
    #[arg(long, short, global = true, env = "ROUTER_SERVER", value_name = "URL")]
    pub server: Option<String>,
    /// A key with full access. Prefer the environment variable: other users can see a process's flags
    #[arg(long, global = true, env = "ROUTER_ADMIN_KEY", value_name = "KEY")]
    pub admin_key: Option<String>,
    /// A key that may route requests
    #[arg(long, global = true, env = "ROUTER_API_KEY", value_name = "KEY")]
    pub api_key: Option<String>,
}

/// Which key a command sends when it has both.
#[derive(Clone, Copy)]
pub(super) enum Needs {
    Route,
    Admin,
}

pub(super) struct Client {
    http: HttpClient,
    /// The base URL, without a trailing slash.
    server: String,
    authorization: Option<HeaderValue>,
    pub timeout: Duration,
}

/// A router's response, with any status.
pub(super) struct ApiResponse {
    pub status: StatusCode,
    retry: Retry,
    pub body: String,
    /// The parsed error body, if the status is not a success.
    pub problem: Option<ApiProblem>,
}

#[derive(Deserialize)]
pub(super) struct ApiProblem {
    code: String,
    pub detail: String,
    #[serde(default)]
    pub errors: Vec<FieldError>,
}

/// Encodes a part of a path, or a query's value.
pub(super) fn encoded(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, RESERVED).to_string()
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
            secret_header(&format!("Bearer {key}"))
                .ok_or_else(|| Failure::usage("the key must not hold control characters"))
        };
        Ok(Self {
            http: HttpClient::trusted(Proxies::system(), &Tls::default()),
            server: url.as_str().trim_end_matches('/').to_owned(),
            authorization: key.map(header).transpose()?,
            timeout: REQUEST_TIMEOUT,
        })
    }

    /// Fetches and parses a resource. Any status other than a success is an error.
    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        self.read(&self.send(Method::GET, path, None).await?)
    }

    pub(super) async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<String>,
    ) -> Result<ApiResponse, Failure> {
        let url = parse_url(&format!("{}{path}", self.server)).map_err(Failure::usage)?;
        let mut request = Request::new(method, url);
        let json = HeaderValue::from_static("application/json");
        let headers = &mut request.headers;
        headers.extend(self.authorization.clone().map(|key| (AUTHORIZATION, key)));
        headers.extend(body.is_some().then_some((CONTENT_TYPE, json)));
        request.body = body.unwrap_or_default().into();
        let attempt = |_| async {
            match timeout(self.timeout, self.send_once(request.clone())).await {
                Ok(Ok(reply)) if reply.status == StatusCode::TOO_MANY_REQUESTS => Err(reply),
                Ok(outcome) => Ok(outcome),
                Err(_) => Ok(Err(self.no_reply("it timed out"))),
            }
        };
        let when = |limited: &ApiResponse| match limited.retry {
            Retry::After(wait) if wait <= MAX_RETRY_AFTER => {
                let secs = wait.as_secs();
                note(&format!(
                    "The key is over its rate limit for another {secs} s."
                ));
                limited.retry
            }
            _ => Retry::Never,
        };
        let outcome = with_retries(RATE_LIMIT_RETRIES, None, when, attempt).await;
        outcome.unwrap_or_else(Ok)
    }

    async fn send_once(&self, request: Request) -> Result<ApiResponse, Failure> {
        let response = match self.http.send(request).await {
            Ok(response) => response,
            Err(error) if error.may_have_arrived() => return Err(self.no_reply(error.cause)),
            Err(error) => return Err(self.unreachable(error.cause)),
        };
        let (status, retry) = (response.status(), Retry::from_headers(response.headers()));
        let mut body = CappedBody::new(response, ReplyLimit::uncharged(usize::MAX));
        let body = body.read_to_end().await.map_err(|it| self.no_reply(it))?;
        let problem = serde_json::from_slice(&body).ok();
        Ok(ApiResponse {
            status,
            retry,
            problem: problem.filter(|_| !status.is_success()),
            body: String::from_utf8_lossy(&body).into_owned(),
        })
    }

    pub(super) fn check(&self, reply: &ApiResponse) -> Result<(), Failure> {
        if reply.status.is_success() {
            return Ok(());
        }
        let problem = reply.problem.as_ref();
        let ApiProblem { code, detail, .. } = problem.ok_or_else(|| self.not_a_router(reply))?;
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
            ("starting", _) => (Failure::UNREACHABLE, ""),
            _ => (Failure::FAILED, ""),
        };
        Err(Failure::new(code, format!("{detail}{hint}")))
    }

    /// Parses a successful response. Any other is an error.
    pub(super) fn read<T: DeserializeOwned>(&self, reply: &ApiResponse) -> Result<T, Failure> {
        self.check(reply).and_then(|()| self.parse(reply))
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

    fn no_reply(&self, cause: impl Display) -> Failure {
        let message = format!("the router at {} gave no reply: {cause}", self.server);
        Failure::new(Failure::UNREACHABLE, message)
    }

    fn unreachable(&self, cause: impl Display) -> Failure {
        let message = format!(
            "cannot reach a router at {}: {cause}\n\
             Start one with `decision-router serve` or `decision-router demo`, or name another with --server or ROUTER_SERVER.",
            self.server
        );
        Failure::new(Failure::UNREACHABLE, message)
    }
}
