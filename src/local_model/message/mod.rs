//! Separates the sender's own request from what comes with it in real messages: quoted mail, a
//! signature, greetings, blocks of markup, code or logs, and topics that the sender negates or closes.
//!
//! Each step takes the text that the one before it left. What it sets aside is kept, since the
//! request may turn out to be there after all, as with "see below" above a forwarded mail.

mod automatic;
mod blocks;
mod footer;
mod greetings;
mod html;
mod negation;
mod quotes;
mod signature;
#[cfg(test)]
mod tests;

use super::{json_text, text};
use crate::agent::Content;
use crate::decision::Ignored;
use crate::truncate;

/// How much of a text is examined, half from each end. An HTML mail or a block of context is often
/// many times as long as its request.
const MAX_BYTES: usize = 256 * 1024;
/// How many levels of forwarding are searched for a request.
const MAX_DEPTH: usize = 3;
/// A request with at most this many words may be a question about the block beside it. A longer one
/// is an instruction in its own right, such as a chat UI's prompt for a title.
const SHORT_REQUEST_WORDS: usize = 12;

patterns! {
    /// A word that points at something else, or asks for help without saying what with.
    POINTER_WORD = "^(a|about|above|advise|an|and|answer|any|anyone|at|attached|below|bumping|can|check|client|"
        "could|customer|deal|do|email|e|mail|fix|follow|following|for|forward|forwarded|forwarding|from|fw|fwd|fyi|got|"
        "handle|help|here|i|idea|ideas|in|into|is|it|just|kindly|look|me|message|my|news|of|on|one|original|our|"
        "out|please|pls|re|received|reply|s|see|someone|sort|take|care|that|the|these|this|thoughts|thread|to|up|"
        "update|updates|us|we|what|with|would|you|your)$";
}

/// How much a part that was set aside may still count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    /// It is not a request.
    Excluded,
    /// It is background, which can break a tie but should not get an agent called.
    Background,
    /// It may hold the request, if the sender's own words match no agent.
    Fallback,
    /// It looks negated, settled or part of a notice, but may be the request even if the other words match an agent.
    Doubtful,
}

#[derive(Debug)]
struct Aside {
    kind: Ignored,
    priority: Priority,
    text: String,
}

#[derive(Debug, Default)]
struct Asides(Vec<Aside>);

impl Asides {
    /// Adds text, to the previous part if that is of the same kind.
    fn add(&mut self, kind: Ignored, priority: Priority, text: &str) {
        match self.0.last_mut() {
            Some(last) if (last.kind, last.priority) == (kind, priority) => {
                last.text.extend(["\n", text])
            }
            _ => self.0.push(Aside {
                kind,
                priority,
                text: text.to_owned(),
            }),
        }
    }

    /// Adds text that is not a request, if there is any.
    fn exclude(&mut self, kind: Ignored, text: &str) {
        if has_words(text) {
            self.add(kind, Priority::Excluded, text);
        }
    }

    /// Returns the index of the first part among those that are most likely to hold the request.
    fn most_likely(&self) -> Option<usize> {
        let is_usable = |it: &Aside| it.priority > Priority::Excluded && has_words(&it.text);
        let usable = (0..self.0.len()).filter(|&index| is_usable(&self.0[index]));
        let rank = |it: &Aside| (it.priority, it.kind == Ignored::Quoted);
        usable.rev().max_by_key(|&index| rank(&self.0[index]))
    }
}

/// A text that the model also reads, and the share of the decision that it gets if it matches an
/// agent.
#[derive(Debug, PartialEq)]
pub(super) struct Alternative {
    pub text: String,
    pub kind: Ignored,
    /// Its share when the request itself matches an agent.
    pub least_share: f32,
    /// Its share when the request itself matches none.
    pub most_share: f32,
}

#[derive(Debug, Default)]
pub(super) struct Message {
    /// The sender's own request.
    pub request: String,
    pub alternative: Option<Alternative>,
    /// The kinds of text that are not part of `request`, each once.
    pub ignored: Vec<Ignored>,
    /// Whether the message is an automatic reply, which mentions topics and asks for nothing.
    pub is_automatic: bool,
}

impl Message {
    /// Reads an input. Unless `clean` is set, all of its text is the request.
    pub(super) fn read(input: &Content, clean: bool) -> Self {
        let depth = if clean { MAX_DEPTH } else { 0 };
        match input.as_json() {
            Some(json) => Self::of_texts(&json_text::extract_lines(json.get()), depth),
            None => Self::of_texts(&[input.as_str()], depth),
        }
    }

    /// Returns the sender's own words in an earlier turn.
    pub(super) fn request_in(turn: &str, clean: bool) -> String {
        Self::of_texts(&[turn], usize::from(clean)).request
    }

    fn of_texts(texts: &[impl AsRef<str>], depth: usize) -> Self {
        let bytes = MAX_BYTES / texts.len().max(1);
        let shortened = texts
            .iter()
            .map(|it| truncate::ends(it.as_ref(), bytes, "\n"));
        let texts = Vec::from_iter(shortened);
        let whole = || Self {
            request: texts.join("\n"),
            ..Self::default()
        };
        if depth == 0 {
            return whole();
        }
        let mut asides = Asides::default();
        let own = Vec::from_iter(texts.iter().map(|it| own_text(it, &mut asides))).join("\n");

        let mut remarks = Asides::default();
        let mut request = negation::remove(&greetings::remove(&own, &mut remarks), &mut remarks);
        let only_points = text::words(&request).all(|word| POINTER_WORD.is_match(&word));
        if only_points && let Some(index) = asides.most_likely() {
            let aside = asides.0.remove(index);
            let mut inner = Self::of_texts(&[&aside.text], depth - 1);
            if aside.priority > Priority::Background || !has_words(&request) {
                asides.0.extend(remarks.0);
                inner.record_ignored(&asides);
                return inner;
            }
            asides.0.insert(index, aside);
        }
        if only_points {
            // If there is no other text, a greeting or a negated clause is the request.
            request = own;
        } else {
            asides.0.extend(remarks.0);
        }
        if !has_words(&request) {
            return whole();
        }
        let is_short = text::word_count(&request) <= SHORT_REQUEST_WORDS;
        let likeliest = asides.most_likely().map(|index| &asides.0[index]);
        let mut message = Self {
            is_automatic: automatic::is_automatic(&request),
            request,
            alternative: likeliest.map(|it| it.as_alternative(is_short, depth)),
            ignored: Vec::new(),
        };
        message.record_ignored(&asides);
        message
    }

    fn record_ignored(&mut self, asides: &Asides) {
        self.ignored.extend(asides.0.iter().map(|aside| aside.kind));
        self.ignored.sort_unstable();
        self.ignored.dedup();
    }
}

impl Aside {
    /// No share reaches 0.9, so that the next model is asked at the usual `accept_above`. The share
    /// of background text stays under 0.5, which is the usual threshold for calling an agent.
    fn as_alternative(&self, request_is_short: bool, depth: usize) -> Alternative {
        let (least_share, most_share) = match self.priority {
            Priority::Doubtful => (0.15, 0.85),
            Priority::Fallback if request_is_short || self.kind != Ignored::Markup => (0.0, 0.85),
            _ => (0.0, 0.4),
        };
        Alternative {
            text: Message::of_texts(&[&self.text], depth - 1).request,
            kind: self.kind,
            least_share,
            most_share,
        }
    }
}

/// Removes whatever takes up whole lines or blocks.
fn own_text(text: &str, asides: &mut Asides) -> String {
    let text = blocks::remove_tagged(text, asides);
    let text = if html::is_html(&text) {
        html::to_text(&text, asides)
    } else {
        text
    };
    let lines: Vec<&str> = text.lines().collect();
    let lines = quotes::remove(&lines, asides);
    let lines = blocks::remove_pasted(&lines, asides);
    signature::remove(&footer::remove(&lines, asides), asides)
}

fn has_words(text: &str) -> bool {
    text.contains(char::is_alphabetic)
}
