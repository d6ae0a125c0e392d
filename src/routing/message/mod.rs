//! Composes one chat message from the agents' answers, in the order of selection. If there are
//! several, each gets its agent's name as a heading. An agent that declines leaves no trace.

mod markdown;

pub(crate) use markdown::without_file_data;

use super::{ChatFeatures, Decision};
use crate::dispatch::{AgentResult, ChatMessage, FileSource, Reply, ReplyFile};

/// Returns the whole message for a request that has ended.
pub(super) fn whole_message(
    decision: &Decision,
    results: &[AgentResult],
    chat: &ChatFeatures,
    request_id: &str,
) -> String {
    if decision.selected.is_empty() {
        return chat.no_match_message.clone();
    }
    let mut composer = Composer::new(&decision.selected, chat.json_format.is_some());
    (results.iter().map(|it| composer.result(it, request_id))).collect()
}

/// Finds each agent's part in the whole message.
pub(super) fn returned_message(text: &str, results: &[AgentResult]) -> ChatMessage {
    let text = without_file_data(text).into_owned();
    let mut end = 0;
    let is_alone = results.iter().filter(|it| !it.is_declined()).count() == 1;
    let answers = results.iter().filter(|result| result.reply.is_some());
    let parts = answers.filter_map(|result| {
        if is_alone {
            return Some((result.agent.clone(), 0..text.len()));
        }
        let part = Composer::new(std::slice::from_ref(&result.agent), false).result(result, "");
        let part = without_file_data(&part);
        let start = end + text[end..].find(&*part)?;
        end = start + part.len();
        Some((result.agent.clone(), start..end))
    });
    let parts = parts.collect();
    ChatMessage { text, parts }
}

#[derive(Default)]
pub(crate) struct Composer {
    sections: Vec<Section>,
    /// The section that is being written. Later ones buffer their text until they are reached.
    current: usize,
    /// Nothing is written until an agent answers. If none does, the request fails or goes to the
    /// fallback agent, and what has been written could not be taken back.
    has_answer: bool,
    has_heading: bool,
    /// Whether the client parses the message as JSON, and does not render it as Markdown.
    wants_json: bool,
}

#[derive(Default)]
struct Section {
    agent: String,
    /// Whether the agent is known not to decline, and its heading is still to be written.
    needs_heading: bool,
    unwritten: String,
    /// The bytes of the agent's text that have arrived.
    received: usize,
    /// That text, if there are other sections. A call that fails returns none.
    partial_text: String,
    done: bool,
}

/// `delta` and `result` return the text that can be written now.
impl Composer {
    pub(crate) fn new(selected: &[String], wants_json: bool) -> Self {
        let sections = selected.iter().map(|agent| Section {
            agent: agent.clone(),
            ..Section::default()
        });
        Self {
            sections: sections.collect(),
            wants_json,
            ..Self::default()
        }
    }

    pub(crate) fn delta(&mut self, agent: &str, text: &str) -> String {
        self.has_answer = true;
        let is_alone = self.sections.len() == 1;
        if let Some(section) = self.section(agent) {
            section.needs_heading |= section.received == 0 && !text.is_empty();
            section.unwritten.push_str(text);
            section.received += text.len();
            section.partial_text.extend((!is_alone).then_some(text));
        }
        self.writable()
    }

    pub(crate) fn result(&mut self, result: &AgentResult, request_id: &str) -> String {
        self.has_answer |= result.reply.is_some();
        let additions = self.additions(result, request_id);
        let is_last = self
            .sections
            .last()
            .is_some_and(|it| it.agent == result.agent);
        if let Some(section) = self.section(&result.agent) {
            section.done = true;
            section.needs_heading |= section.received == 0 && !result.is_declined();
            let partial_text = std::mem::take(&mut section.partial_text);
            let text = result
                .reply
                .as_ref()
                .map_or(&*partial_text, Reply::whole_text);
            section.unwritten += text.get(section.received..).unwrap_or_default();
            if !(is_last && additions.is_empty()) {
                section.unwritten += &markdown::close_open_block(text);
            }
            if !text.is_empty() && !additions.is_empty() {
                section.unwritten += "\n\n";
            }
            section.unwritten += &additions.join("\n\n");
        }
        self.writable()
    }

    /// Returns the paragraphs that follow an agent's own text.
    fn additions(&self, result: &AgentResult, request_id: &str) -> Vec<String> {
        let Some(reply) = &result.reply else {
            // The error's message may quote the agent, whose words are not meant for the user. If the
            // agent is alone, the whole request fails, so the caller gets an error instead.
            let id = markdown::escape(request_id);
            let notice = format!("This agent could not answer (request id {id}).");
            let is_shown = self.sections.len() > 1 && !result.is_declined();
            return Vec::from_iter(is_shown.then_some(notice));
        };
        let data = reply.output.as_json().map(|data| {
            if self.wants_json {
                data.get().to_owned()
            } else {
                markdown::json_block(data)
            }
        });
        let is_linked = |file: &&ReplyFile| {
            matches!(file.source, FileSource::Url(_))
                && reply.whole_text().contains(&*file.source.to_text())
        };
        let files = result.files.iter().filter(|file| !is_linked(file));
        data.into_iter()
            .chain(files.map(markdown::file_link))
            .collect()
    }

    fn section(&mut self, agent: &str) -> Option<&mut Section> {
        self.sections
            .iter_mut()
            .find(|section| section.agent == agent)
    }

    fn writable(&mut self) -> String {
        let mut text = String::new();
        let is_alone = self.sections.len() == 1;
        while self.has_answer
            && let Some(section) = self.sections.get_mut(self.current)
        {
            if std::mem::take(&mut section.needs_heading) && !is_alone {
                let gap = if self.has_heading { "\n\n" } else { "" };
                text += &format!("{gap}### {}\n\n", section.agent);
                self.has_heading = true;
            }
            text += &std::mem::take(&mut section.unwritten);
            if !section.done {
                break;
            }
            self.current += 1;
        }
        text
    }
}
