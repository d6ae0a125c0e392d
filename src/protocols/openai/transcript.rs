//! Turns any history into messages that the strictest providers accept: one system message, then the
//! user and the assistant in turn, none of them empty, and each tool call followed by its result.
//!
//! Other agents' words are quoted in the user's messages. In the assistant's, a model would take them
//! for its own, and would copy any label that marked them.

use std::collections::HashSet;

use serde_json::Value;

use super::message::Message;
use crate::agent::{AgentSpec, Content, Role, name_digest, name_key};
use crate::dispatch::Call;
use crate::protocols::{input_parts, prompt};

#[derive(Default)]
struct Transcript(Vec<Message>);

pub(super) fn messages(call: &Call, spec: &AgentSpec) -> Vec<Message> {
    let (agent, system_prompt) = (&spec.name, spec.system_prompt.as_deref());
    let is_other = |author: &&str| name_key(author) != name_key(agent);
    let chat = call.chat.as_deref().filter(|chat| !chat.current.is_empty());
    let earlier = chat.map_or(&[][..], |chat| &chat.earlier);
    let mut transcript = Transcript::default();
    for text in system_prompt.into_iter().chain(prompt::instructions(call)) {
        transcript.push(Message::new("system", text));
    }
    for turn in call.history.iter().filter(|_| earlier.is_empty()) {
        match (turn.role, turn.agent.as_deref().filter(is_other)) {
            (Role::System, _) => {}
            (Role::User, _) => transcript.push(Message::new("user", &turn.content)),
            (_, None) => transcript.push(Message::new("assistant", &turn.content)),
            (_, Some(other)) => transcript.quote(other, "answered", &turn.content),
        }
    }
    for exchange in earlier {
        let answerer = exchange.agent.as_deref().filter(is_other);
        let caller = match &exchange.tool_caller {
            Some(digest) if *digest == name_digest(agent) => None,
            Some(_) => answerer.or(Some("before you")),
            None => answerer,
        };
        transcript.forward(&exchange.messages, answerer, caller);
    }
    match chat {
        Some(chat) => transcript.forward(&chat.current, None, None),
        None => {
            let mut message = Message::new("user", &prompt::with_previous_outputs(call));
            message.content.extend(input_parts::for_openai(call));
            transcript.push(message);
        }
    }
    transcript.0
}

impl Transcript {
    /// `answerer` and `caller` are set if another agent gave the answer, or called the tools.
    fn forward(&mut self, messages: &[Content], answerer: Option<&str>, caller: Option<&str>) {
        let mut messages = messages.iter().map(Message::parse).peekable();
        while let Some(mut message) = messages.next() {
            let mut calls = message.tool_calls.take().unwrap_or_default();
            let author = if calls.is_empty() { answerer } else { caller };
            match (&*message.role, author) {
                ("user", _) => self.push(message),
                ("assistant", Some(other)) => {
                    self.quote(other, "answered", &message.text());
                    for call in calls {
                        self.quote(other, "called a tool", &call["function"].to_string());
                    }
                }
                ("assistant", None) => {
                    let mut open: HashSet<Value> =
                        calls.iter().map(|it| it["id"].clone()).collect();
                    let results = std::iter::from_fn(|| messages.next_if(|it| it.role == "tool"));
                    let (results, strays): (Vec<_>, Vec<_>) = results.partition(|result| {
                        let id = result.other_fields.get("tool_call_id");
                        id.is_some_and(|id| open.remove(id))
                    });
                    // The ids that have left the set are those of the calls that have a result.
                    calls.retain(|call| open.insert(call["id"].clone()));
                    message.tool_calls = Some(calls).filter(|calls| !calls.is_empty());
                    self.push(message);
                    for mut result in results {
                        if result.content.is_empty() {
                            result.content.push("[no output]".into());
                        }
                        self.0.push(result);
                    }
                    strays.iter().for_each(|result| self.quote_result(result));
                }
                _ => self.quote_result(&message),
            }
        }
    }

    fn quote(&mut self, agent: &str, action: &str, text: &str) {
        self.push(quotation(&format!("the agent {agent} {action}"), text));
    }

    /// A provider refuses a tool's result that does not follow its call.
    fn quote_result(&mut self, result: &Message) {
        self.push(quotation("a tool returned", &result.text()));
    }

    fn push(&mut self, mut message: Message) {
        if message.content.is_empty() && message.tool_calls.is_none() {
            return;
        }
        if let Some(mut last) = self.0.pop_if(|last| last.role == message.role) {
            last.content.append(&mut message.content);
            message.content = last.content;
        }
        let missing = match (self.0.last().map(|last| &*last.role), &*message.role) {
            (None | Some("system"), "assistant") => Some(("user", "[start of the conversation]")),
            (Some("tool"), "user") => Some(("assistant", "[no answer]")),
            _ => None,
        };
        self.0
            .extend(missing.map(|(role, text)| Message::new(role, text)));
        self.0.push(message);
    }
}

/// Every line is marked, so that no part of the text can pass for the user's own words.
fn quotation(source: &str, text: &str) -> Message {
    let lines = text.trim().lines();
    let quoted: String = lines.flat_map(|line| ["\n> ", line]).collect();
    if quoted.is_empty() {
        return Message::default();
    }
    Message::new("user", &format!("For context, {source}:{quoted}"))
}
