//! `POST /route`.

use axum::response::Response;
use axum::response::sse::Event;
use serde::Serialize;

use super::{Problem, State};
use crate::agent::Content;
use crate::dispatch::{AgentResult, ToolExecutionMode};
use crate::routing::{Decision, Outcome, RouteEvent, RouteRequest};
use crate::server::sse::{self, ServerSentEvent, json_event};
use crate::server::{AdmittedRequest, IdempotencyHeader, json_response, once};
use crate::service::ServiceError;

/// Route a request
///
/// Asks the decision model which agents should get the input, calls them, and returns their
/// outputs. With `stream`, the reply is server-sent events: `decision`, with the
/// `tool_execution_mode`; `delta` (`agent`, `text`) as text arrives; `result` for each agent, with its
/// `output`; and finally `done`, which holds the whole reply, or `error`, which holds the problem.
/// If the agents decline, or `fallback_on_unavailable` replaces them, another `decision` follows.
#[utoipa::path(
    post, path = "/route", tag = "Routing", request_body = RouteRequest, params(IdempotencyHeader),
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
            (ServerSentEvent = "text/event-stream"),
        )),
        (status = 400, description = "`malformed_json` or `invalid_idempotency_key`"),
        (status = 409, description = "`no_agents`: there is no candidate, and no fallback agent"),
        (status = 422, description = "`invalid_request`, with `errors`, or `idempotency_key_reused`"),
        (status = 424, description = "`outcome_unknown`: the first request with this Idempotency-Key left no reply"),
        (status = 502, description = "`decision_failed`, or `agents_failed` with `decision` and `results`"),
        (status = 504, description = "`decision_timeout`, or `agents_failed` when every call timed out"),
        (status = 508, description = "`routing_loop`"),
    )
)]
pub(super) async fn route(service: State, admitted: AdmittedRequest) -> Result<Response, Problem> {
    once(admitted, &[], |admitted| answer(service, admitted)).await
}

async fn answer(service: State, admitted: AdmittedRequest) -> Result<Response, Problem> {
    let AdmittedRequest {
        json,
        context_fields,
        arrival,
        log,
    } = admitted;
    let request = RouteRequest::from_json(&json, |request| {
        service.validate(request.with_context_fields(context_fields))
    })?;
    drop(json);
    if request.stream {
        // Boxed, so that the future of a plain request stays small.
        let events = Box::pin(service.route_stream(arrival, request)).await?;
        return Ok(sse::response(events, log, |event| [render(event)]));
    }
    Ok(json_response(&service.route(arrival, &request).await?))
}

#[derive(Serialize)]
struct DecisionEvent<'a> {
    #[serde(flatten)]
    decision: &'a Decision,
    tool_execution_mode: ToolExecutionMode,
}

#[derive(Serialize)]
struct DeltaEvent {
    agent: String,
    text: String,
}

#[derive(Serialize)]
struct ResultEvent<'a> {
    #[serde(flatten)]
    result: &'a AgentResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<&'a Content>,
}

fn render(event: RouteEvent) -> Event {
    match event {
        RouteEvent::Decision(decision) => {
            let event = DecisionEvent {
                decision: &decision,
                tool_execution_mode: decision.tool_execution_mode,
            };
            json_event(Some("decision"), &event)
        }
        RouteEvent::Delta { agent, text } => json_event(Some("delta"), &DeltaEvent { agent, text }),
        RouteEvent::Result(result) => {
            let event = ResultEvent {
                result: &result,
                output: result.output(),
            };
            json_event(Some("result"), &event)
        }
        RouteEvent::End(result) => match *result {
            Ok(outcome) => json_event(Some("done"), &outcome),
            Err(error) => {
                let problem = Problem::from(ServiceError::from(error));
                json_event(Some("error"), &problem.details())
            }
        },
    }
}
