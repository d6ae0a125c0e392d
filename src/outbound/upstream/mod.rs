//! A model or an agent, as a server that requests are sent to.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use hyper::header::{AUTHORIZATION, HeaderValue};
use tokio::time::Instant;
use url::Origin;

use super::{HttpClient, Redactor, Request, Response, SendError, TokenSource};

pub(crate) struct Upstream {
    pub http: HttpClient,
    /// The only origin that is sent the token.
    pub origin: Origin,
    pub tokens: Option<Arc<TokenSource>>,
    /// The time that one call may take.
    pub timeout: Duration,
    /// Removes the secrets, including the tokens, from text that others will see.
    pub redactor: Redactor,
}

impl Upstream {
    /// Sends the request and returns the response, whatever its status. An error holds no secret.
    pub(crate) async fn send(&self, request: Request) -> Result<Response, SendError> {
        let sent = match &self.tokens {
            Some(tokens) if request.url.origin() == self.origin => {
                Box::pin(self.send_with_token(tokens, request)).await
            }
            _ => self.http.send(request).await,
        };
        sent.map_err(|error| SendError {
            what: self.redactor.clean(&error.what),
            cause: self.redactor.clean(&error.cause),
            ..error
        })
    }

    /// After a 401, the request is sent once more with a new token.
    async fn send_with_token(
        &self,
        tokens: &Arc<TokenSource>,
        request: Request,
    ) -> Result<Response, SendError> {
        // The wait for a token ends shortly before the call's timeout, so that the error names the
        // token endpoint and does not blame the server.
        let deadline = Instant::now() + self.timeout / 10 * 9;
        let send = |token: &HeaderValue| {
            let mut request = request.clone();
            request.headers.insert(AUTHORIZATION, token.clone());
            self.http.send(request)
        };
        let token = tokens.token(None, deadline).await?;
        let response = send(&token.header).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let renewed = tokens.token(Some(&token), deadline).await?;
        if Arc::ptr_eq(&renewed, &token) {
            return Ok(response);
        }
        drop(response);
        let response = send(&renewed.header).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            tokens.pause_renewals();
        }
        Ok(response)
    }
}
