//! Load shedding: predicts how long a new decision would wait for the encoder, and refuses it at
//! once if that is too long.
//!
//! The limit is on time and not on the number of decisions, because one decision can cost a hundred
//! times as much as another. Each waiting decision counts as an estimated number of tokens, and the
//! time per token is measured, so the prediction follows the machine's speed and its other work.
//!
//! A caller that has less than an equal share of the queue is admitted even under sustained load,
//! so that one busy key cannot keep the others out.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::mutex::lock;

/// The longest predicted wait under sustained load. It is enough to keep every thread busy, and
/// leaves time for an answer to a client that gives up after two seconds.
const STEADY_WAIT: Duration = Duration::from_secs(1);
/// The longest predicted wait during a burst, which the encoder will work off if nothing follows.
const BURST_WAIT: Duration = Duration::from_secs(5);
/// No decision waits longer than this, even if the prediction was far too low.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(10);
/// For how long arrivals count as a burst once the wait has passed `STEADY_WAIT`. The next burst
/// can begin only after the queue has been empty.
const BURST_WINDOW: Duration = Duration::from_millis(500);
/// The share of a request's remaining time that its decision may be predicted to take. Without a
/// margin, a full queue would start each decision just before its deadline.
const DEADLINE_SHARE: f64 = 0.75;
/// How much of the earlier measurements is kept with each new one. This averages over about 16
/// decisions, and so follows a change in the inputs within a second or two.
const DECAY: f64 = 15.0 / 16.0;
/// These two are the estimate before anything is measured: one short text on a slow core.
const INITIAL_SECONDS: f64 = 0.008;
const INITIAL_TOKENS: f64 = 20.0;

pub(super) struct Backlog {
    threads: usize,
    state: Mutex<State>,
}

struct State {
    /// The estimated cost of the decisions that are waiting for a thread, for each caller that has
    /// any.
    waiting_tokens: HashMap<usize, usize>,
    burst_started: Option<Instant>,
    /// The duration and the estimated cost of recent decisions, as decaying sums.
    recent_seconds: f64,
    recent_tokens: f64,
}

/// A decision that counts as waiting until this is dropped.
pub(super) struct Waiting<'a> {
    backlog: &'a Backlog,
    caller: usize,
    tokens: usize,
}

impl Backlog {
    pub(super) fn new(threads: usize) -> Self {
        let state = State {
            waiting_tokens: HashMap::new(),
            burst_started: None,
            recent_seconds: INITIAL_SECONDS,
            recent_tokens: INITIAL_TOKENS,
        };
        Self {
            threads,
            state: Mutex::new(state),
        }
    }

    /// Admits a decision that costs about this many tokens, or returns `None` if it would wait too
    /// long. A decision is always admitted to an empty queue, however slow the encoder is.
    pub(super) fn admit(
        &self,
        caller: usize,
        tokens: usize,
        deadline: Instant,
    ) -> Option<Waiting<'_>> {
        let now = Instant::now();
        let mut state = lock(&self.state);
        if state.waiting_tokens.is_empty() {
            state.burst_started = None;
        } else {
            let wait =
                state.duration_of(state.waiting_tokens.values().sum::<usize>() / self.threads);
            if wait > STEADY_WAIT {
                let burst_started = *state.burst_started.get_or_insert(now);
                let in_burst = wait <= BURST_WAIT && now - burst_started <= BURST_WINDOW;
                let own_tokens = state.waiting_tokens.get(&caller).copied().unwrap_or(0);
                let own_wait = state.duration_of(own_tokens / self.threads);
                let share = STEADY_WAIT.div_f64(state.waiting_tokens.len() as f64);
                if !in_burst && (own_wait > share || wait > MAX_WAIT) {
                    return None;
                }
            }
            if wait + state.duration_of(tokens) > (deadline - now).mul_f64(DEADLINE_SHARE) {
                return None;
            }
        }
        *state.waiting_tokens.entry(caller).or_default() += tokens;
        Some(Waiting {
            backlog: self,
            caller,
            tokens,
        })
    }

    /// Records how long a thread took for a decision with this estimated cost.
    pub(super) fn record(&self, tokens: usize, took: Duration) {
        let mut state = lock(&self.state);
        state.recent_seconds = state.recent_seconds * DECAY + took.as_secs_f64();
        state.recent_tokens = state.recent_tokens * DECAY + tokens.max(1) as f64;
    }
}

impl State {
    fn duration_of(&self, tokens: usize) -> Duration {
        Duration::from_secs_f64(tokens as f64 * self.recent_seconds / self.recent_tokens)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let waiting = &mut lock(&self.backlog.state).waiting_tokens;
        *waiting.entry(self.caller).or_insert(self.tokens) -= self.tokens;
        waiting.retain(|_, tokens| *tokens > 0);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const LONG_TIMEOUT: Duration = Duration::from_secs(120);

    /// Returns a backlog for two threads that each take just over a millisecond per token.
    fn backlog() -> Backlog {
        let backlog = Backlog::new(2);
        (0..200).for_each(|_| backlog.record(1000, Duration::from_micros(1_000_100)));
        backlog
    }

    /// Admits decisions of this cost until one is refused.
    fn fill(backlog: &Backlog, tokens: usize, timeout: Duration) -> Vec<Waiting<'_>> {
        std::iter::from_fn(|| backlog.admit(0, tokens, Instant::now() + timeout)).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_may_wait_five_seconds_whatever_its_inputs_cost() {
        let backlog = backlog();
        assert_eq!(fill(&backlog, 10, LONG_TIMEOUT).len(), 1000);
        assert_eq!(fill(&backlog, 500, LONG_TIMEOUT).len(), 20);
        let _long = backlog.admit(0, 8000, Instant::now() + LONG_TIMEOUT);
        assert_eq!(fill(&backlog, 10, LONG_TIMEOUT).len(), 200);
    }

    #[tokio::test(start_paused = true)]
    async fn sustained_load_may_wait_one_second_until_the_queue_has_emptied() {
        let backlog = backlog();
        let mut waiting = fill(&backlog, 100, LONG_TIMEOUT);
        advance(2 * BURST_WINDOW).await;
        waiting.truncate(5);
        assert_eq!(fill(&backlog, 100, LONG_TIMEOUT).len(), 15);
        waiting.clear();
        assert_eq!(fill(&backlog, 100, LONG_TIMEOUT).len(), 100);
    }

    #[tokio::test(start_paused = true)]
    async fn a_decision_that_would_miss_its_deadline_is_refused_unless_it_is_first() {
        let backlog = backlog();
        assert_eq!(fill(&backlog, 100, Duration::from_millis(400)).len(), 4);
        assert_eq!(fill(&backlog, 100, Duration::ZERO).len(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn another_caller_gets_an_equal_share_of_a_full_queue() {
        let backlog = backlog();
        let mut busy = fill(&backlog, 100, LONG_TIMEOUT);
        advance(2 * BURST_WINDOW).await;
        let admit_other = || backlog.admit(1, 100, Instant::now() + LONG_TIMEOUT);
        let other: Vec<_> = std::iter::from_fn(admit_other).collect();
        assert_eq!(other.len(), 10);
        busy.truncate(1);
        assert_eq!(fill(&backlog, 100, LONG_TIMEOUT).len(), 9);
    }

    #[tokio::test(start_paused = true)]
    async fn the_queue_shortens_when_the_encoder_slows_down() {
        let backlog = backlog();
        (0..50).for_each(|_| backlog.record(1000, Duration::from_secs(10)));
        assert_eq!(fill(&backlog, 100, LONG_TIMEOUT).len(), 11);
    }
}
