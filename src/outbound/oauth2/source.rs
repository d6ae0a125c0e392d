//! Caches a bearer token, and renews it with one fetch at a time.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::ClientCredentials;
use super::grant::{Token, TokenEndpoint};
use crate::mutex::lock;
use crate::outbound::single_flight::Flight;
use crate::outbound::{HttpClient, Redactor, Retry, SendError, SingleFlight};

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause after a fetch that may succeed if it is repeated, unless the endpoint asks for another.
const SHORT_PAUSE: Duration = Duration::from_secs(1);
/// The pause after a fetch that was refused, or whose token did not help. Authorisation servers lock
/// a client out after many failed logins, and some charge for each token.
const LONG_PAUSE: Duration = Duration::from_secs(30);

/// Tokens are compared by address, so two fetches are told apart even if they return the same text.
type Outcome = Result<Arc<Token>, SendError>;

#[derive(Default)]
struct State {
    cached: Option<Arc<Token>>,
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
            (until, Ok(Arc::clone(cached)))
        });
        state.pause = state.pause.take().or(latest);
    }

    /// Returns the current token, or waits for a new one if it has expired or is the `rejected` one.
    pub(crate) async fn token(
        self: &Arc<Self>,
        rejected: Option<&Arc<Token>>,
        deadline: Instant,
    ) -> Outcome {
        let now = Instant::now();
        let fetch = {
            let mut state = lock(&self.state);
            state.pause.take_if(|(until, _)| now >= *until);
            // A rejected token stays until it is replaced, because other calls may succeed with it.
            let usable = state.cached.as_ref().filter(|cached| {
                now < cached.usable_until
                    && rejected.is_none_or(|token| !Arc::ptr_eq(token, cached))
            });
            match (usable, &state.pause) {
                (Some(cached), pause) => {
                    if now >= cached.renew_at && pause.is_none() {
                        drop(self.start_or_join_fetch());
                    }
                    return Ok(Arc::clone(cached));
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
        let fetched = timeout(FETCH_TIMEOUT, self.endpoint.fetch()).await;
        let mut state = lock(&self.state);
        match fetched.unwrap_or_else(|_| Err(self.timed_out(FETCH_TIMEOUT))) {
            Ok(token) => {
                state.pause = None;
                Ok(Arc::clone(state.cached.insert(Arc::new(token))))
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

    fn timed_out(&self, wait: Duration) -> SendError {
        let cause = format!("it did not answer within {:.1} s", wait.as_secs_f64());
        self.endpoint.error(cause, Retry::Soon)
    }
}
