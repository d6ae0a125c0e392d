//! API keys, with their roles, scopes and rate limits. The service's operations take a [`Principal`],
//! an [`Admin`], an [`Operator`] or a [`Monitor`], which only this module can create, so a front end
//! cannot skip authentication.

use std::cmp::Reverse;
use std::sync::Arc;

use governor::Quota;
use secrecy::ExposeSecret;
use serde::Serialize;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use utoipa::ToSchema;

use super::admission::{Capacity, Limiter};
use super::{Allowance, ServiceError};
use crate::agent::Scope;
use crate::config::{Key, KeyRole};

/// An authenticated caller that may route requests.
pub(crate) struct Principal(Arc<Caller>);

impl Principal {
    /// The name of the caller's key, which is empty on a server without keys.
    pub(crate) fn name(&self) -> &Arc<str> {
        &self.0.name
    }

    pub(crate) fn allowance(&self) -> &Allowance {
        &self.0.routing
    }

    pub(super) fn scope(&self) -> &Scope {
        &self.0.scope
    }

    pub(crate) fn key(&self) -> KeyView<'_> {
        self.0.key()
    }
}

/// What a key is, and may do.
#[derive(Serialize, ToSchema)]
#[schema(as = Key)]
pub(crate) struct KeyView<'a> {
    /// Null on a server without keys.
    #[schema(required)]
    pub(super) name: Option<&'a str>,
    pub(super) role: KeyRole,
    /// The key reaches only the agents that have one of these tags. Null if it reaches them all.
    #[schema(required, value_type = Option<Vec<String>>)]
    pub(super) tags: &'a Scope,
}

/// Proof that the caller may use the admin operations, within its scope.
#[derive(Clone)]
pub(crate) struct Admin {
    caller: Arc<Caller>,
    allowance: Allowance,
}

impl Admin {
    /// The name of the caller's key, which is empty on a server without keys.
    pub(crate) fn name(&self) -> &Arc<str> {
        &self.caller.name
    }

    pub(crate) fn allowance(&self) -> &Allowance {
        &self.allowance
    }

    pub(super) fn scope(&self) -> &Scope {
        &self.caller.scope
    }

    pub(crate) fn into_operator(self) -> Result<Operator, ServiceError> {
        let operator = self.scope().is_unlimited().then_some(Operator(()));
        operator.ok_or(ServiceError::LimitedAdmin)
    }
}

/// Proof that the caller is an admin of the whole deployment.
pub(crate) struct Operator(());

/// Proof that the caller may read the metrics, with the name of its key.
pub(crate) struct Monitor(Arc<str>);

impl Monitor {
    pub(crate) fn name(&self) -> &Arc<str> {
        &self.0
    }
}

struct Caller {
    name: Arc<str>,
    role: KeyRole,
    scope: Scope,
    routing: Allowance,
    /// `None` unless the caller has the role `admin`.
    admin: Option<Allowance>,
}

pub(crate) struct Keys {
    known: Vec<KnownKey>,
    /// On a server without keys, every request comes from this caller.
    anonymous: Option<Arc<Caller>>,
}

struct KnownKey {
    /// All digests have the same length, so comparing them does not reveal the length of a key.
    digest: [u8; 32],
    caller: Arc<Caller>,
}

impl Keys {
    /// A key that is also among the `running` ones keeps its rate limiter, unless its limit
    /// changed.
    pub(super) fn new(keys: &[Key], capacity: &Capacity, running: Option<&Self>) -> Self {
        let anonymous = keys.is_empty().then(|| {
            Arc::new(Caller {
                name: Arc::default(),
                role: KeyRole::Admin,
                scope: Scope::default(),
                routing: capacity.for_routing(1, None),
                admin: Some(capacity.for_admin(1, None)),
            })
        });
        let is_admin = |key: &Key| key.role == KeyRole::Admin;
        let admin_keys = keys.iter().filter(|key| is_admin(key)).count();
        let routing_keys = keys.iter().filter(|it| it.role != KeyRole::Metrics).count();
        let known = keys.iter().map(|key| {
            let secret = key.secret.expose_secret();
            let previous = running.and_then(|keys| keys.identify(Some(secret)).ok());
            let limiter = key.requests_per_minute.map(|rate| {
                let quota = Quota::per_minute(rate).allow_burst(key.burst.unwrap_or(rate));
                Limiter::new(quota, previous.map(|caller| &caller.routing))
            });
            KnownKey {
                digest: Sha256::digest(secret).into(),
                caller: Arc::new(Caller {
                    name: key.name.as_str().into(),
                    role: key.role,
                    scope: key.scope.clone(),
                    routing: capacity.for_routing(routing_keys.max(1), limiter.clone()),
                    admin: is_admin(key).then(|| capacity.for_admin(admin_keys, limiter)),
                }),
            }
        });
        Self {
            known: known.collect(),
            anonymous,
        }
    }

    /// Without any key, every caller is an anonymous admin.
    pub(crate) fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// Returns `scope`, followed by the narrower scopes that keys have.
    pub(super) fn scopes_within(&self, scope: &Scope) -> Vec<Scope> {
        let mut scopes = vec![scope.clone()];
        let of_keys = self.callers().map(|caller| &caller.scope);
        scopes.extend(of_keys.filter(|other| scope.covers(other)).cloned());
        scopes.sort_by_key(|scope| (Reverse(scope.width()), scope.clone()));
        scopes.dedup();
        scopes
    }

    /// The keys that can route requests.
    pub(super) fn views(&self) -> impl Iterator<Item = KeyView<'_>> {
        let routing = self.callers().filter(|it| it.role != KeyRole::Metrics);
        routing.map(Caller::key)
    }

    fn callers(&self) -> impl Iterator<Item = &Caller> {
        self.known.iter().map(|known| &*known.caller)
    }

    /// Identifies a caller that may route.
    pub(crate) fn authenticate(&self, key: Option<&str>) -> Result<Principal, ServiceError> {
        let caller = self.identify(key)?;
        if caller.role == KeyRole::Metrics {
            return Err(ServiceError::WrongRole("route or admin"));
        }
        Ok(Principal(Arc::clone(caller)))
    }

    pub(crate) fn authenticate_admin(&self, key: Option<&str>) -> Result<Admin, ServiceError> {
        let caller = Arc::clone(self.identify(key)?);
        let allowance = caller.admin.clone();
        let allowance = allowance.ok_or(ServiceError::WrongRole("admin"))?;
        Ok(Admin { caller, allowance })
    }

    pub(crate) fn authenticate_monitor(&self, key: Option<&str>) -> Result<Monitor, ServiceError> {
        let caller = self.identify(key)?;
        if caller.role == KeyRole::Route {
            return Err(ServiceError::WrongRole("metrics or admin"));
        }
        if !caller.scope.is_unlimited() {
            return Err(ServiceError::LimitedAdmin);
        }
        Ok(Monitor(Arc::clone(&caller.name)))
    }

    fn identify(&self, key: Option<&str>) -> Result<&Arc<Caller>, ServiceError> {
        if let Some(anonymous) = &self.anonymous {
            return Ok(anonymous);
        }
        let digest = Sha256::digest(key.ok_or(ServiceError::MissingKey)?);
        let known = self.known.iter();
        let matching = known.filter(|known| known.digest.ct_eq(&digest).into());
        // Folding compares every key, so the time taken does not reveal which one matched.
        let caller = matching.fold(None, |_, known| Some(&known.caller));
        caller.ok_or(ServiceError::UnknownKey)
    }
}

impl Caller {
    fn key(&self) -> KeyView<'_> {
        KeyView {
            name: Some(&*self.name).filter(|name| !name.is_empty()),
            role: self.role,
            tags: &self.scope,
        }
    }
}
