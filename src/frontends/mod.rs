//! The HTTP door: parse, authorise, call, render. Every route is listed here.

mod access;
mod agents;
mod body;
mod console;
mod conversations;
mod decisions;
mod events;
mod health;
mod metrics;
mod middleware;
mod openai;
pub(crate) mod openapi;
mod overlaps;
mod params;
mod problem;
mod request_log;
mod route;
mod server;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use axum::routing::{get, post};
use tokio::sync::Semaphore;

use self::access::Access;
use self::decisions::DecisionLog;
use self::metrics::Metrics;
use self::problem::{Code, Problem};
pub(crate) use self::server::Server;
use crate::config::{Config, ServerSettings};
use crate::outbound::Budget;
use crate::routing::Router;

/// What the handlers share.
struct App {
    router: Router,
    server: ServerSettings,
    access: Access,
    /// One permit for each request that may be in flight.
    slots: Arc<Semaphore>,
    budget: Budget,
    metrics: Metrics,
    decisions: DecisionLog,
    authors: openai::Authors,
    /// Set once the server has been told to stop.
    draining: AtomicBool,
}

type State = axum::extract::State<Arc<App>>;

impl App {
    fn new(router: Router, config: &Config) -> Self {
        Self {
            router,
            server: config.server.clone(),
            access: Access::new(config),
            slots: Arc::new(Semaphore::new(config.limits.max_in_flight)),
            budget: Budget::new(config.limits.max_buffered_bytes),
            metrics: Metrics::default(),
            decisions: DecisionLog::default(),
            authors: openai::Authors::default(),
            draining: AtomicBool::new(false),
        }
    }
}

fn routes(app: Arc<App>) -> axum::Router {
    axum::Router::new()
        .route("/route", post(route::route))
        .route("/agents", get(agents::list).post(agents::create))
        .route(
            "/agents/{name}",
            get(agents::read)
                .put(agents::put)
                .patch(agents::patch)
                .delete(agents::delete),
        )
        .route("/agents/{name}/examples", post(agents::add_examples))
        .route("/overlaps", get(overlaps::list))
        .route("/decisions", get(decisions::list))
        .route(
            "/conversations/{id}",
            get(conversations::read).delete(conversations::delete),
        )
        .route("/v1/models", get(openai::models))
        .route("/v1/models/{*id}", get(openai::model))
        .route("/v1/chat/completions", post(openai::complete))
        .route("/healthz", get(health::live))
        .route("/readyz", get(health::ready))
        .route("/metrics", get(metrics::scrape))
        .route("/openapi.yaml", get(openapi::serve))
        .route("/openapi.json", get(openapi::serve_json))
        .route("/docs", get(console::docs))
        .route("/", get(console::index))
        .route("/console/{*file}", get(console::asset))
        .fallback(async || {
            Problem::new(
                Code::NotFound,
                "there is no such route; /openapi.yaml lists them",
            )
        })
        .method_not_allowed_fallback(async || {
            Problem::new(
                Code::MethodNotAllowed,
                "this route takes only the methods in the Allow header",
            )
        })
        .with_state(app)
}
