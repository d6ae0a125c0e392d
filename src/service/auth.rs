//! API keys, with their roles and rate limits. The service's operations take a [`Principal`] or an
//! [`Admin`], which only this module can create, so a front end cannot skip authentication.

use std::sync::Arc;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::ServiceError;
use crate::config::{Key, KeyRole};

/// An authenticated caller that may route requests.
pub(crate) struct Principal {
    name: Arc<str>,
}

impl Principal {
    /// The name of the caller's key, which is empty on a server without keys.
    pub(crate) fn name(&self) -> &Arc<str> {
        &self.name
    }
}

/// Proof that the caller may use the admin operations.
pub(crate) struct Admin(());

pub(super) struct Keys(Vec<KnownKey>);

struct KnownKey {
    /// All digests have the same length, so comparing them does not reveal the length of a key.
    digest: [u8; 32],
    name: Arc<str>,
    role: KeyRole,
    limiter: Option<DefaultDirectRateLimiter>,
}

impl Keys {
    pub(super) fn new(keys: &[Key]) -> Self {
        let known = keys.iter().map(|key| KnownKey {
            digest: Sha256::digest(key.secret.expose_secret()).into(),
            name: key.name.as_str().into(),
            role: key.role,
            limiter: key.requests_per_minute.map(|rate| {
                RateLimiter::direct(Quota::per_minute(rate).allow_burst(key.burst.unwrap_or(rate)))
            }),
        });
        Self(known.collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn authenticate(&self, key: Option<&str>) -> Result<Principal, ServiceError> {
        self.check(key, KeyRole::Route)
    }

    pub(super) fn authenticate_admin(&self, key: Option<&str>) -> Result<Admin, ServiceError> {
        self.check(key, KeyRole::Admin).map(|_| Admin(()))
    }

    fn check(&self, key: Option<&str>, required: KeyRole) -> Result<Principal, ServiceError> {
        if self.is_empty() {
            return Ok(Principal {
                name: Arc::default(),
            });
        }
        let digest = Sha256::digest(key.ok_or(ServiceError::MissingKey)?);
        let matching = self
            .0
            .iter()
            .filter(|known| known.digest.ct_eq(&digest).into());
        // Folding compares every key, so the time taken does not reveal which one matched.
        let known = matching.fold(None, |_, known| Some(known));
        let known = known.ok_or(ServiceError::UnknownKey)?;
        if required == KeyRole::Admin && known.role != KeyRole::Admin {
            return Err(ServiceError::NotAdmin);
        }
        if let Some(limiter) = &known.limiter
            && let Err(not_until) = limiter.check()
        {
            let wait = not_until.wait_time_from(limiter.clock().now());
            return Err(ServiceError::RateLimited {
                retry_after_secs: wait.as_secs_f64().ceil().max(1.0) as u32,
            });
        }
        Ok(Principal {
            name: Arc::clone(&known.name),
        })
    }
}
