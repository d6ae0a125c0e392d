//! The router's own REST API. Each handler declares its path once, in its OpenAPI attribute.

mod agents;
mod conversations;
mod decisions;
mod feedback;
mod operating;
mod overlaps;
mod problem;
mod route;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) use self::operating::starting;
use self::problem::Problem;
pub(super) use self::problem::ProblemDetails;
use crate::server::FrontEndState;
use crate::service::Service;

type State = axum::extract::State<Arc<Service>>;

/// The handlers need no state but the service.
impl FrontEndState for Arc<Service> {
    type Error = Problem;

    fn service(&self) -> &Arc<Service> {
        self
    }
}

pub(super) fn routes() -> OpenApiRouter<Arc<Service>> {
    OpenApiRouter::default()
        .routes(routes!(route::route))
        .routes(routes!(conversations::read, conversations::delete))
        .routes(routes!(decisions::list))
        .routes(routes!(decisions::export))
        .routes(routes!(decisions::read))
        .routes(routes!(
            feedback::add,
            feedback::list,
            feedback::delete_learned
        ))
        .routes(routes!(feedback::export))
        .routes(routes!(feedback::delete))
        .routes(routes!(feedback::learning))
        .routes(routes!(agents::list, agents::create, agents::import))
        .routes(routes!(
            agents::read,
            agents::put,
            agents::patch,
            agents::delete
        ))
        .routes(routes!(agents::add_examples))
        .routes(routes!(overlaps::list))
        .routes(routes!(operating::key))
        .routes(routes!(operating::erase))
        .routes(routes!(operating::reload))
        .routes(routes!(operating::live))
        .routes(routes!(operating::ready))
        .routes(routes!(operating::metrics))
}
