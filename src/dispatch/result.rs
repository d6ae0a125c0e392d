//! The result of one call to an agent.

use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::{CallError, CallErrorCode, Reply, ReplyFile};
use crate::agent::Content;

/// How one agent's call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ResultStatus {
    /// The agent answered.
    Ok,
    /// The agent's output is a question for the user.
    InputRequired,
    /// The agent said that the request is not for it.
    Declined,
    /// The call failed.
    Error,
    /// The call timed out.
    Timeout,
    /// The call was cancelled because another call failed.
    Cancelled,
    /// The call was never started.
    Skipped,
}

/// The result of one call to an agent.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct AgentResult {
    /// The agent's name.
    pub agent: String,
    /// How the call ended.
    pub status: ResultStatus,
    /// The part of the request that the agent got, if `split_input` divided it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub input: Option<Content>,
    /// Present and true for the call to the `merge_agent`.
    #[serde(rename = "merge", skip_serializing_if = "std::ops::Not::not")]
    pub is_merge: bool,
    /// Whether the agent was skipped because the request had no part for it.
    #[serde(skip)]
    pub(crate) has_no_part: bool,
    /// When the call started, counted from the start of the request.
    pub started_ms: f64,
    /// How long the call took.
    pub duration_ms: f64,
    /// The error, if the call gave no output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<CallError>,
    /// Text that came beside a structured output.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub text: Option<Content>,
    /// The files and images that the agent returned.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<ReplyFile>,
    /// Present and true if the agent stopped at its token limit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// Anything that the agent returned and that was left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The reply, whose files and warnings have been moved to the fields above.
    #[serde(skip)]
    pub(crate) reply: Option<Reply>,
}

/// A result is kept up to date while its call runs, so that it is also right if the request is
/// dropped. Every time here is counted from the start of the request.
impl AgentResult {
    /// The result of a call that has not started.
    pub(crate) fn pending(agent: &str) -> Self {
        Self {
            agent: agent.to_owned(),
            status: ResultStatus::Skipped,
            input: None,
            is_merge: false,
            has_no_part: false,
            started_ms: 0.0,
            duration_ms: 0.0,
            error: None,
            text: None,
            files: Vec::new(),
            truncated: false,
            warnings: Vec::new(),
            reply: None,
        }
    }

    /// From now on the call counts as cancelled, unless it finishes.
    pub(crate) fn start(&mut self, now: Duration) {
        self.status = ResultStatus::Cancelled;
        self.started_ms = millis(now);
    }

    pub(crate) fn finish(&mut self, outcome: Result<Reply, CallError>, now: Duration) {
        self.status = match &outcome {
            Ok(reply) if reply.input_required => ResultStatus::InputRequired,
            Ok(_) => ResultStatus::Ok,
            Err(error) if error.is_decline => ResultStatus::Declined,
            Err(error) if error.code == CallErrorCode::AgentTimeout => ResultStatus::Timeout,
            Err(_) => ResultStatus::Error,
        };
        self.set_duration(now);
        match outcome {
            Ok(mut reply) => {
                self.text = reply.text.clone();
                self.files = std::mem::take(&mut reply.files);
                self.truncated = reply.truncated;
                self.warnings = std::mem::take(&mut reply.warnings);
                self.reply = Some(reply);
            }
            Err(error) => self.error = Some(error).filter(|it| !it.is_decline),
        }
    }

    /// Sets the times of a call that will never finish. Returns false if it has finished.
    pub(crate) fn stop(&mut self, now: Duration) -> bool {
        match self.status {
            ResultStatus::Skipped => self.started_ms = millis(now),
            ResultStatus::Cancelled => self.set_duration(now),
            _ => return false,
        }
        true
    }

    pub(crate) fn output(&self) -> Option<&Content> {
        self.reply.as_ref().map(|reply| &reply.output)
    }

    pub(crate) fn is_declined(&self) -> bool {
        self.status == ResultStatus::Declined
    }

    /// Whether the request turned out not to be for this agent.
    pub(crate) fn is_passed_over(&self) -> bool {
        self.is_declined() || self.has_no_part
    }

    /// Whether the user should have had an answer from this call. Nobody else gets a declined part.
    pub(crate) fn owes_answer(&self) -> bool {
        !self.is_merge && (!self.is_passed_over() || self.input.is_some())
    }

    /// Whether it is certain that the agent did not get the request.
    pub(crate) fn was_not_received(&self) -> bool {
        self.status == ResultStatus::Skipped || self.error.as_ref().is_some_and(|it| it.unsent)
    }

    /// Whether calling the agent again could make it do something twice.
    pub(crate) fn may_have_acted(&self) -> bool {
        let code = self.error.as_ref().map(|error| error.code);
        !(self.was_not_received()
            || self.is_declined()
            || code == Some(CallErrorCode::TemplateFailed))
    }

    /// Says why a call gave no output, if it failed or its agent was gone.
    pub(crate) fn cause(&self) -> Option<&str> {
        let error = self.error.as_ref().map(|error| &error.message);
        error.or(self.warnings.first()).map(String::as_str)
    }

    fn set_duration(&mut self, now: Duration) {
        self.duration_ms = ((millis(now) - self.started_ms) * 1000.0).round() / 1000.0;
    }
}

/// Converts a duration to milliseconds, with microsecond precision.
pub(crate) fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
