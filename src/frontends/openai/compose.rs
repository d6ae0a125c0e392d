//! Composes one chat message from the agents' answers, in the order of selection. If there are
//! several, each gets its agent's name as a heading.

use crate::dispatch::AgentResult;

#[derive(Default)]
pub(super) struct Composer {
    sections: Vec<Section>,
    /// The section that is being written. Later ones buffer their text until they are reached.
    current: usize,
}

struct Section {
    agent: String,
    unwritten: String,
    /// The bytes of the agent's text that have arrived.
    received: usize,
    done: bool,
}

/// Each method returns the text that can be written now.
impl Composer {
    pub(super) fn begin(&mut self, selected: &[String], no_match_message: &str) -> String {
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
        self.sections = sections.collect();
        if selected.is_empty() {
            no_match_message.to_owned()
        } else {
            self.writable()
        }
    }

    pub(super) fn delta(&mut self, agent: &str, text: &str) -> String {
        if let Some(section) = self.section(agent) {
            section.unwritten.push_str(text);
            section.received += text.len();
        }
        self.writable()
    }

    pub(super) fn result(&mut self, result: &AgentResult) -> String {
        let alone = self.sections.len() == 1;
        if let Some(section) = self.section(&result.agent) {
            section.done = true;
            match &result.reply {
                Some(reply) => {
                    let skip = if reply.output.as_text().is_some() {
                        section.received
                    } else {
                        0
                    };
                    section
                        .unwritten
                        .push_str(reply.output.as_str().get(skip..).unwrap_or_default());
                }
                // The whole request fails, so the caller gets an error instead.
                None if alone => {}
                None => {
                    let gap = if section.received > 0 { "\n\n" } else { "" };
                    let why = result
                        .error
                        .as_ref()
                        .map_or(result.status.name(), |error| &error.message);
                    section
                        .unwritten
                        .push_str(&format!("{gap}[No answer: {why}]"));
                }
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
        while let Some(section) = self.sections.get_mut(self.current) {
            text += &std::mem::take(&mut section.unwritten);
            if !section.done {
                break;
            }
            self.current += 1;
        }
        text
    }
}
