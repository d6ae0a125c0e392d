//! Sets up the log and, if the `OTEL_*` variables ask for it, the export of traces.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::IsTerminal;
use std::panic::PanicHookInfo;
use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Dispatch, Metadata};
use tracing_subscriber::filter::{FilterExt, LevelFilter, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, fmt};

use super::otlp::{self, env_var};
use super::{Failure, NAME, log_queue};

/// A panic may end the process, so its line is flushed. It usually ends only one request, so the
/// wait must not hold up the others for long.
const PANIC_FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

/// Sends the last spans and log lines when it is dropped.
pub(super) struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// Must be called outside the runtime, as the exporter's client blocks.
    pub(super) fn start(json: bool, default_level: &str) -> Result<Self, Failure> {
        let mut warnings = Vec::new();
        let provider = otlp::provider(&mut warnings);
        let level = env_var("RUST_LOG").unwrap_or_else(|| default_level.into());
        let level = EnvFilter::try_new(level).unwrap_or_else(|error| {
            warnings.push(format!(
                "RUST_LOG is not valid ({error}), so the level is {default_level}"
            ));
            EnvFilter::new(default_level)
        });
        log_queue::start().map_err(Failure::failed)?;
        let subscriber = subscriber(json, level, provider.as_ref());
        subscriber.try_init().map_err(Failure::failed)?;
        std::panic::set_hook(Box::new(log_panic));
        for warning in warnings {
            tracing::warn!("{warning}");
        }
        Ok(Self(provider))
    }
}

fn subscriber(json: bool, level: EnvFilter, provider: Option<&SdkTracerProvider>) -> Dispatch {
    let colour = std::io::stderr().is_terminal() && env_var("NO_COLOR").is_none();
    let log = fmt::layer()
        .with_writer(|| log_queue::Stderr)
        .with_target(false);
    let log = if json {
        log.json()
            .flatten_event(true)
            .with_span_list(false)
            .with_current_span(false)
            .boxed()
    } else {
        log.with_ansi(colour).boxed()
    };
    let log = log.with_filter(level.and(filter_fn(is_loggable)));
    let logging = tracing_subscriber::registry().with(log);
    // An `Option` of a layer would cause every span to be created even while it is `None`.
    let Some(provider) = provider else {
        return logging.into();
    };
    let own_spans = filter_fn(|meta| meta.is_span() && is_from_this_crate(meta))
        .with_max_level_hint(LevelFilter::INFO);
    let traces = tracing_opentelemetry::layer().with_tracer(provider.tracer(NAME));
    logging.with(traces.with_filter(own_spans)).into()
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().map(|provider| provider.shutdown()) {
            tracing::warn!(%error, "the last spans were not exported");
        }
        log_queue::flush(log_queue::EXIT_TIMEOUT);
    }
}

/// Replaces the default hook, which would block on standard error and break a JSON log.
fn log_panic(panic: &PanicHookInfo) {
    let backtrace = Backtrace::capture();
    let has_backtrace = backtrace.status() == BacktraceStatus::Captured;
    tracing::error!(
        location = panic.location().map(tracing::field::display),
        // A formatted message is left out, because it may quote an input.
        reason = panic.payload().downcast_ref::<&str>(),
        backtrace = has_backtrace.then(|| backtrace.to_string()),
        "the router panicked, which is a bug"
    );
    log_queue::flush(PANIC_FLUSH_TIMEOUT);
}

fn is_from_this_crate(meta: &Metadata) -> bool {
    meta.target().starts_with(env!("CARGO_CRATE_NAME"))
}

/// Libraries log URLs and whole messages, so their events are dropped whatever `RUST_LOG` says.
/// Spans are dropped too, because each event already carries its request id.
fn is_loggable(meta: &Metadata) -> bool {
    meta.is_event() && is_from_this_crate(meta)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_span_is_created_when_tracing_is_off() {
        for level in ["warn", "trace"] {
            let _default = subscriber(false, level.into(), None).set_default();
            assert!(tracing::info_span!("request").is_disabled(), "{level}");
        }
    }

    /// No request can make the binary panic, so this test runs itself as the child process.
    #[test]
    fn a_panic_is_logged_without_its_formatted_message_even_if_the_process_then_ends() {
        const IS_CHILD: &str = "PANICKING_TEST_CHILD";
        if let Some(input) = env_var(IS_CHILD) {
            let _telemetry = Telemetry::start(true, "info").ok();
            tracing::info!("before");
            std::panic::catch_unwind(|| input[99..].len()).ok();
            std::process::exit(0);
        }
        let child = std::process::Command::new(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap()])
            .env(IS_CHILD, "private")
            .env("OTEL_SDK_DISABLED", "true")
            .env_remove("RUST_LOG")
            .output();
        let log = String::from_utf8(child.unwrap().stderr).unwrap();
        let lines: Vec<serde_json::Value> = log.lines().map(|line| line.parse().unwrap()).collect();
        assert_eq!(lines[0]["message"], "before");
        assert!(lines[1]["location"].as_str().unwrap().contains(file!()));
        assert!(!log.contains("private"), "{log}");
    }
}
