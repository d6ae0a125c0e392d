//! What an LLM reads about the tools, to decide when to call them.

use rmcp::model::{Tool, ToolAnnotations, object};
use serde_json::json;

use crate::service::Candidates;
use crate::truncate;

/// With the text before it, this stays under the 2,048 characters at which some clients cut a description.
const SUMMARY_CHARS: usize = 1300;
/// Fewer characters of a description say nothing, so then only the names are listed.
const MIN_LINE_CHARS: usize = 40;

const ASK: &str = "Send a request to a team of specialist agents, and get the answer of the one that suits it. \
Use this whenever the user wants something in one of the areas below: the agents have knowledge and access that you \
lack, and may act on the request. Pass the user's own words with every detail, since the agents see nothing else \
of your conversation. To follow up, pass the conversation_id of the result. If its status is input_required, put the \
agent's question to the user, and send the answer with that conversation_id. If it is partial, something is left \
unanswered. If it is no_match, no agent can help.";
const FIND_AGENTS: &str = "Find out which agents suit a request, without calling any. Use this to check whether \
something is covered. There is no need to call it before ask, which chooses by itself.";

pub(super) fn tools(agents: &Candidates) -> Vec<Tool> {
    let text = |description: &str| json!({"type": "string", "description": description});
    let schema = |properties| {
        object(json!({"type": "object", "properties": properties, "required": ["request"]}))
    };
    let request = text("What the user wants, in plain language and complete in itself.");
    let ask = json!({
        "request": request,
        "conversation_id": text("From an earlier result, to continue that conversation. Leave it out to begin a new one."),
        "agent": text("Sends the request to the agent of this name. Leave it out unless the user asks for that agent."),
    });
    let description = format!("{ASK}\n\nThe agents:{}", summary(agents));
    vec![
        Tool::new("ask", description, schema(ask)),
        Tool::new(
            "find_agents",
            FIND_AGENTS,
            schema(json!({"request": request})),
        )
        .annotate(ToolAnnotations::new().read_only(true)),
    ]
}

/// Gives each agent an equal share of the space.
fn summary(agents: &Candidates) -> String {
    let count = agents.iter().len();
    let share = SUMMARY_CHARS / count.max(1);
    let (mut text, mut room) = (String::new(), SUMMARY_CHARS);
    for (index, (name, description)) in agents.iter().enumerate() {
        let length = share.saturating_sub(name.chars().count() + "\n- : ...".len());
        let entry = if share < MIN_LINE_CHARS || length == 0 || description == name {
            format!("\n- {name}")
        } else {
            let line = Vec::from_iter(description.split_whitespace()).join(" ");
            format!("\n- {name}: {}", truncate::preview(&line, length))
        };
        let Some(left) = room.checked_sub(entry.chars().count()) else {
            return format!(
                "{text}\nand {} more, which find_agents searches too.",
                count - index
            );
        };
        (text, room) = (text + &entry, left);
    }
    text
}
