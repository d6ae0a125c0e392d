//! The chat model of `[llm]`, for tasks other than deciding.

use std::time::Duration;

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use super::RemoteSettings;
use super::endpoint::{ModelEndpoint, Outgoing};
use super::format::read_object;
use crate::budget::Lease;
use crate::decision::ModelError;
use crate::decision::call_context::CallContext;
use crate::json;
use crate::outbound::{Redactor, Tls, Trace, without_query};

/// `timeout_ms` is meant for a decision of a few tokens, and writing takes hundreds.
const TIMEOUT_FACTOR: u32 = 12;
/// The fields of `extra_body` that shape the reply to a decision, and would spoil any other.
const DECISION_FIELDS: [&str; 5] = [
    "max_tokens",
    "max_completion_tokens",
    "logprobs",
    "top_logprobs",
    "response_format",
];
/// Longer than any call with its retries, which have their own limits.
const DEADLINE: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Llm(ModelEndpoint);

impl Llm {
    /// `secrets` holds the secrets of the config file.
    pub(crate) fn new(settings: &RemoteSettings, secrets: &Redactor, tls: &Tls) -> Self {
        let mut settings = settings.clone();
        settings.timeout *= TIMEOUT_FACTOR;
        let extra_body = &mut settings.extra_body;
        extra_body.retain(|name, _| !DECISION_FIELDS.contains(&name.as_str()));
        Self(ModelEndpoint::new(settings, secrets, tls))
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.settings.model
    }

    /// The model's name and address, which identify it.
    pub(crate) fn identity(&self) -> (&str, String) {
        (self.name(), without_query(&self.0.settings.url))
    }

    /// Sends `input` after the instructions, and returns the JSON object that the model writes. The
    /// request has no options of the router's, so every server accepts it.
    pub(crate) async fn ask(
        &self,
        instructions: &str,
        input: &RawValue,
        lease: &Lease,
        trace: &Trace,
    ) -> Result<Map<String, Value>, ModelError> {
        let messages = json!([
            {"role": "system", "content": instructions},
            {"role": "user", "content": input.get()},
        ]);
        let mut request = self.0.settings.extra_body.clone();
        request.insert("model".into(), json::raw(&self.name()));
        request.insert("messages".into(), json::raw(&messages));
        let call = Outgoing {
            body: &|| json::raw(&request).get().into(),
            context: &CallContext::default(),
            deadline: Instant::now() + DEADLINE,
            lease,
            trace,
            failing_since: &Default::default(),
        };
        let reply = self.0.post(&call).await?;
        read_object(&reply).map_err(|error| self.0.invalid_reply_error(&error, &reply))
    }
}
