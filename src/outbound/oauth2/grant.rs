//! Asks a token endpoint for an access token.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hyper::Method;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use serde_json::Value;
use tokio::time::Instant;
use url::form_urlencoded;

use super::ClientCredentials;
use crate::json;
use crate::outbound::{
    CappedBody, HttpClient, ReadError, Redactor, ReplyLimit, Request, Response, Retry, SendError,
    SendFailure, read_error_body, secret_header, without_query,
};

/// Room for the largest token that a server accepts in a header, and for others beside it.
const MAX_REPLY_BYTES: usize = 64 * 1024;
/// For a token whose lifetime is not stated. Few servers issue tokens that expire sooner.
const ASSUMED_LIFETIME_SECS: f64 = 300.0;
const MAX_LIFETIME_SECS: f64 = 86_400.0;
/// Renewal starts this long before a token expires, or after three quarters of a short lifetime.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);
/// A token is last sent this long before it expires, or after nine tenths of a short lifetime, so
/// that it does not expire on its way.
const EXPIRY_MARGIN: Duration = Duration::from_secs(5);

pub(crate) struct Token {
    /// The value of the `Authorization` header.
    pub header: HeaderValue,
    pub(super) renew_at: Instant,
    pub(super) usable_until: Instant,
}

pub(super) struct TokenEndpoint {
    credentials: ClientCredentials,
    http: HttpClient,
    /// The client secret, and the tokens that this endpoint has issued.
    pub redactor: Redactor,
    /// Whether the server last accepted the id and the secret in the body, and not in a header.
    wants_secret_in_body: AtomicBool,
}

impl TokenEndpoint {
    pub(super) fn new(credentials: ClientCredentials, http: HttpClient) -> Self {
        Self {
            redactor: credentials.redactor(),
            credentials,
            http,
            wants_secret_in_body: AtomicBool::new(false),
        }
    }

    /// RFC 6749 has two ways to send the secret, and many servers accept only the one that the
    /// client was registered with. So if the server does not recognise the client, the other way is
    /// tried.
    pub(super) async fn fetch(&self) -> Result<Token, SendError> {
        let asked_at = Instant::now();
        let in_body = self.wants_secret_in_body.load(Relaxed);
        let response = self.send(in_body).await?;
        if !matches!(response.status().as_u16(), 400 | 401 | 403 | 422) {
            return self.read(response, asked_at).await;
        }
        let first = self.status_error(response).await;
        // The server has recognised the client if it objects to the scope.
        if first.cause.contains("invalid_scope") {
            return Err(first);
        }
        let second = async { self.read(self.send(!in_body).await?, asked_at).await };
        match second.await {
            Ok(token) => {
                self.wants_secret_in_body.store(!in_body, Relaxed);
                Ok(token)
            }
            Err(second) if second.cause == first.cause => Err(first),
            Err(second) => {
                let place = if in_body { "a header" } else { "the body" };
                let (first, then) = (first.cause, second.cause);
                let cause = format!("{first}; with the secret in {place}, {then}");
                Err(SendError { cause, ..second })
            }
        }
    }

    /// Any text from the server in `cause` must have gone through [`Redactor::excerpt`].
    pub(super) fn error(&self, cause: impl Into<String>, retry: Retry) -> SendError {
        let endpoint = without_query(&self.credentials.url);
        SendError {
            kind: SendFailure::NoToken,
            retry,
            what: format!("cannot get a token from {endpoint} (oauth2.token_url)"),
            cause: cause.into(),
        }
    }

    async fn send(&self, secret_in_body: bool) -> Result<Response, SendError> {
        let sent = self.http.send(self.request(secret_in_body)).await;
        sent.map_err(|error| match error.kind {
            SendFailure::Local => error,
            _ => self.error(self.redactor.excerpt(&format!("it {error}")), error.retry),
        })
    }

    async fn read(&self, response: Response, asked_at: Instant) -> Result<Token, SendError> {
        if !response.status().is_success() {
            return Err(self.status_error(response).await);
        }
        let mut body = CappedBody::new(response, ReplyLimit::uncharged(MAX_REPLY_BYTES));
        let body = body.read_to_end().await.map_err(|error| {
            let retry = match error {
                ReadError::Broken(_) => Retry::Soon,
                _ => Retry::Never,
            };
            self.error(self.redactor.excerpt(&error.to_string()), retry)
        })?;
        self.read_token(&body, asked_at)
            .map_err(|cause| self.error(cause, Retry::Never))
    }

    fn request(&self, secret_in_body: bool) -> Request {
        let credentials = &self.credentials;
        let mut request = Request::new(Method::POST, credentials.url.clone());
        let headers = &mut request.headers;
        let form_type = HeaderValue::from_static("application/x-www-form-urlencoded");
        headers.insert(CONTENT_TYPE, form_type);
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        form.extend_pairs(credentials.scope.iter().map(|it| ("scope", it)));
        form.extend_pairs(credentials.audience.iter().map(|it| ("audience", it)));
        form.extend_pairs(credentials.resource.iter().map(|it| ("resource", it)));
        if secret_in_body {
            form.append_pair("client_id", &credentials.client_id);
            form.append_pair("client_secret", credentials.exposed_secret());
        } else if let Some(basic) = secret_header(&format!("Basic {}", credentials.basic())) {
            headers.insert(AUTHORIZATION, basic);
        }
        request.body = form.finish().into();
        request
    }

    async fn status_error(&self, response: Response) -> SendError {
        let status = response.status();
        let retry = Retry::for_reply(status, response.headers());
        let body = read_error_body(response).await;
        let reason = match self.stated_error(&serde_json::from_str(&body).unwrap_or_default()) {
            _ if status.is_redirection() => "redirects are not followed".into(),
            Some(reason) => reason,
            // The redactor does not know a token that comes with an error status.
            None if body.contains("access_token") => String::new(),
            None => self.redactor.excerpt(&body),
        };
        let colon = if reason.is_empty() { "" } else { ": " };
        self.error(format!("it answered {status}{colon}{reason}"), retry)
    }

    /// Returns the error of RFC 6749, section 5.2, if the reply has one.
    fn stated_error(&self, reply: &Value) -> Option<String> {
        let code = reply["error"].as_str()?;
        Some(match reply["error_description"].as_str() {
            Some(description) => self.redactor.excerpt(&format!("{code}: {description}")),
            None => self.redactor.excerpt(code),
        })
    }

    /// A successful reply is never quoted, because a token may be anywhere in it.
    fn read_token(&self, body: &[u8], asked_at: Instant) -> Result<Token, String> {
        let reply: Value =
            serde_json::from_slice(json::without_bom(body)).map_err(|_| "its reply is not JSON")?;
        let token = reply["access_token"].as_str().map(str::trim);
        let Some(token) = token.filter(|token| !token.is_empty()) else {
            return Err(match self.stated_error(&reply) {
                Some(reason) => format!("it reported {reason}"),
                None => "its reply has no access_token".into(),
            });
        };
        let is_printable = token.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        let header = secret_header(&format!("Bearer {token}")).filter(|_| is_printable);
        let header = header.ok_or("its access_token is not printable ASCII")?;
        self.redactor.add_token(token);
        // Microsoft Entra's first version sends the number as a string.
        let stated = &reply["expires_in"];
        let seconds = stated.as_f64().or_else(|| stated.as_str()?.parse().ok());
        let seconds = seconds.filter(|&seconds| seconds > 0.0);
        let seconds = seconds.unwrap_or(ASSUMED_LIFETIME_SECS);
        let lifetime = Duration::from_secs_f64(seconds.min(MAX_LIFETIME_SECS));
        Ok(Token {
            header,
            renew_at: asked_at + lifetime - RENEWAL_MARGIN.min(lifetime / 4),
            usable_until: asked_at + lifetime - EXPIRY_MARGIN.min(lifetime / 10),
        })
    }
}
