//! Tests of `fallback_on_unavailable`.

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

use crate::support::{Mock, Model, TestApp, each, routing};

const CONFIG: &str = "[routing]\nfallback_agent = 'human'\nfallback_on_unavailable = true\n";

/// Starts a router whose agents `down` and `down2` refuse connections for as long as the socket
/// exists.
async fn setup(config: &str) -> (TestApp, Mock, (Model, TcpSocket)) {
    let (app, model, agents) = routing(config, &["a", "fail", "hang", "human"]).await;
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    app.register(json!([{"name": "down", "url": url}, {"name": "down2", "url": url}]))
        .await;
    (app, agents, (model, socket))
}

fn assert_failed_over(reply: &Value) {
    let decision = &reply["decision"];
    assert_eq!(
        json!([
            reply["status"],
            decision["reason"],
            decision["fallback_cause"],
            decision["selected"]
        ]),
        json!(["ok", "fallback", "agent_unavailable", ["human"]]),
    );
    assert_eq!(each(&reply["results"], "agent"), json!(["human"]));
}

#[tokio::test]
async fn the_fallback_agent_answers_for_an_agent_that_is_unreachable_or_whose_breaker_is_open() {
    let (app, agents, _running) = setup(CONFIG).await;
    let mut warnings = Vec::new();
    for _ in 0..15 {
        let mut reply = app
            .route(json!({"input": "down=0.9", "conversation_id": "c"}))
            .await;
        assert_failed_over(&reply);
        assert_eq!(reply["output"], "human answers");
        warnings.push(reply["decision"]["warnings"][0].take().to_string());
    }
    assert!(warnings[0].contains("down: "), "{warnings:?}");
    assert!(warnings[14].contains("keeps failing"), "{warnings:?}");
    let sent = agents.last().json;
    assert_eq!(sent["fallback"]["cause"], "agent_unavailable");
    assert_eq!(sent["history"][1]["agent"], "human");
}

#[tokio::test]
async fn the_fallback_agent_answers_for_an_agent_that_has_too_many_calls() {
    let (app, agents, _running) =
        setup(&format!("{CONFIG}[limits]\nmax_in_flight_per_agent = 1")).await;
    let _first = app.stream("/route", json!({"input": "hang=0.9"})).await;
    agents.arrived(1).await;
    assert_failed_over(&app.route(json!({"input": "hang=0.9"})).await);
}

#[tokio::test]
async fn it_is_off_by_default_and_a_request_may_turn_it_on() {
    let (app, _agents, _running) = setup("[routing]\nfallback_agent = 'human'").await;
    app.post("/route", json!({"input": "down=0.9"}))
        .await
        .problem(502, "agents_failed");
    assert_failed_over(
        &app.route(json!({"input": "down=0.9", "fallback_on_unavailable": true}))
            .await,
    );
}

#[tokio::test]
async fn a_request_that_any_selected_agent_may_have_received_is_not_sent_again() {
    let (app, agents, _running) = setup(CONFIG).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    app.register(json!([{"name": "cut", "url": url}])).await;
    let hang_up = async {
        listener
            .accept()
            .await
            .unwrap()
            .0
            .read(&mut [0; 4096])
            .await
            .unwrap()
    };
    let (reply, _) = tokio::join!(app.post("/route", json!({"input": "cut=0.9"})), hang_up);
    reply.problem(502, "agents_failed");

    app.post("/route", json!({"input": "fail=0.9"}))
        .await
        .problem(502, "agents_failed");
    let several = |input| json!({"input": input, "activation_threshold": 0.5});
    app.post("/route", several("down=0.9 fail=0.9"))
        .await
        .problem(502, "agents_failed");
    assert_eq!(
        app.route(several("down=0.9 a=0.9")).await["status"],
        "partial"
    );
    assert!(agents.seen().iter().all(|seen| seen.path != "/human"));

    let reply = app.route(several("down=0.9 down2=0.9")).await;
    assert_failed_over(&reply);
    assert_eq!(reply["output"], json!({"human": "human answers"}));
}

#[tokio::test]
async fn an_agent_that_accepted_the_request_and_then_went_down_is_not_replaced() {
    let (app, _agents, _running) = setup(CONFIG).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    app.register(json!([{"name": "later", "url": url}])).await;
    let accept_once = async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        drop(listener);
        assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
        let reply = "HTTP/1.1 202 Accepted\r\nlocation: /run\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
        stream.write_all(reply.as_bytes()).await.unwrap();
        stream
    };
    let (reply, _stream) = tokio::join!(
        app.post("/route", json!({"input": "later=0.9"})),
        accept_once
    );
    assert!(
        reply
            .problem(502, "agents_failed")
            .contains("a poll for the result failed")
    );
}

#[tokio::test]
async fn the_fallback_agent_answers_for_an_agent_that_has_no_token() {
    let (app, agents, _running) = setup(CONFIG).await;
    let oauth2 = json!({"token_url": format!("{}/fail", agents.url), "client_id": "c", "client_secret": "s3cret-value"});
    app.register(
        json!([{"name": "locked", "url": format!("{}/locked", agents.url), "oauth2": oauth2}]),
    )
    .await;
    assert_failed_over(&app.route(json!({"input": "locked=0.9"})).await);
}

#[tokio::test]
async fn a_stream_announces_the_fallback_agent_and_a_chat_shows_only_its_answer() {
    let (app, _agents, _running) = setup(&format!("{CONFIG}activation_threshold = 0.5")).await;
    let events = app
        .stream("/route", json!({"input": "down=0.9"}))
        .await
        .rest()
        .await;
    let names = Vec::from_iter(events.iter().map(|(name, _)| name.as_str()));
    assert_eq!(
        names,
        ["decision", "result", "decision", "delta", "result", "done"]
    );
    assert_failed_over(&events[5].1);

    let chat =
        json!({"model": "router", "messages": [{"role": "user", "content": "down=0.9 down2=0.9"}]});
    let chunks = app.stream("/v1/chat/completions", chat).await.rest().await;
    let texts = chunks
        .iter()
        .filter_map(|(_, chunk)| chunk["choices"][0]["delta"]["content"].as_str());
    assert_eq!(texts.collect::<String>(), "human answers");
    assert_eq!(
        chunks[chunks.len() - 2].1["decision"]["fallback_cause"],
        "agent_unavailable"
    );
}

#[tokio::test]
async fn the_unavailable_agents_failure_is_still_recorded() {
    let (app, _agents, _running) = setup(CONFIG).await;
    app.route(json!({"input": "down=0.9"})).await;
    let logged = &app.get("/decisions").await.expect(200)["decisions"][0];
    assert_eq!(
        json!([logged["failed"], logged["selected"]]),
        json!([["down"], ["human"]])
    );
    let metrics = app.get("/metrics").await.text;
    let counts_failure = |line: &str| {
        line.contains(r#"agent="down""#) && line.contains("error") && line.ends_with(" 1")
    };
    assert!(metrics.lines().any(counts_failure), "{metrics}");
}
