//! Caches a bearer token, and renews it with one fetch at a time.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::header::HeaderValue;
use secrecy::ExposeSecret;
use tokio::time::{Instant, timeout};

use super::ClientCredentials;
use super::grant::{Grant, TokenEndpoint};
use crate::mutex::lock;
use crate::outbound::single_flight::Flight;
use crate::outbound::{HttpClient, Redactor, Retry, SendError, SingleFlight, secret_header};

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

/// An `Authorization` header. Two fetches are told apart even if they return the same text.
type Token = Arc<HeaderValue>;

struct Cached {
    token: Token,
    renew_at: Instant,
    usable_until: Instant,
}

type Outcome = Result<Token, SendError>;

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
    /// `http` is for the calls to the token endpoint.
    pub(crate) fn new(credentials: &ClientCredentials, http: HttpClient) -> Arc<Self> {
        Arc::new(Self {
            endpoint: TokenEndpoint::new(credentials.clone(), http),
            state: Mutex::default(),
            fetching: SingleFlight::new(),
        })
    }

    /// Removes the client secret and this source's recent tokens, including later ones.
    pub(crate) fn redactor(&self) -> &Redactor {
        &self.endpoint.redactor
    }

    /// Stops fetching for a while, because the server rejects even a new token.
    pub(crate) fn pause_renewals(&self) {
        let mut state = lock(&self.state);
        let latest = state.cached.as_ref().map(|cached| {
            let until = cached.renew_at.min(Instant::now() + LONG_PAUSE);
            (until, Ok(Arc::clone(&cached.token)))
        });
        state.pause = state.pause.take().or(latest);
    }

    /// Returns the current token, or waits for a new one if it has expired or is the `rejected` one.
    pub(crate) async fn token(
        self: &Arc<Self>,
        rejected: Option<&Token>,
        deadline: Instant,
    ) -> Outcome {
        let now = Instant::now();
        let fetch = {
            let mut state = lock(&self.state);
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
                (None, Some((_, outcome))) => return outcome.clone(),
                (None, None) => self.start_or_join_fetch(),
            }
        };
        let wait = deadline.saturating_duration_since(now);
        let outcome = timeout(wait, fetch).await;
        outcome.unwrap_or_else(|_| Err(self.timed_out(wait)))
    }

    /// A fetch outlives a caller that gives up, so that it serves the next.
    fn start_or_join_fetch(self: &Arc<Self>) -> Flight<Outcome> {
        self.fetching.join_detached((), || Arc::clone(self).fetch())
    }

    async fn fetch(self: Arc<Self>) -> Outcome {
        let started = Instant::now();
        let grant = timeout(FETCH_TIMEOUT, self.endpoint.fetch()).await;
        let grant = grant.unwrap_or_else(|_| Err(self.timed_out(FETCH_TIMEOUT)));
        let mut state = lock(&self.state);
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
        let header = secret_header(&format!("Bearer {token}"));
        Cached {
            token: Arc::new(header.unwrap_or(HeaderValue::from_static(""))),
            renew_at: expiry - RENEWAL_MARGIN.min(grant.lifetime / 4),
            usable_until: expiry - EXPIRY_MARGIN.min(grant.lifetime / 10),
        }
    }

    fn timed_out(&self, wait: Duration) -> SendError {
        let cause = format!("it did not answer within {:.1} s", wait.as_secs_f64());
        self.endpoint.error(cause, Retry::Soon)
    }
}
