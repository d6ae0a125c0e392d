//! OAuth 2.0's client credentials grant (RFC 6749, section 4.4), for calls to agents and models.
//!
//! `credentials` holds the settings, `grant` asks the token endpoint, and `source` caches and renews
//! the token.

mod credentials;
mod grant;
mod source;

pub(crate) use credentials::ClientCredentials;
pub(crate) use source::TokenSource;
