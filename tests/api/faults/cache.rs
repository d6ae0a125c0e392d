//! Tests of the decision cache, and of model calls that identical requests share.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use super::{begin, held_model, in_flight_reaches, metric};
use crate::support::{Mock, Model, Seen, TestApp, eventually, routing};

const HITS: &str = "router_cache_lookups_total{model=\"double\",outcome=\"hit\"}";

async fn is_cached(app: &TestApp, request: &Value) -> bool {
    app.route(request.clone()).await["decision"]["cached"] == true
}

async fn serving(config: &str) -> (TestApp, Mock) {
    let app = TestApp::start(config).await;
    let agents = Mock::agents().await;
    app.register(agents.named(&["a", "b"])).await;
    (app, agents)
}

#[tokio::test]
async fn a_repeated_request_asks_no_model_and_costs_no_tokens_but_calls_its_agent() {
    let (app, model, agents) = routing("", &["a", "b"]).await;
    let first = app.route(json!({"input": "a=0.99"})).await;
    let again = app
        .route(json!({"input": "a=0.99", "context": {"user": 2}}))
        .await;
    let first = &first["decision"];
    let again = &again["decision"];
    assert_eq!(
        json!([first["cached"], again["cached"], again["usage"]]),
        json!([false, true, null])
    );
    assert_eq!(first["probabilities"], again["probabilities"]);
    assert_eq!((model.seen().len(), agents.seen().len()), (1, 2));
    assert_eq!(metric(&app, "router_model_tokens_total").await, 12.0);
}

#[tokio::test]
async fn whatever_the_answer_depends_on_is_part_of_the_key() {
    let (app, _model, agents) = routing("", &["a", "b", "c"]).await;
    let turns = |said, agent| json!([{"role": "user", "content": said}, {"role": "assistant", "content": "ok", "agent": agent}]);
    let plain = json!({"input": "a=0.98"});
    for change in [
        json!({}),
        json!({"input": "b=0.98"}),
        json!({"input": {"x": "a=0.98"}}),
        json!({"input": r#"{"x":"a=0.98"}"#}),
        json!({"decision_input": "c=0.98"}),
        json!({"agents": ["a", "b"]}),
        json!({"agents": ["b", "a"]}),
        json!({"choice_question": "Who?"}),
        json!({"min_probability": 0.5}),
        json!({"activation_threshold": 0.5}),
        json!({"activation_threshold": 0.5, "relevance_question_template": "{{name}}?"}),
        json!({"history": turns("one", "a")}),
        json!({"history": turns("two", "a")}),
        json!({"history": turns("two", "b")}),
    ] {
        let mut request = plain.clone();
        request
            .as_object_mut()
            .unwrap()
            .extend(change.as_object().unwrap().clone());
        assert!(!is_cached(&app, &request).await, "{request}");
        assert!(is_cached(&app, &request).await, "{request}");
    }
    for edit in [json!({"description": "New"}), json!({"examples": ["new"]})] {
        app.send(Method::PATCH, "/agents/c", edit).await.expect(200);
        assert!(!is_cached(&app, &plain).await);
    }
    app.register(agents.named(&["d"])).await;
    assert!(!is_cached(&app, &plain).await);
}

#[tokio::test]
async fn a_cached_answer_is_compared_with_the_threshold_of_the_current_request() {
    let (app, model, _agents) = routing("", &["a", "b"]).await;
    for (threshold, selected) in [(0.5, json!(["a", "b"])), (0.7, json!(["a"]))] {
        let reply = app
            .route(json!({"input": "a=0.9 b=0.6", "activation_threshold": threshold}))
            .await;
        assert_eq!(reply["decision"]["selected"], selected);
    }
    assert_eq!(model.seen().len(), 1);
}

#[tokio::test]
async fn neither_a_failure_nor_the_low_confidence_answer_used_in_its_place_is_cached() {
    let unconfident = Model::start().await;
    let confident = Mock::start(async |mut seen: Seen| {
        seen.json["state"] = if seen.number == 0 { "b=7" } else { "b=0.99" }.into();
        Model::answer(&seen)
    })
    .await;
    let config = format!(
        "{}accept_above = 0.9\n{}",
        unconfident.config(),
        Model::config_for(&confident)
    );
    let (app, _agents) = serving(&config).await;
    for output in ["a answers", "b answers", "b answers"] {
        assert_eq!(
            app.route(json!({"input": "a=0.6 b=0.4"})).await["output"],
            output
        );
    }
    assert_eq!(confident.seen().len(), 2);
}

#[tokio::test]
async fn answers_expire_and_a_ttl_of_zero_keeps_none() {
    let request = json!({"input": "a=0.99"});
    let (app, _model, _agents) = routing("[cache]\nttl_secs = 0\n", &["a", "b"]).await;
    assert!(!is_cached(&app, &request).await && !is_cached(&app, &request).await);

    let (app, _model, _agents) = routing("[cache]\nttl_secs = 1\n", &["a", "b"]).await;
    eventually(async || is_cached(&app, &request).await).await;
    eventually(async || !is_cached(&app, &request).await).await;
}

#[tokio::test]
async fn the_cache_stays_within_max_bytes() {
    let (app, _model, _agents) = routing("[cache]\nmax_bytes = 4000\n", &["a", "b"]).await;
    for n in 0..50 {
        app.route(json!({"input": format!("a=0.99 {n}"), "dry_run": true}))
            .await;
    }
    let bytes = metric(&app, "router_cache_bytes").await;
    assert!((2000.0..=4000.0).contains(&bytes), "{bytes}");
}

#[tokio::test]
async fn identical_requests_share_a_call_that_outlives_the_one_that_began_it() {
    let (model, release) = held_model().await;
    let (app, agents) = serving(&Model::config_for(&model)).await;
    let first = begin(&app, json!({"input": "a=0.99"}));
    model.arrived(1).await;
    let others: Vec<_> = (0..9)
        .map(|_| begin(&app, json!({"input": "a=0.99"})))
        .collect();
    eventually(async || metric(&app, HITS).await == 9.0).await;
    drop(first);
    in_flight_reaches(&app, 9).await;
    release.send_replace(true);
    for reply in join_all(others).await {
        assert_eq!(reply.unwrap().expect(200)["output"], "a answers");
    }
    assert_eq!((model.seen().len(), agents.seen().len()), (1, 9));
}

#[tokio::test]
async fn a_shared_call_ends_when_its_last_waiter_leaves() {
    let (model, release) = held_model().await;
    let config = format!("{}timeout_ms = 110000\n", Model::config_for(&model));
    let (app, _agents) = serving(&config).await;
    let request = json!({"input": "a=0.99"});
    let waiters = [begin(&app, request.clone()), begin(&app, request.clone())];
    eventually(async || metric(&app, HITS).await == 1.0).await;
    model.arrived(1).await;
    drop(waiters);
    model.ended(1).await;
    release.send_replace(true);
    assert!(!is_cached(&app, &request).await);
    assert_eq!(model.seen().len(), 2);
}
