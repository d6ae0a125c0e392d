//! Chooses the proxy for a call, if there is one.

use std::sync::Arc;

use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use url::Url;

use super::is_local;

#[derive(Clone)]
pub(crate) enum Proxies {
    None,
    Fixed(Arc<Matcher>),
    System(Arc<Matcher>),
}

impl Proxies {
    /// Sends every call through this proxy.
    pub(crate) fn fixed(proxy: &Url) -> Self {
        Self::Fixed(Arc::new(Matcher::builder().all(proxy.as_str()).build()))
    }

    /// Follows `HTTPS_PROXY` and the other standard variables, except for this machine, which a
    /// proxy could not reach and must not be told about.
    pub(crate) fn system() -> Self {
        Self::System(Arc::new(Matcher::from_system()))
    }

    pub(super) fn intercept(&self, uri: &Uri) -> Option<Intercept> {
        let is_remote = || !Url::parse(&uri.to_string()).is_ok_and(|url| is_local(&url));
        match self {
            Self::None => None,
            Self::Fixed(matcher) => matcher.intercept(uri),
            Self::System(matcher) => matcher.intercept(uri).filter(|_| is_remote()),
        }
    }
}
