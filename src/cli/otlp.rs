//! Builds the exporter of traces from the `OTEL_*` variables. As the specification requires, a
//! choice such as the protocol matches in any letter case, and an unsupported one is ignored with a
//! warning.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use opentelemetry_otlp::{Protocol, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider, SpanData, SpanExporter};
use url::Url;

use super::NAME;

/// Returns a provider if traces are to be exported, and the warnings to log once there is a log.
pub(super) fn provider() -> (Option<SdkTracerProvider>, Vec<String>) {
    let mut variables = Variables::default();
    (variables.provider(), variables.warnings)
}

/// No warning quotes a value, because endpoints and headers may hold secrets.
#[derive(Default)]
struct Variables {
    warnings: Vec<String>,
}

impl Variables {
    fn provider(&mut self) -> Option<SdkTracerProvider> {
        if !self.wants_traces() {
            return None;
        }
        let exporter = LoggingExporter {
            exporter: self.exporter()?,
            failing: false.into(),
        };
        let attributes = env_var("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
        let mut resource = Resource::builder();
        if env_var("OTEL_SERVICE_NAME").is_none() && !attributes.contains("service.name") {
            resource = resource.with_service_name(NAME);
        }
        let provider = SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_sampler(self.sampler())
            .with_batch_exporter(exporter);
        Some(provider.build())
    }

    fn wants_traces(&mut self) -> bool {
        let disabled = self.read(&["OTEL_SDK_DISABLED"], "true or false", |value| {
            value.parse().ok()
        });
        let is_otlp = self.read(&["OTEL_TRACES_EXPORTER"], "otlp or none", |value| {
            let lists = |name| value.split(',').any(|listed| listed.trim() == name);
            (lists("otlp") || lists("none")).then(|| lists("otlp"))
        });
        disabled != Some(true) && is_otlp.unwrap_or_else(|| endpoint().is_some())
    }

    fn exporter(&mut self) -> Option<opentelemetry_otlp::SpanExporter> {
        // Ignoring a bad endpoint would send the spans to a collector that nobody chose.
        let is_http = |url: Url| matches!(url.scheme(), "http" | "https");
        if let Some((name, url)) = endpoint()
            && !Url::parse(&url).is_ok_and(is_http)
        {
            self.warnings.push(format!(
                "traces are not exported: {name} must be a URL such as http://collector:4318"
            ));
            return None;
        }
        let protocol = self.read(
            &exporter_variables("PROTOCOL"),
            "http/protobuf (the default) or http/json, which a collector serves on port 4318",
            |value| match value {
                "http/protobuf" => Some(Protocol::HttpBinary),
                "http/json" => Some(Protocol::HttpJson),
                _ => None,
            },
        );
        // The exporter reads this itself, but does not say that it ignores it.
        self.read(&exporter_variables("COMPRESSION"), "none", |value| {
            (value == "none").then_some(())
        });
        let exporter = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            // By default the exporter would choose JSON, which is not the standard's default.
            .with_protocol(protocol.unwrap_or(Protocol::HttpBinary))
            .build();
        if exporter.is_err() {
            self.warnings.push(
                "traces are not exported: check the URL in OTEL_EXPORTER_OTLP_ENDPOINT or OTEL_EXPORTER_OTLP_TRACES_ENDPOINT, and the system's CA certificates".into(),
            );
        }
        exporter.ok()
    }

    /// The SDK would match the sampler's name only in lower case, and ignore others silently.
    fn sampler(&mut self) -> Sampler {
        let ratio = self.read(&["OTEL_TRACES_SAMPLER_ARG"], "from 0 to 1", |value| {
            value
                .parse()
                .ok()
                .filter(|ratio| (0.0..=1.0).contains(ratio))
        });
        let root = |name: &str| match name {
            "always_on" => Some(Sampler::AlwaysOn),
            "always_off" => Some(Sampler::AlwaysOff),
            "traceidratio" => Some(Sampler::TraceIdRatioBased(ratio.unwrap_or(1.0))),
            _ => None,
        };
        let parent_based = |root| Sampler::ParentBased(Box::new(root));
        let sampler = self.read(
            &["OTEL_TRACES_SAMPLER"],
            "always_on, always_off or traceidratio, with or without the prefix parentbased_",
            |value| match value.strip_prefix("parentbased_") {
                Some(name) => root(name).map(parent_based),
                None => root(value),
            },
        );
        sampler.unwrap_or_else(|| parent_based(Sampler::AlwaysOn))
    }

    /// Returns the first usable value among the variables. `parse` is given it in lower case.
    fn read<T>(
        &mut self,
        names: &[impl AsRef<str>],
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        names.iter().map(AsRef::as_ref).find_map(|name| {
            let parsed = parse(&env_var(name)?.trim().to_ascii_lowercase());
            if parsed.is_none() {
                self.warnings
                    .push(format!("{name} is ignored: it must be {expected}"));
            }
            parsed
        })
    }
}

/// The two variables for a setting of the exporter, in order of precedence.
fn exporter_variables(setting: &str) -> [String; 2] {
    ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{setting}"))
}

/// The name and the value of the variable that sets the endpoint.
fn endpoint() -> Option<(String, String)> {
    let mut names = exporter_variables("ENDPOINT").into_iter();
    names.find_map(|name| env_var(&name).map(|url| (name, url)))
}

/// An empty variable counts as unset.
pub(super) fn env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// An exporter that logs when exports start to fail and when they recover, which the SDK does not.
#[derive(Debug)]
struct LoggingExporter {
    exporter: opentelemetry_otlp::SpanExporter,
    failing: AtomicBool,
}

impl SpanExporter for LoggingExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let outcome = self.exporter.export(batch).await;
        match (&outcome, self.failing.swap(outcome.is_err(), Relaxed)) {
            (Err(error), false) => tracing::warn!(%error, "spans cannot be exported"),
            (Ok(()), true) => tracing::warn!("spans are exported again"),
            _ => {}
        }
        outcome
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
