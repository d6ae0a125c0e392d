//! The `[server]` settings and the `[[keys]]`.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::time::Duration;

use hyper::header::{HeaderName, HeaderValue};
use indexmap::IndexMap;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use crate::agent::{Scope, check_name};
use crate::json::{Fields, Invalid};
use crate::outbound::{AddressGuard, HostRule, parse_url, without_query};

const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 8080);
/// This is slightly longer than the default request timeout.
const DEFAULT_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(130);
const DEFAULT_NO_MATCH_MESSAGE: &str = "Sorry, none of the agents here can help with that.";
const DEFAULT_DESCRIPTION: &str = "Passes each request to the agent that suits it best.";
const MAX_WORKER_THREADS: usize = 4096;

#[derive(Clone, PartialEq)]
pub(crate) struct ServerSettings {
    pub listen: SocketAddr,
    pub allow_anonymous: bool,
    pub allowed_hosts: Vec<HostRule>,
    /// Serialised origins, or `*`.
    pub cors_origins: Vec<String>,
    pub guard: AddressGuard,
    pub agent_proxy: Option<Url>,
    pub worker_threads: Option<usize>,
    pub record_inputs: bool,
    pub json_logs: bool,
    pub shutdown_timeout: Duration,
    /// What the router calls itself to MCP and A2A clients.
    pub name: String,
    pub description: String,
    /// The address at which clients reach the router, without a final slash.
    pub public_url: Option<String>,
    /// What the chat-like front ends reply when no agent is selected.
    pub no_match_message: String,
    /// Request headers to copy into the context, each with the name of its field there.
    pub context_headers: Vec<(HeaderName, String)>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum LogFormat {
    Plain,
    Json,
}

impl ServerSettings {
    pub(super) fn read(fields: &mut Fields) -> Self {
        Self {
            listen: fields
                .parse("listen", parse_listen)
                .unwrap_or(DEFAULT_LISTEN),
            allow_anonymous: fields.get("allow_anonymous").unwrap_or(false),
            allowed_hosts: fields.get("allowed_hosts").unwrap_or_default(),
            cors_origins: fields
                .parse("cors_origins", parse_origins)
                .unwrap_or_default(),
            guard: AddressGuard {
                allowed: fields.get("allowed_agent_hosts"),
            },
            agent_proxy: fields.parse("agent_proxy", |url: String| {
                let url = Url::parse(&url)
                    .ok()
                    .filter(|url| matches!(url.scheme(), "http" | "https"));
                url.ok_or("must be an http or https URL")
            }),
            worker_threads: fields.within("worker_threads", 1..=MAX_WORKER_THREADS),
            record_inputs: fields.get("record_inputs").unwrap_or(false),
            json_logs: fields.get("log_format") == Some(LogFormat::Json),
            shutdown_timeout: fields
                .millis("shutdown_timeout_ms")
                .unwrap_or(DEFAULT_SHUTDOWN_TIMEOUT),
            name: fields
                .get("name")
                .unwrap_or_else(|| env!("CARGO_PKG_NAME").into()),
            description: fields
                .get("description")
                .unwrap_or_else(|| DEFAULT_DESCRIPTION.into()),
            public_url: fields.parse("public_url", |url: String| {
                parse_url(&url).map(|url| without_query(&url).trim_end_matches('/').into())
            }),
            no_match_message: fields
                .get("no_match_message")
                .unwrap_or_else(|| DEFAULT_NO_MATCH_MESSAGE.into()),
            context_headers: fields
                .parse("context_headers", parse_context_headers)
                .unwrap_or_default(),
        }
    }

    /// Whether `cors_origins` covers the value of a request's `Origin` header.
    pub(crate) fn allows_origin(&self, origin: &HeaderValue) -> bool {
        let mut origins = self.cors_origins.iter();
        origins.any(|allowed| allowed == "*" || origin == allowed)
    }

    /// Rejects a configuration that would accidentally expose the server without authentication,
    /// or in which one key could be mistaken for another.
    pub(super) fn check_access(&self, keys: &[Key], keyless: bool) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        if keyless && !self.allow_anonymous && !self.listen.ip().is_loopback() {
            invalid.add(
                "server.listen",
                "is not a loopback address, and there is no key: set ROUTER_ADMIN_KEY or add [[keys]], \
                 or pass --allow-anonymous to let in anyone who can connect",
            );
        }
        for (index, key) in keys.iter().enumerate() {
            let same = |other: &&Key| other.secret.expose_secret() == key.secret.expose_secret();
            if let Some(other) = keys[..index].iter().find(same) {
                invalid.add(
                    "keys",
                    format!(
                        "must differ, but {} and {} have the same key",
                        other.name, key.name
                    ),
                );
            }
            let same_name = keys[..index].iter().find(|other| other.name == key.name);
            if same_name.is_some_and(|other| other.scope != key.scope) {
                let rule = format!(
                    "must be the same for every key named {}, because they share their conversations",
                    key.name
                );
                invalid.add(&format!("keys[{index}].tags"), rule);
            }
        }
        invalid.or(())
    }
}

fn parse_listen(text: String) -> Result<SocketAddr, String> {
    let address = text
        .strip_prefix("localhost:")
        .map_or(text.clone(), |port| format!("127.0.0.1:{port}"));
    address
        .parse()
        .map_err(|_| format!("must be an address and a port, such as 127.0.0.1:8080, got {text:?}"))
}

fn parse_context_headers(
    fields_by_header: IndexMap<String, String>,
) -> Result<Vec<(HeaderName, String)>, String> {
    // A template could not refer to a field with any other character.
    let in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
    let parsed = fields_by_header.into_iter().map(|(header, field)| {
        let name = header.parse();
        let name = name.map_err(|_| format!("must have header names as keys, got {header:?}"))?;
        if field.is_empty() || !field.chars().all(in_name) {
            return Err(format!(
                "must map {header} to a field name of letters, digits, _ and -, such as \"user\", got {field:?}"
            ));
        }
        Ok((name, field))
    });
    parsed.collect()
}

fn parse_origins(origins: Vec<String>) -> Result<Vec<String>, String> {
    let parsed = origins.into_iter().map(|origin| match parse_url(&origin) {
        _ if origin == "*" => Ok(origin),
        Ok(url) if url.path() == "/" => Ok(url.origin().ascii_serialization()),
        _ => Err(format!(
            "must hold origins such as https://app.example.com, got {origin:?}"
        )),
    });
    parsed.collect()
}

/// What a key may do: `route` requests, as an `admin` also manage agents and read decisions, or only
/// read the `metrics`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KeyRole {
    Admin,
    Route,
    Metrics,
}

pub(crate) struct Key {
    /// Conversations belong to this name. Two keys may share a name, which allows key rotation.
    pub name: String,
    pub secret: SecretString,
    pub role: KeyRole,
    pub scope: Scope,
    pub requests_per_minute: Option<NonZeroU32>,
    /// How many requests may arrive at once. The default is `requests_per_minute`.
    pub burst: Option<NonZeroU32>,
}

impl Key {
    pub(super) fn read(fields: &mut Fields) -> Self {
        let name = fields
            .require("name")
            .and_then(|name: String| fields.check("name", check_name(&name).map(|()| name)));
        let secret: Option<String> = fields.require("key");
        // A key that is read from a file often ends in a line break.
        let secret = secret.as_deref().map(str::trim);
        match secret {
            Some("") => fields.reject("key", "must not be empty"),
            Some(key) if !key.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
                fields.reject(
                    "key",
                    "must be printable ASCII, since it travels in a header",
                );
            }
            _ => {}
        }
        let mut rate = |name| fields.within(name, 1..=u32::MAX).and_then(NonZeroU32::new);
        let requests_per_minute = rate("requests_per_minute");
        let burst = rate("burst");
        if burst.is_some() && requests_per_minute.is_none() {
            fields.reject("burst", "needs requests_per_minute beside it");
        }
        let role = fields.get("role").unwrap_or(KeyRole::Route);
        if role == KeyRole::Metrics && fields.has("tags") {
            fields.reject(
                "tags",
                "must be left out with the role metrics, which covers every team",
            );
        }
        Self {
            name: name.unwrap_or_default(),
            secret: secret.unwrap_or_default().into(),
            role,
            scope: fields.parse("tags", Scope::parse).unwrap_or_default(),
            requests_per_minute,
            burst,
        }
    }
}
