//! Waits for the result of a request that the agent answered with 202, by polling its `Location`.

use std::time::Duration;

use hyper::header::LOCATION;
use hyper::{Method, StatusCode};
use tokio::time::Instant;
use url::Url;

use super::ReplyReader;
use crate::dispatch::{CallError, CallErrorCode, Reply, ReplyParts};
use crate::outbound::{Response, Retry, parse_url, with_retries};

/// The first delay if the agent requests none, and the shortest that it can request.
const MIN_DELAY: Duration = Duration::from_millis(100);
/// The delay doubles up to this, if the agent requests none.
const MAX_DEFAULT_DELAY: Duration = Duration::from_secs(2);
/// A poll starts no work, so it is safe to retry whatever the agent's `retries` is.
const POLL_RETRIES: u32 = 3;

/// Why a 202 could not be followed to its result.
#[derive(Debug, thiserror::Error)]
enum Unpolled {
    #[error("answered 202 Accepted without a Location at which to wait for a result")]
    NoLocation,
    #[error("answered with a Location that is not a usable URL")]
    Malformed,
    #[error("answered with a Location at another origin, {0}, which is not polled")]
    OtherOrigin(String),
    #[error(
        "answered 202 Accepted with a body, so its Location was not polled; to wait for the result, set an output_pointer that only the result has"
    )]
    HasBody,
}

impl ReplyReader<'_> {
    /// A 202 whose body has an output, such as a ticket's id, is the agent's answer. Otherwise the
    /// answer is still to come.
    pub(super) async fn read_accepted(&mut self, response: Response) -> Result<Reply, CallError> {
        let location = self.location(&response, &self.endpoint.url(self.call)?);
        let delay = requested_delay(&response);
        let receipt = self.read(response).await;
        let has_output = match &receipt {
            Ok(parts) => !parts.is_empty(),
            Err(error) => error.code != CallErrorCode::BadReply || self.deltas.sent() > 0,
        };
        let reason = match location {
            Ok(url) if !has_output => {
                let result = self.wait_for_result(url, delay).await?;
                return without_empty_text(self.read(result).await?).into_reply();
            }
            Ok(_) => Unpolled::HasBody,
            Err(reason) => reason,
        };
        let parts = receipt.map_err(|error| error.reworded(|it| format!("{reason}; {it}")))?;
        let (mut parts, warning) = (without_empty_text(parts), format!("the agent {reason}"));
        if !matches!(reason, Unpolled::NoLocation) {
            parts.warn(warning);
            return parts.into_reply();
        }
        // An agent that only performs an action has no result, so this is not a lost answer.
        let mut reply = parts.into_reply()?;
        reply.warnings.push(warning);
        Ok(reply)
    }

    /// Returns the final response. `requested` is the delay that the agent asked for.
    async fn wait_for_result(
        &self,
        mut url: Url,
        mut requested: Option<Duration>,
    ) -> Result<Response, CallError> {
        let deadline = self.call.deadline;
        self.call.delivery.mark_accepted();
        let mut default_delay = MIN_DELAY;
        loop {
            let delay = match requested {
                Some(delay) => check_requested_delay(delay, deadline)?,
                None => default_delay,
            };
            default_delay = (2 * default_delay).min(MAX_DEFAULT_DELAY);
            tokio::time::sleep(delay).await;

            let attempt = |_| self.poll(&url);
            let polled = with_retries(POLL_RETRIES, Some(deadline), |it| it.retry, attempt).await;
            let failed = "accepted the request, but a poll for the result failed";
            let response =
                polled.map_err(|error| error.reworded(|it| format!("{failed}: {it}")))?;
            if !is_pending(&response) {
                return Ok(response);
            }
            requested = requested_delay(&response);
            match self.location(&response, &url) {
                Ok(next) => url = next,
                Err(Unpolled::NoLocation) => {}
                Err(reason) => {
                    return Err(CallError::of(CallErrorCode::BadReply, reason.to_string()));
                }
            }
        }
    }

    async fn poll(&self, url: &Url) -> Result<Response, CallError> {
        let Self { endpoint, call, .. } = *self;
        let request = endpoint.request(Method::GET, url.clone(), None, Some(call))?;
        let mut response = endpoint.upstream.send(request).await?;
        if is_pending(&response) {
            return Ok(response);
        }
        call.delivery.mark_answer(&mut response)?;
        endpoint.successful(response).await
    }

    /// Resolves the `Location` of the response to a request for `base`.
    fn location(&self, response: &Response, base: &Url) -> Result<Url, Unpolled> {
        // An empty value would resolve to the URL that starts the work.
        let header = response.headers().get(LOCATION).filter(|it| !it.is_empty());
        let text = str::from_utf8(header.ok_or(Unpolled::NoLocation)?.as_bytes()).ok();
        let url = text.and_then(|text| parse_url(base.join(text).ok()?.as_str()).ok());
        let url = url.ok_or(Unpolled::Malformed)?;
        if url.origin() != base.origin() {
            // The rest of such a URL often holds a signature.
            let origin = url.origin().ascii_serialization();
            return Err(Unpolled::OtherOrigin(self.endpoint.excerpt(&origin)));
        }
        Ok(url)
    }
}

fn requested_delay(response: &Response) -> Option<Duration> {
    match Retry::from_headers(response.headers()) {
        Retry::After(delay) => Some(delay),
        _ => response.status().is_redirection().then_some(Duration::ZERO),
    }
}

/// After a 202, a reply can be empty only because the result is missing, so it is never an empty
/// answer.
fn without_empty_text(mut parts: ReplyParts) -> ReplyParts {
    parts.text.take_if(|text| text.is_empty());
    parts
}

/// Whether the result needs another request. A status URL may redirect to the finished result.
fn is_pending(response: &Response) -> bool {
    match response.status() {
        StatusCode::ACCEPTED => true,
        StatusCode::FOUND | StatusCode::SEE_OTHER => response.headers().contains_key(LOCATION),
        _ => false,
    }
}

/// Fails at once if the next poll would come too late.
fn check_requested_delay(delay: Duration, deadline: Instant) -> Result<Duration, CallError> {
    if delay < deadline.saturating_duration_since(Instant::now()) {
        return Ok(delay.max(MIN_DELAY));
    }
    let message = format!(
        "accepted the request, but asks to be polled in {} s, which is after the call's deadline; \
         raise timeout_ms",
        delay.as_secs_f64().ceil()
    );
    Err(CallError::of(CallErrorCode::AgentTimeout, message))
}
