//! When and how often a failed call is made again.

use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use tokio::time::Instant;

/// A caller is waiting, so the first pause is short. Jitter adds up to as much again.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_millis(2500))
    .with_jitter();

/// Whether another attempt could end differently.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Retry {
    #[default]
    Never,
    Soon,
    /// The server said how long to wait.
    After(Duration),
}

impl Retry {
    /// What a reply that is no success says about trying again.
    pub(crate) fn for_reply(status: StatusCode, headers: &HeaderMap) -> Self {
        let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
        let passing = matches!(status.as_u16(), 408 | 429 | 500 | 502..=507 | 509..);
        if !passing || header("x-should-retry") == Some("false") {
            return Self::Never;
        }
        let scaled = |text: &str, unit: f64| {
            Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok()
        };
        let until = |date: &str| {
            let date = httpdate::parse_http_date(date).ok()?;
            Some(date.duration_since(SystemTime::now()).unwrap_or_default())
        };
        let wait = header("retry-after-ms")
            .and_then(|text| scaled(text, 0.001))
            .or_else(|| {
                header(RETRY_AFTER.as_str())
                    .and_then(|text| scaled(text, 1.0).or_else(|| until(text)))
            });
        wait.map_or(Self::Soon, Self::After)
    }
}

/// Makes up to `retries` more attempts. A pause that would pass the deadline is not begun, so
/// the caller gets the real error while there is time to do something else.
pub(crate) async fn with_retries<T, E, F: Future<Output = Result<T, E>>>(
    retries: u32,
    deadline: Instant,
    advice: impl Fn(&E) -> Retry,
    mut attempt: impl FnMut() -> F,
) -> Result<T, E> {
    let mut pauses = None;
    loop {
        let error = match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let pauses = pauses.get_or_insert_with(|| BACKOFF.with_max_times(retries as usize).build());
        let pause = match (pauses.next(), advice(&error)) {
            (Some(pause), Retry::Soon) => pause,
            (Some(_), Retry::After(pause)) => pause,
            _ => return Err(error),
        };
        if pause >= deadline.saturating_duration_since(Instant::now()) {
            return Err(error);
        }
        tokio::time::sleep(pause).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn advice(status: u16, headers: &[(&'static str, &str)]) -> Retry {
        let headers = headers
            .iter()
            .map(|(n, v)| (n.parse().unwrap(), v.parse().unwrap()));
        Retry::for_reply(status.try_into().unwrap(), &headers.collect())
    }

    /// The times of the attempts, in milliseconds.
    async fn attempts(retries: u32, advice: Retry) -> Vec<u128> {
        let (start, mut times) = (Instant::now(), Vec::new());
        let attempt = || {
            times.push(start.elapsed().as_millis());
            async { Err::<(), ()>(()) }
        };
        let deadline = start + Duration::from_secs(10);
        with_retries(retries, deadline, |()| advice, attempt)
            .await
            .unwrap_err();
        times
    }

    #[test]
    fn a_reply_says_whether_and_when_to_try_again() {
        let after = |ms| Retry::After(Duration::from_millis(ms));
        assert_eq!(advice(400, &[("retry-after", "1")]), Retry::Never);
        assert_eq!(advice(501, &[]), Retry::Never);
        assert_eq!(advice(500, &[("x-should-retry", "false")]), Retry::Never);
        assert_eq!(advice(529, &[("retry-after", "-3")]), Retry::Soon);
        assert_eq!(advice(429, &[("retry-after", "1.5")]), after(1500));
        assert_eq!(
            advice(429, &[("retry-after", "9"), ("retry-after-ms", "250")]),
            after(250)
        );
        assert_eq!(
            advice(503, &[("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT")]),
            after(0)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn pauses_grow_and_attempts_are_counted() {
        let times = attempts(2, Retry::Soon).await;
        assert_eq!(times.len(), 3);
        assert!((100..=201).contains(&times[1]), "{times:?}");
        assert!((200..=401).contains(&(times[2] - times[1])), "{times:?}");
        assert_eq!(attempts(2, Retry::Never).await, [0]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_is_obeyed_but_never_past_the_deadline() {
        assert_eq!(
            attempts(5, Retry::After(Duration::from_secs(4))).await,
            [0, 4000, 8000]
        );
    }
}
