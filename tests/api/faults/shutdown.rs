//! Tests that kill the process, or signal it to stop, while it is busy.

use std::collections::HashMap;

use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::support::{Model, TestApp, soon};

const KILLS: usize = 50;
const WRITERS: usize = 4;

/// Registers pairs of agents until the server is gone, and reports each pair that it acknowledged.
async fn write(
    request: reqwest::RequestBuilder,
    writer: String,
    acknowledged: watch::Sender<Vec<String>>,
) {
    for number in 0.. {
        let pair = format!("{writer}-{number}");
        let agent = |half| json!({"name": format!("{pair}{half}"), "url": "http://127.0.0.1:0/", "tags": [pair]});
        let request = request
            .try_clone()
            .unwrap()
            .body(json!([agent("a"), agent("b")]).to_string());
        let Ok(reply) = request.send().await else {
            return;
        };
        assert_eq!(reply.status(), 201);
        acknowledged.send_modify(|pairs| pairs.push(pair));
    }
}

async fn all_agents(app: &TestApp) -> Vec<Value> {
    let mut agents = Vec::new();
    let mut cursor = String::new();
    loop {
        let mut page = app
            .get(&format!("/agents?limit=1000&cursor={cursor}"))
            .await
            .expect(200);
        agents.append(page["agents"].as_array_mut().unwrap());
        match page["next_cursor"].as_str() {
            Some(next) => cursor = next.into(),
            None => return agents,
        }
    }
}

#[tokio::test]
async fn every_acknowledged_write_survives_a_kill_and_none_is_partially_applied() {
    let model = Model::start().await;
    let mut app = TestApp::start(&model.config()).await;
    let (acknowledged, mut pairs) = watch::channel(Vec::new());
    for round in 0..KILLS {
        let enough = pairs.borrow().len() + 1 + round % WRITERS;
        let mut writers = JoinSet::new();
        for writer in 0..WRITERS {
            let request = app.request(reqwest::Method::POST, "/agents");
            writers.spawn(write(
                request,
                format!("w{round}-{writer}"),
                acknowledged.clone(),
            ));
        }
        soon(pairs.wait_for(|pairs| pairs.len() >= enough))
            .await
            .unwrap();
        app = app.restart().await;
        soon(writers.join_all()).await;
    }
    let mut halves = HashMap::new();
    for agent in all_agents(&app).await {
        *halves
            .entry(agent["tags"][0].as_str().unwrap().to_owned())
            .or_insert(0) += 1;
    }
    halves
        .iter()
        .for_each(|(pair, count)| assert_eq!(*count, 2, "{pair}"));
    for pair in pairs.borrow().iter() {
        assert!(halves.contains_key(pair), "{pair} was lost");
    }
}

#[test]
fn the_example_deployments_allow_the_whole_shutdown_timeout() {
    let number_after = |text: &str, name: &str| -> u64 {
        let (_, rest) = text.split_once(name).unwrap();
        let mut numbers = rest.split(|c: char| !c.is_ascii_digit());
        numbers.next().unwrap().parse().unwrap()
    };
    let reference = include_str!("../../../config/reference.toml");
    let compose = include_str!("../../../config/compose.yaml");
    let kubernetes = include_str!("../../../config/kubernetes.yaml");
    let timeout = number_after(reference, "shutdown_timeout_ms = ") / 1000;
    assert!(number_after(compose, "stop_grace_period: ") > timeout);
    let pause = number_after(kubernetes, "seconds: ");
    assert!(number_after(kubernetes, "terminationGracePeriodSeconds: ") > pause + timeout);
}

#[cfg(unix)]
mod sigterm {
    use futures_util::future::join_all;
    use tokio::net::TcpStream;

    use super::super::{begin, held_model};
    use super::*;
    use crate::support::{Mock, eventually, routing};

    #[tokio::test]
    async fn every_request_in_flight_is_answered_and_its_turn_is_kept() {
        let (model, release) = held_model().await;
        let agents = Mock::agents().await;
        let config = format!("{}timeout_ms = 110000\n", Model::config_for(&model));
        let mut app = TestApp::start(&config).await;
        app.register(agents.named(&["a", "b"])).await;
        let _idle = TcpStream::connect(app.address).await.unwrap();
        let request = |n: usize| json!({"input": format!("a=0.99 {n}"), "conversation_id": "c", "stream": n.is_multiple_of(2)});
        let calls: Vec<_> = (0..40).map(|n| begin(&app, request(n))).collect();
        model.arrived(40).await;
        app.terminate().await;
        eventually(async || TcpStream::connect(app.address).await.is_err()).await;
        release.send_replace(true);
        for reply in join_all(calls).await {
            let reply = reply.unwrap();
            assert!(
                reply.status == 200 && reply.text.contains(r#""output":"a answers""#),
                "{reply:?}"
            );
            assert_eq!(reply.header("connection"), "close");
        }
        assert!(app.exited().await.success());
        assert!(!app.dir().join("decision-router.db-wal").exists());

        let app = app.restart().await;
        let kept = app.get("/conversations/c").await.expect(200);
        assert_eq!(kept["history"].as_array().unwrap().len(), 80);
    }

    #[tokio::test]
    async fn busy_clients_get_answers_until_their_connections_are_refused() {
        let (mut app, _model, agents) = routing("", &["a", "b"]).await;
        let keep_asking = async || {
            let mut answered = 0;
            loop {
                let request = app.request(reqwest::Method::POST, "/route");
                match request.body(r#"{"input": "a=0.99"}"#).send().await {
                    Ok(reply) => assert!(reply.text().await.unwrap().contains("a answers")),
                    Err(error) if error.is_connect() => return answered,
                    Err(error) => panic!("an accepted request failed: {error:?}"),
                }
                answered += 1;
            }
        };
        let stop = async {
            agents.arrived(200).await;
            app.terminate().await;
        };
        let (answered, ()) =
            soon(async { tokio::join!(join_all((0..16).map(|_| keep_asking())), stop) }).await;
        assert_eq!(answered.into_iter().sum::<usize>(), agents.seen().len());
        assert!(app.exited().await.success());
    }

    #[tokio::test]
    async fn ctrl_c_stops_the_server_as_sigterm_does() {
        let (mut app, _model, _agents) = routing("", &["a"]).await;
        let kill = tokio::process::Command::new("sh")
            .args(["-c", &format!("kill -INT {}", app.pid())])
            .status();
        assert!(kill.await.unwrap().success());
        assert_eq!(app.exited().await.code(), Some(0));
        app.log_with("shutting down").await;
    }

    #[tokio::test]
    async fn the_wait_ends_at_the_shutdown_timeout_or_at_a_second_signal() {
        for (config, signals) in [("[server]\nshutdown_timeout_ms = 100\n", 1), ("", 2)] {
            let (mut app, _model, agents) = routing(config, &["hanging"]).await;
            let _stream = app.stream("/route", json!({"input": "hi"})).await;
            agents.arrived(1).await;
            for _ in 0..signals {
                app.terminate().await;
                app.log_with("shutting down").await;
            }
            assert_eq!(app.exited().await.code(), Some(signals - 1));
            agents.ended(1).await;
        }
    }
}
