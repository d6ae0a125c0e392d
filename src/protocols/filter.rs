//! Turns an agent's `decline_phrase` into a decline, and removes its credentials from what it returns.
//! This works on the decoded answer, so it does not matter how a protocol escapes a text or splits it
//! into events. An agent's state is left as it is, because only the agent gets it back.

use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::declining::{is_decline, may_be_decline};
use super::endpoint::AgentEndpoint;
use crate::agent::Content;
use crate::agent::template::TextTemplate;
use crate::dispatch::{AgentCaller, Call, CallError, DeltaSink, Deltas, FileSource, Reply};
use crate::json;
use crate::mutex::lock;
use crate::outbound::Redactor;

pub(super) struct FilteredCaller {
    inner: Arc<dyn AgentCaller>,
    phrase: Option<Arc<str>>,
    redactor: Redactor,
    /// The headers that may carry the caller's own credential, which must not be stored with the
    /// conversation or passed to other agents.
    context_headers: Vec<(String, TextTemplate)>,
}

impl FilteredCaller {
    pub(super) fn around(
        inner: Arc<dyn AgentCaller>,
        endpoint: &AgentEndpoint,
    ) -> Arc<dyn AgentCaller> {
        let (spec, redactor) = (&endpoint.spec, endpoint.upstream.redactor.for_answers());
        let headers = spec.headers.exposed();
        let context_headers: Vec<_> = headers
            .filter(|(_, value)| value.contains("{{") && value.contains("context."))
            .filter_map(|(name, value)| Some((name.to_owned(), TextTemplate::parse(value).ok()?)))
            .collect();
        let phrase = spec.decline_phrase.as_deref().map(Arc::from);
        if phrase.is_none() && redactor.is_empty() && context_headers.is_empty() {
            return inner;
        }
        Arc::new(Self {
            inner,
            phrase,
            redactor,
            context_headers,
        })
    }

    fn redactor_for(&self, call: &Call) -> Redactor {
        let mut redactor = self.redactor.clone();
        for (name, template) in &self.context_headers {
            let value = template.render(&|name| call.variable(name));
            let header = (name.as_str(), value.as_deref().unwrap_or_default());
            redactor = redactor.with_fields([header]).for_answers();
        }
        redactor
    }
}

#[async_trait::async_trait]
impl AgentCaller for FilteredCaller {
    async fn call(&self, call: Call, mut deltas: Deltas) -> Result<Reply, CallError> {
        let redactor = self.redactor_for(&call);
        if deltas.is_wanted() {
            let sink = FilteredSink {
                deltas,
                redactor: redactor.clone(),
                held: Mutex::new((self.phrase.clone(), String::new())),
            };
            deltas = Deltas::new(Arc::new(sink), "", &call);
        }
        match self.inner.call(call, deltas).await {
            Ok(reply) if self.phrase.iter().any(|it| is_decline(&reply, it)) => {
                Err(CallError::declined())
            }
            Ok(reply) if redactor.is_empty() => Ok(reply),
            Ok(reply) => Ok(clean_reply(reply, &redactor)),
            Err(error) => Err(error.reworded(|message| redactor.clean_error(message))),
        }
    }
}

struct FilteredSink {
    deltas: Deltas,
    redactor: Redactor,
    /// The decline phrase, for as long as the answer may start with it, and the text that is held back.
    /// What is still held when the call ends is sent with the rest of the reply's text.
    held: Mutex<(Option<Arc<str>>, String)>,
}

#[async_trait::async_trait]
impl DeltaSink for FilteredSink {
    async fn delta(&self, _agent: &str, text: &str) {
        let safe = {
            let (phrase, held) = &mut *lock(&self.held);
            held.push_str(text);
            // Comparing after each blank piece would take quadratic time for a blank answer.
            phrase.take_if(|it| !text.trim().is_empty() && !may_be_decline(held, it));
            if phrase.is_some() {
                return;
            }
            self.redactor.take_safe_start(held)
        };
        self.deltas.send(&safe).await;
    }
}

fn clean_reply(mut reply: Reply, redactor: &Redactor) -> Reply {
    let original = reply.clone();
    for content in reply.text.iter_mut().chain([&mut reply.output]) {
        clean_content(content, redactor);
    }
    let mut texts = Vec::from_iter(&mut reply.warnings);
    texts.extend(reply.tool_calls.iter_mut().map(|call| &mut call.arguments));
    texts.push(&mut reply.reasoning);
    for file in &mut reply.files {
        texts.extend(&mut file.name);
        match &mut file.source {
            FileSource::Url(url) => texts.push(url),
            FileSource::Data(data) => clean_text_file(data, redactor),
        }
    }
    for text in texts {
        *text = redactor.clean(text);
    }
    if reply != original {
        let warning = "replaced a credential that the agent repeated";
        reply.warnings.push(warning.into());
    }
    reply
}

fn clean_content(content: &mut Content, redactor: &Redactor) {
    let text = content.as_str();
    if content.as_json().is_none() {
        if redactor.is_in(text) {
            *content = redactor.clean(text).into();
        }
    } else if let Some(json) =
        json::map_literals(text, json::literals(text), |it| redactor.clean(it))
    {
        *content = Content::from_json(&json);
    }
}

fn clean_text_file(base64: &mut Arc<str>, redactor: &Redactor) {
    let bytes = STANDARD.decode(&**base64).unwrap_or_default();
    if let Ok(text) = str::from_utf8(&bytes)
        && redactor.is_in(text)
    {
        *base64 = STANDARD.encode(redactor.clean(text)).into();
    }
}
