//! Tests of a client's sampling and length options, and of the tokens that a reply reports.

use serde_json::{Value, json};

use super::llm::{Setup, setup, with};
use super::{CHAT, chat};

const RESPONSES: &str = "/v1/responses";

#[tokio::test]
async fn sampling_and_length_options_go_to_a_single_openai_agent() {
    let Setup { app, llm, .. } = &setup().await;
    let options =
        json!({"temperature": 0.2, "top_p": 0.9, "stop": ["\n"], "max_tokens": 50, "seed": 7});
    let request = with(chat("agent/llm", "x"), options.clone());
    let reply = app.post(CHAT, request).await.expect(200);
    assert_eq!(reply["decision"]["warnings"], Value::Null);
    assert_eq!(llm.last().json, with(llm.last().json, options));

    let request = json!({
        "model": "agent/llm", "input": "x",
        "temperature": 0.2, "max_output_tokens": 50, "reasoning": {"effort": "low"},
    });
    app.post(RESPONSES, request).await.expect(200);
    let sent = json!({"temperature": 0.2, "max_completion_tokens": 50, "reasoning_effort": "low"});
    assert_eq!(llm.last().json, with(llm.last().json, sent));
}

#[tokio::test]
async fn any_other_selection_names_the_options_in_a_warning() {
    let Setup { app, llm, .. } = &setup().await;
    let options = json!({"temperature": 0.2, "stop": null, "max_tokens": 50});
    for request in [
        chat("agent/plain", "x"),
        chat("router/many", "llm=0.9 other_llm=0.9"),
    ] {
        let reply = app.post(CHAT, with(request, options.clone())).await;
        let warnings = reply.expect(200)["decision"]["warnings"].to_string();
        assert!(
            warnings.contains("(temperature, max_tokens) were left out"),
            "{warnings}"
        );
    }
    assert!(!llm.last().text.contains("temperature"));
}

#[tokio::test]
async fn an_agents_extra_body_caps_the_length_and_fixes_the_other_options() {
    let Setup { app, llm, .. } = &setup().await;
    let extra_body = json!({"max_tokens": 100, "temperature": 0.0});
    app.register(json!({
        "name": "strict", "protocol": "openai", "url": llm.url, "model": "m", "extra_body": extra_body,
    }))
    .await;
    for (options, max_tokens, warning) in [
        (json!({"max_tokens": 20, "temperature": 0}), 20, None),
        (json!({"max_completion_tokens": 20}), 20, None),
        (json!({"max_tokens": 5000}), 100, Some("max_tokens")),
        (json!({"max_tokens": -1}), 100, Some("max_tokens")),
        (json!({"temperature": 1}), 100, Some("temperature")),
    ] {
        let request = with(chat("agent/strict", "x"), options.clone());
        let reply = app.post(CHAT, request).await.expect(200);
        let sent = llm.last().json;
        assert_eq!(
            json!([
                sent["max_tokens"],
                sent["max_completion_tokens"],
                sent["temperature"].as_f64()
            ]),
            json!([max_tokens, null, 0.0]),
            "{options}"
        );
        let expected = warning
            .map(|it| format!("strict: used the {it} of its extra_body, and not the request's"));
        assert_eq!(
            reply["decision"]["warnings"][0],
            json!(expected),
            "{options}"
        );
    }
}

#[tokio::test]
async fn usage_adds_the_agents_tokens_to_the_decisions() {
    let Setup { app, llm, .. } = &setup().await;
    let request = chat("router/many", "llm=0.9 other_llm=0.9");
    let expected = json!({"prompt_tokens": 210, "completion_tokens": 42, "total_tokens": 252});
    assert_eq!(app.post(CHAT, request).await.expect(200)["usage"], expected);

    let request = chat("router/many", "llm=0.8 other_llm=0.8");
    let asks = json!({"stream_options": {"include_usage": true}});
    let chunks = app
        .stream(CHAT, with(request.clone(), asks))
        .await
        .rest()
        .await;
    assert_eq!(chunks[chunks.len() - 2].1["usage"], expected);
    app.stream(CHAT, request).await.rest().await;
    assert!(!llm.last().text.contains("stream_options"));

    let request = json!({"model": "agent/llm", "input": "x"});
    let events = app.stream(RESPONSES, request).await.rest().await;
    let (_, completed) = events.last().unwrap();
    assert_eq!(completed["response"]["usage"]["total_tokens"], 120);
}

#[tokio::test]
async fn one_token_limit_is_sent_and_options_that_only_some_servers_take_get_a_warning() {
    let Setup { app, llm, .. } = &setup().await;
    let options = json!({"max_tokens": 5, "max_completion_tokens": 9, "top_k": 3});
    let reply = app.post(CHAT, with(chat("agent/llm", "x"), options)).await;
    assert_eq!(
        reply.expect(200)["decision"]["warnings"],
        json!(["top_k was left out: set it in the agent's extra_body"])
    );
    let sent = llm.last().json;
    assert_eq!(
        json!([
            sent["max_tokens"],
            sent["max_completion_tokens"],
            sent["top_k"]
        ]),
        json!([null, 9, null])
    );
}
