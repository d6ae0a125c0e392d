//! `--llm` with default settings, against a stand-in for each provider's behaviour.

use std::future::ready;

use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::*;
use crate::support::{Ran, command};

/// What a server does with a request for logprobs that it does not refuse.
#[derive(Clone, Copy)]
enum Logprobs {
    Real,
    Ignored,
    AfterTemperature,
    AllZero,
}

#[derive(Clone, Copy)]
struct Provider {
    /// Fields that it refuses. `top_logprobs` is refused only above 5.
    refuses: &'static [&'static str],
    /// The status of a refusal, which names no field.
    status: u16,
    logprobs: Logprobs,
    /// Without this field, the model thinks, and a token limit leaves no answer.
    thinks_without: Option<&'static str>,
}

const fn refusing(refuses: &'static [&'static str]) -> Provider {
    Provider {
        refuses,
        status: 400,
        logprobs: Logprobs::Real,
        thinks_without: None,
    }
}

const EFFORT: &str = "reasoning_effort";

impl Provider {
    /// Gives 0.55 to `zeta`, the second agent.
    fn reply(self, seen: &Seen) -> Response {
        let has = |field: &str| match field {
            "top_logprobs" => seen.json[field].as_u64() > Some(5),
            _ => seen.json.get(field).is_some(),
        };
        if self.refuses.iter().any(|field| has(field)) {
            let error = json_reply(json!([{"error": {"message": "Invalid request"}}]));
            return (StatusCode::from_u16(self.status).unwrap(), error).into_response();
        }
        if example_request(seen).is_some() {
            return answer(seen);
        }
        let is_limited = has("max_tokens") || has("max_completion_tokens");
        if is_limited && self.thinks_without.is_some_and(|field| !has(field)) {
            return completion(json!({"message": {"content": null}, "finish_reason": "length"}));
        }
        let (b, a) = match self.logprobs {
            _ if !has("logprobs") => return says(json!({"zeta": 0.55, "weather": 0.45})),
            Logprobs::Ignored => return says("B"),
            Logprobs::AllZero => (0.0, 0.0),
            Logprobs::AfterTemperature if seen.json["temperature"] == 0 => (0.0, -9999.0),
            _ => (0.55_f64.ln(), 0.45_f64.ln()),
        };
        let top = json!([{"token": "A", "logprob": a}, {"token": "B", "logprob": b}]);
        let logprobs = json!({"content": [{"token": "B", "top_logprobs": top}]});
        completion(json!({"message": {"content": "B"}, "logprobs": logprobs}))
    }

    async fn start(self) -> Mock {
        Mock::start(move |seen| ready(self.reply(&seen))).await
    }
}

/// Each with whether its logprobs can be used.
fn providers() -> [(&'static str, Provider, bool); 12] {
    let with = |logprobs, refuses| Provider {
        logprobs,
        ..refusing(refuses)
    };
    let thinking = |field, provider| Provider {
        thinks_without: Some(field),
        ..provider
    };
    let under = |status, refuses| Provider {
        status,
        ..refusing(refuses)
    };
    [
        ("vLLM", thinking(EFFORT, refusing(&[])), true),
        (
            "gpt-6-luna",
            thinking(
                EFFORT,
                refusing(&["top_logprobs", "max_tokens", "thinking"]),
            ),
            true,
        ),
        (
            "gpt-6-astra",
            refusing(&["logprobs", "temperature", "max_tokens", EFFORT, "thinking"]),
            false,
        ),
        (
            "Anthropic",
            with(Logprobs::Ignored, &["temperature"]),
            false,
        ),
        (
            "Gemini",
            thinking(EFFORT, refusing(&["logprobs", "thinking"])),
            false,
        ),
        (
            "Groq",
            thinking(
                EFFORT,
                refusing(&["logprobs", "response_format", "thinking"]),
            ),
            false,
        ),
        (
            "Mistral",
            under(422, &["logprobs", EFFORT, "thinking"]),
            false,
        ),
        (
            "Fireworks",
            refusing(&["top_logprobs", EFFORT, "thinking"]),
            true,
        ),
        (
            "DeepSeek",
            thinking(
                "thinking",
                with(Logprobs::AfterTemperature, &["response_format"]),
            ),
            true,
        ),
        ("a sampler", with(Logprobs::AfterTemperature, &[]), true),
        ("OpenRouter", with(Logprobs::AllZero, &[]), false),
        (
            "a gateway",
            under(200, &["logprobs", "response_format"]),
            false,
        ),
    ]
}

#[tokio::test]
async fn every_provider_writes_examples_and_decides_in_one_call_without_thinking() {
    let targets = Mock::agents().await;
    for (name, provider, has_logprobs) in providers() {
        let server = provider.start().await;
        let env = [
            ("ROUTER_LLM", "m"),
            ("ROUTER_LLM_URL", &server.url),
            ("ROUTER_LLM_API_KEY", "k"),
        ];
        let app = TestApp::start_with("breaker.failures = 1", &env).await;
        app.register(targets.named(&["weather", "zeta"])).await;
        all_written(&app).await;
        let mut calls = 0;
        for input in ["first", "second"] {
            calls = server.seen().len();
            let reply = app.route(json!({"input": input})).await;
            assert_eq!(reply["output"], "zeta answers", "{name}");
            let decision = &reply["decision"];
            let probability = decision["probabilities"]["zeta"].as_f64().unwrap();
            assert!((probability - 0.55).abs() < 1e-6, "{name}: {decision}");
        }
        let last = server.last();
        assert_eq!(last.number, calls, "{name}");
        assert_eq!(last.header("authorization"), Some("Bearer k"));
        assert_eq!(last.json["logprobs"] == true, has_logprobs, "{name}");
        let thinks = (provider.thinks_without).is_some_and(|field| last.json[field].is_null());
        assert!(!thinks, "{name}");
        let log = app.log_with("is asked with").await;
        assert_eq!(log.matches("is asked with").count(), 1, "{name}");
    }
}

#[tokio::test]
async fn check_prints_settings_that_give_the_same_request_and_the_cost_of_a_decision() {
    let dir = tempfile::tempdir().unwrap();
    for (name, provider, _) in providers() {
        let server = provider.start().await;
        let check = async |settings: &str| {
            let entry = format!(
                "kind = 'chat', model = 'm', url = '{}'{settings}",
                server.url
            );
            let agents = format!(
                "{{ name = 'weather', url = '{URL}' }}, {{ name = 'zeta', url = '{URL}' }}"
            );
            let file = dir.path().join("router.toml");
            std::fs::write(
                &file,
                format!("models = [{{ {entry} }}]\nagents = [{agents}]"),
            )
            .unwrap();
            let ran = Ran::of(command().args(["check", "--config"]).arg(file), b"").await;
            let cost = "among 2 agents takes 1 call, with 120 input and 7 output tokens";
            ran.exits(0).says("goes to zeta (0.55)").says(cost).stdout
        };
        let report = check("").await;
        let found = server.last();
        let (_, rest) = report.split_once("accepts: ").unwrap();
        check(&format!(", {}", rest.lines().next().unwrap())).await;
        let pinned = server.last();
        assert_eq!(
            (pinned.number, pinned.json),
            (found.number + 1, found.json),
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_decision_among_255_agents_is_one_call_with_the_custom_wording() {
    let server = Mock::start(async |_| says(json!({"n254": 0.9, "n7": 0.1}))).await;
    let app = TestApp::start(&(config(&server) + "[[models]]\nkind = 'llm'")).await;
    let examples = [
        "Where is the invoice for my last order?",
        "I was charged twice",
        "Refund it",
    ];
    let agent = |n| json!({"name": format!("n{n}"), "url": URL, "description": "Invoices ".repeat(15), "examples": examples});
    app.register((0..255).map(agent).collect()).await;
    for (number, mut request) in [
        json!({"choice_question": "Custom n254?", "min_probability": 0.5}),
        json!({"relevance_question_template": "Custom {{name}}?", "activation_threshold": 0.5}),
    ]
    .into_iter()
    .enumerate()
    {
        request["input"] = "x".into();
        request["dry_run"] = true.into();
        let decision = &app.route(request).await["decision"];
        assert_eq!(decision["selected"], json!(["n254"]));
        assert_eq!(decision["probabilities"]["n8"], 0.0);
        assert_eq!(server.last().number, number);
        assert!(server.last().text.contains("Custom n254?"));
    }
}

#[tokio::test]
async fn a_model_and_its_token_endpoint_on_loopback_are_never_called_through_a_proxy() {
    let (server, proxy) = (llm().await, llm().await);
    let token = json!({"access_token": "t", "token_type": "Bearer"});
    let tokens = Mock::start(move |_| ready(json_reply(token.clone()))).await;
    let oauth2 = format!(
        "oauth2 = {{ token_url = '{}', client_id = 'a', client_secret = 'b' }}",
        tokens.url
    );
    let env = [
        ("HTTP_PROXY", &*proxy.url),
        ("http_proxy", &proxy.url),
        ("NO_PROXY", ""),
        ("no_proxy", ""),
    ];
    for host in ["127.0.0.1", "localhost"] {
        let config = format!("{}{oauth2}\n[[models]]\nkind = 'llm'", config(&server));
        let app = TestApp::start_with(&config.replace("127.0.0.1", host), &env).await;
        app.register(agents()).await;
        assert_eq!(decide(&app, RAIN).await["selected"], json!(["weather"]));
    }
    assert!(proxy.seen().is_empty());
}
