//! Removes an agent's credentials from what it returns. This works on the decoded answer, so it does
//! not matter how a protocol escapes a text or splits it into events. An agent's state is left as it
//! is, because only the agent gets it back.

use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::agent::template::TextTemplate;
use crate::agent::{AgentSpec, Content};
use crate::dispatch::{AgentCaller, Call, CallError, DeltaSink, Deltas, FileSource, Reply};
use crate::json;
use crate::mutex::lock;
use crate::outbound::Redactor;

pub(super) struct RedactingCaller {
    inner: Arc<dyn AgentCaller>,
    redactor: Redactor,
    /// The headers that may carry the caller's own credential, which must not be stored with the
    /// conversation or passed to other agents.
    context_headers: Vec<(String, TextTemplate)>,
}

impl RedactingCaller {
    pub(super) fn around(
        inner: Arc<dyn AgentCaller>,
        spec: &AgentSpec,
        redactor: &Redactor,
    ) -> Arc<dyn AgentCaller> {
        let redactor = redactor.for_answers();
        let headers = spec.headers.exposed();
        let context_headers: Vec<_> = headers
            .filter(|(_, value)| value.contains("{{") && value.contains("context."))
            .filter_map(|(name, value)| Some((name.to_owned(), TextTemplate::parse(value).ok()?)))
            .collect();
        if redactor.is_empty() && context_headers.is_empty() {
            return inner;
        }
        Arc::new(Self {
            inner,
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
impl AgentCaller for RedactingCaller {
    async fn call(&self, call: Call, mut deltas: Deltas) -> Result<Reply, CallError> {
        let redactor = self.redactor_for(&call);
        if deltas.is_wanted() {
            let sink = RedactingSink {
                deltas,
                redactor: redactor.clone(),
                held: Mutex::default(),
            };
            deltas = Deltas::new(Arc::new(sink), "");
        }
        match self.inner.call(call, deltas).await {
            Ok(reply) => Ok(clean_reply(reply, &redactor)),
            Err(error) => Err(CallError {
                message: redactor.clean_error(&error.message),
                ..error
            }),
        }
    }
}

struct RedactingSink {
    deltas: Deltas,
    redactor: Redactor,
    /// What is still held when the call ends is sent with the rest of the reply's text.
    held: Mutex<String>,
}

#[async_trait::async_trait]
impl DeltaSink for RedactingSink {
    async fn delta(&self, _agent: &str, text: &str) {
        let safe = self.redactor.clean_piece(&mut lock(&self.held), text);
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
    if let Some(text) = content.as_text() {
        if redactor.is_in(text) {
            *content = redactor.clean(text).into();
        }
        return;
    }
    // Only the strings that change are written again, so the rest keeps its exact spelling.
    let cleaned = |literal: &str| {
        let text: String = serde_json::from_str(literal).ok()?;
        (redactor.is_in(&text)).then(|| json::raw(&redactor.clean(&text)))
    };
    let pieces = || json::split_at_literals(content.as_str());
    if pieces().any(|(_, literal)| cleaned(literal).is_some()) {
        let mut json = String::new();
        for (before, literal) in pieces() {
            let cleaned = cleaned(literal);
            json.extend([before, cleaned.as_ref().map_or(literal, |it| it.get())]);
        }
        *content = Content::from_body(&json);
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
