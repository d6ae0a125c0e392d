//! Tests against stand-ins for the servers of ADK for Java and ADK for Go, which are written from
//! their source. Both choose a session's id themselves.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::peers::{events, status};
use super::scripted::{adk_event, answer_of, ok, text};
use super::{failure, message, serving, streamed};
use crate::support::{Mock, Seen, eventually, json_reply};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Language {
    Java,
    Go,
}

struct Server {
    mock: Mock,
    url: String,
    /// The path of each session.
    sessions: Arc<Mutex<BTreeSet<String>>>,
}

impl Server {
    async fn start(language: Language) -> Self {
        let prefix = if language == Language::Go { "/api" } else { "" };
        let sessions = Arc::new(Mutex::new(BTreeSet::new()));
        let shared = Arc::clone(&sessions);
        let mock = Mock::start(move |seen: Seen| {
            std::future::ready(match seen.path.strip_prefix(prefix) {
                Some(path) => answer(language, path, &seen, &mut shared.lock().unwrap()),
                None => StatusCode::NOT_FOUND.into_response(),
            })
        })
        .await;
        Self {
            url: format!("{}{prefix}", mock.url),
            mock,
            sessions,
        }
    }

    fn session_count(&self) -> usize {
        self.sessions.lock().unwrap().len()
    }
}

fn record(url: &str) -> Value {
    json!({"name": "sky", "protocol": "adk", "url": url, "app": "app"})
}

fn answer(
    language: Language,
    path: &str,
    seen: &Seen,
    sessions: &mut BTreeSet<String>,
) -> Response {
    match (&*seen.method, path) {
        ("POST", "/run_sse") => run(language, seen, sessions),
        ("POST", _) => {
            let id = format!("own-{}", seen.number);
            sessions.insert(format!("{path}/{id}"));
            json_reply(json!({"id": id, "appName": "app", "state": {}, "events": []}))
        }
        ("GET", _) if sessions.contains(path) => json_reply(json!({})),
        ("DELETE", _) if sessions.remove(path) => StatusCode::NO_CONTENT.into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

fn run(language: Language, seen: &Seen, sessions: &BTreeSet<String>) -> Response {
    let [user, id] = ["userId", "sessionId"].map(|field| seen.json[field].as_str().unwrap());
    let exists = sessions.contains(&format!("/apps/app/users/{user}/sessions/{id}"));
    let input = seen.json["newMessage"]["parts"][0]["text"]
        .as_str()
        .unwrap();
    match language {
        // Spring answers every exception in the same way.
        Language::Java if !exists || input == "throw" => status(
            500,
            json!({"status": 500, "error": "Internal Server Error"}),
        ),
        Language::Go if !exists => {
            (StatusCode::NOT_FOUND, "failed to find the session").into_response()
        }
        Language::Go if input == "throw" => events(&[json!({"error": "it broke"})]),
        _ => {
            let mut event = adk_event("app", text(&format!("got: {input}")));
            if language == Language::Go {
                (event["errorCode"], event["errorMessage"]) = ("".into(), "".into());
                event["longRunningToolIds"] = Value::Null;
                event["actions"] = json!({"stateDelta": {}, "artifactDelta": null});
            }
            events(&[event])
        }
    }
}

fn turn(input: &str) -> Value {
    json!({"input": input, "conversation_id": "c"})
}

#[tokio::test]
async fn the_session_id_that_the_server_chooses_is_used_and_deleted() {
    for language in [Language::Java, Language::Go] {
        let server = Server::start(language).await;
        let (app, _model) = serving("", record(&server.url)).await;
        assert_eq!(
            answer_of(&app.route(json!({"input": "hi"})).await),
            ok("got: hi")
        );
        eventually(async || server.session_count() == 0).await;

        assert_eq!(app.route(turn("one")).await["output"], "got: one");
        let app = app.restart().await;
        assert_eq!(streamed(&app, turn("two")).await.0, ["got: two"]);
        assert_eq!(server.session_count(), 1);
    }
}

#[tokio::test]
async fn a_lost_session_is_replaced_but_a_run_that_throws_is_not_repeated() {
    for language in [Language::Java, Language::Go] {
        let server = Server::start(language).await;
        let (app, _model) = serving("", record(&server.url)).await;
        app.route(turn("one")).await;
        server.sessions.lock().unwrap().clear();
        assert_eq!(
            app.route(turn("two")).await["output"],
            "got: Earlier in this conversation:\nuser: one\nsky: got: one\n\nRequest:\ntwo"
        );

        assert_eq!(failure(&app, turn("throw")).await["code"], "agent_error");
        let seen = server.mock.seen();
        assert_eq!(
            seen.iter()
                .filter(|seen| seen.text.contains("throw"))
                .count(),
            1
        );
    }
}

#[tokio::test]
async fn a_url_without_the_prefix_of_adk_for_go_gets_a_hint() {
    let server = Server::start(Language::Go).await;
    let (app, _model) = serving("", record(&server.mock.url)).await;
    let error = failure(&app, json!({"input": "hi"})).await;
    assert!(message(&error).contains("url ends in /api"), "{error}");
}
