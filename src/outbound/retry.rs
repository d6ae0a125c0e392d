//! Decides whether and when a failed call is retried, and runs the retries.

use std::time::{Duration, SystemTime};

use hyper::StatusCode;
use hyper::header::{HeaderMap, RETRY_AFTER};
use tokio::time::Instant;

/// The first delay is short because a caller is waiting.
const MIN_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_millis(2500);

/// Whether a failed call is worth retrying, and when.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Retry {
    #[default]
    Never,
    Soon,
    /// The server specified how long to wait.
    After(Duration),
}

impl Retry {
    /// Classifies an unsuccessful reply by its status and headers.
    pub(crate) fn for_reply(status: StatusCode, headers: &HeaderMap) -> Self {
        let transient = matches!(status.as_u16(), 408 | 429 | 500 | 502..=507 | 509..);
        if !transient || header(headers, "x-should-retry") == Some("false") {
            return Self::Never;
        }
        Self::from_headers(headers)
    }

    /// Reads how long a reply asks its client to wait.
    pub(crate) fn from_headers(headers: &HeaderMap) -> Self {
        let scaled = |text: &str, unit: f64| {
            Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok()
        };
        let until = |date: &str| {
            let date = httpdate::parse_http_date(date).ok()?;
            Some(date.duration_since(SystemTime::now()).unwrap_or_default())
        };
        let millis = header(headers, "retry-after-ms").and_then(|text| scaled(text, 0.001));
        let standard = header(headers, RETRY_AFTER.as_str());
        let wait = millis.or_else(|| scaled(standard?, 1.0).or_else(|| until(standard?)));
        wait.map_or(Self::Soon, Self::After)
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

/// Runs `attempt`, and retries it up to `retries` times. A retry is given the error before it.
///
/// A wait never reaches the deadline, so that the caller gets the real error while there is still
/// time to do something else.
pub(crate) async fn with_retries<T, E, F: Future<Output = Result<T, E>>>(
    retries: u32,
    deadline: Option<Instant>,
    classify: impl Fn(&E) -> Retry,
    mut attempt: impl FnMut(Option<E>) -> F,
) -> Result<T, E> {
    let mut previous = None;
    let mut failures = 0;
    loop {
        let error = match attempt(previous).await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let delay = match classify(&error) {
            Retry::Never => return Err(error),
            Retry::Soon => backoff(failures),
            Retry::After(delay) => delay,
        };
        let time_left = deadline.map(|it| it.saturating_duration_since(Instant::now()));
        if failures == retries || time_left.is_some_and(|left| delay >= left) {
            return Err(error);
        }
        (previous, failures) = (Some(error), failures + 1);
        tokio::time::sleep(delay).await;
    }
}

/// The delay doubles with each failure, and jitter can make it up to twice as long.
fn backoff(failures: u32) -> Duration {
    let delay = MIN_DELAY.saturating_mul(2_u32.saturating_pow(failures));
    delay.min(MAX_DELAY).mul_f64(1.0 + fastrand::f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classify(status: u16, headers: &[(&'static str, &str)]) -> Retry {
        let headers = headers
            .iter()
            .map(|(n, v)| (n.parse().unwrap(), v.parse().unwrap()));
        Retry::for_reply(status.try_into().unwrap(), &headers.collect())
    }

    /// The times of the attempts, in milliseconds.
    async fn attempts(retries: u32, retry: Retry) -> Vec<u128> {
        let start = Instant::now();
        let mut times = Vec::new();
        let attempt = |_| {
            times.push(start.elapsed().as_millis());
            async { Err::<(), ()>(()) }
        };
        let deadline = start + Duration::from_secs(10);
        with_retries(retries, Some(deadline), |()| retry, attempt)
            .await
            .unwrap_err();
        times
    }

    #[test]
    fn status_and_headers_determine_whether_and_when_to_retry() {
        let after = |ms| Retry::After(Duration::from_millis(ms));
        assert_eq!(classify(400, &[("retry-after", "1")]), Retry::Never);
        assert_eq!(classify(501, &[]), Retry::Never);
        assert_eq!(classify(500, &[("x-should-retry", "false")]), Retry::Never);
        assert_eq!(classify(529, &[("retry-after", "-3")]), Retry::Soon);
        assert_eq!(classify(429, &[("retry-after", "1.5")]), after(1500));
        assert_eq!(
            classify(429, &[("retry-after", "9"), ("retry-after-ms", "250")]),
            after(250)
        );
        assert_eq!(
            classify(503, &[("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT")]),
            after(0)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn delays_grow_and_attempts_are_limited() {
        let times = attempts(2, Retry::Soon).await;
        assert_eq!(times.len(), 3);
        assert!((100..=201).contains(&times[1]), "{times:?}");
        assert!((200..=401).contains(&(times[2] - times[1])), "{times:?}");
        assert_eq!(attempts(2, Retry::Never).await, [0]);
    }

    #[tokio::test(start_paused = true)]
    async fn retry_after_is_honoured_but_never_past_the_deadline() {
        assert_eq!(
            attempts(5, Retry::After(Duration::from_secs(4))).await,
            [0, 4000, 8000]
        );
    }
}
