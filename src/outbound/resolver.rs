//! Resolves host names for both the reqwest client and the plain hyper client.

use std::error::Error;
use std::net::SocketAddr;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use hyper_util::client::legacy::connect::dns::Name;
use reqwest::dns::Addrs;

use super::guard;

type LookupFuture = BoxFuture<'static, Result<Addrs, Box<dyn Error + Send + Sync>>>;

#[derive(Clone, Copy)]
pub(super) enum Resolver {
    Unrestricted,
    /// Checks the same addresses that are then connected to, which prevents DNS rebinding.
    Guarded,
}

impl Resolver {
    fn look_up(self, name: &str) -> LookupFuture {
        let name = name.to_owned();
        Box::pin(async move {
            let found: Vec<SocketAddr> = tokio::net::lookup_host((name, 0)).await?.collect();
            let usable = match self {
                Self::Unrestricted => found,
                Self::Guarded => guard::filter_allowed(found)?,
            };
            Ok(Box::new(usable.into_iter()) as Addrs)
        })
    }
}

impl reqwest::dns::Resolve for Resolver {
    fn resolve(&self, name: reqwest::dns::Name) -> LookupFuture {
        self.look_up(name.as_str())
    }
}

impl tower::Service<Name> for Resolver {
    type Response = Addrs;
    type Error = Box<dyn Error + Send + Sync>;
    type Future = LookupFuture;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> LookupFuture {
        self.look_up(name.as_str())
    }
}
