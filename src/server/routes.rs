//! The service and the routes that get each new request, which a reload replaces together.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::{Site, middleware};
use crate::service::Service;

pub(crate) struct Routes(ArcSwap<Current>);

struct Current {
    service: Arc<Service>,
    router: axum::Router,
}

impl Current {
    fn new(service: Arc<Service>, site: Site) -> Arc<Self> {
        let router = middleware::router(Arc::clone(&service), site);
        Arc::new(Self { service, router })
    }
}

impl Routes {
    pub(crate) fn new(service: Arc<Service>, site: Site) -> Arc<Self> {
        Arc::new(Self(Current::new(service, site).into()))
    }

    /// This also applies to the next request of each open connection.
    pub(crate) fn replace(&self, service: Arc<Service>, site: Site) {
        self.0.store(Current::new(service, site));
    }

    pub(crate) fn service(&self) -> Arc<Service> {
        Arc::clone(&self.0.load().service)
    }

    pub(super) fn router(&self) -> axum::Router {
        self.0.load().router.clone()
    }
}
