//! A request to route: as the library's users write it, and once it has been checked.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::time::Instant;
use uuid::Uuid;

use super::setters::routing_setters;
use super::{Router, RoutingSettings};
use crate::agent::{Content, Role, Turn};
use crate::json::{self, Fields, Invalid};
use crate::outbound::{Lease, Trace};

const MAX_CONVERSATION_ID_BYTES: usize = 256;

/// An input, with what else [`Router::route`] should know. Its settings override the router's.
#[derive(Clone)]
#[must_use]
pub struct RouteRequest {
    /// The body of a `POST /route`, so that one validator serves both.
    members: IndexMap<&'static str, Box<RawValue>>,
}

impl RouteRequest {
    /// A request for non-blank text, or for an object with at least one member.
    pub fn new(input: impl Into<Content>) -> Self {
        Self {
            members: IndexMap::new(),
        }
        .with("input", input.into())
    }

    /// Has the model judge this in place of the input, which the agents still get.
    pub fn decision_input(self, input: impl Into<Content>) -> Self {
        self.with("decision_input", input.into())
    }

    /// Passes an object to the agents that no model sees.
    pub fn context(self, context: impl Into<Content>) -> Self {
        self.with("context", context.into())
    }

    /// Calls this agent, and asks no model.
    pub fn agent(self, name: &str) -> Self {
        self.with("agent", name)
    }

    /// Gives the earlier turns, oldest first.
    pub fn history(self, turns: &[Turn]) -> Self {
        self.with("history", turns)
    }

    /// Decides only, and calls no agent.
    pub fn dry_run(self, dry_run: bool) -> Self {
        self.with("dry_run", dry_run)
    }

    routing_setters!();

    pub(crate) fn with(mut self, name: &'static str, value: impl Serialize) -> Self {
        self.members.insert(name, json::raw(&value));
        self
    }

    pub(crate) fn checked(&self, router: &Router) -> Result<Request, Invalid> {
        router.read(&json::raw(&self.members))
    }
}

impl<T: Into<Content>> From<T> for RouteRequest {
    fn from(input: T) -> Self {
        Self::new(input)
    }
}

/// A valid request.
#[derive(Clone)]
pub(crate) struct Request {
    pub input: Content,
    pub decision_input: Option<Content>,
    pub context: Option<Content>,
    pub agent: Option<String>,
    pub history: Option<Arc<[Turn]>>,
    /// System messages, which go before the history and to the agents alone.
    pub instructions: Vec<Turn>,
    pub conversation_id: Option<String>,
    pub dry_run: bool,
    pub stream: bool,
    pub router: Option<String>,
    pub settings: RoutingSettings,
    /// Whether the request itself names the candidates.
    pub(super) names_agents: bool,
    /// Whether its questions differ from those of its router's other requests.
    pub(super) reframed: bool,
    /// Whether it has less time than another caller may have, by its own choice or its router's.
    pub(super) shortened: bool,
}

impl Request {
    /// What the model judges.
    pub(crate) fn judged(&self) -> &Content {
        self.decision_input.as_ref().unwrap_or(&self.input)
    }
}

impl Router {
    /// Checks the body of a `POST /route`.
    pub(crate) fn read(&self, body: &RawValue) -> Result<Request, Invalid> {
        Fields::read(body, |fields| {
            let as_input = |json: &RawValue| {
                let input = Content::from_json(json);
                input.check_input().map(|()| input)
            };
            let input = fields
                .require("input")
                .and_then(|json| fields.check("input", as_input(json)));
            let router = fields.parse("router", |name: String| self.check_router(name));
            let base = router
                .as_ref()
                .map_or(&self.settings, |name| &self.routers[name]);
            let names_agents = fields.has("agents");
            let settings = base.overridden(fields, &self.limits);
            Request {
                input: input.unwrap_or_else(|| "".into()),
                decision_input: fields.parse("decision_input", as_input),
                context: fields.parse("context", |json: &RawValue| {
                    Some(Content::from_json(json))
                        .filter(Content::is_object)
                        .ok_or("must be an object")
                }),
                agent: fields.get("agent"),
                history: fields.each("history", read_turn).map(Into::into),
                instructions: Vec::new(),
                conversation_id: fields.parse("conversation_id", check_conversation_id),
                dry_run: fields.get("dry_run").unwrap_or(false),
                stream: fields.get("stream").unwrap_or(false),
                router,
                names_agents,
                reframed: settings.framing != base.framing,
                shortened: settings.timeout < self.longest_timeout(),
                settings,
            }
        })
    }

    fn longest_timeout(&self) -> Duration {
        let named = self.routers.values().map(|settings| settings.timeout);
        named.fold(self.settings.timeout, Duration::max)
    }

    fn check_router(&self, name: String) -> Result<String, String> {
        if self.routers.contains_key(&name) {
            return Ok(name);
        }
        let known: Vec<&str> = self.routers.keys().map(String::as_str).collect();
        let known = if known.is_empty() {
            "there are none".into()
        } else {
            known.join(", ")
        };
        Err(format!(
            "must name a [routers.NAME] of the config file ({known}), got {name:?}"
        ))
    }
}

fn read_turn(fields: &mut Fields) -> Turn {
    let role = fields.require("role").unwrap_or(Role::User);
    let content: Option<Content> = fields.require("content");
    // An agent's output may be any JSON, and clients hand it back as they got it.
    let content = content.as_ref().map_or("", Content::as_str);
    Turn {
        agent: fields.get("agent"),
        ..Turn::new(role, content)
    }
}

fn check_conversation_id(id: String) -> Result<String, String> {
    // A URL cannot name a conversation whose id is a dot segment.
    let blank = id.trim().is_empty() || matches!(id.as_str(), "." | "..");
    if blank || id.len() > MAX_CONVERSATION_ID_BYTES || id.contains(char::is_control) {
        return Err(format!(
            "must be 1 to {MAX_CONVERSATION_ID_BYTES} bytes of visible text"
        ));
    }
    Ok(id)
}

/// Where a request comes from.
pub(crate) struct RequestContext {
    pub id: String,
    /// The name of the caller's key, or empty if there is none.
    pub owner: Arc<str>,
    pub began: Instant,
    pub trace: Trace,
    pub lease: Lease,
}

impl RequestContext {
    pub(crate) fn new() -> Self {
        Self {
            id: Self::new_id(),
            owner: Arc::default(),
            began: Instant::now(),
            trace: Trace::default(),
            lease: Lease::default(),
        }
    }

    pub(crate) fn new_id() -> String {
        (*Uuid::now_v7()
            .hyphenated()
            .encode_lower(&mut Uuid::encode_buffer()))
        .to_owned()
    }

    /// The id that logs and agents know the request by: the caller's own, if it sent one.
    pub(crate) fn request_id(&self) -> &str {
        let sent = self
            .trace
            .request_id
            .as_ref()
            .and_then(|id| id.to_str().ok());
        sent.unwrap_or(&self.id)
    }

    /// A conversation's id as agents get it, so that two callers never share one.
    pub(super) fn scoped(&self, id: &str) -> String {
        match &*self.owner {
            "" => id.to_owned(),
            owner => format!("{owner}:{id}"),
        }
    }
}
