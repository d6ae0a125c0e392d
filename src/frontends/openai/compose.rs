//! Composes one chat message from the agents' answers, in the order of selection. If there are
//! several, each gets its agent's name as a heading.

use super::markdown;
use crate::dispatch::{AgentResult, FileSource, ReplyFile};

#[derive(Default)]
pub(super) struct Composer {
    sections: Vec<Section>,
    /// The section that is being written. Later ones buffer their text until they are reached.
    current: usize,
    /// Nothing is written until an agent answers. If none does, the request fails or goes to the
    /// fallback agent, and what has been written could not be taken back.
    has_answer: bool,
}

struct Section {
    agent: String,
    unwritten: String,
    /// The bytes of the agent's text that have arrived.
    received: usize,
    done: bool,
}

/// `delta` and `result` return the text that can be written now.
impl Composer {
    pub(super) fn new(selected: &[String]) -> Self {
        let sections = selected.iter().enumerate().map(|(index, agent)| {
            let heading = match (selected.len(), index) {
                (1, _) => String::new(),
                (_, 0) => format!("### {agent}\n\n"),
                _ => format!("\n\n### {agent}\n\n"),
            };
            Section {
                agent: agent.clone(),
                unwritten: heading,
                received: 0,
                done: false,
            }
        });
        Self {
            sections: sections.collect(),
            ..Self::default()
        }
    }

    pub(super) fn delta(&mut self, agent: &str, text: &str) -> String {
        self.has_answer = true;
        if let Some(section) = self.section(agent) {
            section.unwritten.push_str(text);
            section.received += text.len();
        }
        self.writable()
    }

    pub(super) fn result(&mut self, result: &AgentResult, request_id: &str) -> String {
        self.has_answer |= result.reply.is_some();
        let alone = self.sections.len() == 1;
        if let Some(section) = self.section(&result.agent) {
            section.done = true;
            match &result.reply {
                Some(reply) => {
                    let rest = reply
                        .whole_text()
                        .get(section.received..)
                        .unwrap_or_default();
                    section.unwritten.push_str(rest);
                    section.received += rest.len();
                    if let Some(data) = reply.output.as_json() {
                        section.add_paragraph(data.get());
                    }
                    let is_linked = |file: &&ReplyFile| matches!(&file.source, FileSource::Url(url) if reply.whole_text().contains(url));
                    for file in result.files.iter().filter(|file| !is_linked(file)) {
                        section.add_paragraph(&markdown::file_link(file));
                    }
                }
                // The whole request fails, so the caller gets an error instead.
                None if alone => {}
                // The error's message may quote the agent, whose words are not meant for the user.
                None => section.add_paragraph(&format!(
                    "This agent could not answer (request id {}).",
                    markdown::escape(request_id)
                )),
            }
        }
        self.writable()
    }

    fn section(&mut self, agent: &str) -> Option<&mut Section> {
        self.sections
            .iter_mut()
            .find(|section| section.agent == agent)
    }

    fn writable(&mut self) -> String {
        let mut text = String::new();
        while self.has_answer
            && let Some(section) = self.sections.get_mut(self.current)
        {
            text += &std::mem::take(&mut section.unwritten);
            if !section.done {
                break;
            }
            self.current += 1;
        }
        text
    }
}

impl Section {
    fn add_paragraph(&mut self, text: &str) {
        let gap = if self.received > 0 { "\n\n" } else { "" };
        self.unwritten.extend([gap, text]);
        self.received += text.len();
    }
}
