//! Renders a call as a text prompt, for agents that accept only text. The prompt never includes
//! `context`, because that may contain a user's token and the prompt goes to a language model.

use crate::agent::Role;
use crate::dispatch::{Call, FallbackCause};

/// Returns a sentence that tells the fallback agent why it received the request.
fn fallback_note(call: &Call) -> Option<&'static str> {
    call.fallback.as_ref().map(|fallback| match fallback.cause {
        FallbackCause::NoMatch => "You get this request because no other agent suits it.",
        FallbackCause::NoAgents => "You get this request because no other agent is available.",
        FallbackCause::DecisionFailed => "You get this request because it could not be routed.",
        FallbackCause::Declined => "You get this request because other agents declined it.",
        FallbackCause::AgentUnavailable => {
            "You get this request because the agent that suits it is unavailable."
        }
    })
}

/// Returns the system messages, wherever they are in the history, and the note for a fallback agent.
pub(super) fn instructions(call: &Call) -> impl Iterator<Item = &str> {
    let system = call.history.iter().filter(|turn| turn.role == Role::System);
    system.map(|turn| &*turn.content).chain(fallback_note(call))
}

/// Returns the input, preceded by the outputs of the agents that ran before this one.
pub(super) fn with_previous_outputs(call: &Call) -> String {
    compose(call, [previous_outputs_section(call)])
}

/// Returns the input, preceded by the instructions, the history and the outputs of earlier agents.
/// An agent that has its own session for this conversation (`has_session`) gets only the turns
/// since its last answer.
pub(super) fn with_history(call: &Call, has_session: bool) -> String {
    let seen = if has_session { call.seen_turns } else { 0 };
    let transcript = call.history.iter().skip(seen).filter_map(|turn| {
        let speaker = match turn.role {
            Role::System => return None,
            Role::User => "user",
            Role::Assistant => turn.agent.as_deref().unwrap_or("assistant"),
        };
        Some(format!("{speaker}: {}", turn.content))
    });
    let sections = [
        section("Instructions", instructions(call).map(String::from)),
        section("Earlier in this conversation", transcript),
        previous_outputs_section(call),
    ];
    compose(call, sections)
}

fn previous_outputs_section(call: &Call) -> Option<String> {
    let outputs = call.previous.iter();
    let lines = outputs.map(|(agent, output)| format!("{agent}: {}", output.as_str()));
    section("What other agents answered to this request", lines)
}

fn section(title: &str, lines: impl Iterator<Item = String>) -> Option<String> {
    let lines: Vec<String> = lines.collect();
    (!lines.is_empty()).then(|| format!("{title}:\n{}\n\n", lines.join("\n")))
}

/// If all sections are empty, the agent gets the input unchanged.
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
    use crate::agent::Turn;

    #[test]
    fn a_bare_input_is_sent_unchanged_and_the_context_is_never_sent() {
        let mut call = Call::new(json!({"a": 1}), Instant::now());
        call.context = Some(json!({"token": "secret"}).into());
        assert_eq!(with_history(&call, false), r#"{"a":1}"#);
    }

    #[test]
    fn an_agent_with_a_session_gets_only_the_turns_it_has_not_seen() {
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
        call.seen_turns = 3;
        assert_eq!(
            with_history(&call, true),
            "Instructions:\nBe brief.\n\n\
             Earlier in this conversation:\nuser: weather\nsky: rain\n\n\
             What other agents answered to this request:\nsales: 10% off\n\n\
             Request:\nand now?"
        );
        assert!(with_history(&call, false).contains("user: refund\nbilling: done\n"));
    }
}
