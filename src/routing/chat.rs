//! What a chat request asks for beyond text, and whether the selected agents can honour that.

use std::sync::Arc;

use crate::agent::{Content, Protocol};
use crate::dispatch::{ForwardedChat, Part};
use crate::json::Invalid;
use crate::protocols::refused_part;
use crate::registry::Entry;

#[derive(Default)]
pub(crate) struct ChatFeatures {
    pub forwarded: Arc<ForwardedChat>,
    /// Set if the client sends and reads data and files beside the text. Holds those that it has sent.
    pub parts: Option<Arc<[Part]>>,
    /// What the request cannot do without.
    pub required: Vec<RequiredFeature>,
    /// What an agent may do without, such as "the tools".
    pub optional: Vec<String>,
    pub json_format: Option<JsonFormat>,
    /// Set if the request ends in a tool result.
    pub tool_result: Option<ToolResult>,
    /// Whether the reply says how many tokens were used.
    pub reports_usage: bool,
    /// The answer to a request that no agent takes.
    pub no_match_message: String,
    /// Warnings that apply whichever agents are selected.
    pub warnings: Vec<String>,
}

/// Something that only a single `openai` agent can honour.
pub(crate) struct RequiredFeature {
    /// The field of the request that asks for it.
    pub field: String,
    /// Continues the field's name, as in "forces a tool call".
    pub what: &'static str,
    /// Whether "no agent matches" is a possible answer to such a request.
    pub allows_no_match: bool,
}

/// The client will parse the answer as JSON.
pub(crate) struct JsonFormat {
    pub field: &'static str,
    pub has_schema: bool,
}

pub(crate) struct ToolResult {
    pub field: String,
    /// The [`name_digest`](crate::agent::name_digest) of the agent that made the tool call, unless
    /// the client had it from elsewhere.
    pub agent_digest: Option<String>,
}

/// How a request's features are handled for the selected agents.
#[derive(Default)]
pub(super) struct ChatPlan {
    pub forwarded: Option<Arc<ForwardedChat>>,
    /// Whether the router must check that the answer is JSON, since the agent was not asked for it.
    pub checks_json: bool,
    pub warnings: Vec<String>,
    pub parts: Arc<[Part]>,
}

impl ChatFeatures {
    /// Fails if the agents cannot honour the request, in which case none of them may be called.
    pub(super) fn plan(&self, selected: &[&Entry], input: &Content) -> Result<ChatPlan, Invalid> {
        let parts = self.parts.clone().unwrap_or_default();
        for agent in selected {
            let others = parts.iter().filter(|it| it.as_data() != Some(input));
            if let Some((part, why)) = refused_part(&agent.spec, others) {
                let (what, name) = (
                    part.as_file().map_or("data", |_| "a file"),
                    &agent.spec.name,
                );
                let rule = format!("holds {what}, which {name} cannot take: {why}");
                return Err(Invalid::field("parts", rule));
            }
        }
        let mut plan = ChatPlan {
            parts,
            warnings: self.warnings.clone(),
            ..ChatPlan::default()
        };
        let selection = match selected {
            [only] if only.spec.protocol == Protocol::Openai => {
                plan.forwarded = Some(Arc::clone(&self.forwarded));
                return Ok(plan);
            }
            [] => "no agent matches the request".to_owned(),
            [only] => format!("the selected agent, {}, has another", only.spec.name),
            several => format!("{} agents were selected", several.len()),
        };
        let mut invalid = Invalid::default();
        for feature in &self.required {
            if !(selected.is_empty() && feature.allows_no_match) {
                let needs = "which needs one agent with the protocol openai";
                let rule = format!("{}, {needs}, but {selection}", feature.what);
                invalid.add(&feature.field, rule);
            }
        }
        if let Some(format) = &self.json_format {
            plan.checks_json = true;
            if selected.len() != 1 {
                let rule = format!("asks for JSON, which needs exactly one agent, but {selection}");
                invalid.add(format.field, rule);
            } else if format.has_schema {
                plan.warnings.push(format!(
                    "the schema in {} was neither passed on nor checked: only an agent with the protocol openai takes it",
                    format.field
                ));
            }
        }
        let left_out = self.optional.iter().filter(|_| !selected.is_empty());
        plan.warnings.extend(left_out.map(|what| {
            format!("{what} were left out: only a single agent with the protocol openai takes them")
        }));
        invalid.or(plan)
    }
}
