//! Tests of invalid input, and of the problem responses that it produces.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Reply, each, routing};

#[tokio::test]
async fn each_bad_value_is_named_before_any_model_is_asked() {
    let (app, model, _agents) = routing("", &["a", "b"]).await;
    for (field, value, expected) in [
        ("input", json!(null), "input is required"),
        ("input", json!(" \n"), "must not be blank"),
        ("input", json!({}), "at least one member"),
        ("input", json!(["x"]), "must be text, or an object"),
        ("decision_input", json!(""), "must not be blank"),
        ("context", json!("x"), "must be an object"),
        (
            "history",
            json!([{"role": "robot", "content": "x"}]),
            "history[0].role",
        ),
        (
            "history",
            json!([{"role": "user"}]),
            "history[0].content is required",
        ),
        ("conversation_id", json!(""), "1 to 256 bytes"),
        ("dry_run", json!("yes"), "must be true or false"),
        ("router", json!("x"), "[routers.NAME]"),
        (
            "activation_threshold",
            json!(0),
            "strictly between 0 and 1, got 0",
        ),
        (
            "activation_threshold",
            json!(-0.1),
            "strictly between 0 and 1, got -0.1",
        ),
        (
            "activation_threshold",
            json!(1.5),
            "activation_threshold must be strictly between 0 and 1, got 1.5",
        ),
        ("min_probability", json!(1), "strictly between 0 and 1"),
        ("choice_question", json!(" "), "must not be blank"),
        (
            "choice_question",
            json!("x".repeat(2049)),
            "at most 2048 bytes",
        ),
        (
            "relevance_question_template",
            json!("Is it?"),
            "must hold {{name}} or {{description}}",
        ),
        (
            "relevance_question_template",
            json!("{{name}} {{input}}"),
            "got {{input}}",
        ),
        (
            "tool_execution_mode",
            json!("FAST"),
            "NONE, SEQUENTIAL, PARALLEL or PARALLEL_SUBSCRIBE",
        ),
        ("on_error", json!("stop"), "`continue` or `abort`"),
        ("max_agents", json!(65), "at most the router's own, 64"),
        (
            "timeout_ms",
            json!(120_001),
            "at most the router's own, 120000",
        ),
        (
            "threshold",
            json!(0.5),
            "did you mean activation_threshold?",
        ),
    ] {
        let mut request = json!({"input": "x"});
        request[field] = value;
        let refusal = app.post("/route", request).await;
        assert!(
            refusal.problem(422, "invalid_request").contains(expected),
            "{}",
            refusal.text
        );
    }
    let several = app
        .post("/route", json!({"imput": "x", "max_agents": 0}))
        .await;
    assert_eq!(
        each(&several.expect(422)["errors"], "field"),
        json!(["input", "max_agents", "imput"])
    );
    assert!(model.seen().is_empty());
}

#[tokio::test]
async fn json_is_accepted_with_any_content_type_a_byte_order_mark_and_crlf() {
    let (app, _model, agents) = routing("", &["a"]).await;
    let request = app
        .request(Method::POST, "/route")
        .header("content-type", "application/x-www-form-urlencoded");
    Reply::to(request.body("\u{feff}{\r\n  \"input\": {\r\n \"q\": \"é\"}\r\n}\r\n"))
        .await
        .expect(200);
    assert_eq!(agents.last().text, r#"{"input":{"q":"é"}}"#);
}

#[tokio::test]
async fn rejections_by_the_framework_are_problem_responses_too() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    let post = |body: &[u8]| Reply::to(app.request(Method::POST, "/route").body(body.to_vec()));
    for (body, expected) in [
        (&b""[..], "is empty"),
        (b"{\"input\": }", "line 1 column 11"),
        (b"\xFF\xFE{\0}\0", "UTF-8"),
        (b"{} x", "trailing"),
    ] {
        assert!(
            post(body)
                .await
                .problem(400, "malformed_json")
                .contains(expected)
        );
    }
    assert_eq!(
        post(b"[1]").await.problem(422, "invalid_request"),
        "the body must be a JSON object"
    );
    app.get("/nowhere").await.problem(404, "not_found");
    app.get("/agents/%FF").await.problem(404, "not_found");
    let wrong_method = app.get("/route").await;
    wrong_method.problem(405, "method_not_allowed");
    assert_eq!(wrong_method.header("allow"), "POST");
}

#[tokio::test]
async fn the_committed_openapi_file_matches_the_generated_one() {
    let (app, _model, _agents) = routing("", &[]).await;
    let current = app.get("/openapi.yaml").await.text == include_str!("../../openapi.yaml");
    assert!(
        current,
        "openapi.yaml is stale; run `cargo run -- openapi > openapi.yaml`"
    );
}

#[tokio::test]
async fn the_openapi_file_describes_exactly_the_fields_that_are_read() {
    let (app, _model, _agents) = routing("", &[]).await;
    for (path, schema) in [("/route", "RouteRequest"), ("/agents", "AgentFields")] {
        let refusal = app.post(path, json!({"zzz": 1})).await.expect(422);
        let last = refusal["errors"]
            .as_array()
            .unwrap()
            .last()
            .map(|error| &error["message"]);
        let (_, known) = last
            .and_then(Value::as_str)
            .unwrap()
            .split_once("the known ones are ")
            .unwrap();
        let (_, rest) = include_str!("../../openapi.yaml")
            .split_once(&format!("\n    {schema}:\n"))
            .unwrap();
        let (_, properties) = rest.split_once("      properties:\n").unwrap();
        let lines = properties
            .lines()
            .map_while(|line| line.strip_prefix("        "));
        let mut described: Vec<&str> = lines
            .filter(|line| !line.starts_with(' '))
            .map(|line| line.trim_end_matches(':'))
            .collect();
        let mut known: Vec<&str> = known.split(", ").collect();
        described.sort_unstable();
        known.sort_unstable();
        assert_eq!(described, known);
    }
}

#[tokio::test]
async fn a_bad_query_parameter_is_explained_in_plain_language() {
    let (app, _model, _agents) = routing("", &[]).await;
    for (path, detail) in [
        (
            "/agents?limt=1",
            "limt is not a known field; did you mean limit?",
        ),
        (
            "/overlaps?zzz=1",
            "zzz is not a known field; the known ones are limit",
        ),
        (
            "/agents?limit=abc",
            "limit must be a whole number within its range",
        ),
        (
            "/agents?limit=-1",
            "limit must be a whole number within its range",
        ),
        ("/decisions?below=low", "below must be a number"),
        ("/decisions?fallback=yes", "fallback must be true or false"),
    ] {
        assert_eq!(app.get(path).await.problem(422, "invalid_request"), detail);
    }
}
