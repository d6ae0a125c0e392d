//! A request to route. Every front end and the library build a [`RouteRequest`], which validation
//! turns into a [`Request`].

use std::ops::Deref;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::settings::setters::routing_setters;
use super::{ChatFeatures, Router, RoutingOverrides, RoutingSettings, ToolResult};
use crate::agent::{Content, Role, Turn, check_name, name_key};
use crate::conversation::Asked;
use crate::dispatch::Part;
use crate::json::{self, Fields, Invalid};

pub(crate) const MAX_CONVERSATION_ID_BYTES: usize = 256;
/// The decision log keeps these names.
const MAX_EXCLUDED: usize = 100;

/// An input, with everything else that [`Router::route`] needs to know about it. Its settings
/// override the router's.
#[derive(Clone, ToSchema)]
#[schema(
    description = "A request to route. Each setting overrides the router's, and null turns an optional one off.",
    examples(
        json!({"input": "I was charged twice"}),
        json!({"input": "I was charged twice and the app crashes", "activation_threshold": 0.5, "tool_execution_mode": "SEQUENTIAL"}),
    )
)]
#[must_use]
pub struct RouteRequest {
    #[schema(schema_with = Content::input_schema)]
    pub(crate) input: Content,
    #[schema(schema_with = Content::input_schema)]
    pub(crate) decision_input: Option<Content>,
    /// Passed to the agents only. It is never shown to a model, stored or logged. The router stores a
    /// keyed digest of its `user` field, by which `POST /erase` finds that user's data.
    #[schema(value_type = Option<Object>)]
    pub(crate) context: Option<Content>,
    /// Calls this agent without asking a model.
    pub(crate) agent: Option<String>,
    /// Removes these agents from the candidates, as if they had declined.
    #[schema(value_type = Option<Vec<String>>, max_items = 100)]
    pub(crate) exclude_agents: Vec<String>,
    /// The earlier turns, oldest first.
    #[schema(value_type = Option<Vec<Turn>>)]
    pub(crate) history: Option<Arc<[Turn]>>,
    /// The id under which the router stores the history and each agent's state.
    #[schema(min_length = 1, max_length = 256)]
    pub(crate) conversation_id: Option<String>,
    /// Makes the decision, but calls no agent.
    #[schema(value_type = Option<bool>)]
    pub(crate) dry_run: bool,
    /// Sends the reply as server-sent events.
    #[schema(value_type = Option<bool>)]
    pub(crate) stream: bool,
    /// Uses the settings in `[routers.NAME]` of the config file.
    pub(crate) router: Option<String>,
    /// System messages, which only the agents get, ahead of the history.
    #[schema(ignore, value_type = Object)]
    pub(crate) instructions: Vec<Turn>,
    /// Whether the conversation must exist already.
    #[schema(ignore)]
    pub(crate) continues: bool,
    /// The questions that the input answers, if the client has said so.
    #[schema(ignore, value_type = Object)]
    pub(crate) answers: Option<Asked>,
    /// Set for a client that reads the answers as one message.
    #[schema(ignore, value_type = Object)]
    pub(crate) chat: Option<Arc<ChatFeatures>>,
    #[schema(ignore, value_type = Object)]
    pub(crate) overrides: RoutingOverrides,
}

impl RouteRequest {
    /// Creates a request. The input is text that is not blank, or an object with at least one
    /// field.
    pub fn new(input: impl Into<Content>) -> Self {
        Self {
            input: input.into(),
            decision_input: None,
            context: None,
            agent: None,
            exclude_agents: Vec::new(),
            history: None,
            conversation_id: None,
            dry_run: false,
            stream: false,
            router: None,
            instructions: Vec::new(),
            continues: false,
            answers: None,
            chat: None,
            overrides: RoutingOverrides::default(),
        }
    }

    /// Gives the model this to decide on instead of the input. The agents still get the input.
    pub fn decision_input(mut self, input: impl Into<Content>) -> Self {
        self.decision_input = unless_null(input.into());
        self
    }

    /// Passes an object to the agents. No model sees it.
    pub fn context(mut self, context: impl Into<Content>) -> Self {
        self.context = unless_null(context.into());
        self
    }

    /// Calls this agent without asking a model.
    pub fn agent(mut self, name: &str) -> Self {
        self.agent = Some(name.to_owned());
        self
    }

    /// Removes these agents from the candidates, as if they had declined.
    pub fn exclude_agents(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.exclude_agents = names.into_iter().map(Into::into).collect();
        self
    }

    /// Sets the earlier turns, oldest first.
    pub fn history(mut self, turns: &[Turn]) -> Self {
        self.history = Some(turns.into());
        self
    }

    /// Makes the decision, but calls no agent.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    routing_setters!();

    /// Creates a turn of a conversation, for a client that sends and reads data and files as parts.
    pub(crate) fn with_parts(input: Content, parts: Vec<Part>, conversation_id: &str) -> Self {
        let chat = ChatFeatures {
            parts: Some(parts.into()),
            ..ChatFeatures::default()
        };
        Self {
            conversation_id: Some(conversation_id.to_owned()),
            chat: Some(Arc::new(chat)),
            ..Self::new(input)
        }
    }

    /// Sets fields of the context, in place of any with the same names.
    pub(crate) fn with_context_fields(mut self, fields: Vec<(String, Content)>) -> Self {
        if fields.is_empty() {
            return self;
        }
        let given = self.context.as_ref();
        let given = given.map_or(Some("{}"), |it| Some(it.as_json()?.get()));
        // A context that is not an object is left for validation to report.
        if let Some(Ok(mut context)) = given.map(serde_json::from_str::<IndexMap<_, _>>) {
            context.extend(fields);
            self.context = Some(Content::from_json(&json::raw(&context)));
        }
        self
    }

    /// Reads the body of a `POST /route` and passes it to `validate`. The error lists the fields
    /// of the wrong type together with those that `validate` rejects.
    pub(crate) fn from_json(
        json: &RawValue,
        validate: impl FnOnce(Self) -> Result<Request, Invalid>,
    ) -> Result<Request, Invalid> {
        Fields::try_read(json, |fields| {
            let input = fields.get("input").map(Content::from_json);
            validate(Self {
                decision_input: fields.get("decision_input").map(Content::from_json),
                context: fields.get("context").map(Content::from_json),
                agent: fields.get("agent"),
                exclude_agents: fields.get("exclude_agents").unwrap_or_default(),
                history: fields.each("history", read_turn).map(Into::into),
                conversation_id: fields.get("conversation_id"),
                dry_run: fields.get("dry_run").unwrap_or(false),
                stream: fields.get("stream").unwrap_or(false),
                router: fields.get("router"),
                overrides: RoutingOverrides::read(fields),
                ..Self::new(input.unwrap_or_else(|| Value::Null.into()))
            })
        })
    }
}

impl<T: Into<Content>> From<T> for RouteRequest {
    fn from(input: T) -> Self {
        Self::new(input)
    }
}

/// Null counts as absent in the library, as it does in a JSON body.
fn unless_null(content: Content) -> Option<Content> {
    let is_null = content.as_json().is_some_and(|json| json.get() == "null");
    (!is_null).then_some(content)
}

fn read_turn(fields: &mut Fields) -> Turn {
    let role = fields.require("role").unwrap_or(Role::User);
    let content: Option<Content> = fields.require("content");
    // An agent's output may be any JSON, and clients send it back as they received it.
    let content = content.as_ref().map_or("", Content::as_str);
    Turn {
        agent: fields.get("agent"),
        input: fields.get("input"),
        ..Turn::new(role, content)
    }
}

/// A valid request, with its overrides applied to its router's settings.
#[derive(Clone)]
pub(crate) struct Request {
    /// Its overrides have been moved to `settings`.
    given: RouteRequest,
    pub settings: RoutingSettings,
    /// Whether the request itself lists the candidates.
    pub(super) lists_agents: bool,
    /// Whether its fallback agent differs from its router's.
    pub(super) has_own_fallback: bool,
    pub(super) has_own_merge_agent: bool,
    /// Whether its candidates differ from its router's.
    pub(super) has_own_candidates: bool,
    /// Whether the wording that a model reads differs from its router's.
    pub(crate) has_own_wording: bool,
    /// Whether a slow or rate-limited model is waited for even if something else could take over.
    pub(crate) waits_for_models: bool,
}

impl Deref for Request {
    type Target = RouteRequest;

    fn deref(&self) -> &RouteRequest {
        &self.given
    }
}

impl Request {
    /// What the model decides on.
    pub(crate) fn model_input(&self) -> &Content {
        self.decision_input.as_ref().unwrap_or(&self.input)
    }

    /// The tool result in which its chat ends.
    pub(super) fn tool_result(&self) -> Option<&ToolResult> {
        self.chat.as_ref()?.tool_result.as_ref()
    }

    /// Whether it is divided among the agents, if several are selected.
    pub(super) fn splits(&self) -> bool {
        self.settings.split_input && self.input.as_text().is_some()
    }

    /// The name of its router, which is empty for the default one.
    pub(crate) fn router_name(&self) -> &str {
        self.router.as_deref().unwrap_or_default()
    }

    /// Whether its questions differ from those of its router's other requests.
    pub(super) fn has_own_questions(&self) -> bool {
        self.has_own_candidates || self.has_own_wording
    }
}

impl Router {
    /// Checks a request, and reports all of its errors at once.
    pub(crate) fn validate(&self, mut request: RouteRequest) -> Result<Request, Invalid> {
        let mut errors = Invalid::default();
        let input = unless_null(request.input.clone()).ok_or("is required");
        errors.check("input", input.and_then(|it| it.check_input()));

        let base = errors.part("", self.settings_of(request.router.as_deref()));
        let base = base.unwrap_or(&self.settings);
        let lists_agents = matches!(request.overrides.agents, Some(Some(_)));
        let overrides = std::mem::take(&mut request.overrides);
        let settings = base.apply(overrides, &self.limits, &mut errors);
        settings.check_within(base, &mut errors);

        if let Some(input) = &request.decision_input {
            errors.check("decision_input", input.check_input());
        }
        if !request.context.as_ref().is_none_or(Content::is_object) {
            errors.add("context", "must be an object");
        }
        if let Some(id) = &request.conversation_id {
            errors.check("conversation_id", check_conversation_id(id));
        }
        if settings.split_input && self.llm.is_none() {
            errors.add("split_input", "needs an [llm] in the router's config file");
        }
        errors.check("exclude_agents", check_excluded(&request));
        errors.or(Request {
            lists_agents,
            has_own_fallback: settings.fallback_agent != base.fallback_agent,
            has_own_merge_agent: settings.merge_agent != base.merge_agent,
            has_own_candidates: !settings.has_same_candidates(base),
            has_own_wording: self.chain.reads_questions() && !settings.has_same_wording(base),
            waits_for_models: false,
            settings,
            given: request,
        })
    }

    /// Each router's name and settings, starting with the default router, whose name is empty.
    pub(super) fn all_settings(&self) -> impl Iterator<Item = (&str, &RoutingSettings)> {
        let named = self.routers.iter().map(|(name, it)| (name.as_str(), it));
        std::iter::once(("", &self.settings)).chain(named)
    }

    /// The settings of a named router, or the default ones.
    pub(crate) fn settings_of(&self, router: Option<&str>) -> Result<&RoutingSettings, Invalid> {
        let Some(name) = router else {
            return Ok(&self.settings);
        };
        self.routers.get(name).ok_or_else(|| {
            let known = match self.routers.len() {
                0 => "there are none".into(),
                _ => self.routers.keys().join(", "),
            };
            let rule =
                format!("must name a [routers.NAME] of the config file ({known}), got {name:?}");
            Invalid::field("router", rule)
        })
    }
}

fn check_excluded(request: &RouteRequest) -> Result<(), String> {
    if request.exclude_agents.len() > MAX_EXCLUDED {
        return Err(format!("must list at most {MAX_EXCLUDED} agents"));
    }
    for name in &request.exclude_agents {
        check_name(name).map_err(|rule| format!("has a name that {rule}"))?;
        if request.agent.as_deref().map(name_key) == Some(name_key(name)) {
            let rule = format!("must not list {name:?}, which is the request's agent");
            return Err(rule);
        }
    }
    Ok(())
}

fn check_conversation_id(id: &str) -> Result<(), String> {
    // A URL cannot refer to a conversation whose id is a dot segment.
    let blank = id.trim().is_empty() || matches!(id, "." | "..");
    if blank || id.len() > MAX_CONVERSATION_ID_BYTES || id.contains(char::is_control) {
        let rule = format!("must be 1 to {MAX_CONVERSATION_ID_BYTES} bytes of visible text");
        return Err(rule);
    }
    Ok(())
}
