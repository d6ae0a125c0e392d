//! The OpenAI-compatible front, through which any chat UI or SDK talks to all the agents.

mod authors;
mod compose;
mod error;
mod request;

use std::sync::Arc;
use std::time::SystemTime;

pub(super) use authors::Authors;
use axum::http::HeaderMap;
use axum::response::Response;
use compose::Composer;
pub(super) use error::{ErrorReply, reshape};
use request::{Chat, ChatRequest};
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::access::Caller;
use super::body::{reply, reply_holding};
use super::events::{Progress, frame};
use super::params::PathName;
use super::route::Admitted;
use super::{App, Code, Problem, State};
use crate::routing::{Event, Outcome};

#[derive(Serialize, ToSchema)]
#[schema(as = OpenAiModel)]
struct Model {
    /// `router`, `router/NAME` or `agent/NAME`.
    id: String,
    object: &'static str,
    created: u64,
    owned_by: &'static str,
}

#[derive(Serialize, ToSchema)]
#[schema(as = OpenAiModels)]
struct Models {
    object: &'static str,
    data: Vec<Model>,
}

fn all_models(app: &App) -> Vec<Model> {
    let snapshot = app.router.registry.snapshot();
    let routers = app
        .router
        .routers
        .keys()
        .map(|name| format!("router/{name}"));
    let agents = snapshot
        .all()
        .filter(|entry| entry.spec.enabled)
        .map(|entry| format!("agent/{}", entry.spec.name));
    let ids = ["router".to_owned()]
        .into_iter()
        .chain(routers)
        .chain(agents);
    ids.map(|id| Model {
        id,
        object: "model",
        created: 0,
        owned_by: "decision-router",
    })
    .collect()
}

fn no_such_model() -> Problem {
    Problem::new(
        Code::NotFound,
        "there is no such model: use router, router/NAME or agent/NAME, as GET /v1/models lists them",
    )
}

/// List the router and the agents as models
#[utoipa::path(
    get, path = "/v1/models", tag = "OpenAI-compatible", operation_id = "list_models",
    responses((status = 200, description = "The names that `model` takes", body = Models))
)]
pub(super) async fn models(_: Caller, app: State) -> Response {
    reply(&Models {
        object: "list",
        data: all_models(&app),
    })
}

/// Read one model
#[utoipa::path(
    get, path = "/v1/models/{id}", tag = "OpenAI-compatible", operation_id = "read_model",
    params(("id" = String, Path, example = "router")),
    responses((status = 200, description = "The model", body = Model))
)]
pub(super) async fn model(
    _: Caller,
    app: State,
    PathName(id): PathName,
) -> Result<Response, Problem> {
    let model = all_models(&app).into_iter().find(|model| model.id == id);
    Ok(reply(&model.ok_or_else(no_such_model)?))
}

/// Route a chat
///
/// Routes on the last user message, with the earlier ones as history. System messages go to the
/// agents, and not to the decision. Fields that are not listed are ignored.
#[utoipa::path(
    post, path = "/v1/chat/completions", tag = "OpenAI-compatible", operation_id = "create_chat_completion",
    request_body = ChatRequest,
    params(("X-Conversation-Id" = Option<String>, Header, description = "The same as `conversation_id`")),
    responses(
        (status = 200, description = "A chat completion, with the router's `decision` beside it", content(
            (Object = "application/json"), (super::events::ServerSentEvent = "text/event-stream"),
        )),
        (status = 400, description = "The request is not valid"),
        (status = 404, description = "`model_not_found`"),
        (status = 409, description = "`no_agents`"),
        (status = 502, description = "`decision_failed` or `agents_failed`"),
        (status = 504, description = "`decision_timeout` or `agents_failed`"),
        (status = 508, description = "`routing_loop`"),
    )
)]
pub(super) async fn complete(
    app: State,
    headers: HeaderMap,
    admitted: Admitted,
) -> Result<Response, Problem> {
    let Admitted {
        json,
        origin,
        slot,
        visit,
    } = admitted;
    let Chat {
        request,
        model,
        include_usage,
    } = Chat::read(&json, &headers, &app, &origin.owner)?;
    drop(json);
    let mut completion = Completion {
        id: format!("chatcmpl-{}", origin.id),
        created: SystemTime::UNIX_EPOCH
            .elapsed()
            .map_or(0, |since| since.as_secs()),
        model,
        include_usage,
        composer: Composer::default(),
        exchange: authors::Exchange::new(&origin.owner, request.input.as_str()),
        app: Arc::clone(&app),
    };
    if request.stream {
        let progress = Progress::start(app.0, request, origin, slot, visit).await?;
        return Ok(progress.into_response(move |event| completion.render(event)));
    }
    let outcome = app.route(&request, &origin, None).await?;
    Ok(reply_holding(&completion.whole(&outcome), origin.lease))
}

/// One reply, which is composed the same way whether or not it is streamed.
struct Completion {
    id: String,
    created: u64,
    model: String,
    include_usage: bool,
    composer: Composer,
    exchange: authors::Exchange,
    app: Arc<App>,
}

impl Completion {
    fn whole(mut self, outcome: &Outcome) -> Value {
        let mut text = self.composer.begin(
            &outcome.decision.selected,
            &self.app.server.no_match_message,
        );
        text.extend(
            outcome
                .results
                .iter()
                .map(|result| self.composer.result(result)),
        );
        self.exchange.add(&text);
        self.app.authors.remember(&self.exchange, outcome);
        let message = json!({"role": "assistant", "content": text});
        let mut whole = self.envelope(
            "chat.completion",
            json!([{"index": 0, "message": message, "finish_reason": "stop"}]),
        );
        whole["usage"] = usage(outcome);
        whole["decision"] = json!(outcome.decision);
        whole
    }

    fn render(&mut self, event: Event) -> Vec<u8> {
        let text = match event {
            Event::Decision(decision) => {
                let mut first = self.chunk(json!({"role": "assistant", "content": ""}), None);
                first["decision"] = json!(decision);
                let text = self
                    .composer
                    .begin(&decision.selected, &self.app.server.no_match_message);
                return [frame(None, &first), self.content(&text)].concat();
            }
            Event::Delta { agent, text } => self.composer.delta(&agent, &text),
            Event::Result(result) => self.composer.result(&result),
            Event::End(end) => {
                return match *end {
                    Ok(outcome) => self.end(&outcome),
                    Err(error) => frame(None, &ErrorReply::from(&Problem::from(error))),
                };
            }
        };
        self.content(&text)
    }

    fn content(&mut self, text: &str) -> Vec<u8> {
        self.exchange.add(text);
        match text {
            "" => Vec::new(),
            _ => frame(None, &self.chunk(json!({"content": text}), None)),
        }
    }

    fn end(&self, outcome: &Outcome) -> Vec<u8> {
        self.app.authors.remember(&self.exchange, outcome);
        let mut frames = frame(None, &self.chunk(json!({}), Some("stop")));
        if self.include_usage {
            let mut last = self.envelope("chat.completion.chunk", json!([]));
            last["usage"] = usage(outcome);
            frames.extend(frame(None, &last));
        }
        frames.extend_from_slice(b"data: [DONE]\n\n");
        frames
    }

    fn chunk(&self, delta: Value, finish_reason: Option<&str>) -> Value {
        self.envelope(
            "chat.completion.chunk",
            json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]),
        )
    }

    fn envelope(&self, object: &str, choices: Value) -> Value {
        json!({"id": self.id, "object": object, "created": self.created, "model": self.model, "choices": choices})
    }
}

/// The decision's tokens: what agents spend is not known to the router.
fn usage(outcome: &Outcome) -> Value {
    let usage = outcome.decision.usage.unwrap_or_default();
    let (read, written) = (usage.input_tokens, usage.output_tokens);
    json!({"prompt_tokens": read, "completion_tokens": written, "total_tokens": read.saturating_add(written)})
}
