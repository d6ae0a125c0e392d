//! OAuth 2.0's client credentials grant (RFC 6749, section 4.4), for calls to agents and models.
//!
//! `credentials` holds the settings, `grant` asks the token endpoint, `source` caches and renews
//! the token, and `sources` lets agents with the same settings share one.

mod credentials;
mod grant;
mod source;
mod sources;
#[cfg(test)]
mod tests;

pub(crate) use credentials::ClientCredentials;
pub(crate) use grant::TokenError;
pub(crate) use source::{AuthorizedError, TokenSource};
pub(crate) use sources::TokenSources;
