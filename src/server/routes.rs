//! The service and the routes that get each new request, which a reload replaces together.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::{FrontEnd, middleware};
use crate::service::Service;

pub(crate) struct Routes(ArcSwap<Current>);

struct Current {
    service: Arc<Service>,
    router: axum::Router,
}

impl Current {
    fn new(service: Arc<Service>, front_ends: Vec<FrontEnd>) -> Arc<Self> {
        let router = middleware::router(Arc::clone(&service), front_ends);
        Arc::new(Self { service, router })
    }
}

impl Routes {
    pub(crate) fn new(service: Arc<Service>, front_ends: Vec<FrontEnd>) -> Arc<Self> {
        Arc::new(Self(Current::new(service, front_ends).into()))
    }

    /// This also applies to the next request of each open connection.
    pub(crate) fn replace(&self, service: Arc<Service>, front_ends: Vec<FrontEnd>) {
        self.0.store(Current::new(service, front_ends));
    }

    pub(crate) fn service(&self) -> Arc<Service> {
        Arc::clone(&self.0.load().service)
    }

    pub(super) fn router(&self) -> axum::Router {
        self.0.load().router.clone()
    }
}
