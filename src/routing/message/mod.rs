//! Composes one chat message from the agents' answers, in the order of selection. If there are
//! several, each gets its agent's name as a heading. An agent that declines leaves no trace.
//! If the `merge_agent` answers, that is the message.

mod markdown;
mod parts;

use std::ops::Range;

pub(crate) use markdown::without_file_data;

use super::outcome::merged;
use super::{ChatFeatures, RequestContext};
use crate::budget::Lease;
use crate::dispatch::{AgentResult, ChatMessage, FileSource, Reply, ReplyFile, ResultStatus};

#[derive(Default)]
pub(crate) struct Composer {
    /// The message so far.
    pub text: String,
    sections: Vec<Section>,
    /// The section that is being written. Later ones buffer their text until they are reached.
    current: usize,
    /// Nothing is written until an agent answers. If none does, the request fails or goes to the
    /// fallback agent, and what has been written could not be taken back.
    has_answer: bool,
    /// Whether the client parses the message as JSON, and does not render it as Markdown.
    wants_json: bool,
    /// Whether the client reads data and files as parts beside the message.
    pub(super) has_parts: bool,
    /// Whether such a client gets the rest of the text with the outcome: its last piece, or a question.
    is_withheld: bool,
    sent: usize,
    lease: Lease,
    /// Once there is no memory for more streamed text, the rest is taken from the results.
    is_over_budget: bool,
    no_match_message: String,
    request_id: String,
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
    has_reply: bool,
    /// Where it is in the message, without its heading.
    written: Range<usize>,
}

impl Composer {
    pub(crate) fn new(chat: &ChatFeatures, context: &RequestContext) -> Self {
        Self {
            wants_json: chat.json_format.is_some(),
            has_parts: chat.parts.is_some(),
            no_match_message: chat.no_match_message.clone(),
            lease: context.lease.clone(),
            request_id: context.request_id().to_owned(),
            ..Self::default()
        }
    }

    /// Begins to write the answers of these agents, and ignores those of any others.
    pub(super) fn select<'a>(&mut self, agents: impl Iterator<Item = &'a String>) {
        let sections = agents.map(|agent| Section {
            agent: agent.clone(),
            ..Section::default()
        });
        self.sections = sections.collect();
        (self.current, self.has_answer, self.is_withheld) = (0, false, false);
    }

    /// Completes the message from all the results, whichever of them it has been given so far.
    pub(super) fn finish(&mut self, selected: &[String], results: &[AgentResult]) {
        let merged = merged(results);
        let shown = results.iter().filter(|it| match merged {
            Some(_) => it.is_merge,
            None => selected.contains(&it.agent) && !it.has_no_part,
        });
        let agents = shown.clone().map(|it| &it.agent);
        if selected.is_empty() {
            self.text.clone_from(&self.no_match_message);
        } else if agents.clone().ne(self.sections.iter().map(|it| &it.agent)) {
            self.select(agents);
            shown.for_each(|result| self.result(result));
        }
        let others = results.iter().filter(|it| merged.is_some() && !it.is_merge);
        for result in others.filter(|it| selected.contains(&it.agent)) {
            let files = result.files.iter().filter(|_| !self.has_parts);
            let notice = self.notice(&result.agent, result);
            for paragraph in files.map(markdown::file_link).chain(notice) {
                self.text.extend(["\n\n", &paragraph]);
            }
        }
    }

    /// Says that an answer is missing, if it is. The error's message may quote the agent, whose words are
    /// not meant for the user.
    fn notice(&self, subject: &str, result: &AgentResult) -> Option<String> {
        (result.reply.is_none() && result.owes_answer()).then(|| {
            let [subject, id] = [subject, &self.request_id].map(markdown::escape);
            format!("{subject} could not answer (request id {id}).")
        })
    }

    /// Returns the text that has been written since this was last called.
    pub(super) fn take_unsent(&mut self) -> Option<String> {
        (self.text.len() > self.sent && !self.is_withheld).then(|| {
            let sent = std::mem::replace(&mut self.sent, self.text.len());
            self.text[sent..].to_owned()
        })
    }

    /// Returns the message as the router will read it in the client's next request.
    pub(super) fn returned(&self) -> ChatMessage {
        let (mut text, mut parts, mut end) = (String::new(), Vec::new(), 0);
        for section in self.sections.iter().filter(|it| it.has_reply) {
            text += &without_file_data(&self.text[end..section.written.start]);
            let start = text.len();
            text += &without_file_data(&self.text[section.written.clone()]);
            parts.push((section.agent.clone(), start..text.len()));
            end = section.written.end;
        }
        text += &without_file_data(&self.text[end..]);
        ChatMessage { text, parts }
    }

    pub(super) fn delta(&mut self, agent: &str, text: &str) {
        // A text that grows takes up to twice its length.
        self.is_over_budget = self.is_over_budget || self.lease.add(2 * text.len()).is_err();
        if self.is_over_budget {
            return;
        }
        self.has_answer = true;
        let is_alone = self.sections.len() == 1;
        if let Some(section) = self.section(agent) {
            section.needs_heading |= section.received == 0 && !text.is_empty();
            section.unwritten.push_str(text);
            section.received += text.len();
            section.partial_text.extend((!is_alone).then_some(text));
        }
        self.write();
    }

    pub(super) fn result(&mut self, result: &AgentResult) {
        self.has_answer |= result.reply.is_some();
        let additions = self.additions(result);
        let is_last = self.sections.last().map(|it| &it.agent) == Some(&result.agent);
        if let Some(section) = self.section(&result.agent) {
            (section.done, section.has_reply) = (true, result.reply.is_some());
            section.needs_heading |= section.received == 0 && result.owes_answer();
            let partial_text = std::mem::take(&mut section.partial_text);
            let reply = result.reply.as_ref();
            let text = reply.map_or(&*partial_text, Reply::whole_text);
            section.unwritten += text.get(section.received..).unwrap_or_default();
            if !(text.is_empty() || is_last && additions.is_empty()) {
                section.unwritten += &markdown::close_open_block(text);
            }
            if !text.is_empty() && !additions.is_empty() {
                section.unwritten += "\n\n";
            }
            section.unwritten += &additions.join("\n\n");
        }
        let is_complete = self.sections.iter().all(|it| it.done);
        self.is_withheld |=
            self.has_parts && (is_complete || result.status == ResultStatus::InputRequired);
        self.write();
    }

    /// Returns the paragraphs that follow an agent's own text.
    fn additions(&self, result: &AgentResult) -> Vec<String> {
        let Some(reply) = &result.reply else {
            // If the agent is alone, the whole request fails, so the caller gets an error instead.
            let notice = self.notice("This agent", result);
            return Vec::from_iter(notice.filter(|_| self.sections.len() > 1));
        };
        // Among several answers, only the text can show whose the data is.
        if self.has_parts && self.sections.len() == 1 {
            return Vec::new();
        }
        let data = reply.output.as_json().map(|data| match self.wants_json {
            true => data.get().to_owned(),
            false => markdown::json_block(data),
        });
        let is_linked = |file: &&ReplyFile| {
            matches!(file.source, FileSource::Url(_))
                && reply.whole_text().contains(&*file.source.to_text())
        };
        let files = result.files.iter();
        let files = files.filter(|file| !self.has_parts && !is_linked(file));
        Vec::from_iter(data.into_iter().chain(files.map(markdown::file_link)))
    }

    fn section(&mut self, agent: &str) -> Option<&mut Section> {
        self.sections.iter_mut().find(|it| it.agent == agent)
    }

    /// Adds what can be written now to the message.
    fn write(&mut self) {
        let is_alone = self.sections.len() == 1;
        while self.has_answer
            && let Some(section) = self.sections.get_mut(self.current)
        {
            if std::mem::take(&mut section.needs_heading) && !is_alone {
                let gap = if self.text.is_empty() { "" } else { "\n\n" };
                self.text += &format!("{gap}### {}\n\n", section.agent);
                section.written.start = self.text.len();
            }
            self.text += &std::mem::take(&mut section.unwritten);
            section.written.end = self.text.len();
            if !section.done {
                break;
            }
            self.current += 1;
        }
    }
}
