//! Puts the members of a call into words, for agents that take nothing but text. `context` is
//! never among them: it may hold a user's token, and these words go to a language model.

use crate::agent::{Role, Turn};
use crate::dispatch::{Call, FallbackCause};

/// Why the fallback agent has the request.
pub(super) fn fallback_note(call: &Call) -> Option<&'static str> {
    call.fallback.as_ref().map(|fallback| match fallback.cause {
        FallbackCause::NoMatch => "You get this request because no other agent suits it.",
        FallbackCause::NoAgents => "You get this request because no other agent is available.",
        FallbackCause::DecisionFailed => "You get this request because it could not be routed.",
    })
}

/// The input, after the outputs of the agents that ran before this one.
pub(super) fn request(call: &Call) -> String {
    compose(call, [previous(call)])
}

/// The input, after all else that an agent needs to know. One that `remembers` this
/// conversation is told only what was said since its own last answer.
pub(super) fn message(call: &Call, agent: &str, remembers: bool) -> String {
    let unseen = match remembers {
        true => since_last_answer(call, agent),
        false => &call.history,
    };
    let said = unseen.iter().filter_map(|turn| {
        let speaker = match turn.role {
            Role::System => return None,
            Role::User => "user",
            Role::Assistant => turn.agent.as_deref().unwrap_or("assistant"),
        };
        Some(format!("{speaker}: {}", turn.content))
    });
    let system = call.history.iter().filter(|turn| turn.role == Role::System);
    let instructions = system.map(|turn| turn.content.as_str());
    let instructions = instructions.chain(fallback_note(call)).map(String::from);
    let sections = [
        section("Instructions", instructions),
        section("Earlier in this conversation", said),
        previous(call),
    ];
    compose(call, sections)
}

/// Whether the user has talked to others since this agent's last answer. What comes then is a new
/// request, and no answer to a question that it asked.
pub(super) fn has_moved_on(call: &Call, agent: &str) -> bool {
    let since = since_last_answer(call, agent);
    since.iter().any(|turn| turn.role == Role::User)
}

/// The turns after an agent's last answer. An answer that names no agent may be its own.
fn since_last_answer<'a>(call: &'a Call, agent: &str) -> &'a [Turn] {
    let own = |turn: &Turn| {
        turn.role == Role::Assistant && turn.agent.as_deref().is_none_or(|name| name == agent)
    };
    &call.history[call
        .history
        .iter()
        .rposition(own)
        .map_or(0, |last| last + 1)..]
}

fn previous(call: &Call) -> Option<String> {
    let outputs = call.previous.iter();
    let lines = outputs.map(|(agent, output)| format!("{agent}: {}", output.as_str()));
    section("What other agents answered to this request", lines)
}

fn section(title: &str, lines: impl Iterator<Item = String>) -> Option<String> {
    let lines: Vec<String> = lines.collect();
    (!lines.is_empty()).then(|| format!("{title}:\n{}\n\n", lines.join("\n")))
}

/// With nothing to add, the agent gets the input exactly as it came.
fn compose(call: &Call, sections: impl IntoIterator<Item = Option<String>>) -> String {
    let mut text: String = sections.into_iter().flatten().collect();
    if !text.is_empty() {
        text.push_str("Request:\n");
    }
    text + call.input.as_str()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::time::Instant;

    use super::*;

    #[test]
    fn an_input_alone_is_sent_as_it_came_and_the_context_never() {
        let mut call = Call::new(json!({"a": 1}), Instant::now());
        call.context = Some(json!({"token": "secret"}).into());
        assert_eq!(message(&call, "billing", false), r#"{"a":1}"#);
    }

    #[test]
    fn an_agent_that_remembers_is_told_only_what_it_missed() {
        let mut call = Call::new("and now?", Instant::now());
        call.previous.insert("sales".into(), "10% off".into());
        call.history = [
            Turn::new(Role::System, "Be brief."),
            Turn::new(Role::User, "refund"),
            Turn::answer("billing", "done"),
            Turn::new(Role::User, "weather"),
            Turn::answer("sky", "rain"),
        ]
        .into();
        assert_eq!(
            message(&call, "billing", true),
            "Instructions:\nBe brief.\n\n\
             Earlier in this conversation:\nuser: weather\nsky: rain\n\n\
             What other agents answered to this request:\nsales: 10% off\n\n\
             Request:\nand now?"
        );
        assert!(message(&call, "billing", false).contains("user: refund\nbilling: done\n"));
    }
}
