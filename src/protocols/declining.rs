//! Turns an answer that starts with the agent's `decline_phrase` into a decline.

use std::sync::{Arc, Mutex};

use crate::dispatch::{AgentCaller, Call, CallError, DeltaSink, Deltas, Reply};
use crate::mutex::lock;

pub(super) struct DecliningCaller {
    inner: Arc<dyn AgentCaller>,
    phrase: Arc<str>,
}

impl DecliningCaller {
    pub(super) fn around(
        inner: Arc<dyn AgentCaller>,
        phrase: Option<&str>,
    ) -> Arc<dyn AgentCaller> {
        match phrase.map(Arc::from) {
            Some(phrase) => Arc::new(Self { inner, phrase }),
            None => inner,
        }
    }
}

#[async_trait::async_trait]
impl AgentCaller for DecliningCaller {
    async fn call(&self, call: Call, mut deltas: Deltas) -> Result<Reply, CallError> {
        if deltas.is_wanted() {
            let sink = PhraseSink {
                deltas,
                phrase: Arc::clone(&self.phrase),
                held: Mutex::new(Some(String::new())),
            };
            deltas = Deltas::new(Arc::new(sink), "");
        }
        let reply = self.inner.call(call, deltas).await?;
        if is_decline(&reply, &self.phrase) {
            return Err(CallError::declined());
        }
        Ok(reply)
    }
}

/// Whether the reply's text starts with the phrase or, if it has no text, its JSON does.
pub(super) fn is_decline(reply: &Reply, phrase: &str) -> bool {
    let text = Some(reply.whole_text()).filter(|text| !text.is_empty());
    compare(text.unwrap_or(reply.output.as_str()), phrase) == Start::Phrase
}

#[derive(PartialEq)]
enum Start {
    Phrase,
    /// The text ends before the phrase does.
    Prefix,
    Other,
}

/// Ignores leading white space and letter case, which a language model varies. The phrase must not
/// end inside a word, or `PASS` would decline "Password changed". Only ASCII counts for that, since
/// some scripts put no spaces between words.
fn compare(text: &str, phrase: &str) -> Start {
    let mut text = text.trim_start().chars();
    for expected in phrase.chars() {
        match text.next() {
            Some(found) if found.to_lowercase().eq(expected.to_lowercase()) => {}
            Some(_) => return Start::Other,
            None => return Start::Prefix,
        }
    }
    let is_in_word = |c: char| c.is_ascii_alphanumeric();
    if phrase.ends_with(is_in_word) && text.next().is_some_and(is_in_word) {
        return Start::Other;
    }
    Start::Phrase
}

/// Passes no text on until it is certain that the answer is not a decline.
struct PhraseSink {
    deltas: Deltas,
    phrase: Arc<str>,
    /// `None` once that is certain. What is still held when an answer ends is sent with the rest of
    /// the reply's text.
    held: Mutex<Option<String>>,
}

#[async_trait::async_trait]
impl DeltaSink for PhraseSink {
    async fn delta(&self, _agent: &str, text: &str) {
        let released = {
            let mut held = lock(&self.held);
            if let Some(start) = &mut *held {
                start.push_str(text);
                // Comparing after each blank piece would take quadratic time for a blank answer.
                if text.trim().is_empty() || compare(start, &self.phrase) != Start::Other {
                    return;
                }
            }
            held.take()
        };
        self.deltas.send(released.as_deref().unwrap_or(text)).await;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_phrase_is_found_in_any_case_after_white_space_and_only_as_whole_words() {
        let declines = |text: &str, phrase| is_decline(&Reply::new(text), phrase);
        assert!(declines("PASS", "PASS") && declines("\n Pass. Ask sales.", "PASS"));
        assert!(declines("ÇA NON", "ça non") && declines("不归我管请找销售", "不归我管"));
        for answer in ["Password changed", "I pass", "PAS", ""] {
            assert!(!declines(answer, "PASS"), "{answer}");
        }
        let data = Reply::new(json!({"declined": true}));
        assert!(is_decline(&data, r#"{"declined":true"#));
    }
}
