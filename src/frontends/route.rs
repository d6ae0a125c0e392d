//! `POST /route`, and what it shares with the OpenAI-compatible front.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts};
use axum::response::Response;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::OwnedSemaphorePermit;
use utoipa::ToSchema;

use super::access::Caller;
use super::body::{JsonBody, reply_holding};
use super::events::{Progress, frame};
use super::problem::routing_loop;
use super::request_log::RequestLog;
use super::{App, Code, Problem, State};
use crate::agent::{Content, Turn};
use crate::dispatch::{AgentResult, OnError, ToolExecutionMode};
use crate::outbound::Trace;
use crate::routing::{Event, Outcome, Request, RequestContext, RouteError, Sink};

/// Routers may be each other's agents, but nobody nests them this deep on purpose.
const MAX_HOPS: u16 = 8;

/// An authorised request to route, which holds one of the server's slots.
pub(super) struct Admitted {
    pub json: Box<RawValue>,
    pub origin: RequestContext,
    pub slot: OwnedSemaphorePermit,
    pub visit: Arc<RequestLog>,
}

impl FromRequest<Arc<App>> for Admitted {
    type Rejection = Problem;

    async fn from_request(
        request: axum::extract::Request,
        app: &Arc<App>,
    ) -> Result<Self, Problem> {
        let (mut parts, body) = request.into_parts();
        let Caller(owner) = Caller::from_request_parts(&mut parts, app).await?;
        let visit = parts.extensions.remove::<Arc<RequestLog>>();
        let visit =
            visit.ok_or_else(|| Problem::new(Code::InternalError, "the request has no id"))?;
        let trace = Trace::continuing(&parts.headers, visit.request_id.clone());
        let JsonBody { json, lease, slot } = JsonBody::read(body, app).await?;
        if trace.hops >= MAX_HOPS {
            return Err(routing_loop());
        }
        Ok(Self {
            json,
            origin: RequestContext {
                id: visit.id.clone(),
                owner,
                began: visit.began,
                trace,
                lease,
            },
            slot,
            visit,
        })
    }
}

impl App {
    /// Routes a request, and keeps count of how it went.
    pub(super) async fn route(
        &self,
        request: &Request,
        origin: &RequestContext,
        sink: Option<Arc<Sink>>,
    ) -> Result<Outcome, RouteError> {
        let routed = self.router.run(request, origin, sink).await;
        let (decision, results) = match &routed {
            Ok(Outcome {
                decision, results, ..
            }) => (decision, results),
            Err(RouteError::AgentsFailed { decision, results }) => (&**decision, results),
            Err(_) => return routed,
        };
        self.metrics.routed(decision, results);
        self.decisions.record(
            origin,
            request,
            decision,
            results,
            self.server.record_inputs,
        );
        routed
    }
}

/// Route a request
///
/// Asks the decision model which agents should get the input, calls them, and returns their
/// outputs. With `stream`, the reply is server-sent events: `decision`; `delta` (`agent`, `text`)
/// as text arrives; `result` for each agent, with its `output`; and last `done`, which holds the
/// whole reply, or `error`, which holds the problem.
#[utoipa::path(
    post, path = "/route", tag = "Routing", request_body = RouteBody,
    responses(
        (status = 200, description = "The decision and the outputs", content(
            (Outcome = "application/json", example = json!({
                "id": "019b5a6e-7c1d-7f3a-9c55-0e6f3b1c2d4e", "status": "ok", "output": {"refund": "R-17"},
                "decision": {
                    "mode": "choice", "reason": "model", "model": "local", "cached": false, "duration_ms": 5.2,
                    "selected": ["billing"], "probabilities": {"billing": 0.97, "support": 0.03}
                },
                "tool_execution_mode": "PARALLEL",
                "results": [{"agent": "billing", "status": "ok", "started_ms": 5.3, "duration_ms": 80.1}]
            })),
            (super::events::ServerSentEvent = "text/event-stream"),
        )),
        (status = 409, description = "`no_agents`: there is no candidate, and no fallback agent"),
        (status = 502, description = "`decision_failed`, or `agents_failed` with `decision` and `results`"),
        (status = 504, description = "`decision_timeout`, or `agents_failed` when every call timed out"),
        (status = 508, description = "`routing_loop`"),
    )
)]
pub(super) async fn route(app: State, admitted: Admitted) -> Result<Response, Problem> {
    let Admitted {
        json,
        origin,
        slot,
        visit,
    } = admitted;
    let request = app.router.read(&json)?;
    drop(json);
    if request.stream {
        let progress = Box::pin(Progress::start(app.0, request, origin, slot, visit)).await?;
        return Ok(progress.into_response(render));
    }
    let outcome = app.route(&request, &origin, None).await?;
    Ok(reply_holding(&outcome, origin.lease))
}

fn render(event: Event) -> Vec<u8> {
    #[derive(Serialize)]
    struct WithOutput<'a> {
        #[serde(flatten)]
        result: &'a AgentResult,
        #[serde(skip_serializing_if = "Option::is_none")]
        output: Option<&'a Content>,
    }
    match event {
        Event::Decision(decision) => frame(Some("decision"), &decision),
        Event::Delta { agent, text } => frame(
            Some("delta"),
            &serde_json::json!({"agent": agent, "text": text}),
        ),
        Event::Result(result) => {
            let output = result.reply.as_ref().map(|reply| &reply.output);
            frame(
                Some("result"),
                &WithOutput {
                    result: &result,
                    output,
                },
            )
        }
        Event::End(end) => match *end {
            Ok(outcome) => frame(Some("done"), &outcome),
            Err(error) => frame(Some("error"), &Problem::from(error)),
        },
    }
}

/// A request to route. Each setting overrides the router's; null turns an optional one off.
#[derive(ToSchema)]
#[schema(as = RouteRequest, examples(
    json!({"input": "I was charged twice"}),
    json!({"input": "I was charged twice and the app crashes", "activation_threshold": 0.5, "tool_execution_mode": "SEQUENTIAL"}),
))]
#[expect(
    dead_code,
    reason = "describes what `Router::read` reads; a test keeps the two alike"
)]
pub(super) struct RouteBody {
    /// Text that is not blank, or an object with at least one member.
    #[schema(schema_with = super::openapi::text_or_object)]
    input: Value,
    /// What the model judges in place of `input`.
    #[schema(schema_with = super::openapi::text_or_object)]
    decision_input: Option<Value>,
    /// For the agents alone: never shown to a model, stored or logged.
    #[schema(value_type = Option<Object>)]
    context: Option<Value>,
    /// Call this agent, and ask no model.
    agent: Option<String>,
    /// The earlier turns, oldest first.
    history: Option<Vec<Turn>>,
    /// Have the router keep the history, and each agent's state, under this id.
    #[schema(min_length = 1, max_length = 256)]
    conversation_id: Option<String>,
    /// Decide only.
    dry_run: Option<bool>,
    /// Reply as server-sent events.
    stream: Option<bool>,
    /// Use the settings `[routers.NAME]`.
    router: Option<String>,
    /// Narrow the candidates to these, in this order.
    agents: Option<Vec<String>>,
    /// Narrow the candidates to those with any of these tags.
    tags: Option<Vec<String>>,
    /// Turns on threshold mode: every agent that is at least this probable is called.
    #[schema(exclusive_minimum = 0, exclusive_maximum = 1)]
    activation_threshold: Option<f64>,
    /// The question of choice mode.
    choice_question: Option<String>,
    /// The questions of threshold mode; must hold `{{name}}` or `{{description}}`.
    relevance_question_template: Option<String>,
    tool_execution_mode: Option<ToolExecutionMode>,
    /// Choice mode: offers "none of these", and the winner must reach this.
    #[schema(exclusive_minimum = 0, exclusive_maximum = 1)]
    min_probability: Option<f64>,
    /// Threshold mode: call only this many of the most probable. At most the router's own.
    #[schema(minimum = 1)]
    max_agents: Option<u32>,
    /// Called when there is no candidate, nobody is selected, or every model failed.
    fallback_agent: Option<String>,
    /// `SEQUENTIAL`: each agent gets the earlier outputs as `previous`.
    pass_outputs: Option<bool>,
    on_error: Option<OnError>,
    /// Bounds the whole request. At most the router's own.
    #[schema(minimum = 1)]
    timeout_ms: Option<u32>,
}
