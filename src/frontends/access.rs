//! Who may do what: keys, their roles and rate limits, and which sites may call a keyless server.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::request::Parts;
use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use url::Host;

use super::{App, Code, Problem};
use crate::config::{Config, KeyRole, ServerSettings};
use crate::outbound::HostRule;

pub(super) struct Access(Vec<Grant>);

struct Grant {
    /// Digests are of one length, so comparing them does not give away a key's.
    digest: [u8; 32],
    name: Arc<str>,
    role: KeyRole,
    limiter: Option<DefaultDirectRateLimiter>,
}

impl Access {
    pub(super) fn new(config: &Config) -> Self {
        let grants = config.keys.iter().map(|key| Grant {
            digest: Sha256::digest(key.secret.expose_secret()).into(),
            name: key.name.as_str().into(),
            role: key.role,
            limiter: key.requests_per_minute.map(|rate| {
                RateLimiter::direct(Quota::per_minute(rate).allow_burst(key.burst.unwrap_or(rate)))
            }),
        });
        Self(grants.collect())
    }

    /// The name of the caller's key, which is empty on a server without keys.
    fn admit(&self, headers: &HeaderMap, needs: KeyRole) -> Result<Arc<str>, Problem> {
        if self.0.is_empty() {
            return Ok(Arc::default());
        }
        let header = headers
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, key)) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Err(Problem::new(
                Code::Unauthorized,
                "this server needs a key: send Authorization: Bearer KEY",
            ));
        };
        let digest = Sha256::digest(key.trim());
        let matching = self
            .0
            .iter()
            .filter(|grant| grant.digest.ct_eq(&digest).into());
        // Taking the last one compares every key, wherever the match is.
        let grant = matching.fold(None, |_, grant| Some(grant));
        let grant = grant.ok_or_else(|| {
            Problem::new(Code::Unauthorized, "the key is not one of this server's")
        })?;
        if needs == KeyRole::Admin && grant.role != KeyRole::Admin {
            return Err(Problem::new(
                Code::Forbidden,
                "this key may only route; this needs one with the role admin",
            ));
        }
        if let Some(limiter) = &grant.limiter
            && let Err(refusal) = limiter.check()
        {
            let wait = refusal
                .wait_time_from(limiter.clock().now())
                .as_secs_f64()
                .ceil()
                .max(1.0);
            let detail = format!("this key is over its requests_per_minute; try again in {wait} s");
            return Err(Problem::new(Code::RateLimited, detail).retry_after(wait as u32));
        }
        Ok(Arc::clone(&grant.name))
    }

    /// Without keys, any web page could drive the server through its visitor's browser: directly,
    /// which shows in `Origin`, or by pointing its own name at us, which shows in `Host`.
    pub(super) fn check_site(
        &self,
        headers: &HeaderMap,
        server: &ServerSettings,
    ) -> Result<(), Problem> {
        let keyless = self.0.is_empty();
        let host = headers
            .get(HOST)
            .map(|host| host.to_str().unwrap_or_default());
        if (keyless || !server.allowed_hosts.is_empty())
            && !host.is_none_or(|host| is_own(host, server))
        {
            let detail = "the Host header names another server; to be reached by that name, add it to \
                          server.allowed_hosts (ROUTER_ALLOWED_HOSTS)";
            return Err(Problem::new(Code::Forbidden, detail));
        }
        let Some(origin) = headers.get(ORIGIN).filter(|_| keyless) else {
            return Ok(());
        };
        let origin = origin.to_str().unwrap_or_default();
        let same = origin
            .split_once("://")
            .zip(host)
            .is_some_and(|((_, from), to)| from.eq_ignore_ascii_case(to));
        if same
            || server
                .cors_origins
                .iter()
                .any(|allowed| allowed == "*" || allowed == origin)
        {
            return Ok(());
        }
        Err(Problem::new(
            Code::Forbidden,
            "pages of this Origin may not call the server; add it to server.cors_origins",
        ))
    }
}

fn is_own(host: &str, server: &ServerSettings) -> bool {
    // Nearly every request, without the cost of parsing.
    if host
        .strip_prefix("127.0.0.1:")
        .is_some_and(|port| port.parse::<u16>().is_ok())
    {
        return true;
    }
    let Some(named) = HostRule::parse(host) else {
        return false;
    };
    // No page can rebind an address, so a server that is open on purpose takes any.
    let own = match &named.host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(ip) => ip.is_loopback() || server.allow_anonymous,
        Host::Ipv6(ip) => ip.is_loopback() || server.allow_anonymous,
    };
    own || server.allowed_hosts.iter().any(|rule| rule.covers(&named))
}

/// A caller that may route, with the name of its key.
pub(super) struct Caller(pub Arc<str>);

/// A caller that may do everything.
pub(super) struct Admin;

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        app.access.admit(&parts.headers, KeyRole::Route).map(Self)
    }
}

impl FromRequestParts<Arc<App>> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        app.access
            .admit(&parts.headers, KeyRole::Admin)
            .map(|_| Self)
    }
}
