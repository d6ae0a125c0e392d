//! Sends requests with a bearer token, which it caches and renews with one fetch at a time.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Request, StatusCode};
use secrecy::ExposeSecret;
use tokio::time::{Instant, timeout};

use super::grant::{Grant, TokenEndpoint, authorization};
use super::{ClientCredentials, TokenError};
use crate::mutex::lock;
use crate::outbound::single_flight::Flight;
use crate::outbound::{
    AddressGuard, HttpClient, Redactor, Response, Retry, SendError, SingleFlight,
};

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
/// Renewal starts this long before a token expires, or after three quarters of a short lifetime.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);
/// A token is last sent this long before it expires, or after nine tenths of a short lifetime, so
/// that it does not expire on its way.
const EXPIRY_MARGIN: Duration = Duration::from_secs(5);
/// The pause after a fetch that may succeed if it is repeated, unless the endpoint asks for another.
const SHORT_PAUSE: Duration = Duration::from_secs(1);
/// The pause after a fetch that was refused, or whose token did not help. Authorisation servers lock
/// a client out after many failed logins, and some charge for each token.
const LONG_PAUSE: Duration = Duration::from_secs(30);

/// Why a request that needs a token got no reply.
#[derive(Debug)]
pub(crate) enum AuthorizedError {
    /// The server has not acted on the request: it was not sent, or was answered with 401.
    Token(TokenError),
    Send(SendError),
}

/// An `Authorization` header. Two fetches are told apart even if they return the same text.
type Token = Arc<HeaderValue>;

struct Cached {
    token: Token,
    renew_at: Instant,
    usable_until: Instant,
}

type Outcome = Result<Token, TokenError>;

#[derive(Default)]
struct State {
    cached: Option<Cached>,
    /// Until this time no fetch starts, and this outcome stands in for one.
    pause: Option<(Instant, Outcome)>,
}

pub(crate) struct TokenSource {
    endpoint: TokenEndpoint,
    state: Mutex<State>,
    fetching: SingleFlight<(), Outcome>,
}

impl TokenSource {
    /// `http` and `guard` are for the calls to the token endpoint.
    pub(crate) fn new(
        credentials: &ClientCredentials,
        http: HttpClient,
        guard: AddressGuard,
    ) -> Arc<Self> {
        Arc::new(Self {
            endpoint: TokenEndpoint::new(credentials.clone(), http, guard),
            state: Mutex::default(),
            fetching: SingleFlight::new(),
        })
    }

    /// Removes the client secret and this source's recent tokens, including later ones.
    pub(crate) fn redactor(&self) -> &Redactor {
        &self.endpoint.redactor
    }

    /// Sends the request with a token. After a 401 it sends it once more, with a new token.
    ///
    /// The wait for a token ends shortly before `call_timeout`, so that the error names the token
    /// endpoint and does not blame the server.
    pub(crate) async fn send(
        self: &Arc<Self>,
        http: &HttpClient,
        request: Request,
        call_timeout: Duration,
    ) -> Result<Response, AuthorizedError> {
        let deadline = Instant::now() + call_timeout / 10 * 9;
        let repeat = request.try_clone();
        let token = self.token(None, deadline).await?;
        let response = send_with(&token, http, request).await?;
        let Some(request) = repeat.filter(|_| response.status() == StatusCode::UNAUTHORIZED) else {
            return Ok(response);
        };
        let renewed = self.token(Some(&token), deadline).await?;
        if Arc::ptr_eq(&renewed, &token) {
            return Ok(response);
        }
        drop(response);
        let response = send_with(&renewed, http, request).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            // The server rejects the request for some other reason than the token's age.
            let mut state = self.lock();
            let latest = state.cached.as_ref().map(|cached| {
                let until = cached.renew_at.min(Instant::now() + LONG_PAUSE);
                (until, Ok(Arc::clone(&cached.token)))
            });
            state.pause = state.pause.take().or(latest);
        }
        Ok(response)
    }

    async fn token(
        self: &Arc<Self>,
        rejected: Option<&Token>,
        deadline: Instant,
    ) -> Result<Token, AuthorizedError> {
        let now = Instant::now();
        let fetch = {
            let mut state = self.lock();
            state.pause.take_if(|(until, _)| now >= *until);
            // A rejected token stays until it is replaced, because other calls may succeed with it.
            let usable = state.cached.as_ref().filter(|cached| {
                now < cached.usable_until
                    && rejected.is_none_or(|token| !Arc::ptr_eq(token, &cached.token))
            });
            match (usable, &state.pause) {
                (Some(cached), pause) => {
                    let token = Arc::clone(&cached.token);
                    if now >= cached.renew_at && pause.is_none() {
                        drop(self.start_or_join_fetch());
                    }
                    return Ok(token);
                }
                (None, Some((_, outcome))) => {
                    return outcome.clone().map_err(AuthorizedError::Token);
                }
                (None, None) => self.start_or_join_fetch(),
            }
        };
        let wait = deadline.saturating_duration_since(now);
        let outcome = timeout(wait, fetch).await;
        let outcome = outcome.unwrap_or_else(|_| Err(self.timed_out(wait)));
        outcome.map_err(AuthorizedError::Token)
    }

    /// A fetch outlives a caller that gives up, so that it serves the next.
    fn start_or_join_fetch(self: &Arc<Self>) -> Flight<Outcome> {
        self.fetching.join_detached((), || Arc::clone(self).fetch())
    }

    async fn fetch(self: Arc<Self>) -> Outcome {
        let started = Instant::now();
        let grant = timeout(FETCH_TIMEOUT, self.endpoint.fetch()).await;
        let grant = grant.unwrap_or_else(|_| Err(self.timed_out(FETCH_TIMEOUT)));
        let mut state = self.lock();
        match grant {
            Ok(grant) => {
                state.pause = None;
                let cached = state.cached.insert(self.cache(&grant, started));
                Ok(Arc::clone(&cached.token))
            }
            Err(mut error) => {
                let pause = match error.retry {
                    Retry::Never => LONG_PAUSE,
                    Retry::Soon => SHORT_PAUSE,
                    Retry::After(wait) => wait.clamp(SHORT_PAUSE, LONG_PAUSE),
                };
                if error.retry != Retry::Never {
                    error.retry = Retry::After(pause);
                }
                state.pause = Some((Instant::now() + pause, Err(error.clone())));
                Err(error)
            }
        }
    }

    fn cache(&self, grant: &Grant, asked_at: Instant) -> Cached {
        let token = grant.token.expose_secret();
        let expiry = asked_at + grant.lifetime;
        self.redactor().add_token(token);
        Cached {
            token: Arc::new(authorization("Bearer", token).unwrap_or(HeaderValue::from_static(""))),
            renew_at: expiry - RENEWAL_MARGIN.min(grant.lifetime / 4),
            usable_until: expiry - EXPIRY_MARGIN.min(grant.lifetime / 10),
        }
    }

    fn timed_out(&self, wait: Duration) -> TokenError {
        let cause = format!("it did not answer within {:.1} s", wait.as_secs_f64());
        self.endpoint.error(cause, Retry::Soon)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

async fn send_with(
    token: &HeaderValue,
    http: &HttpClient,
    mut request: Request,
) -> Result<Response, AuthorizedError> {
    request.headers_mut().insert(AUTHORIZATION, token.clone());
    http.send(request).await.map_err(AuthorizedError::Send)
}
