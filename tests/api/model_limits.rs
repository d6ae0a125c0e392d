//! Tests with model servers that limit the size of a request, reject an option, or decline to answer.

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::support::{Mock, Model, Seen, TestApp, json_reply};

/// Registers the agents `n0`, `n1` and so on, each with a description of this many words.
async fn register(app: &TestApp, count: usize, words: usize) {
    // Every request here is a dry run, so no agent is called.
    let url = Mock::agents().await.url;
    let agent = |n| {
        let description = "invoices ".repeat(words);
        json!({"name": format!("n{n}"), "url": url, "description": description})
    };
    app.register((0..count).map(agent).collect()).await;
}

fn chat_config(server: &Mock) -> String {
    Model::config_for(server).replace("systemone", "chat")
}

fn chat_reply(tokens: &[&str]) -> axum::response::Response {
    let position = |token: &&str| {
        let top = json!([{"token": token, "logprob": -0.02}, {"token": "B", "logprob": -4.0}]);
        json!({"token": token, "top_logprobs": top})
    };
    let content: Value = tokens.iter().map(position).collect();
    let message = json!({"content": tokens.concat()});
    json_reply(json!({"choices": [{"message": message, "logprobs": {"content": content}}]}))
}

fn largest_body(server: &Mock) -> usize {
    let bodies = server.seen();
    bodies.iter().map(|seen| seen.text.len()).max().unwrap()
}

#[tokio::test]
async fn long_descriptions_are_split_over_calls_of_64_kib_and_any_agent_can_win() {
    let model = Model::start().await;
    let app = TestApp::start(&(model.config() + "max_options = 255\nmax_questions = 256")).await;
    register(&app, 255, 100).await;
    for padding in [String::new(), "語".repeat(15_000)] {
        for threshold in [None, Some(0.5)] {
            for name in ["n0", "n131", "n254"] {
                let input = format!("{name}=0.9 {padding}");
                let request =
                    json!({"input": input, "activation_threshold": threshold, "dry_run": true});
                let decision = &app.route(request).await["decision"];
                assert_eq!(decision["selected"], json!([name]));
                assert!(!decision["warnings"].to_string().contains("max_request"));
            }
        }
    }
    assert!(largest_body(&model) <= 64 * 1024);
}

#[tokio::test]
async fn texts_that_cannot_be_split_are_shortened_with_a_warning() {
    let model = Model::start().await;
    let app = TestApp::start(&(model.config() + "max_request_bytes = 4096")).await;
    register(&app, 3, 400).await;
    let input = format!("n2=0.9 {}", "\\語".repeat(5000));
    for threshold in [None, Some(0.5)] {
        let request = json!({"input": input, "activation_threshold": threshold, "dry_run": true});
        let decision = &app.route(request).await["decision"];
        assert_eq!(decision["selected"], json!(["n2"]));
        let warnings = decision["warnings"].to_string();
        assert_eq!(
            warnings.matches("max_request_bytes").count(),
            2,
            "{warnings}"
        );
    }
    assert!(largest_body(&model) <= 4096);
}

#[tokio::test]
async fn the_example_for_ollama_stays_within_its_default_context() {
    let model = Mock::start(async |seen: Seen| {
        let ids = seen.json["response_format"]["json_schema"]["schema"]["properties"].as_object();
        match ids.and_then(|ids| ids.keys().next()) {
            Some(id) => chat_reply(&[&json!({id: 1}).to_string()]),
            None => chat_reply(&["A"]),
        }
    })
    .await;
    let config = include_str!("../../config/ollama.toml");
    let app = TestApp::start(&config.replace("http://127.0.0.1:11434", &model.url)).await;
    register(&app, 255, 100).await;
    for input in ["hello".to_owned(), "word ".repeat(4000), "語".repeat(9000)] {
        app.route(json!({"input": input, "dry_run": true})).await;
    }
    // 4,096 tokens at two and a half bytes each.
    assert!(largest_body(&model) <= 10_240);
}

#[tokio::test]
async fn a_refusal_in_words_is_a_failure_and_not_the_ninth_option() {
    let model = Mock::start(async |_| chat_reply(&["I", " cannot", " help", " with"])).await;
    let app = TestApp::start(&(chat_config(&model) + "probabilities = 'logprobs'")).await;
    register(&app, 10, 1).await;
    let request = json!({"input": "x", "dry_run": true});
    let reply = app.post("/route", request).await;
    let detail = reply.problem(502, "decision_failed");
    assert!(detail.contains("began a sentence"), "{detail}");
}

#[tokio::test]
async fn a_rejected_option_of_a_fixed_form_names_the_cause_and_a_setting_that_fixes_it() {
    let message = "Unsupported parameter: 'max_tokens' is not supported with this model. \
                   Use 'max_completion_tokens' instead.";
    let direct = json!({"error": {"message": message, "param": "max_tokens"}});
    let metadata = json!({"raw": direct.to_string()});
    let wrapped = json!({"error": {"message": "Provider returned error", "metadata": metadata}});
    for error in [direct, wrapped] {
        let model = Mock::start(move |seen: Seen| {
            std::future::ready(match seen.json.get("max_tokens") {
                Some(_) => (StatusCode::BAD_REQUEST, json_reply(error.clone())),
                None => (StatusCode::OK, chat_reply(&["A"])),
            })
        })
        .await;
        let ask = async |setting: &str| {
            let app = TestApp::start(&(chat_config(&model) + setting)).await;
            register(&app, 2, 1).await;
            let request = json!({"input": "x", "dry_run": true});
            app.post("/route", request).await
        };
        let provider = "extra_body = { provider = { require_parameters = true } }";
        let rejected = ask(&format!("probabilities = 'logprobs'\n{provider}")).await;
        let detail = rejected.problem(502, "decision_failed");
        let advice = format!(r#"{message}; probabilities = "auto" "#);
        assert!(detail.contains(&advice), "{detail}");
        ask(r#"probabilities = "auto""#).await.expect(200);
    }
}

#[tokio::test]
async fn a_prompt_beyond_the_models_window_names_a_setting_that_fixes_it() {
    let model = Mock::start(async |seen: Seen| match seen.text.len() / 3 {
        ..=2050 => (StatusCode::OK, Model::answer(&seen)),
        tokens => {
            let error = format!("prompt for 26 options has {tokens} tokens, but the limit is 2050");
            (StatusCode::BAD_REQUEST, json_reply(json!({"error": error})))
        }
    })
    .await;
    let ask = async |setting: &str| {
        let app = TestApp::start(&(Model::config_for(&model) + setting)).await;
        register(&app, 26, 30).await;
        app.post("/route", json!({"input": "n9=0.9", "dry_run": true}))
            .await
    };
    let rejected = ask("").await;
    let detail = rejected.problem(502, "decision_failed");
    assert!(detail.contains("lower max_request_bytes"), "{detail}");
    ask("max_request_bytes = 6000").await.expect(200);
}
