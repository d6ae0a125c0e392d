//! Tests of the trace context that a model receives, and of the spans of a decision.

use reqwest::Method;
use serde_json::{Map, Value, json};

use crate::support::{Mock, Model, Reply, TestApp, eventually, routing};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

async fn route_in_trace(app: &TestApp, request: Value) -> Reply {
    let traced = app
        .request(Method::POST, "/route")
        .header("traceparent", format!("00-{TRACE}-b7ad6b7169203331-01"))
        .header("tracestate", "a=b");
    Reply::to(traced.body(request.to_string())).await
}

/// Returns the spans with this name that a collector has received as JSON.
fn spans(collector: &Mock, name: &str) -> Vec<Value> {
    let list = |of: Value, key: &str| of[key].as_array().cloned().unwrap_or_default();
    let exports = collector.seen().into_iter();
    exports
        .flat_map(|seen| list(seen.json, "resourceSpans"))
        .flat_map(|resource| list(resource, "scopeSpans"))
        .flat_map(|scope| list(scope, "spans"))
        .filter(|span| span["name"] == name)
        .collect()
}

/// Returns the attributes that OpenTelemetry's conventions define for a model's call.
fn attributes(span: &Value) -> Value {
    let mut found = Map::new();
    for attribute in span["attributes"].as_array().unwrap() {
        let key = attribute["key"].as_str().unwrap();
        if key.starts_with("gen_ai.") || key == "error.type" {
            found.insert(key.into(), attribute["value"].clone());
        }
    }
    found.into()
}

#[tokio::test]
async fn without_an_exporter_a_model_gets_the_callers_trace_context() {
    let (app, model, _agents) = routing("", &["a", "b"]).await;
    let reply = route_in_trace(&app, json!({"input": "a=0.9"})).await;
    reply.expect(200);
    let seen = model.last();
    let expected = format!("00-{TRACE}-b7ad6b7169203331-01");
    assert_eq!(seen.header("traceparent"), Some(&*expected));
    assert_eq!(seen.header("tracestate"), Some("a=b"));
}

#[tokio::test]
async fn each_model_that_is_asked_has_a_span_which_is_the_parent_of_its_call() {
    let collector = Mock::start(async |_| "").await;
    let broken = Mock::start(async |_| axum::http::StatusCode::UNAUTHORIZED).await;
    let model = Model::start().await;
    let config = Model::config_for(&broken).replace("systemone", "chat") + &model.config();
    let env = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.url),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_BSP_SCHEDULE_DELAY", "10"),
    ];
    let app = TestApp::start_with(&config, &env).await;
    let agents = Mock::agents().await;
    app.register(agents.named(&["a", "b"])).await;
    let reply = route_in_trace(&app, json!({"input": "a=0.9"})).await;
    reply.expect(200);
    eventually(async || spans(&collector, "decision").len() == 1).await;

    let text = |text: &str| json!({"stringValue": text});
    let failed = json!({
        "gen_ai.operation.name": text("chat"),
        "gen_ai.provider.name": text("openai"),
        "gen_ai.request.model": text("double"),
        "error.type": text("401"),
    });
    let answered = json!({
        "gen_ai.operation.name": text("decide"),
        "gen_ai.provider.name": text("typesafe"),
        "gen_ai.request.model": text("double"),
        "gen_ai.response.model": text("double-1"),
        "gen_ai.usage.input_tokens": {"intValue": "10"},
        "gen_ai.usage.output_tokens": {"intValue": "2"},
    });
    let decision = &spans(&collector, "decision")[0];
    assert_eq!(attributes(decision), json!({}));
    for (name, server, expected) in [
        ("chat double", &broken, failed),
        ("decide double", &*model, answered),
    ] {
        let span = &spans(&collector, name)[0];
        assert_eq!(attributes(span), expected);
        assert_eq!(span["parentSpanId"], decision["spanId"]);
        let parent = format!("00-{TRACE}-{}-01", span["spanId"].as_str().unwrap());
        assert_eq!(server.last().header("traceparent"), Some(&*parent));
    }

    route_in_trace(&app, json!({"input": "down"})).await;
    eventually(async || spans(&collector, "decision").len() == 2).await;
    assert_eq!(
        attributes(&spans(&collector, "decision")[1]),
        json!({"error.type": text("decision_failed")})
    );
}
